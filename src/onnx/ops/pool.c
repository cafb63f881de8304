/* Pooling over windows and over whole images, and MaxUnpool. */
#include "onnx/ops/window.h"

#include <inttypes.h>

static ct_dims kernel_shape(const onnx_call *c) {
    require_attribute(c, "kernel_shape");
    return ints_attribute(c, "kernel_shape");
}

static bool read_pool(const onnx_call *c, sliding *w, ct_window_options *options) {
    return is_image(c, c->in[0]) && read_sliding(c, spatial_shape(c->in[0]), kernel_shape(c), w) &&
           fit_sliding(c, w) && window_options(c, w, options);
}

/* Moves each tap in the padding onto the nearest tap of its window that is in the image. */
static ct_tensor taps_inside(ct_context *ct, const sliding *w, int axis) {
    ct_tensor at = tap_positions(ct, w, axis);
    ct_tensor dilation = ct_scalar_like(at, (double)w->axes[axis].dilation);
    ct_tensor last = ct_scalar_like(at, (double)(w->axes[axis].image - 1));
    return ct_clip(at, ct_mod(at, dilation), ct_sub(last, ct_mod(ct_sub(last, at), dilation)));
}

/* Where each window's first maximum is in all of x. */
static ct_tensor winners(const onnx_call *c, ct_tensor x, const sliding *w) {
    bool column_major = int_attribute(c, "storage_order", 0);
    int64_t batch = ct_dim(x, 0), channels = ct_dim(x, 1), pixels = pixel_count(x), earlier = 1;
    ct_tensor by_rows = ct_scalar(c->ct, CT_I64, 0), by_columns = by_rows;
    for (int i = 0; i < w->rank; earlier *= w->axes[i++].image) {
        ct_tensor at = taps_inside(c->ct, w, i);
        by_rows = ct_add(ct_scale(by_rows, (double)w->axes[i].image), at);
        by_columns = ct_add(by_columns, ct_scale(at, (double)earlier));
    }
    ct_tensor planes = ct_reshape(x, CT_DIMS(batch * channels, pixels));
    ct_tensor tap = ct_argmax(ct_take(planes, by_rows, 1), 1, false);
    ct_tensor pixel = ct_gather(column_major ? by_columns : by_rows, tap, 0);
    ct_tensor plane = ct_scale(ct_iota(c->ct, CT_DIMS(batch * channels, 1)), (double)pixels);
    return as_places(ct_add(plane, pixel), batch, channels, w);
}

static void max_pool(onnx_call *c) {
    sliding w;
    ct_window_options options;
    if (!read_pool(c, &w, &options)) return;
    ct_tensor x = channels_last(c->in[0]);
    ct_dtype dtype = ct_dtype_of(x);
    bool bytes = dtype == CT_I8 || dtype == CT_U8;
    ct_tensor y = ct_max_pool(bytes ? ct_cast(x, CT_F32) : x, kernel_shape(c), &options);
    c->out[0] = channels_first(bytes ? ct_cast(y, dtype) : y);
    if (wants_output(c, 1) && !ct_failed(c->ct)) c->out[1] = winners(c, c->in[0], &w);
}

static void average_pool(onnx_call *c) {
    sliding w;
    ct_window_options options;
    if (!read_pool(c, &w, &options)) return;
    options.count_padding = int_attribute(c, "count_include_pad", 0);
    c->out[0] = channels_first(ct_avg_pool(channels_last(c->in[0]), kernel_shape(c), &options));
}

static double read_power(const onnx_call *c) {
    int64_t p = int_attribute(c, "p", 2);
    if (p < 1) invalid(c, "p is %" PRId64 ", but must be at least 1", p);
    return (double)p;
}

