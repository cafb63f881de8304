/* Operators that read an image at points which data gives, and one that makes such points. */
#include "onnx/ops/taps.h"

#include <inttypes.h>

/* Position `index` along an axis, which goes. */
static ct_tensor pick(ct_tensor x, int64_t axis, int64_t index) {
    return ct_squeeze(ct_slice(x, axis, index, index + 1), axis);
}

static tap_filter read_filter(const onnx_call *c) {
    return (tap_filter)choice_attribute(
        c, "mode", c->version < 20 ? "bilinear nearest bicubic" : "linear nearest cubic");
}

/* From -1 and 1, which are the outermost pixels' centres if `corners`, and else their borders. */
static ct_tensor in_pixels(ct_tensor x, int64_t size, bool corners) {
    x = ct_scale(ct_shift(x, 1), (double)(size - corners) / 2);
    return corners ? x : ct_shift(x, -0.5);
}

static void grid_sample(onnx_call *c) {
    ct_tensor x = c->in[0], grid = c->in[1];
    if (!is_image(c, x) || !has_rank(c, grid, rank_of(x), "the grid")) return;
    int64_t batch = ct_dim(x, 0), axes = rank_of(x) - 2;
    if (ct_dim(grid, 0) != batch || ct_dim(grid, -1) != axes) {
        invalid(c, "the grid is not [%" PRId64 ", spatial..., %" PRId64 "]", batch, axes);
        return;
    }
    ct_dims sizes = {ct_shape(grid).values + 1, axes};
    int64_t points = batch ? ct_count(grid) / axes / batch : 0;
    bool corners = int_attribute(c, "align_corners", 0);
    tap_border border = (tap_border)choice_attribute(c, "padding_mode", "zeros border reflection");
    if (border == TAPS_MIRROR && corners) border = TAPS_MIRROR_ON_PIXELS;

    ct_tensor rows = pixel_rows(x);
    grid = ct_reshape(unhalved(grid), CT_DIMS(batch, points, axes));
    tap_set taps =
        taps_begin(ct_iota(c->ct, CT_DIMS(batch, 1)), ct_dtype_of(grid), read_filter(c), border);
    for (int64_t i = 0; i < axes; i++) {
        int64_t size = ct_dim(x, 2 + i);
        taps_add_axis(&taps, in_pixels(pick(grid, 2, axes - 1 - i), size, corners), size);
    }
    taps.weights = cast_like(taps.weights, rows);
    ct_tensor y = cast_like(ct_sum(taps_read(&taps, rows), CT_DIMS(2), false), x);
    c->out[0] = as_image(channels_first(y), batch, ct_dim(x, 1), sizes);
}

/* The coordinate from -1 to 1 of each pixel along an axis, shaped to broadcast over the image. */
static ct_tensor unit_coordinates(ct_tensor like, ct_dims sizes, int64_t axis, bool corners) {
    int64_t size = sizes.values[axis], shape[MAX_SPATIAL_AXES] = {size, 1, 1, 1, 1, 1};
    ct_tensor pixel = cast_like(ct_iota(like.context, (ct_dims){shape, sizes.count - axis}), like);
    if (corners && size == 1) return ct_shift(pixel, -1);
    return ct_scale(ct_shift(pixel, (1 - (double)size) / 2), 2 / ((double)size - corners));
}

static void affine_grid(onnx_call *c) {
    ct_tensor theta = unhalved(c->in[0]);
    ct_dims size = known_ints(c, c->in[1]);
    int64_t axes = size.count - 2;
    if (!has_rank(c, theta, 3, "theta")) return;
    if ((axes != 2 && axes != 3) || ct_dim(theta, 0) != size.values[0] ||
        ct_dim(theta, 1) != axes || ct_dim(theta, 2) != axes + 1) {
        invalid(
            c, "theta must be [N, 2, 3] for a size (N, C, H, W), or [N, 3, 4] for (N, C, D, H, W)");
        return;
    }
    bool corners = int_attribute(c, "align_corners", 0);
    ct_dims sizes = {size.values + 2, axes};
    for (int64_t i = 0; i < axes; i++) theta = ct_unsqueeze(theta, 1);
    ct_tensor grid = pick(theta, -1, axes);
    for (int64_t i = 0; i < axes; i++) {
        ct_tensor along = ct_unsqueeze(unit_coordinates(theta, sizes, i, corners), -1);
        grid = ct_add(grid, ct_mul(along, pick(theta, -1, axes - 1 - i)));
    }
    c->out[0] = cast_like(grid, c->in[0]);
}

