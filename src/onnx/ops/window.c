#include "onnx/ops/window.h"

#include <inttypes.h>

enum { KERNEL_AXES = 3, LARGEST_NUMBER = 1 << 30 };

bool is_image(const onnx_call *c, ct_tensor x) {
    if (rank_of(x) < 3)
        invalid(c, "the input has %" PRId64 " axes, but needs a batch, channels and a spatial axis",
                rank_of(x));
    return !ct_failed(c->ct);
}

ct_dims spatial_shape(ct_tensor x) {
    ct_dims shape = ct_shape(x);
    return shape.count > 2 ? (ct_dims){shape.values + 2, shape.count - 2} : CT_NO_DIMS;
}

int64_t pixel_count(ct_tensor x) { return size_between(x, 2, rank_of(x)); }

ct_tensor as_image(ct_tensor x, int64_t batch, int64_t channels, ct_dims spatial) {
    int64_t shape[CT_MAX_RANK] = {batch, channels};
    for (int64_t i = 0; i < spatial.count; i++) shape[2 + i] = spatial.values[i];
    return ct_reshape(x, (ct_dims){shape, 2 + spatial.count});
}

ct_tensor channels_last(ct_tensor x) {
    return rank_of(x) > 2 ? move_axis(x, 1, rank_of(x) - 1) : x;
}

ct_tensor channels_first(ct_tensor x) {
    return rank_of(x) > 2 ? move_axis(x, rank_of(x) - 1, 1) : x;
}

bool is_vector_of(const onnx_call *c, ct_tensor x, int64_t length, const char *what) {
    if (has_rank(c, x, 1, what) && ct_count(x) != length)
        invalid(c, "%s has %" PRId64 " elements, but needs %" PRId64, what, ct_count(x), length);
    return !ct_failed(c->ct);
}

/* Entry `index` of a list that must have `count` entries. */
static int64_t entry(const onnx_call *c, ct_dims list, const char *what, int64_t index,
                     int64_t count, int64_t lowest) {
    if (has_length(c, list, count, what) &&
        (list.values[index] < lowest || list.values[index] > LARGEST_NUMBER))
        invalid(c, "%s holds %" PRId64 ", which is not from %" PRId64 " to 2^30", what,
                list.values[index], lowest);
    return ct_failed(c->ct) ? lowest : list.values[index];
}

/* The same for an attribute, whose default is its lowest value. */
static int64_t listed(const onnx_call *c, const char *name, int64_t index, int64_t count,
                      int64_t lowest) {
    ct_dims list = ints_attribute(c, name);
    return list.count ? entry(c, list, name, index, count, lowest) : lowest;
}

