/* Reductions that are composed of the simple ones. */
#include "ops/ops.h"

#include <math.h>

/* A call whose arguments have been checked. */
typedef struct reduction {
    composite composite;
    ct_dtype dtype;
    shape axes, result;
    int64_t length; /* How many elements go into each result. */
} reduction;

typedef enum takes { TAKES_BOOLS, TAKES_NUMBERS, TAKES_FLOATS } takes;

static bool check_dtype(ct_context *ct, const char *who, const ir_type *type, takes kind) {
    static const char *const names[] = {"bools", "numbers", "floats"};
    const bool fits[] = {type->dtype == CT_BOOL, type->dtype != CT_BOOL, type_is_float(type)};
    return fits[kind] || fail(context_error(ct), CT_ERROR_ARGUMENT,
                              "%s: it takes %s, not %s; convert with ct_cast", who, names[kind],
                              type_name(type).text);
}

static bool begin(reduction *r, const char *who, takes kind, ct_tensor x, ct_dims axes, bool keep) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, who);
    axis_set set;
    if (!type || !check_dtype(ct, who, type, kind) || !read_axes(ct, who, type, axes, &set))
        return false;
    *r = (reduction){composite_begin(ct, who), type->dtype, .length = 1};
    for (int i = 0; i < type->shape.rank; i++) {
        int64_t size = type->shape.dims[i];
        if (has_axis(set, i)) {
            r->axes.dims[r->axes.rank++] = i;
            r->length *= size;
        }
        if (keep || !has_axis(set, i))
            r->result.dims[r->result.rank++] = has_axis(set, i) ? 1 : size;
    }
    return true;
}

static ct_tensor as_dtype(ct_tensor x, ct_dtype dtype) {
    return ct_dtype_of(x) == dtype ? x : ct_cast(x, dtype);
}

static ct_tensor end(const reduction *r, ct_tensor result) {
    return composite_end(r->composite, ct_reshape(as_dtype(result, r->dtype), dims_of(&r->result)));
}

/* Ends a reduction of no elements. */
static ct_tensor end_with(const reduction *r, ct_context *ct, double identity) {
    return end(r, ct_full(ct, r->dtype, dims_of(&r->result), identity));
}

static ct_tensor sum_over(ct_tensor x, const shape *axes, double divisor) {
    return ct_div(ct_sum(x, dims_of(axes), true), ct_scalar_like(x, divisor));
}

static ct_tensor equals(ct_tensor x, double value) { return ct_equal(x, ct_scalar_like(x, value)); }

/* x, but `value` where the condition holds. */
static ct_tensor unless(ct_tensor x, ct_tensor condition, double value) {
    return ct_where(condition, ct_scalar_like(x, value), x);
}

ct_tensor ct_mean(ct_tensor x, ct_dims axes, bool keep) {
    reduction r;
    if (!begin(&r, "mean", TAKES_FLOATS, x, axes, keep)) return poison(x.context);
    return end(&r, sum_over(widened(x), &r.axes, (double)r.length));
}

ct_tensor ct_variance(ct_tensor x, ct_dims axes, double correction, bool keep) {
    reduction r;
    if (!begin(&r, "variance", TAKES_FLOATS, x, axes, keep)) return poison(x.context);
    if (!isfinite(correction))
        ct_fail(x.context, CT_ERROR_ARGUMENT, "the correction is %g, not a finite number",
                correction);
    double length = (double)r.length;
    x = widened(x);
    /* The first mean is only a shift, which has no gradient. The second is its rounding error. */
    ct_tensor shifted = ct_sub(x, ct_stop_gradient(sum_over(x, &r.axes, length)));
    ct_tensor centred = ct_sub(shifted, sum_over(shifted, &r.axes, length));
    return end(&r, sum_over(ct_square(centred), &r.axes, fmax(length - correction, 0)));
}

ct_tensor ct_logsumexp(ct_tensor x, ct_dims axes, bool keep) {
    reduction r;
    if (!begin(&r, "logsumexp", TAKES_FLOATS, x, axes, keep)) return poison(x.context);
    if (!r.length) return end_with(&r, x.context, -INFINITY);
    x = widened(x);
    /* An infinite maximum is the answer by itself, so its row counts as zeros. */
    ct_tensor top = ct_stop_gradient(ct_max(x, dims_of(&r.axes), true));
    ct_tensor infinite = ct_is_inf(top);
    ct_tensor shifted = unless(ct_sub(x, unless(top, infinite, 0)), infinite, 0);
    return end(&r, ct_add(top, ct_log(ct_sum(ct_exp(shifted), dims_of(&r.axes), true))));
}

/* Multiplies neighbours until one element is left. Nothing is divided, so every derivative is right
 * at zeros. */
