/* Pooling over regions of interest. */
#include "onnx/ops/taps.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_BINS = 1 << 12, MOST_SAMPLES = 1 << 24 };

/* Pairs are (down, across). */
typedef struct alignment {
    const onnx_call *c;
    ct_tensor rows;
    ct_tensor images, starts, extents; /* [regions], then [regions, 2] as (x, y). */
    int64_t bins[2];
    bool takes_max;
} alignment;

static bool check_bins(const onnx_call *c, const int64_t bins[2]) {
    if (bins[0] < 1 || bins[1] < 1 || bins[0] > MOST_BINS || bins[1] > MOST_BINS)
        invalid(c, "the result's height and width are %" PRId64 " and %" PRId64 ", not 1 to %d",
                bins[0], bins[1], MOST_BINS);
    return !ct_failed(c->ct);
}

static bool check_regions(const onnx_call *c, int64_t columns) {
    if (has_rank(c, c->in[0], 4, "the input") && has_rank(c, c->in[1], 2, "rois") &&
        ct_dim(c->in[1], 1) != columns)
        invalid(c, "rois needs %" PRId64 " columns", columns);
    return !ct_failed(c->ct);
}

/* Regions `first` to `end` - 1, with this many samples in a bin: [regions, bins..., channels]. */
static ct_tensor align_some(const alignment *a, int64_t first, int64_t end,
                            const double samples[2]) {
    const onnx_call *c = a->c;
    int64_t regions = end - first, channels = ct_dim(a->rows, 1);
    if (samples[0] < 1 || samples[1] < 1)
        return ct_full(c->ct, ct_dtype_of(a->rows),
                       CT_DIMS(regions, a->bins[0], a->bins[1], channels), 0);
    if (!(samples[0] * samples[1] * (double)(a->bins[0] * a->bins[1]) <= MOST_SAMPLES))
        return unsupported(c, "a region has %g by %g samples in each bin, which is too many",
                           samples[0], samples[1]);

    /* The points are [regions, bins down, bins across, samples down, samples across]. */
    ct_dims each = CT_DIMS(regions, 1, 1, 1, 1);
    tap_set taps = taps_begin(ct_reshape(ct_slice(a->images, 0, first, end), each),
                              ct_dtype_of(a->rows), TAPS_LINEAR, TAPS_EDGE);
    ct_tensor near = ct_scalar(c->ct, CT_BOOL, true);
    for (int i = 0; i < 2; i++) {
        int64_t shape[] = {1, 1, 1, 1}, size = ct_dim(c->in[0], 2 + i);
        shape[i] = a->bins[i];
        shape[2 + i] = (int64_t)samples[i];
        ct_tensor start = ct_slice(ct_slice(a->starts, 0, first, end), 1, 1 - i, 2 - i);
        ct_tensor extent = ct_slice(ct_slice(a->extents, 0, first, end), 1, 1 - i, 2 - i);
        ct_tensor share = ct_shift(cast_like(ct_iota(c->ct, (ct_dims){shape, 4}), start), 0.5);
        share = ct_scale(share, 1 / (samples[i] * (double)a->bins[i]));
        ct_tensor at = ct_add(ct_reshape(start, each), ct_mul(ct_reshape(extent, each), share));
        near = ct_and(near, ct_and(ct_greater_equal(at, ct_scalar_like(at, -1)),
                                   ct_less_equal(at, ct_scalar_like(at, (double)size))));
        at = clipped(at, 0, (double)(size - 1));
        taps_add_axis(&taps, at, size);
    }
    ct_tensor terms = ct_where(ct_unsqueeze(ct_unsqueeze(near, -1), -1), taps_read(&taps, a->rows),
                               ct_scalar_like(a->rows, 0));
    /* The standard's maximum is over the weighted taps, and not over their sums. */
    if (a->takes_max) return ct_max(terms, CT_DIMS(3, 4, 5), false);
    return ct_scale(ct_sum(terms, CT_DIMS(3, 4, 5), false), 1 / (samples[0] * samples[1]));
}

/* With about one sample for each pixel, so that each region has shapes of its own. */
static ct_tensor align_each(const alignment *a, int64_t regions) {
    const onnx_call *c = a->c;
    onnx_reals extents = known_reals(c, known_data(c, a->extents));
    ct_tensor *parts = call_alloc(c, (size_t)regions, sizeof *parts);
    for (int64_t i = 0; parts && i < regions && !ct_failed(c->ct); i++) {
        double samples[] = {ceil(extents.values[2 * i + 1] / (double)a->bins[0]),
                            ceil(extents.values[2 * i] / (double)a->bins[1])};
        ct_scope scope = ct_scope_open(c->ct);
        parts[i] = ct_scope_return(scope, align_some(a, i, i + 1, samples));
    }
    return ct_concat(parts, (size_t)regions, 0);
}

