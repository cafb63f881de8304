#include "onnx/ops/taps.h"

enum { MOST_TAPS = 4, FARTHEST = 1 << 30 };

/* Each tap's weight is a polynomial in the distance past the pixel before the point, so a point on
 * a pixel has the slope to its right. The cubic is Keys', with a slope of -0.75 at 1. */
static const struct polynomials {
    int64_t taps;
    double coefficients[MOST_TAPS][MOST_TAPS]; /* By falling power, then by tap. */
} filters[] = {
    [TAPS_LINEAR] = {2, {{-1, 1}, {1, 0}}},
    [TAPS_NEAREST] = {1, {{1}}},
    [TAPS_CUBIC] =
        {4,
         {{-0.75, 1.25, -1.25, 0.75}, {1.5, -2.25, 1.5, -0.75}, {-0.75, 0, 0.75, 0}, {0, 1, 0, 0}}},
};

static ct_tensor weights_at(const struct polynomials *p, ct_tensor distance) {
    ct_tensor sum = CT_NONE;
    for (int64_t i = 0; i < p->taps; i++) {
        ct_tensor term =
            ct_tensor_new(distance.context, CT_F64, CT_DIMS(p->taps), p->coefficients[i]);
        term = cast_like(term, distance);
        sum = i ? ct_add(ct_mul(sum, distance), term) : term;
    }
    return sum;
}

static ct_tensor brought_inside(ct_tensor at, int64_t size, tap_border border) {
    if (border < TAPS_MIRROR || size == 1) return clipped(at, 0, (double)(size - 1));
    int64_t repeats = border == TAPS_MIRROR, period = 2 * (size - 1 + repeats);
    at = ct_mod(at, ct_scalar_like(at, (double)period));
    return ct_minimum(at, ct_sub(ct_scalar_like(at, (double)(period - repeats)), at));
}

/* Joins each tap of `a` with each of `b`. */
static ct_tensor each_pair(ct_tensor (*join)(ct_tensor, ct_tensor), ct_tensor a, ct_tensor b) {
    ct_tensor pairs = join(ct_unsqueeze(a, -1), ct_unsqueeze(b, -2));
    int64_t shape[CT_MAX_RANK], rank = rank_of(pairs);
    if (rank < 2) return pairs;
    for (int64_t i = 0; i < rank; i++) shape[i] = ct_dim(pairs, i);
    shape[rank - 2] *= shape[rank - 1];
    return ct_reshape(pairs, (ct_dims){shape, rank - 1});
}

tap_set taps_begin(ct_tensor images, ct_dtype dtype, tap_filter filter, tap_border border) {
    ct_context *ct = images.context;
    return (tap_set){filter, border, ct_unsqueeze(images, -1), ct_full(ct, dtype, CT_DIMS(1), 1),
                     ct_full(ct, CT_BOOL, CT_DIMS(1), true)};
}

void taps_add_axis(tap_set *t, ct_tensor positions, int64_t size) {
    const struct polynomials *p = &filters[t->filter];
    positions = ct_unsqueeze(clipped(positions, -FARTHEST, FARTHEST), -1);
    ct_tensor pixel = t->filter == TAPS_NEAREST ? ct_round(positions) : ct_floor(positions);
    ct_tensor steps = ct_iota(positions.context, CT_DIMS(p->taps));
    ct_tensor at = ct_add(ct_cast(pixel, CT_I64), ct_shift(steps, -(t->filter == TAPS_CUBIC)));
    ct_tensor inside = brought_inside(at, size, t->border);
    t->pixels = each_pair(ct_add, ct_scale(t->pixels, (double)size), inside);
    t->weights = each_pair(ct_mul, t->weights, weights_at(p, ct_sub(positions, pixel)));
    if (t->border == TAPS_ZEROS) t->inside = each_pair(ct_and, t->inside, ct_equal(at, inside));
}

ct_tensor taps_read(const tap_set *t, ct_tensor rows) {
    ct_tensor taps = ct_take(rows, t->pixels, 0);
    if (t->border == TAPS_ZEROS)
        taps = ct_where(ct_unsqueeze(t->inside, -1), taps, ct_scalar_like(taps, 0));
    return ct_mul(taps, ct_unsqueeze(t->weights, -1));
}

ct_tensor pixel_rows(ct_tensor image) {
    ct_dims shape = CT_DIMS(ct_dim(image, 0) * pixel_count(image), ct_dim(image, 1));
    return as_reals(ct_reshape(channels_last(image), shape));
}
