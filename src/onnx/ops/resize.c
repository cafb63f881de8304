/* Resize and Upsample. They work out where the new pixels lie, and ct_resize filters an axis at a
 * time. */
#include "onnx/ops/window.h"

#include <inttypes.h>
#include <math.h>

enum { LARGEST_SIZE = 1 << 30 };

typedef enum grid {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    HALF_PIXEL_FOR_NN,
    CROP
} grid;

typedef struct stretch {
    double from, to;
    double exact;      /* The new size before it was rounded. */
    double start, end; /* The part that is cropped, from 0 to 1. */
} stretch;

typedef struct resizing {
    const onnx_call *c;
    ct_resize_filter filter;
    ct_resize_options options;
    grid grid;
    int64_t rank;
    ct_dims listed; /* The axes that the inputs speak of. */
    stretch axes[CT_MAX_RANK];
} resizing;

static double position(grid g, const stretch *s, double pixel) {
    double centre = (pixel + 0.5) * s->from / s->exact, last = s->from - 1;
    switch (g) {
    case HALF_PIXEL: return centre - 0.5;
    case HALF_PIXEL_SYMMETRIC: return centre - 0.5 + s->from / 2 * (1 - s->to / s->exact);
    case PYTORCH_HALF_PIXEL: return s->to > 1 ? centre - 0.5 : 0;
    case ALIGN_CORNERS: return s->to > 1 ? pixel * last / (s->exact - 1) : 0;
    case ASYMMETRIC: return pixel * s->from / s->exact;
    case HALF_PIXEL_FOR_NN: return centre;
    default:
        if (s->to == 1) return (s->start + s->end) * last / 2;
        return s->start * last + pixel * (s->end - s->start) * last / (s->exact - 1);
    }
}

/* For y [outer, new pixels, inner]. */
static ct_tensor extrapolate(const onnx_call *c, ct_tensor y, const double *positions,
                             double last) {
    int64_t count = ct_dim(y, 1);
    bool *outside = call_alloc(c, (size_t)count, sizeof *outside), any = false;
    for (int64_t i = 0; outside && i < count; i++)
        any |= outside[i] = !(positions[i] >= 0 && positions[i] <= last);
    if (!any) return y;
    ct_tensor fill = ct_scalar(c->ct, CT_F64, float_attribute(c, "extrapolation_value", 0));
    return ct_where(ct_tensor_new(c->ct, CT_BOOL, CT_DIMS(count, 1), outside), cast_like(fill, y),
                    y);
}

static ct_tensor resize_axis(const resizing *r, ct_tensor x, int64_t axis, const stretch *s) {
    if (s->exact == s->from && s->start == 0 && s->end == 1) return x;
    int64_t count = (int64_t)s->to, shape[CT_MAX_RANK];
    for (int64_t i = 0; i < r->rank; i++) shape[i] = i == axis ? count : ct_dim(x, i);
    int64_t outer = size_between(x, 0, axis), inner = size_between(x, axis + 1, r->rank);
    double *positions = call_alloc(r->c, (size_t)count + 1, sizeof *positions);
    for (int64_t i = 0; positions && i < count; i++) positions[i] = position(r->grid, s, (double)i);

    ct_resize_options options = r->options;
    options.positions[0] = positions;
    options.scales[0] = s->from > 0 ? s->exact / s->from : 1;
    /* As in ONNX Runtime, since the standard left it open. */
    if (r->c->version < 11) options.rounding = s->exact < s->from ? CT_ROUND_UP : CT_ROUND_DOWN;
    x = ct_reshape(x, CT_DIMS(outer, (int64_t)s->from, inner));
    x = ct_resize(x, CT_DIMS(count), r->filter, &options);
    if (r->grid == CROP && positions) x = extrapolate(r->c, x, positions, s->from - 1);
    return ct_reshape(x, (ct_dims){shape, r->rank});
}

/* Shrinking comes first, so that no image in between is larger than both ends. */
static ct_tensor resize_all(const resizing *r, ct_tensor x) {
    x = channels_last(x);
    for (int grows = 0; grows < 2; grows++)
        for (int64_t axis = r->rank; axis-- > 0 && !ct_failed(r->c->ct);) {
            int64_t own = axis == 0 ? 0 : axis % (r->rank - 1) + 1; /* Its number in the file. */
            const stretch *s = &r->axes[own];
            if ((s->to >= s->from) == grows) x = resize_axis(r, x, axis, s);
        }
    return channels_first(x);
}

static bool lists_axes(const resizing *r, int64_t count, int64_t each, const char *what) {
    return has_length(r->c, (ct_dims){NULL, count}, each * r->listed.count, what);
}

static void read_scales(resizing *r, onnx_reals scales) {
    if (!lists_axes(r, scales.count, 1, "scales")) return;
    for (int64_t i = 0; i < scales.count; i++) {
        stretch *s = &r->axes[r->listed.values[i]];
        double scale = scales.values[i];
        if (!(scale > 0)) invalid(r->c, "a scale is %g, but must be above 0", scale);
        /* The scale is an f32, so 10 * 0.7 must count as 7, and 3 * (1 / 3) as 1. */
        double exact = s->from * scale, whole = round(exact);
        s->exact = fabs(exact - whole) <= 0x1p-24 * whole ? whole : exact;
        s->to = floor(s->exact);
    }
}