static ct_tensor multiply_along(ct_tensor x, int64_t axis) {
    for (int64_t n = ct_dim(x, axis); n > 1; n = (n + 1) / 2) {
        ct_tensor even = ct_slice_step(x, axis, 0, n, 2), odd = ct_slice_step(x, axis, 1, n, 2);
        x = ct_mul(even, n % 2 ? ct_pad_fill(odd, axis, 0, 1, ct_scalar_like(x, 1)) : odd);
    }
    return x;
}

ct_tensor ct_prod(ct_tensor x, ct_dims axes, bool keep) {
    reduction r;
    if (!begin(&r, "prod", TAKES_NUMBERS, x, axes, keep)) return poison(x.context);
    if (!r.length) return end_with(&r, x.context, 1);
    /* A partial product may be out of a narrower type's range when the whole is not. */
    if (ct_dtype_is_float(r.dtype)) x = as_dtype(x, CT_F64);
    for (int i = 0; i < r.axes.rank; i++) x = multiply_along(x, r.axes.dims[i]);
    return end(&r, x);
}

ct_tensor ct_any(ct_tensor x, ct_dims axes, bool keep) {
    reduction r;
    if (!begin(&r, "any", TAKES_BOOLS, x, axes, keep)) return poison(x.context);
    return r.length ? end(&r, ct_max(x, axes, true)) : end_with(&r, x.context, false);
}

ct_tensor ct_all(ct_tensor x, ct_dims axes, bool keep) {
    reduction r;
    if (!begin(&r, "all", TAKES_BOOLS, x, axes, keep)) return poison(x.context);
    return r.length ? end(&r, ct_min(x, axes, true)) : end_with(&r, x.context, true);
}

typedef struct norm_attrs {
    shape axes;
    double p;
} norm_attrs;

static const attr_schema norm_schema = {
    sizeof(norm_attrs),
    {ATTR_FIELD(norm_attrs, axes, ATTR_SHAPE), ATTR_FIELD(norm_attrs, p, ATTR_REAL)}};

static bool infer_norm(const infer_args *a, ir_type *out) {
    const shape *axes = &((const norm_attrs *)a->attrs)->axes;
    *out = *a->in[0];
    for (int i = 0; i < axes->rank; i++) {
        if (!infer_axis(a, axes->dims[i], out->shape.rank)) return false;
        out->shape.dims[axes->dims[i]] = 1;
    }
    return infer_floats(a);
}

static ct_tensor power(ct_tensor x, double p) {
    if (p == 2) return ct_square(x);
    return p == 0.5 ? ct_sqrt(x) : ct_pow(x, ct_scalar_like(x, p));
}

/* Scaled by the largest element, no power overflows, and none that matters underflows. */
static void norm_decompose(const decompose_args *d, ct_tensor *out) {
    const norm_attrs *n = d->attrs;
    ct_tensor size = ct_abs(d->in[0]), top = ct_max(size, dims_of(&n->axes), true);
    ct_tensor scale = unless(top, ct_or(equals(top, 0), ct_is_inf(top)), 1);
    ct_tensor sum = ct_sum(power(ct_div(size, scale), n->p), dims_of(&n->axes), true);
    out[0] = ct_mul(scale, power(sum, 1 / n->p));
}

/* sign(x) (|x| / norm)^(p - 1), and 0 where x or the norm is. */
static void norm_grad(const grad_args *g, ct_tensor *dx) {
    double p = ((const norm_attrs *)g->attrs)->p;
    ct_tensor x = g->in[0], zero_norm = equals(g->out[0], 0);
    ct_tensor slope = ct_div(unless(x, zero_norm, 0), unless(g->out[0], zero_norm, 1));
    if (p != 2) slope = ct_mul(ct_sign(x), power(unless(ct_abs(slope), equals(x, 0), 1), p - 1));
    dx[0] = mul_zero(g->dout[0], slope);
}

/* For a finite p. It keeps its axes. */
static const op_def op_norm = {
    .name = "norm",
    .inputs = 1,
    .flags = OP_ALONG_AXES,
    .attrs = &norm_schema,
    .infer = infer_norm,
    .decompose = norm_decompose,
    .grad = norm_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

op_family statistics_ops = {&op_norm, NULL};

ct_tensor ct_norm(ct_tensor x, ct_dims axes, double p, bool keep) {
    reduction r;
    if (!begin(&r, "norm", TAKES_FLOATS, x, axes, keep)) return poison(x.context);
    if (!(p > 0)) ct_fail(x.context, CT_ERROR_ARGUMENT, "p is %g, but must be above 0", p);
    if (p == 1 || !r.length) return end(&r, ct_sum(ct_abs(x), axes, true));
    if (isinf(p)) return end(&r, ct_max(ct_abs(x), axes, true));
    return end(&r, apply1(&op_norm, widened(x), &(norm_attrs){r.axes, p}));
}
