/* Reductions. In the IR they keep their axes, with size 1, so that a result broadcasts against its
 * input and the two can share a loop. Dropping the axes is a reshape. */
#include "ops/ops.h"
#include "ops/order.h"

#include <math.h>

static const attr_schema reduce_schema = {sizeof(reduce_attrs),
                                          {ATTR_FIELD(reduce_attrs, axes, ATTR_AXES)}};

static axis_set axes_of(const void *attrs) { return ((const reduce_attrs *)attrs)->axes; }

static bool infer_reduced(const infer_args *a, bool needs_elements, ir_type *out) {
    *out = *a->in[0];
    for (int i = 0; i < MAX_RANK; i++) {
        if (!has_axis(axes_of(a->attrs), i)) continue;
        if (!infer_axis(a, i, out->shape.rank)) return false;
        if (needs_elements && !out->shape.dims[i])
            return infer_fail(a, "axis %d of %s is empty", i, type_name(a->in[0]).text);
        out->shape.dims[i] = 1;
    }
    return true;
}

static bool infer_sum(const infer_args *a, ir_type *out) {
    return infer_numbers(a) && infer_reduced(a, false, out);
}

static void sum_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = ct_broadcast(g->dout[0], dims_of(&g->types[0]->shape));
}

const op_def op_sum = {
    .name = "sum",
    .inputs = 1,
    .flags = OP_REDUCTION,
    .attrs = &reduce_schema,
    .infer = infer_sum,
    .combine = &op_add,
    .identity = 0,
    .grad = sum_grad,
};

static bool infer_extremum(const infer_args *a, ir_type *out) {
    return infer_reduced(a, true, out);
}

ct_tensor attains(ct_tensor x, ct_tensor extremum) {
    return ct_or(ct_equal(x, extremum), ct_is_nan(x));
}

ct_tensor share_among(ct_tensor dout, ct_tensor count) {
    return narrowed(ct_div(widened(dout), count), ct_dtype_of(dout));
}

static void extremum_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor x = g->in[0], wins = attains(x, g->out[0]);
    ct_tensor winners = apply1(&op_sum, ct_cast(wins, dtype_widened(g->types[0]->dtype)), g->attrs);
    dx[0] = ct_where(wins, share_among(g->dout[0], winners), ct_scalar_like(x, 0));
}

const op_def op_max = {
    .name = "max",
    .inputs = 1,
    .flags = OP_REDUCTION,
    .attrs = &reduce_schema,
    .infer = infer_extremum,
    .combine = &op_maximum,
    .identity = -INFINITY,
    .grad = extremum_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

const op_def op_min = {
    .name = "min",
    .inputs = 1,
    .flags = OP_REDUCTION,
    .attrs = &reduce_schema,
    .infer = infer_extremum,
    .combine = &op_minimum,
    .identity = INFINITY,
    .grad = extremum_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

static bool infer_arg_extremum(const infer_args *a, ir_type *out) {
    if (__builtin_popcount(axes_of(a->attrs)) != 1) return infer_fail(a, "it takes one axis");
    if (!infer_reduced(a, true, out)) return false;
    out->dtype = CT_I64;
    return true;
}

/* The highest key wins. A NaN does so in either direction. */
static uint64_t winning_key(const kernel_args *k, int64_t index) {
    uint64_t key = order_key(k->in, index);
    bool is_nan = key == UINT64_MAX && type_is_float(k->in->type);
    return k->op->combine == &op_maximum || is_nan ? key : ~key;
}

static void arg_extremum_reference(const kernel_args *k) {
    lines l = lines_along(&k->in->type->shape, __builtin_ctz(axes_of(k->attrs)));
    int64_t *out = k->out->data;
    for (int64_t o = 0; o < l.outer; o++) {
        for (int64_t j = 0; j < l.inner; j++, out++) {
            uint64_t best = 0;
            *out = 0;
            for (int64_t i = 0; i < l.length; i++) {
                uint64_t key = winning_key(k, (o * l.length + i) * l.inner + j);
                if (key <= best) continue;
                best = key;
                *out = i;
            }
        }
    }
}

const op_def op_argmax = {
    .name = "argmax",
    .inputs = 1,
    .flags = OP_NO_GRADIENT | OP_ALONG_AXES,
    .attrs = &reduce_schema,
    .infer = infer_arg_extremum,
    .reference = arg_extremum_reference,
    .combine = &op_maximum,
};

const op_def op_argmin = {
    .name = "argmin",
    .inputs = 1,
    .flags = OP_NO_GRADIENT | OP_ALONG_AXES,
    .attrs = &reduce_schema,
    .infer = infer_arg_extremum,
    .reference = arg_extremum_reference,
    .combine = &op_minimum,
};

op_family reduce_ops = {&op_sum, &op_max, &op_min, &op_argmax, &op_argmin, NULL};

static ct_tensor reduce(const op_def *op, ct_tensor x, ct_dims axes, bool keep) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, op->name);
    reduce_attrs attrs;
    if (!type || !read_axes(ct, op->name, type, axes, &attrs.axes)) return poison(ct);
    if (keep) return apply1(op, x, &attrs);

    shape left = {0};
    for (int i = 0; i < type->shape.rank; i++)
        if (!has_axis(attrs.axes, i)) left.dims[left.rank++] = type->shape.dims[i];
    composite c = composite_begin(ct, op->name);
    return composite_end(c, ct_reshape(apply1(op, x, &attrs), dims_of(&left)));
}

ct_tensor ct_sum(ct_tensor x, ct_dims axes, bool keep) { return reduce(&op_sum, x, axes, keep); }
ct_tensor ct_max(ct_tensor x, ct_dims axes, bool keep) { return reduce(&op_max, x, axes, keep); }
ct_tensor ct_min(ct_tensor x, ct_dims axes, bool keep) { return reduce(&op_min, x, axes, keep); }

ct_tensor ct_argmax(ct_tensor x, int64_t axis, bool keep) {
    return reduce(&op_argmax, x, CT_DIMS(axis), keep);
}

ct_tensor ct_argmin(ct_tensor x, int64_t axis, bool keep) {
    return reduce(&op_argmin, x, CT_DIMS(axis), keep);
}

ct_tensor sum_to_shape(ct_tensor x, const shape *to) {
    const ir_type *type = operand_type(x.context, x, "sum");
    if (!type || shape_equal(&type->shape, to)) return x;
    reduce_attrs attrs = {0};
    int added = type->shape.rank - to->rank;
    for (int i = 0; i < type->shape.rank; i++)
        if (i < added || to->dims[i - added] == 1) attrs.axes |= 1U << i;
    return ct_reshape(apply1(&op_sum, x, &attrs), dims_of(to));
}