static void read_sizes(resizing *r, ct_dims sizes) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy =
        choice_attribute(r->c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (!lists_axes(r, sizes.count, 1, "sizes")) return;
    stretch tightest = {0};
    for (int64_t i = 0; i < sizes.count; i++) {
        stretch *s = &r->axes[r->listed.values[i]];
        s->to = s->exact = (double)sizes.values[i];
        if (!i || (s->to * tightest.from < tightest.to * s->from) == (policy == NOT_LARGER))
            tightest = *s;
    }
    for (int64_t i = 0; policy != STRETCH && i < sizes.count; i++) {
        stretch *s = &r->axes[r->listed.values[i]];
        s->exact = s->from * tightest.to / tightest.from;
        s->to = floor(s->exact + 0.5);
    }
}

static void read_crop(resizing *r, onnx_reals roi) {
    if (!lists_axes(r, roi.count, 2, "roi")) return;
    for (int64_t i = 0; i < r->listed.count; i++) {
        r->axes[r->listed.values[i]].start = roi.values[i];
        r->axes[r->listed.values[i]].end = roi.values[r->listed.count + i];
    }
}

static bool begin(resizing *r, const onnx_call *c) {
    int64_t rank = rank_of(c->in[0]);
    *r = (resizing){c, .options = CT_RESIZE_DEFAULTS, .grid = ASYMMETRIC, .rank = rank,
                    .listed = axes_or_first(c, ints_attribute(c, "axes"), rank, rank)};
    r->filter = (ct_resize_filter)choice_attribute(c, "mode", "nearest linear cubic");
    for (int64_t i = 0; i < r->rank; i++) {
        double size = (double)ct_dim(c->in[0], i);
        r->axes[i] = (stretch){size, size, size, 0, 1};
    }
    return !ct_failed(c->ct);
}

static void finish(const resizing *r, onnx_call *c) {
    for (int64_t i = 0; i < r->rank; i++)
        if (!(r->axes[i].to >= 0 && r->axes[i].to <= LARGEST_SIZE))
            invalid(c, "axis %" PRId64 " cannot get the size %.15g", i, r->axes[i].to);
    bool blends = r->filter != CT_RESIZE_NEAREST;
    ct_tensor x = c->in[0], y = resize_all(r, blends ? as_reals(x) : x);
    c->out[0] = cast_like(blends && !holds_floats(x) ? ct_round(y) : y, x);
}

static onnx_reals scales_attribute(const onnx_call *c) {
    if (!require_attribute(c, "scales")) return (onnx_reals){0};
    const Onnx__Attribute *a = find_attribute(c->node, "scales")->proto;
    double *scales = call_alloc(c, a->n_floats + 1, sizeof *scales);
    for (size_t i = 0; scales && i < a->n_floats; i++) scales[i] = a->floats[i];
    return (onnx_reals){scales, scales ? (int64_t)a->n_floats : 0};
}

/* Also Resize in opset 10. */
static void upsample(onnx_call *c) {
    resizing r;
    if (!begin(&r, c)) return;
    read_scales(&r, c->version < 9 ? scales_attribute(c) : known_reals(c, input(c, 1)));
    finish(&r, c);
}

static void resize(onnx_call *c) {
    if (c->version < 11) {
        upsample(c);
        return;
    }
    resizing r;
    if (!begin(&r, c)) return;
    r.grid = (grid)choice_attribute(c, "coordinate_transformation_mode",
                                    "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                    "align_corners asymmetric tf_half_pixel_for_nn "
                                    "tf_crop_and_resize");
    r.options.rounding =
        choice_attribute(c, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    r.options.cubic_coefficient = float_attribute(c, "cubic_coeff_a", -0.75);
    r.options.antialias = int_attribute(c, "antialias", 0);
    r.options.exclude_outside = int_attribute(c, "exclude_outside", 0);

    onnx_reals scales = known_reals(c, input(c, 2));
    ct_dims sizes = known_ints(c, input(c, 3));
    if (scales.count && sizes.count) invalid(c, "scales and sizes cannot both be given");
    if (sizes.count)
        read_sizes(&r, sizes);
    else
        read_scales(&r, scales);
    if (r.grid == CROP) read_crop(&r, known_reals(c, input(c, 1)));
    finish(&r, c);
}

const onnx_op onnx_resize_ops[] = {
    {"Resize", "Xsss",
     "mode coordinate_transformation_mode nearest_mode cubic_coeff_a exclude_outside "
     "extrapolation_value antialias axes keep_aspect_ratio_policy",
     resize, .since = 10, .limits = "cubic_coeff_a is from -3 to 0, and roi has no gradient"},
    {"Upsample", "Xs", "mode scales", .run = upsample},
    {0},
};