bool read_sliding(const onnx_call *c, ct_dims image, ct_dims size, sliding *w) {
    int64_t n = image.count;
    if (n < 1 || n > MAX_SPATIAL_AXES)
        invalid(c, "the image has %" PRId64 " spatial axes, not 1 to %d", n, MAX_SPATIAL_AXES);
    if (ct_failed(c->ct)) return false;
    *w = (sliding){.rank = (int)n};
    w->padding = (auto_pad)choice_attribute(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
    w->ceil_mode = int_attribute(c, "ceil_mode", 0) && w->padding == PAD_NOTSET;
    for (int64_t i = 0; i < n; i++) {
        sliding_axis *a = &w->axes[i];
        a->image = entry(c, image, "the image's shape", i, n, 0);
        a->size = entry(c, size, "the kernel's shape", i, n, 1);
        a->stride = listed(c, "strides", i, n, 1);
        a->dilation = listed(c, "dilations", i, n, 1);
        a->before = listed(c, "pads", i, 2 * n, 0);
        a->after = listed(c, "pads", n + i, 2 * n, 0);
        if (w->padding != PAD_NOTSET && (a->before || a->after))
            invalid(c, "pads and auto_pad cannot both be given");
        if (ints_attribute(c, "kernel_shape").count &&
            listed(c, "kernel_shape", i, n, 1) != a->size)
            invalid(c, "kernel_shape differs from the shape of the weights");
    }
    return !ct_failed(c->ct);
}

void split_padding(sliding_axis *a, int64_t total, auto_pad padding) {
    a->before = total < 0 ? 0 : (total + (padding != PAD_SAME_UPPER)) / 2;
    a->after = total - a->before;
}

/* In ceil mode a last window may overhang, unless it starts past the image. */
static int64_t count_places(const sliding_axis *a, bool ceil_mode) {
    int64_t travel = a->before + a->image + a->after - reach_of(a) - 1;
    int64_t places = (travel + a->stride) / a->stride;
    bool overhangs = travel > -a->stride && travel % a->stride;
    return places + (ceil_mode && overhangs && places * a->stride < a->before + a->image);
}

bool fit_sliding(const onnx_call *c, sliding *w) {
    w->taps = w->places = 1;
    for (int i = 0; i < w->rank && !ct_failed(c->ct); i++) {
        sliding_axis *a = &w->axes[i];
        int64_t missing = reach_of(a) - (a->image - 1) % a->stride;
        if (w->padding >= PAD_SAME_UPPER && missing > 0) split_padding(a, missing, w->padding);
        a->places = count_places(a, w->ceil_mode);
        if (a->places < 1)
            invalid(c, "the window spans %" PRId64 " pixels of spatial axis %d, which has %" PRId64,
                    reach_of(a) + 1, i, a->before + a->image + a->after);
        if (__builtin_mul_overflow(w->taps, a->size, &w->taps) ||
            __builtin_mul_overflow(w->places, a->places, &w->places))
            invalid(c, "the window or the result has too many elements to count");
    }
    return !ct_failed(c->ct);
}

bool window_options(const onnx_call *c, const sliding *w, ct_window_options *out) {
    if (w->rank > KERNEL_AXES) {
        unsupported(c, "the image has %d spatial axes, and Cotan takes at most 3", w->rank);
        return false;
    }
    *out = (ct_window_options)CT_WINDOW_DEFAULTS;
    out->ceil_mode = w->ceil_mode;
    for (int i = 0; i < w->rank; i++) {
        out->stride[i] = w->axes[i].stride;
        out->dilation[i] = w->axes[i].dilation;
        out->pad_before[i] = w->axes[i].before;
        out->pad_after[i] = w->axes[i].after;
    }
    return true;
}

ct_tensor as_places(ct_tensor x, int64_t batch, int64_t channels, const sliding *w) {
    int64_t places[MAX_SPATIAL_AXES];
    for (int i = 0; i < w->rank; i++) places[i] = w->axes[i].places;
    return as_image(x, batch, channels, (ct_dims){places, w->rank});
}

/* The coordinate of each row-major position, on an axis with `inner` positions after it. */
static ct_tensor coordinate(ct_tensor positions, int64_t inner, int64_t size) {
    return ct_mod(ct_div(positions, ct_scalar_like(positions, (double)inner)),
                  ct_scalar_like(positions, (double)size));
}

ct_tensor tap_positions(ct_context *ct, const sliding *w, int axis) {
    int64_t inner_taps = 1, inner_places = 1;
    for (int i = axis + 1; i < w->rank; i++) {
        inner_taps *= w->axes[i].size;
        inner_places *= w->axes[i].places;
    }
    const sliding_axis *a = &w->axes[axis];
    ct_tensor tap = coordinate(ct_iota(ct, CT_DIMS(w->taps, 1)), inner_taps, a->size);
    ct_tensor place = coordinate(ct_iota(ct, CT_DIMS(w->places)), inner_places, a->places);
    ct_tensor start = ct_shift(ct_scale(place, (double)a->stride), (double)-a->before);
    return ct_add(start, ct_scale(tap, (double)a->dilation));
}
