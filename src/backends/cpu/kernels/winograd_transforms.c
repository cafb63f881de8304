/* Between images or weights and the 16 points. Each transform is one along an axis, applied to the
 * rows and then to the columns, on a vector of channels. */
#include "backends/cpu/kernels/winograd.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the first argument is a name to declare. */
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

/* ---- Along one axis ---- */

typedef struct line {
    vec at[4];
} line;

ALWAYS_INLINE line spread_input(line x) {
    return (line){{x.at[0] - x.at[2], x.at[1] + x.at[2], x.at[2] - x.at[1], x.at[3] - x.at[1]}};
}

ALWAYS_INLINE line spread_output(line y) {
    return (line){{y.at[0], y.at[0] + y.at[1], y.at[0] - y.at[1], y.at[1]}};
}

ALWAYS_INLINE line gather_output(line m) {
    return (line){{m.at[0] + (m.at[1] + m.at[2]), m.at[3] + (m.at[1] - m.at[2])}};
}

ALWAYS_INLINE line spread_weight(line w) {
    vec ends = w.at[0] + w.at[2];
    return (line){{w.at[0], (ends + w.at[1]) / 2, (ends - w.at[1]) / 2, w.at[2]}};
}

ALWAYS_INLINE line gather_weight(line m) {
    vec mean = (m.at[1] + m.at[2]) / 2;
    return (line){{m.at[0] + mean, (m.at[1] - m.at[2]) / 2, m.at[3] + mean}};
}

/* ---- Along both ---- */

typedef line (*transform)(line);

/* From `from` by `from` vectors to `to` by `to`. */
ALWAYS_INLINE void transform_square(transform f, line square[4], int from, int to) {
    EACH(i, from) square[i] = f(square[i]);
    EACH(j, to) {
        line column = {0};
        EACH(i, from) column.at[i] = square[i].at[j];
        column = f(column);
        EACH(i, to) square[i].at[j] = column.at[i];
    }
}

ALWAYS_INLINE void load_points(line square[4], const real *from, int64_t step, int side,
                               int lanes) {
    EACH(i, side) EACH(j, side) square[i].at[j] = vec_load_lanes(from + (4 * i + j) * step, lanes);
}

ALWAYS_INLINE void store_points(real *to, int64_t step, const line square[4]) {
    EACH(i, 4) EACH(j, 4) vec_store(to + (4 * i + j) * step, square[i].at[j]);
}

/* `check` stays 0 for as long as it meets only finite numbers. */
ALWAYS_INLINE vec check_finite(vec check, const line square[4], int side) {
    vec sum = square[0].at[0];
    EACH(i, side) EACH(j, side) if (i + j > 0) sum += square[i].at[j];
    return vec_fma(sum, vec_zero(), check);
}

/* ---- Images ---- */

/* Tiles that lie side by side, from pixel (y, x) of an image of the output. */
typedef struct strip {
    int64_t image, y, x, tiles;
} strip;

static strip strip_at(const tiling *t, range tiles, int64_t done) {
    int64_t row = (tiles.start + done) / t->across.tiles;
    int64_t column = (tiles.start + done) % t->across.tiles;
    return (strip){row / t->down.tiles, row % t->down.tiles * 2, column * 2,
                   min_i64(t->across.tiles - column, tiles.count - done)};
}

/* Some channels of a batch of images. */
typedef struct images {
    const real *data, *zeros;
    int64_t height, width, pitch, top, left, channels;
} images;

ALWAYS_INLINE void find_pixels(const real *pixels[4][4], int side, const images *m, strip s) {
    int64_t y = s.y - m->top, x = s.x - m->left;
    int64_t first = (s.image * m->height + y) * m->width + x;
    if (y >= 0 && x >= 0 && y + side <= m->height && x + side <= m->width) {
        EACH(i, side) EACH(j, side) pixels[i][j] = m->data + (first + i * m->width + j) * m->pitch;
        return;
    }
    EACH(i, side) EACH(j, side) {
        bool inside = y + i >= 0 && x + j >= 0 && y + i < m->height && x + j < m->width;
        pixels[i][j] = inside ? m->data + (first + i * m->width + j) * m->pitch : m->zeros;
    }
}

ALWAYS_INLINE void spread_vector(transform f, int side, planes to, const real *pixels[4][4],
                                 size_t channel, int lanes) {
    line square[4] = {0};
    EACH(i, side) EACH(j, side) square[i].at[j] = vec_load_lanes(pixels[i][j] + channel, lanes);
    transform_square(f, square, side, 4);
    store_points(to.data + channel / PANEL * to.next + channel % PANEL, to.step, square);
}

ALWAYS_INLINE void spread_tiles(transform f, int side, planes to, const tiling *t, range tiles,
                                images m) {
    for (int64_t done = 0; done < tiles.count;) {
        strip s = strip_at(t, tiles, done);
        for (int64_t end = done + s.tiles; done < end; done++, s.x += 2, to.data += to.pitch) {
            const real *pixels[4][4];
            find_pixels(pixels, side, &m, s);
            int64_t c = 0;
            for (; c + LANES <= m.channels; c += LANES)
                spread_vector(f, side, to, pixels, (size_t)c, LANES);
            if (c < m.channels)
                spread_vector(f, side, to, pixels, (size_t)c, (int)(m.channels - c));
        }
    }
}

