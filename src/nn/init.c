#include "nn/check.h"

#include <math.h>

typedef ct_tensor (*distribution)(ct_tensor key, ct_dtype dtype, ct_dims shape);

/* offset + scale * draw, where `variance`, if there is one, sets the scale. */
typedef struct recipe {
    const char *name;
    distribution draw;
    double offset, scale;
    double (*variance)(double fan_in, double fan_out);
} recipe;

static ct_tensor zeros(ct_tensor key, ct_dtype dtype, ct_dims shape) {
    return ct_full(key.context, dtype, shape, 0);
}

/* With mean 0 and variance 1, like ct_random_normal. */
static ct_tensor standard_uniform(ct_tensor key, ct_dtype dtype, ct_dims shape) {
    ct_tensor unit = ct_random_uniform(key, dtype, shape);
    return ct_scale(ct_sub(unit, ct_scalar_like(unit, 0.5)), sqrt(12));
}

/* The x for which a share y of all normal numbers lie between -x and x, for a uniform y. The ratio
 * x / y is nearly linear in log(1 - y^2), and this least-squares fit gives x within 1e-7. */
static ct_tensor truncated_normal(ct_tensor key, ct_dtype dtype, ct_dims shape) {
    static const double fit[] = {5.98322493e-07,   -1.474753872e-06, -7.509202318e-05,
                                 -0.0001911021282, 0.003296599185,   0.01633166842,
                                 -0.3281170329,    1.253314135};
    double within_two = erf(sqrt(2));
    ct_tensor y = ct_scale(standard_uniform(key, dtype, shape), within_two / sqrt(3));
    ct_tensor w = ct_log(ct_sub(ct_scalar_like(y, 1), ct_square(y)));
    ct_tensor ratio = ct_scalar_like(y, fit[0]);
    for (size_t i = 1; i < sizeof fit / sizeof *fit; i++)
        ratio = ct_add(ct_mul(ratio, w), ct_scalar_like(y, fit[i]));
    return ct_mul(ratio, y);
}

static double glorot(double fan_in, double fan_out) { return 2 / (fan_in + fan_out); }

static double he(double fan_in, double fan_out) {
    (void)fan_out;
    return 2 / fan_in;
}

static void check_fans(const char *who, ct_tensor like) {
    if (ct_shape(like).count < 2)
        ct_fail(like.context, CT_ERROR_ARGUMENT,
                "%s: %s has no fans; it needs the shape [window..., inputs, outputs]", who,
                describe(like).text);
}

static double scale_for(const recipe *r, ct_tensor like) {
    if (!r->variance) return r->scale;
    check_fans(r->name, like);
    double count = (double)ct_count(like);
    if (!count) return 0;
    return sqrt(r->variance(count / (double)ct_dim(like, -1), count / (double)ct_dim(like, -2)));
}

static ct_value follow_recipe(const ct_value *args, void *user) {
    const recipe *r = user;
    ct_tensor key = args[0], like = args[1];
    ct_dtype dtype = ct_dtype_of(like);
    ct_tensor x = r->draw(key, working_dtype(dtype), ct_shape(like));
    return ct_cast(ct_add(ct_scale(x, scale_for(r, like)), ct_scalar_like(x, r->offset)), dtype);
}

static ct_function new_initialiser(ct_context *ct, recipe r) {
    return named_function(ct, r.name, 2, follow_recipe, &r, sizeof r);
}

ct_function ct_init_constant(ct_context *ct, double value) {
    return new_initialiser(ct, (recipe){"init_constant", zeros, .offset = value});
}

ct_function ct_init_uniform(ct_context *ct, double low, double high) {
    if (low > high || !isfinite(high - low))
        return ct_fail(ct, CT_ERROR_ARGUMENT, "init_uniform: %g to %g is not a finite range", low,
                       high);
    return new_initialiser(ct, (recipe){"init_uniform", ct_random_uniform, low, high - low, NULL});
}

ct_function ct_init_normal(ct_context *ct, double deviation) {
    check_setting(ct, "init_normal", "the deviation", deviation, INFINITY);
    return new_initialiser(ct, (recipe){"init_normal", ct_random_normal, .scale = deviation});
}

ct_function ct_init_truncated_normal(ct_context *ct, double deviation) {
    check_setting(ct, "init_truncated_normal", "the deviation", deviation, INFINITY);
    return new_initialiser(ct,
                           (recipe){"init_truncated_normal", truncated_normal, .scale = deviation});
}

ct_function ct_init_glorot_uniform(ct_context *ct) {
    return new_initialiser(ct,
                           (recipe){"init_glorot_uniform", standard_uniform, .variance = glorot});
}

ct_function ct_init_glorot_normal(ct_context *ct) {
    return new_initialiser(ct,
                           (recipe){"init_glorot_normal", ct_random_normal, .variance = glorot});
}

ct_function ct_init_he_uniform(ct_context *ct) {
    return new_initialiser(ct, (recipe){"init_he_uniform", standard_uniform, .variance = he});
}

ct_function ct_init_he_normal(ct_context *ct) {
    return new_initialiser(ct, (recipe){"init_he_normal", ct_random_normal, .variance = he});
}

/* Gram and Schmidt's process on random rows, by Cholesky's factor of their products. That squares
 * the condition number, so a second pass removes what rounding left of the first. */
static ct_value orthogonal(const ct_value *args, void *user) {
    (void)user;
    ct_tensor key = args[0], like = args[1];
    check_fans("init_orthogonal", like);
    if (!ct_count(like)) return ct_zeros_like(like);
    int64_t outputs = ct_dim(like, -1), inputs = ct_count(like) / outputs;
    bool tall = inputs > outputs;
    ct_tensor x =
        ct_random_normal(key, CT_F64, tall ? CT_DIMS(outputs, inputs) : CT_DIMS(inputs, outputs));
    for (int pass = 0; pass < 2; pass++) {
        ct_tensor factor = ct_cholesky(ct_matmul(x, ct_transpose(x, CT_DIMS(1, 0))), NULL);
        x = ct_solve_triangular(factor, x, NULL, NULL);
    }
    if (tall) x = ct_transpose(x, CT_DIMS(1, 0));
    return ct_cast(ct_reshape(x, ct_shape(like)), ct_dtype_of(like));
}

ct_function ct_init_orthogonal(ct_context *ct) {
    return named_function(ct, "init_orthogonal", 2, orthogonal, NULL, 0);
}
