/* Resizing, an axis at a time. Each new pixel is a weighted sum of a few old ones, its taps, and
 * which those are depends only on the shapes. So a table of them is made here, and the rest is
 * `take`, a product and a sum, whose gradients serve. */
#include "base/float_mode.h"
#include "ops/window.h"

#include <math.h>

typedef struct resized_axis {
    ct_resize_filter filter;
    const ct_resize_options *options;
    int axis;
    double from, to; /* The old and the new size. */
    /* The scale is their quotient. Apart, they keep a position between two pixels exactly there. */
    double new_units, old_units;
} resized_axis;

static double scale_of(const resized_axis *r) { return r->new_units / r->old_units; }

static const double *given_positions(const resized_axis *r) {
    return r->options->positions[r->axis - 1];
}

static double position(const resized_axis *r, double pixel) {
    /* Held near enough for a filter to reach the image, which takes care of a NaN too. */
    if (given_positions(r))
        return fmax(-0.5, fmin(given_positions(r)[(int64_t)pixel], r->from - 0.5));
    switch ((ct_resize_grid)r->options->grid) {
    case CT_GRID_ALIGN_CORNERS: return r->to > 1 ? pixel * (r->from - 1) / (r->to - 1) : 0;
    case CT_GRID_ASYMMETRIC: return pixel * r->old_units / r->new_units;
    case CT_GRID_CENTERED:
        return (pixel + 0.5 - r->to / 2) * r->old_units / r->new_units - 0.5 + r->from / 2;
    default: return (pixel + 0.5) * r->old_units / r->new_units - 0.5;
    }
}

static double rounded(double x, ct_rounding rounding) {
    switch (rounding) {
    case CT_ROUND_HALF_UP: return floor(x + 0.5);
    case CT_ROUND_DOWN: return floor(x);
    case CT_ROUND_UP: return ceil(x);
    default: return ceil(x - 0.5);
    }
}

/* How much of a distance in old pixels a linear or cubic filter sees. No scale that leaves a pixel
 * is as small as the bound. */
static double narrowing(const resized_axis *r) {
    return r->options->antialias ? fmax(0.25 / r->from, fmin(scale_of(r), 1)) : 1;
}

static double radius(const resized_axis *r) {
    return (r->filter == CT_RESIZE_CUBIC ? 2 : 1) / narrowing(r);
}

static int64_t tap_count(const resized_axis *r) {
    if (r->filter == CT_RESIZE_NEAREST || r->to == 0) return 1;
    if (r->filter != CT_RESIZE_AREA) return (int64_t)ceil(2 * radius(r));
    return (int64_t)ceil(r->from / r->to) + (fmod(r->from, r->to) != 0);
}

/* Taps are consecutive old pixels, and may lie outside the image. */
static double first_tap(const resized_axis *r, double pixel) {
    if (r->filter == CT_RESIZE_NEAREST)
        return rounded(position(r, pixel), (ct_rounding)r->options->rounding);
    if (r->filter == CT_RESIZE_AREA) return floor(pixel * r->from / r->to);
    return floor(position(r, pixel) - radius(r)) + 1;
}