void SYMBOL(spread_inputs)(planes to, const tiling *t, tile_box b, const real *x,
                           const real *zeros) {
    images m = {x + b.inputs.start, zeros,       t->down.in,    t->across.in,
                t->inputs,          t->down.pad, t->across.pad, b.inputs.count};
    spread_tiles(spread_input, 4, to, t, b.tiles, m);
}

void SYMBOL(spread_outputs)(planes to, const tiling *t, tile_box b, const real *dy,
                            const real *zeros) {
    images m = {dy + b.outputs.start, zeros, t->down.out, t->across.out,
                t->outputs,           0,     0,           b.outputs.count};
    spread_tiles(spread_output, 2, to, t, b.tiles, m);
}

/* Where a tile's pixels go. At the edge of an odd image, a step of 0 lets the pixel that is inside
 * overwrite the one that is not. */
typedef struct corner {
    real *data;
    int64_t down, across;
} corner;

ALWAYS_INLINE vec gather_vector(corner to, planes from, const real *bias, int64_t channel,
                                int lanes, vec check) {
    line square[4];
    load_points(square, from.data + channel, from.step, 4, lanes);
    transform_square(gather_output, square, 4, 2);
    check = check_finite(check, square, 2);
    if (bias) EACH(i, 2) EACH(j, 2) square[i].at[j] += vec_load_lanes(bias + channel, lanes);
    EACH(i, 2) EACH(j, 2) {
        real *pixel = to.data + (1 - i) * to.down + (1 - j) * to.across;
        vec_store_lanes(pixel + channel, square[1 - i].at[1 - j], lanes);
    }
    return check;
}

static void finish_strip(real *first, const tiling *t, strip s, int64_t channels, const ending *e) {
    int64_t width = min_i64(2 * s.tiles, t->across.out - s.x);
    int64_t at_once = channels == t->outputs ? width : 1;
    for (int64_t i = 0; i < min_i64(2, t->down.out - s.y); i++)
        for (int64_t j = 0; j < width; j += at_once)
            SYMBOL(finish)(first + (i * t->across.out + j) * t->outputs, at_once * channels, e);
}

bool SYMBOL(gather_outputs)(real *y, const tiling *t, tile_box b, planes from, const real *bias,
                            const ending *e) {
    int64_t width = t->across.out, pitch = t->outputs, channels = b.outputs.count;
    vec check = vec_zero();
    for (int64_t done = 0; done < b.tiles.count;) {
        strip s = strip_at(t, b.tiles, done);
        real *first = y + ((s.image * t->down.out + s.y) * width + s.x) * pitch + b.outputs.start;
        int64_t down = s.y + 1 < t->down.out ? width * pitch : 0;
        for (int64_t x = 0; x < 2 * s.tiles; x += 2, from.data += from.pitch) {
            corner to = {first + x * pitch, down, s.x + x + 1 < width ? pitch : 0};
            int64_t c = 0;
            for (; c + LANES <= channels; c += LANES)
                check = gather_vector(to, from, bias, c, LANES, check);
            if (c < channels) check = gather_vector(to, from, bias, c, (int)(channels - c), check);
        }
        if (e->activation != ACTIVATION_NONE || e->place != NO_RESIDUAL)
            finish_strip(first, t, s, channels, e);
        done += s.tiles;
    }
    return !mask_any(vec_is_nan(check));
}

/* ---- Weights ---- */

void SYMBOL(spread_weights)(planes w, int64_t count) {
    for (real *at = w.data; at < w.data + count; at += LANES) {
        line square[4] = {0};
        load_points(square, at, w.step, 3, LANES);
        transform_square(spread_weight, square, 3, 4);
        store_points(at, w.step, square);
    }
}

ALWAYS_INLINE vec gather_taps(real *to, int64_t tap_pitch, const real *from, int64_t step,
                              int lanes, vec check) {
    line square[4];
    load_points(square, from, step, 4, lanes);
    transform_square(gather_weight, square, 4, 3);
    EACH(i, 3) EACH(j, 3) vec_store_lanes(to + (3 * i + j) * tap_pitch, square[i].at[j], lanes);
    return check_finite(check, square, 3);
}

bool SYMBOL(gather_weights)(real *dw, const tiling *t, tile_box b, planes from) {
    int64_t tap_pitch = t->inputs * t->outputs, channels = b.outputs.count;
    vec check = vec_zero();
    for (int64_t i = 0; i < b.inputs.count; i++, from.data += from.pitch) {
        real *to = dw + (b.inputs.start + i) * t->outputs + b.outputs.start;
        int64_t c = 0;
        for (; c + LANES <= channels; c += LANES)
            check = gather_taps(to + c, tap_pitch, from.data + c, from.step, LANES, check);
        if (c < channels)
            check = gather_taps(to + c, tap_pitch, from.data + c, from.step, (int)(channels - c),
                                check);
    }
    return !mask_any(vec_is_nan(check));
}
