#include "support/support.h"

enum { MAX_ARGS = 8 };

static bool is_float(ct_tensor x) { return ct_dtype_is_float(ct_dtype_of(x)); }

/* (gradient function, directions, arguments...): the derivative along those directions. */
static ct_value slope(const ct_value *args, void *user) {
    (void)user;
    size_t count = ct_arity(args[0]);
    ct_value gradients = ct_call(args[0], args + 2, count);
    ct_tensor sum = ct_scalar(args[0].context, CT_F64, 0);
    for (size_t i = 0; i < count; i++)
        if (is_float(args[2 + i]))
            sum = ct_add(sum, total(ct_mul(ct_at(gradients, i), ct_at(args[1], i))));
    return sum;
}

static double value_at(ct_function f, const ct_value *args, const ct_value *directions,
                       double step) {
    ct_value moved[MAX_ARGS];
    for (size_t i = 0; i < ct_arity(f); i++)
        moved[i] = is_float(args[i]) ? ct_add(args[i], ct_scale(directions[i], step)) : args[i];
    return ct_item(ct_call(f, moved, ct_arity(f)));
}

void expect_derivatives(ct_function f, const ct_value *args, int order, const char *what) {
    /* The difference's own error is about step squared plus rounding over step: 1e-10 here. */
    static const double step = 1e-6, tolerance = 1e-7;
    ct_context *in = f.context;
    size_t count = ct_arity(f);
    uint64_t seed = 7;
    for (int reached = 1; reached <= order; reached++) {
        ct_value directions[MAX_ARGS] = {0};
        for (size_t i = 0; i < count; i++)
            directions[i] = random_tensor(in, &seed, CT_F64, ct_shape(args[i]), -1, 1);
        ct_value bound[] = {grad_wrt(f, CT_WRT_ARGUMENTS), ct_tuple(in, directions, count)};
        ct_function derivative =
            ct_jit(ct_bind(ct_function_new(in, count + 2, slope, NULL, NULL), bound, 2));

        double actual = ct_item(ct_call(derivative, args, count));
        double ahead = value_at(f, args, directions, step),
               behind = value_at(f, args, directions, -step);
        double expected = (ahead - behind) / (2 * step);
        if (ct_failed(in)) fail_test("%s: %s", what, ct_error_message(in));
        if (!(fabs(actual - expected) <= tolerance * (1 + fabs(expected) + fabs(ahead))))
            fail_test("%s: derivative %d is %.12g, but differences give %.12g", what, reached,
                      actual, expected);
        f = derivative;
    }
}
