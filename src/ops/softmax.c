/* Softmax and its logarithm. Their gradients keep only the result. */
#include "ops/neural.h"

#include <math.h>

static const attr_schema softmax_schema = {sizeof(softmax_attrs),
                                           {ATTR_FIELD(softmax_attrs, axis, ATTR_INT),
                                            ATTR_FIELD(softmax_attrs, zero_if_masked, ATTR_BOOL),
                                            ATTR_FIELD(softmax_attrs, spares_finite, ATTR_BOOL)}};

static bool infer_softmax(const infer_args *a, ir_type *out) {
    const softmax_attrs *attrs = a->attrs;
    *out = *a->in[0];
    if (attrs->zero_if_masked && a->op != &op_softmax)
        return infer_fail(a, "it does not take zero_if_masked");
    return infer_floats(a) && infer_axis(a, attrs->axis, out->shape.rank);
}

static ct_tensor row_sum(ct_tensor x, const softmax_attrs *attrs) {
    return ct_sum(x, CT_DIMS(attrs->axis), true);
}

static ct_tensor replaced(ct_tensor x, double old, double replacement) {
    return ct_where(ct_equal(x, ct_scalar_like(x, old)), ct_scalar_like(x, replacement), x);
}

static ct_tensor row_peak(ct_tensor x, const softmax_attrs *attrs) {
    return ct_max(x, CT_DIMS(attrs->axis), true);
}

static ct_tensor unless_infinite(ct_tensor peak, ct_tensor x) {
    return ct_where(ct_is_inf(peak), ct_scalar_like(x, 0), x);
}

/* Softmax ignores a shift, and taking the maximum off avoids overflow. */
static ct_tensor shifted(ct_tensor x, const softmax_attrs *attrs) {
    if (!ct_count(x)) return x;
    ct_tensor peak = row_peak(x, attrs);
    if (attrs->spares_finite) peak = unless_infinite(peak, peak);
    return ct_sub(x, attrs->zero_if_masked ? replaced(peak, -INFINITY, 0) : peak);
}

static void softmax_decompose(const decompose_args *d, ct_tensor *out) {
    const softmax_attrs *attrs = d->attrs;
    ct_tensor e = ct_exp(shifted(d->in[0], attrs)), total = row_sum(e, attrs);
    if (attrs->zero_if_masked) total = replaced(total, 0, 1);
    out[0] = ct_div(e, total);
}

ct_tensor softmax_pull_back(ct_tensor y, ct_tensor dy, int64_t axis) {
    return mul_zero(ct_sub(dy, ct_sum(mul_zero(dy, y), CT_DIMS(axis), true)), y);
}

static void softmax_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = softmax_pull_back(g->out[0], g->dout[0], ((const softmax_attrs *)g->attrs)->axis);
}

const op_def op_softmax = {
    .name = "softmax",
    .inputs = 1,
    .flags = OP_ALONG_AXES,
    .attrs = &softmax_schema,
    .infer = infer_softmax,
    .decompose = softmax_decompose,
    .grad = softmax_grad,
    .grad_reads = READS_OUTPUT,
};

static void log_softmax_decompose(const decompose_args *d, ct_tensor *out) {
    ct_tensor s = shifted(d->in[0], d->attrs);
    out[0] = ct_sub(s, ct_log(row_sum(ct_exp(s), d->attrs)));
}

static void log_softmax_grad(const grad_args *g, ct_tensor *dx) {
    const softmax_attrs *attrs = g->attrs;
    ct_tensor dy = g->dout[0], through_total = mul_zero(row_sum(dy, attrs), ct_exp(g->out[0]));
    /* As in ct_logsumexp. A compiled step has the peaks from its forward pass. */
    if (attrs->spares_finite && ct_count(dy))
        through_total = unless_infinite(row_peak(g->in[0], attrs), through_total);
    dx[0] = ct_sub(dy, through_total);
}

const op_def op_log_softmax = {
    .name = "log_softmax",
    .inputs = 1,
    .flags = OP_ALONG_AXES,
    .attrs = &softmax_schema,
    .infer = infer_softmax,
    .decompose = log_softmax_decompose,
    .grad = log_softmax_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

op_family softmax_ops = {&op_softmax, &op_log_softmax, NULL};

static ct_tensor along(const op_def *op, ct_tensor x, int64_t axis) {
    const ir_type *type = operand_type(x.context, x, op->name);
    if (!type || !read_axis(x.context, op->name, type, &axis)) return poison(x.context);
    return apply1(op, x, &(softmax_attrs){.axis = axis});
}

ct_tensor ct_softmax(ct_tensor x, int64_t axis) { return along(&op_softmax, x, axis); }
ct_tensor ct_log_softmax(ct_tensor x, int64_t axis) { return along(&op_log_softmax, x, axis); }
