#include "ops/window.h"

#include <inttypes.h>

/* Keeps every product of two of a window's numbers within 64 bits. */
enum { LARGEST_WINDOW_NUMBER = 1 << 30 };

const attr_schema window_schema = {
    sizeof(window_attrs),
    {ATTR_FIELD(window_attrs, image, ATTR_SHAPE), ATTR_FIELD(window_attrs, size, ATTR_SHAPE),
     ATTR_FIELD(window_attrs, stride, ATTR_SHAPE), ATTR_FIELD(window_attrs, dilation, ATTR_SHAPE),
     ATTR_FIELD(window_attrs, pad_before, ATTR_SHAPE),
     ATTR_FIELD(window_attrs, pad_after, ATTR_SHAPE), ATTR_FIELD(window_attrs, groups, ATTR_INT)}};

static shape first_entries(const int64_t *values, int count) {
    shape s = {0};
    for (; s.rank < count && s.rank < SPATIAL_AXES; s.rank++) s.dims[s.rank] = values[s.rank];
    return s;
}

bool read_window(ct_context *ct, const char *who, const ir_type *x, const shape *size, bool pooling,
                 const ct_window_options *options, window_attrs *out) {
    ct_window_options o = CT_WINDOW_DEFAULTS;
    if (!ct_read_options(ct, who, options, &o)) return false;
    *out = (window_attrs){
        .image = x->shape,
        .size = *size,
        .stride = first_entries(o.stride, size->rank),
        .dilation = first_entries(o.dilation, size->rank),
        .pad_before = first_entries(o.pad_before, size->rank),
        .pad_after = first_entries(o.pad_after, size->rank),
        .groups = pooling ? 1 : o.groups,
    };
    for (int i = 0; i < out->stride.rank; i++)
        if (!out->stride.dims[i]) out->stride.dims[i] = pooling ? size->dims[i] : 1;
    return true;
}

static bool infer_numbers(const infer_args *a, const char *name, const shape *s, int64_t lowest) {
    int axes = ((const window_attrs *)a->attrs)->image.rank - 2;
    if (s->rank != axes)
        return infer_fail(a, "the %s %s needs an entry for each of %d spatial axes", name,
                          shape_name(s).text, axes);
    for (int i = 0; i < axes; i++)
        if (s->dims[i] < lowest || s->dims[i] > LARGEST_WINDOW_NUMBER)
            return infer_fail(a, "each entry of the %s %s must be from %" PRId64 " to 2^30", name,
                              shape_name(s).text, lowest);
    return true;
}

/* How far the window can move along spatial axis i. Negative if it does not fit at all. */
static int64_t travel(const window_attrs *w, int i) {
    int64_t padded = w->pad_before.dims[i] + w->image.dims[1 + i] + w->pad_after.dims[i];
    return padded - (w->size.dims[i] - 1) * w->dilation.dims[i] - 1;
}

bool infer_window(const infer_args *a, shape *out) {
    const window_attrs *w = a->attrs;
    ir_type image = tensor_type(a->in[0]->dtype, w->image);
    if (!infer_floats(a) || !type_check(&image, a->op->name, a->error)) return false;
    if (w->image.rank < 3 || w->image.rank > SPATIAL_AXES + 2)
        return infer_fail(a, "%s is not [batch, 1 to 3 spatial axes, channels]",
                          type_name(&image).text);
    if (!infer_numbers(a, "window", &w->size, 1) || !infer_numbers(a, "stride", &w->stride, 1) ||
        !infer_numbers(a, "dilation", &w->dilation, 1) ||
        !infer_numbers(a, "padding", &w->pad_before, 0) ||
        !infer_numbers(a, "padding", &w->pad_after, 0))
        return false;
    ir_type taps = tensor_type(image.dtype, w->size);
    if (!type_check(&taps, a->op->name, a->error)) return false;

    *out = w->image;
    for (int i = 0; i < w->size.rank; i++) {
        if (travel(w, i) < 0)
            return infer_fail(a, "the window %s does not fit in %s, whose channels come last",
                              shape_name(&w->size).text, type_name(&image).text);
        out->dims[1 + i] = travel(w, i) / w->stride.dims[i] + 1;
    }
    return true;
}

bool infer_operand(const infer_args *a, int index, const shape *expected) {
    return shape_equal(&a->in[index]->shape, expected) ||
           infer_fail(a, "input %d is %s, but must have the shape %s", index,
                      type_name(a->in[index]).text, shape_name(expected).text);
}

window window_of(const window_attrs *attrs) {
    window w = {attrs->image.dims[0], {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {0}};
    for (int i = 0; i < attrs->size.rank; i++) {
        int axis = SPATIAL_AXES - attrs->size.rank + i;
        w.in[axis] = attrs->image.dims[1 + i];
        w.out[axis] = travel(attrs, i) / attrs->stride.dims[i] + 1;
        w.size[axis] = attrs->size.dims[i];
        w.stride[axis] = attrs->stride.dims[i];
        w.dilation[axis] = attrs->dilation.dims[i];
        w.pad[axis] = attrs->pad_before.dims[i];
    }
    return w;
}

int64_t window_taps(const window *w) { return w->size[0] * w->size[1] * w->size[2]; }

int64_t window_source(const window *w, int64_t out_pixel, int64_t tap) {
    int64_t pixel = 0, stride = 1;
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        int64_t at =
            out_pixel % w->out[i] * w->stride[i] + tap % w->size[i] * w->dilation[i] - w->pad[i];
        if (at < 0 || at >= w->in[i]) return -1;
        pixel += at * stride;
        stride *= w->in[i];
        out_pixel /= w->out[i];
        tap /= w->size[i];
    }
    return out_pixel * stride + pixel;
}

int64_t window_target(const window *w, int64_t in_pixel, int64_t tap) {
    int64_t pixel = 0, stride = 1;
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        int64_t start = in_pixel % w->in[i] + w->pad[i] - tap % w->size[i] * w->dilation[i];
        if (start < 0 || start % w->stride[i] || start / w->stride[i] >= w->out[i]) return -1;
        pixel += start / w->stride[i] * stride;
        stride *= w->out[i];
        in_pixel /= w->in[i];
        tap /= w->size[i];
    }
    return in_pixel * stride + pixel;
}