static void lp_pool(onnx_call *c) {
    sliding w;
    ct_window_options options;
    if (!read_pool(c, &w, &options)) return;
    /* With what overhangs made padding too, each mean is over all the taps. */
    options.count_padding = true;
    options.ceil_mode = false;
    for (int i = 0; i < w.rank; i++) {
        const sliding_axis *a = &w.axes[i];
        int64_t needed = (a->places - 1) * a->stride + reach_of(a) + 1 - a->before - a->image;
        if (needed > a->after) options.pad_after[i] = needed;
    }
    double p = read_power(c);
    ct_tensor x = unhalved(channels_last(c->in[0]));
    ct_tensor mean =
        ct_avg_pool(ct_pow(ct_abs(x), ct_scalar_like(x, p)), kernel_shape(c), &options);
    /* The root's slope is infinite at 0, where a norm has the gradient 0. */
    ct_tensor zero = ct_scalar_like(x, 0), vanishes = ct_equal(mean, zero);
    ct_tensor sum = ct_where(vanishes, ct_scalar_like(x, 1), ct_scale(mean, (double)w.taps));
    ct_tensor y = ct_where(vanishes, zero, ct_pow(sum, ct_scalar_like(x, 1 / p)));
    c->out[0] = channels_first(cast_like(y, c->in[0]));
}

static ct_dims spatial_axes(const onnx_call *c) {
    static const int64_t axes[MAX_SPATIAL_AXES] = {2, 3, 4, 5, 6, 7};
    return is_image(c, c->in[0]) ? (ct_dims){axes, rank_of(c->in[0]) - 2} : CT_NO_DIMS;
}

static void global_average(onnx_call *c) { c->out[0] = ct_mean(c->in[0], spatial_axes(c), true); }

static void global_max(onnx_call *c) { c->out[0] = ct_max(c->in[0], spatial_axes(c), true); }

static void global_lp(onnx_call *c) {
    c->out[0] = ct_norm(c->in[0], spatial_axes(c), read_power(c), true);
}

static void max_unpool(onnx_call *c) {
    ct_tensor x = c->in[0], indices = c->in[1];
    sliding w;
    if (!is_image(c, x) || !read_sliding(c, spatial_shape(x), kernel_shape(c), &w)) return;
    int64_t sizes[CT_MAX_RANK] = {ct_dim(x, 0), ct_dim(x, 1)};
    for (int i = 0; i < w.rank; i++) {
        const sliding_axis *a = &w.axes[i];
        sizes[2 + i] = (a->image - 1) * a->stride + a->size - a->before - a->after;
    }
    ct_dims shape = {sizes, 2 + w.rank};
    if (!same_dims(ct_shape(x), ct_shape(indices)))
        invalid(c, "the indices do not have the input's shape");
    /* The standard's tests count the indices in one shape, and ONNX Runtime in the other. */
    if (has_input(c, 2) && !same_dims(known_ints(c, c->in[2]), shape))
        unsupported(c, "output_shape differs from the shape that the attributes give");
    ct_tensor zeros = ct_reshape(ct_full(c->ct, ct_dtype_of(x), shape, 0), CT_DIMS(-1));
    ct_tensor y =
        ct_scatter(zeros, ct_reshape(indices, CT_DIMS(-1)), ct_reshape(x, CT_DIMS(-1)), 0);
    c->out[0] = ct_reshape(y, shape);
}

#define POOL_ATTRIBUTES WINDOW_ATTRIBUTES " auto_pad ceil_mode"

const onnx_op onnx_pool_ops[] = {
    {"MaxPool", "X", POOL_ATTRIBUTES " storage_order", max_pool, .limits = WINDOW_LIMITS},
    {"AveragePool", "X", POOL_ATTRIBUTES " count_include_pad", average_pool,
     .limits = WINDOW_LIMITS},
    {"LpPool", "X", POOL_ATTRIBUTES " p", lp_pool, .limits = WINDOW_LIMITS},
    {"GlobalAveragePool", "X", "", .run = global_average, .since = 1},
    {"GlobalMaxPool", "X", "", .run = global_max, .since = 1},
    {"GlobalLpPool", "X", "p", .run = global_lp},
    {"MaxUnpool", "XSs", "kernel_shape strides pads", max_unpool, .since = 9,
     .limits = "No output_shape other than the one that the attributes give"},
    {0},
};
