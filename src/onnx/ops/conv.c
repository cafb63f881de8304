/* Convolutions, and Col2Im, which lays patches back onto an image. */
#include "onnx/ops/window.h"

#include <inttypes.h>

/* [a, b, window...] becomes [window..., b, a], for a convolution and its transpose alike. */
static ct_tensor window_first(ct_tensor weights) {
    int64_t rank = rank_of(weights), order[CT_MAX_RANK];
    for (int64_t i = 0; i < rank; i++) order[i] = i < rank - 2 ? i + 2 : rank - 1 - i;
    return ct_transpose(weights, (ct_dims){order, rank});
}

static bool read_kernel(const onnx_call *c, ct_tensor x, ct_tensor weights, sliding *w) {
    return is_image(c, x) && has_rank(c, weights, rank_of(x), "the weights") &&
           read_sliding(c, spatial_shape(x), spatial_shape(weights), w);
}

/* The bias comes before the transpose, where it can join the kernel. */
static ct_tensor finish(const onnx_call *c, ct_tensor y, ct_tensor bias) {
    if (bias.context && is_vector_of(c, bias, ct_dim(y, -1), "the bias")) y = ct_add(y, bias);
    return channels_first(y);
}

ct_tensor convolve(const onnx_call *c, ct_tensor x, ct_tensor weights, ct_tensor bias) {
    sliding w;
    ct_window_options options;
    if (!read_kernel(c, x, weights, &w) || !fit_sliding(c, &w) || !window_options(c, &w, &options))
        return CT_NONE;
    int64_t groups = options.groups = int_attribute(c, "group", 1), channels = ct_dim(x, 1);
    if (groups < 1 || channels % groups || channels / groups != ct_dim(weights, 1))
        return invalid(c,
                       "the input has %" PRId64 " channels, but the weights take %" PRId64
                       " in each of %" PRId64 " groups",
                       channels, ct_dim(weights, 1), groups);
    return finish(c, ct_conv(channels_last(x), window_first(weights), &options), bias);
}

static void conv(onnx_call *c) { c->out[0] = convolve(c, c->in[0], c->in[1], input(c, 2)); }

/* Makes the padding what is cut from the full result, with output_padding taken off its end. So
 * `after` may be negative. */
static bool fit_transposed(const onnx_call *c, sliding *w) {
    ct_dims extra = ints_attribute(c, "output_padding"), shape = ints_attribute(c, "output_shape");
    if (shape.count == w->rank + 2) shape = (ct_dims){shape.values + 2, w->rank};
    if ((extra.count && extra.count != w->rank) || (shape.count && shape.count != w->rank))
        invalid(c, "output_padding and output_shape need an entry for each spatial axis");
    for (int i = 0; i < w->rank && !ct_failed(c->ct); i++) {
        sliding_axis *a = &w->axes[i];
        int64_t added = extra.count ? extra.values[i] : 0;
        int64_t wanted = shape.count ? shape.values[i] : a->image * a->stride;
        if (added < 0 || added > INT32_MAX || wanted < 0 || wanted > INT32_MAX) {
            invalid(c, "output_padding or the result's size is out of range on spatial axis %d", i);
            break;
        }
        int64_t full = (a->image - 1) * a->stride + reach_of(a) + 1 + added;
        if (shape.count || w->padding >= PAD_SAME_UPPER)
            split_padding(a, full - wanted, w->padding);
        a->after -= added;
    }
    return !ct_failed(c->ct);
}

static void conv_transpose(onnx_call *c) {
    ct_tensor x = c->in[0], weights = c->in[1];
    sliding w;
    ct_window_options options;
    if (!read_kernel(c, x, weights, &w) || !fit_transposed(c, &w) ||
        !window_options(c, &w, &options))
        return;
    options.groups = int_attribute(c, "group", 1);
    for (int i = 0; i < w.rank; i++)
        if (w.axes[i].after < 0) options.pad_after[i] = 0;
    ct_tensor y = ct_conv_transpose(channels_last(x), window_first(weights), &options);
    for (int i = 0; i < w.rank; i++)
        if (w.axes[i].after < 0) y = ct_pad(y, 1 + i, 0, -w.axes[i].after);
    c->out[0] = finish(c, y, input(c, 2));
}

/* Adds the patches onto the padded image, and cuts the padding off. */
static void col2im(onnx_call *c) {
    ct_tensor x = c->in[0];
    sliding w;
    if (!has_rank(c, x, 3, "the input") ||
        !read_sliding(c, known_ints(c, c->in[1]), known_ints(c, c->in[2]), &w) ||
        !fit_sliding(c, &w))
        return;
    if (ct_dim(x, 1) % w.taps || ct_dim(x, 2) != w.places) {
        invalid(c, "the input is not [batch, channels * %" PRId64 ", %" PRId64 "]", w.taps,
                w.places);
        return;
    }
    int64_t batch = ct_dim(x, 0), channels = ct_dim(x, 1) / w.taps;
    int64_t shape[CT_MAX_RANK] = {batch, channels};
    ct_tensor at = ct_scalar(c->ct, CT_I64, 0);
    for (int i = 0; i < w.rank; i++) {
        const sliding_axis *a = &w.axes[i];
        shape[2 + i] = a->before + a->image + a->after;
        at = ct_add(ct_scale(at, (double)shape[2 + i]),
                    ct_shift(tap_positions(c->ct, &w, i), (double)a->before));
    }
    ct_tensor y = ct_full(c->ct, ct_dtype_of(x), (ct_dims){shape, 2 + w.rank}, 0);
    ct_tensor patches = ct_reshape(x, CT_DIMS(batch, channels, ct_count(at)));
    at = ct_broadcast(ct_reshape(at, CT_DIMS(-1)), ct_shape(patches));
    y = ct_scatter_add(ct_reshape(y, CT_DIMS(batch, channels, pixel_count(y))), at, patches, 2);
    y = ct_reshape(y, (ct_dims){shape, 2 + w.rank});
    for (int i = 0; i < w.rank; i++)
        y = ct_slice(y, 2 + i, w.axes[i].before, w.axes[i].before + w.axes[i].image);
    c->out[0] = y;
}

const onnx_op onnx_conv_ops[] = {
    {"Conv", "XWw", WINDOW_ATTRIBUTES " auto_pad group", conv, .limits = WINDOW_LIMITS},
    {"ConvTranspose", "XWw", WINDOW_ATTRIBUTES " auto_pad group output_padding output_shape",
     conv_transpose, .limits = WINDOW_LIMITS},
    {"Col2Im", "XSS", "strides dilations pads", col2im, .since = 18},
    {0},
};