static void roi_align(onnx_call *c) {
    alignment a = {
        c, .bins = {int_attribute(c, "output_height", 1), int_attribute(c, "output_width", 1)}};
    if (!check_regions(c, 4) || !check_bins(c, a.bins)) return;
    ct_tensor x = c->in[0];
    int64_t regions = ct_dim(c->in[1], 0);
    if (!is_vector_of(c, c->in[2], regions, "batch_indices")) return;
    a.takes_max = choice_attribute(c, "mode", "avg max");
    a.rows = pixel_rows(x);
    a.images = ct_take(ct_iota(c->ct, CT_DIMS(ct_dim(x, 0))), c->in[2], 0);

    ct_tensor corners = ct_scale(unhalved(c->in[1]), float_attribute(c, "spatial_scale", 1));
    a.starts = ct_slice(corners, 1, 0, 2);
    a.extents = ct_sub(ct_slice(corners, 1, 2, 4), a.starts);
    if (c->version < 16 ||
        choice_attribute(c, "coordinate_transformation_mode", "half_pixel output_half_pixel"))
        a.extents = ct_maximum(a.extents, ct_scalar_like(corners, 1));
    else
        a.starts = ct_shift(a.starts, -0.5);

    double ratio = (double)int_attribute(c, "sampling_ratio", 0);
    ct_tensor y = ratio > 0 || !regions ? align_some(&a, 0, regions, (double[]){ratio, ratio})
                                        : align_each(&a, regions);
    c->out[0] = channels_first(cast_like(y, x));
}

/* The maxima of the bins between two pixels of an axis, both included. An empty bin gives 0. The
 * bins are worked out in f32, as in Caffe, where the operator comes from. */
static ct_tensor pool_bins(const onnx_call *c, ct_tensor x, int64_t axis, const double ends[2],
                           int64_t bins) {
    double size = (double)ct_dim(x, axis);
    float width = (float)fmax(ends[1] - ends[0] + 1, 1) / (float)bins;
    ct_tensor *parts = call_alloc(c, (size_t)bins, sizeof *parts);
    for (int64_t i = 0; parts && i < bins; i++) {
        double start = fmin(fmax(ends[0] + (double)floorf((float)i * width), 0), size);
        double stop = fmin(fmax(ends[0] + (double)ceilf((float)(i + 1) * width), start), size);
        ct_tensor bin = ct_slice(x, axis, (int64_t)start, (int64_t)stop);
        parts[i] = start < stop ? ct_max(bin, CT_DIMS(axis), true) : ct_pad(bin, axis, 0, 1);
    }
    return ct_concat(parts, (size_t)bins, axis);
}

/* `region` is (image, left, top, right, bottom). */
static ct_tensor pool_region(const onnx_call *c, const double *region, const int64_t bins[2]) {
    if (!(region[0] >= 0 && region[0] < (double)ct_dim(c->in[0], 0)))
        return invalid(c, "a region is in image %g, which the batch lacks", region[0]);
    double scale = float_attribute(c, "spatial_scale", 1);
    ct_tensor y = ct_slice(c->in[0], 0, (int64_t)region[0], (int64_t)region[0] + 1);
    for (int i = 0; i < 2; i++) {
        double ends[] = {round(region[2 - i] * scale), round(region[4 - i] * scale)};
        if (!(fabs(ends[0]) + fabs(ends[1]) < INT32_MAX))
            return invalid(c, "a region reaches from pixel %g to pixel %g", ends[0], ends[1]);
        y = pool_bins(c, y, 2 + i, ends, bins[i]);
    }
    return y;
}

static void max_roi_pool(onnx_call *c) {
    enum { COLUMNS = 5 };
    ct_dims bins = ints_attribute(c, "pooled_shape");
    if (bins.count != 2) invalid(c, "pooled_shape needs a height and a width");
    if (!check_regions(c, COLUMNS) || !check_bins(c, bins.values)) return;
    onnx_reals regions = known_reals(c, known_data(c, c->in[1]));
    size_t count = (size_t)regions.count / COLUMNS;
    ct_tensor *parts = call_alloc(c, count + 1, sizeof *parts);
    if (!parts) return;
    for (size_t i = 0; i < count && !ct_failed(c->ct); i++) {
        ct_scope scope = ct_scope_open(c->ct);
        parts[i] =
            ct_scope_return(scope, pool_region(c, regions.values + COLUMNS * i, bins.values));
    }
    c->out[0] = count ? ct_concat(parts, count, 0)
                      : ct_full(c->ct, ct_dtype_of(c->in[0]),
                                CT_DIMS(0, ct_dim(c->in[0], 1), bins.values[0], bins.values[1]), 0);
}

const onnx_op onnx_roi_ops[] = {
    {"RoiAlign", "XSS",
     "mode output_height output_width sampling_ratio spatial_scale coordinate_transformation_mode",
     roi_align, .since = 10, .limits = "Runs eagerly if sampling_ratio is 0"},
    {"MaxRoiPool", "XS", "pooled_shape spatial_scale", max_roi_pool, .limits = "Runs eagerly"},
    {0},
};
