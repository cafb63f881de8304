/* Views of part of an axis. */
#include "base/util.h"
#include "core/tuple.h"
#include "ops/ops.h"

#include <inttypes.h>

static const attr_schema slice_schema = {sizeof(slice_attrs),
                                         {ATTR_FIELD(slice_attrs, axis, ATTR_INT),
                                          ATTR_FIELD(slice_attrs, start, ATTR_INT),
                                          ATTR_FIELD(slice_attrs, stop, ATTR_INT)}};

static bool infer_slice(const infer_args *a, ir_type *out) {
    const slice_attrs *s = a->attrs;
    *out = *a->in[0];
    if (!infer_axis(a, s->axis, out->shape.rank)) return false;
    if (s->start < 0 || s->stop < s->start || s->stop > out->shape.dims[s->axis])
        return infer_fail(a, "%" PRId64 " to %" PRId64 " is not a range on axis %" PRId64 " of %s",
                          s->start, s->stop, s->axis, type_name(out).text);
    out->shape.dims[s->axis] = s->stop - s->start;
    return true;
}

static void slice_view(const void *attrs, const shape *in, layout *l) {
    (void)in;
    const slice_attrs *s = attrs;
    l->offset += s->start * l->strides[s->axis];
}

static void slice_grad(const grad_args *g, ct_tensor *dx) {
    const slice_attrs *s = g->attrs;
    dx[0] = ct_pad(g->dout[0], s->axis, s->start, g->types[0]->shape.dims[s->axis] - s->stop);
}

const op_def op_slice = {
    .name = "slice",
    .inputs = 1,
    .flags = OP_ALONG_AXES,
    .attrs = &slice_schema,
    .infer = infer_slice,
    .view = slice_view,
    .grad = slice_grad,
};

typedef struct step_attrs {
    int64_t axis, step;
} step_attrs;

static const attr_schema step_schema = {
    sizeof(step_attrs),
    {ATTR_FIELD(step_attrs, axis, ATTR_INT), ATTR_FIELD(step_attrs, step, ATTR_INT)}};

static bool infer_step(const infer_args *a, ir_type *out) {
    const step_attrs *s = a->attrs;
    *out = *a->in[0];
    if (!infer_axis(a, s->axis, out->shape.rank)) return false;
    int64_t *size = &out->shape.dims[s->axis], longest = max_i64(*size, 1);
    if (!s->step || s->step > longest || s->step < -longest)
        return infer_fail(a, "cannot step by %" PRId64 " along axis %" PRId64 " of %s", s->step,
                          s->axis, type_name(out).text);
    *size = ceil_div(*size, imaxabs(s->step));
    return true;
}

static void step_view(const void *attrs, const shape *in, layout *l) {
    const step_attrs *s = attrs;
    if (s->step < 0) l->offset += (in->dims[s->axis] - 1) * l->strides[s->axis];
    l->strides[s->axis] *= s->step;
}

/* Follows each element along `axis` with step - 1 zeros, and cuts the axis to its size in `to`. */
static ct_tensor spread_out(ct_tensor x, int64_t axis, int64_t step, const shape *to) {
    lines l = lines_along(to, axis);
    int64_t count = ct_dim(x, axis);
    x = ct_pad(ct_reshape(x, CT_DIMS(l.outer, count, 1, l.inner)), 2, 0, step - 1);
    x = ct_slice(ct_reshape(x, CT_DIMS(l.outer, count * step, l.inner)), 1, 0, l.length);
    return ct_reshape(x, dims_of(to));
}

static void step_grad(const grad_args *g, ct_tensor *dx) {
    const step_attrs *s = g->attrs;
    int64_t stride = imaxabs(s->step);
    dx[0] = stride == 1 ? g->dout[0] : spread_out(g->dout[0], s->axis, stride, &g->types[0]->shape);
    if (s->step < 0) dx[0] = ct_flip(dx[0], CT_DIMS(s->axis));
}

/* Every so many elements, from the first, or from the last if the step is negative. */
static const op_def op_step = {
    .name = "step",
    .inputs = 1,
    .flags = OP_ALONG_AXES,
    .attrs = &step_schema,
    .infer = infer_step,
    .view = step_view,
    .grad = step_grad,
};

op_family slice_ops = {&op_slice, &op_step, NULL};

ct_tensor ct_slice(ct_tensor x, int64_t axis, int64_t start, int64_t stop) {
    const ir_type *type = operand_type(x.context, x, "slice");
    if (!type || !read_axis(x.context, "slice", type, &axis)) return poison(x.context);
    return apply1(&op_slice, x, &(slice_attrs){axis, start, stop});
}

ct_tensor ct_slice_step(ct_tensor x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "slice_step");
    if (!type || !read_axis(ct, "slice_step", type, &axis)) return poison(ct);
    int64_t size = type->shape.dims[axis], back = step < 0;
    int64_t low = back ? stop : start, high = back ? start : stop;
    if (!step || low < -back || high < low || high > size - back)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "slice_step: %" PRId64 " to %" PRId64 " in steps of %" PRId64
                       " is not a range on axis %" PRId64 " of %s",
                       start, stop, step, axis, type_name(type).text);

    composite c = composite_begin(ct, "slice_step");
    int64_t longest = max_i64(high - low, 1);
    step = max_i64(-longest, min_i64(step, longest));
    if (step == 1 || high - low < size) x = ct_slice(x, axis, low + back, high + back);
    return composite_end(c, step == 1 ? x : apply1(&op_step, x, &(step_attrs){axis, step}));
}

ct_tensor ct_flip(ct_tensor x, ct_dims axes) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "flip");
    axis_set flipped;
    if (!type || !read_axes(ct, "flip", type, axes, &flipped)) return poison(ct);
    if (!flipped) return handle_new(ct, operand_get(ct, x, "flip"));
    composite c = composite_begin(ct, "flip");
    for (int i = 0; i < MAX_RANK; i++)
        if (has_axis(flipped, i)) x = apply1(&op_step, x, &(step_attrs){i, -1});
    return composite_end(c, x);
}

static bool sizes_add_up(ct_dims sizes, int64_t total) {
    if (sizes.count < 1 || !sizes.values) return false;
    for (int64_t i = 0; i < sizes.count; i++) {
        if (sizes.values[i] < 0 || sizes.values[i] > total) return false;
        total -= sizes.values[i];
    }
    return !total;
}

ct_value ct_split(ct_tensor x, int64_t axis, ct_dims sizes) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "split");
    if (!type || !read_axis(ct, "split", type, &axis)) return poison(ct);
    if (!sizes_add_up(sizes, type->shape.dims[axis]))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "split: it takes one or more sizes, none negative, that add up to %" PRId64
                       ", as axis %" PRId64 " of %s does",
                       type->shape.dims[axis], axis, type_name(type).text);

    composite c = composite_begin(ct, "split");
    tuple *parts = tuple_new(ct, (size_t)sizes.count);
    for (int64_t i = 0, start = 0; parts && i < sizes.count; start += sizes.values[i++]) {
        ct_tensor part = ct_slice(x, axis, start, start + sizes.values[i]);
        parts = tuple_add(parts, operand_get(ct, part, "split"));
    }
    return composite_end(c, handle_new(ct, parts));
}