/* The offsets or the mask, as [batch * offset groups, taps, `each`, places]. */
static ct_tensor for_each_tap(const onnx_call *c, size_t index, const sliding *w, int64_t groups,
                              int64_t each) {
    const char *what = index == 2 ? "the offsets" : "the mask";
    ct_tensor x = c->in[index];
    int64_t batch = ct_dim(c->in[0], 0);
    bool fits = has_rank(c, x, 2 + w->rank, what) && ct_dim(x, 0) == batch &&
                (double)ct_dim(x, 1) == (double)groups * (double)w->taps * (double)each;
    for (int i = 0; fits && i < w->rank; i++) fits = ct_dim(x, 2 + i) == w->axes[i].places;
    if (!fits)
        return invalid(c, "the shape of %s does not fit the batch, the window and the result",
                       what);
    return ct_reshape(unhalved(x), CT_DIMS(batch * groups, w->taps, each, w->places));
}

/* [batch * offset groups, their channels, taps, places] */
static ct_tensor deformed_patches(const onnx_call *c, const sliding *w, int64_t groups) {
    ct_tensor x = c->in[0], offsets = for_each_tap(c, 2, w, groups, w->rank);
    int64_t images = ct_dim(x, 0) * groups;
    tap_set taps = taps_begin(ct_iota(c->ct, CT_DIMS(images, 1, 1)), ct_dtype_of(offsets),
                              TAPS_LINEAR, TAPS_ZEROS);
    for (int i = 0; i < w->rank; i++) {
        ct_tensor regular = cast_like(tap_positions(c->ct, w, i), offsets);
        taps_add_axis(&taps, ct_add(regular, pick(offsets, 2, i)), w->axes[i].image);
    }
    if (has_input(c, 4))
        taps.weights = ct_mul(taps.weights, ct_swap_axes(for_each_tap(c, 4, w, groups, 1), 2, 3));
    ct_tensor rows = pixel_rows(as_image(x, images, ct_dim(x, 1) / groups, spatial_shape(x)));
    return channels_first(ct_sum(taps_read(&taps, rows), CT_DIMS(3), false));
}

static void deform_conv(onnx_call *c) {
    ct_tensor x = c->in[0], weights = c->in[1];
    sliding w;
    if (!is_image(c, x) || !has_rank(c, weights, rank_of(x), "the weights") ||
        !read_sliding(c, spatial_shape(x), spatial_shape(weights), &w) || !fit_sliding(c, &w))
        return;
    int64_t batch = ct_dim(x, 0), channels = ct_dim(x, 1), outputs = ct_dim(weights, 0);
    int64_t groups = int_attribute(c, "group", 1), offsets = int_attribute(c, "offset_group", 1);
    if (groups < 1 || channels % groups || outputs % groups || offsets < 1 || offsets > channels ||
        channels % offsets || channels / groups != ct_dim(weights, 1)) {
        invalid(c, "group and offset_group do not fit the %" PRId64 " channels and the weights",
                channels);
        return;
    }
    int64_t depth = channels / groups * w.taps;
    ct_tensor patches = deformed_patches(c, &w, offsets);
    ct_tensor y = ct_matmul(ct_reshape(unhalved(weights), CT_DIMS(groups, outputs / groups, depth)),
                            ct_reshape(patches, CT_DIMS(batch, groups, depth, w.places)));
    y = ct_reshape(y, CT_DIMS(batch, outputs, w.places));
    if (has_input(c, 3) && is_vector_of(c, c->in[3], outputs, "the bias"))
        y = ct_add(y, ct_unsqueeze(unhalved(c->in[3]), 1));
    c->out[0] = as_places(cast_like(y, x), batch, outputs, &w);
}

const onnx_op onnx_sample_ops[] = {
    {"GridSample", "XX", "mode padding_mode align_corners", grid_sample, .since = 16},
    {"AffineGrid", "XS", "align_corners", affine_grid, .since = 20},
    {"DeformConv", "XWXwx", WINDOW_ATTRIBUTES " group offset_group", deform_conv, .since = 19},
    {0},
};
