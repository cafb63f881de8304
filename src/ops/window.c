#include "ops/window.h"

#include "base/util.h"

#include <inttypes.h>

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

static bool check_numbers(const window_attrs *w, const char *who, error *e) {
    const struct {
        const char *name;
        const shape *numbers;
        int64_t lowest;
    } lists[] = {{"window", &w->size, 1},
                 {"stride", &w->stride, 1},
                 {"dilation", &w->dilation, 1},
                 {"padding", &w->pad_before, 0},
                 {"padding", &w->pad_after, 0}};
    int axes = w->image.rank - 2;
    for (size_t l = 0; l < COUNT_OF(lists); l++) {
        const shape *s = lists[l].numbers;
        if (s->rank != axes)
            return fail(e, CT_ERROR_ARGUMENT,
                        "%s: the %s %s needs an entry for each of %d spatial axes", who,
                        lists[l].name, shape_name(s).text, axes);
        for (int i = 0; i < axes; i++)
            if (s->dims[i] < lists[l].lowest || s->dims[i] > LARGEST_WINDOW_NUMBER)
                return fail(e, CT_ERROR_ARGUMENT,
                            "%s: each entry of the %s %s must be from %" PRId64 " to 2^30", who,
                            lists[l].name, shape_name(s).text, lists[l].lowest);
    }
    return true;
}

bool check_image(const ir_type *image, const char *who, error *e) {
    return (image->shape.rank >= 3 && image->shape.rank <= SPATIAL_AXES + 2) ||
           fail(e, CT_ERROR_ARGUMENT, "%s: %s is not [batch, 1 to 3 spatial axes, channels]", who,
                type_name(image).text);
}

bool read_window(ct_context *ct, const char *who, const ir_type *x, const shape *size, bool pooling,
                 const ct_window_options *options, window_request *out) {
    ct_window_options *o = &out->options;
    *o = (ct_window_options)CT_WINDOW_DEFAULTS;
    if (!cti_read_options(ct, who, options, o)) return false;
    window_attrs *w = &out->attrs;
    *w = (window_attrs){
        .image = x->shape,
        .size = *size,
        .stride = first_entries(o->stride, size->rank),
        .dilation = first_entries(o->dilation, size->rank),
        .pad_before = first_entries(o->pad_before, size->rank),
        .pad_after = first_entries(o->pad_after, size->rank),
        .groups = pooling ? 1 : o->groups,
    };
    for (int i = 0; i < w->stride.rank; i++)
        if (!w->stride.dims[i]) w->stride.dims[i] = pooling ? size->dims[i] : 1;
    return check_image(x, who, context_error(ct)) && check_numbers(w, who, context_error(ct));
}

int64_t window_travel(const window_attrs *w, int i) {
    int64_t padded = w->pad_before.dims[i] + w->image.dims[1 + i] + w->pad_after.dims[i];
    return padded - (w->size.dims[i] - 1) * w->dilation.dims[i] - 1;
}

bool infer_window(const infer_args *a, shape *out) {
    const window_attrs *w = a->attrs;
    ir_type image = tensor_type(a->in[0]->dtype, w->image);
    if (!infer_floats(a) || !type_check(&image, a->op->name, a->error) ||
        !check_image(&image, a->op->name, a->error) || !check_numbers(w, a->op->name, a->error))
        return false;
    ir_type taps = tensor_type(image.dtype, w->size);
    if (!type_check(&taps, a->op->name, a->error)) return false;

    *out = w->image;
    for (int i = 0; i < w->size.rank; i++) {
        if (window_travel(w, i) < 0)
            return infer_fail(a, "the window %s does not fit in %s, whose channels come last",
                              shape_name(&w->size).text, type_name(&image).text);
        out->dims[1 + i] = window_travel(w, i) / w->stride.dims[i] + 1;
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
        w.out[axis] = window_travel(attrs, i) / attrs->stride.dims[i] + 1;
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

ir_node *adapt_window(ir_node *part, int image_operand) {
    shape *image = &((window_attrs *)part->attrs)->image;
    image->dims[0] = operand_shape(part, image_operand)->dims[0];
    image->dims[image->rank - 1] = channels_of(operand_shape(part, image_operand));
    return part;
}