/* Keys' cubic convolution kernel. */
static double cubic(double d, double a) {
    if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

/* Before a pixel's weights are scaled to add up to 1. */
static double tap_weight(const resized_axis *r, double pixel, double tap) {
    if (r->filter == CT_RESIZE_NEAREST) return 1;
    if (r->filter == CT_RESIZE_AREA) return tap < (pixel + 1) * r->from / r->to;
    if (r->options->exclude_outside && (tap < 0 || tap >= r->from)) return 0;
    double d = fabs(tap - position(r, pixel)) * narrowing(r);
    return r->filter == CT_RESIZE_CUBIC ? cubic(d, r->options->cubic_coefficient) : fmax(1 - d, 0);
}

/* Both tables are [taps, new pixels]. */
static void fill_tables(const resized_axis *r, int64_t taps, int64_t *sources, double *weights) {
    for (int64_t pixel = 0, count = (int64_t)r->to; pixel < count; pixel++) {
        double first = first_tap(r, (double)pixel), total = 0;
        for (int64_t t = 0; t < taps; t++) {
            double tap = first + (double)t;
            sources[t * count + pixel] = (int64_t)fmax(0, fmin(tap, r->from - 1));
            total += weights[t * count + pixel] = tap_weight(r, (double)pixel, tap);
        }
        for (int64_t t = 0; t < taps; t++) weights[t * count + pixel] /= total;
    }
}

static ct_tensor weigh_taps(ct_tensor x, int axis, const shape *table, const int64_t *sources,
                            const double *weights) {
    ct_context *ct = x.context;
    if (table->dims[0] == 1)
        return ct_take(x, ct_tensor_new(ct, CT_I64, CT_DIMS(table->dims[1]), sources), axis);
    shape spread = *table;
    for (int64_t i = axis + 1; i < ct_shape(x).count; i++) spread.dims[spread.rank++] = 1;
    ct_tensor w = ct_cast(ct_tensor_new(ct, CT_F64, dims_of(&spread), weights), ct_dtype_of(x));
    ct_tensor taps = ct_take(x, ct_tensor_new(ct, CT_I64, dims_of(table), sources), axis);
    /* A tap with no weight must not spread a NaN. */
    return ct_sum(mul_zero(w, taps), CT_DIMS(axis), false);
}

static ct_tensor resize_axis(ct_tensor x, const resized_axis *r) {
    if (r->from == r->to && r->new_units == r->old_units && !given_positions(r)) return x;
    ct_context *ct = x.context;
    shape table = {2, {tap_count(r), (int64_t)r->to}};
    size_t entries = (size_t)shape_count(&table);
    int64_t *sources = ct_alloc(ct, entries, sizeof *sources);
    double *weights = ct_alloc(ct, entries, sizeof *weights);
    if (sources && weights) fill_tables(r, table.dims[0], sources, weights);
    x = weigh_taps(x, r->axis, &table, sources, weights);
    ct_free(ct, sources);
    ct_free(ct, weights);
    return x;
}

static bool check_options(ct_resize_filter filter, const ct_resize_options *o, error *e) {
    if ((unsigned)filter > CT_RESIZE_AREA || (uint64_t)o->grid > CT_GRID_CENTERED ||
        (uint64_t)o->rounding > CT_ROUND_UP)
        return fail(e, CT_ERROR_ARGUMENT, "resize: there is no such filter, grid or rounding");
    return (o->cubic_coefficient >= -3 && o->cubic_coefficient <= 0) ||
           fail(e, CT_ERROR_ARGUMENT, "resize: the cubic coefficient %g is not from -3 to 0",
                o->cubic_coefficient);
}

/* Completes `r`, which has its axis and options. */
static bool read_axis_size(resized_axis *r, const ir_type *image, const shape *sizes, error *e) {
    double scale = r->options->scales[r->axis - 1];
    bool scaled = scale != 0, sized = sizes->rank;
    if ((given_positions(r) ? !sized : sized == scaled) || !(scale >= 0) ||
        (sized && sizes->rank != image->shape.rank - 2))
        return fail(e, CT_ERROR_ARGUMENT,
                    "resize: %s needs either a size or a scale above 0 for each spatial axis",
                    type_name(image).text);
    r->from = (double)image->shape.dims[r->axis];
    r->to = sized ? (double)sizes->dims[r->axis - 1] : floor(r->from * scale);
    r->new_units = scaled ? scale : r->to;
    r->old_units = scaled ? 1 : r->from;
    return (r->to >= 0 && r->to <= (r->from > 0 ? (double)MAX_ELEMENTS : 0)) ||
           refuse_size(e, r->from > 0 && r->to > 0,
                       "resize: axis %d of %s cannot get the size %.15g", r->axis,
                       type_name(image).text, r->to);
}

ct_tensor ct_resize(ct_tensor x, ct_dims sizes, ct_resize_filter filter,
                    const ct_resize_options *options) {
    QUIET_FLOATS();
    ct_context *ct = x.context;
    const ir_type *image = operand_type(ct, x, "resize");
    ct_resize_options o = CT_RESIZE_DEFAULTS;
    shape listed;
    if (!image || !read_list(ct, "resize", sizes, &listed) ||
        !cti_read_options(ct, "resize", options, &o))
        return poison(ct);
    error *e = context_error(ct);
    if (!check_image(image, "resize", e) || !check_options(filter, &o, e) ||
        (filter != CT_RESIZE_NEAREST && !check_floats(ct, "resize", &x, 1)))
        return poison(ct);

    resized_axis axes[SPATIAL_AXES];
    ir_type result = *image;
    int count = image->shape.rank - 2;
    for (int i = 0; i < count; i++) {
        axes[i] = (resized_axis){filter, &o, .axis = 1 + i};
        if (!read_axis_size(&axes[i], image, &listed, e)) return poison(ct);
        result.shape.dims[1 + i] = (int64_t)axes[i].to;
    }
    if (!type_check(&result, "resize", e)) return poison(ct);

    /* Shrinking comes first, so that no image in between is larger than both ends. The last axes
     * grow before the first, whose longer runs are the cheaper to copy. */
    composite c = composite_begin(ct, "resize");
    if (filter != CT_RESIZE_NEAREST) x = widened(x);
    for (int i = 0; i < count; i++)
        if (axes[i].to < axes[i].from) x = resize_axis(x, &axes[i]);
    for (int i = count; i-- > 0;)
        if (axes[i].to >= axes[i].from) x = resize_axis(x, &axes[i]);
    return composite_end(c, ct_reshape(narrowed(x, result.dtype), dims_of(&result.shape)));
}
