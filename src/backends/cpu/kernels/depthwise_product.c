/* The depthwise micro-kernel. Where runs of pixels meet runs of taps, it uses each vector of the
 * source for all the products that it is in. Elsewhere every product needs a load of its own. */
#include "backends/cpu/kernels/depthwise.h"

/* Constant wherever it is used. A tile takes `run` of the depth at a step, and if that is more than
 * one, its rows are a run too. */
typedef struct shape {
    int rows, run, vectors;
} shape;

/* Some sums may not fit in the registers. That costs less than fetching a cache line for each of
 * its halves, as pixels that are a large power of two apart would make a narrower tile do. */
enum { VECTORS = 2 };

typedef vec tile[LONGEST_RUN][VECTORS];

/* A tile that passes the last row repeats that row. */
typedef struct tile_rows {
    const real *const *table[LONGEST_RUN];
    real *c[LONGEST_RUN];
} tile_rows;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the first argument is a name to declare. */
#define EACH(i, count) UNROLL for (int64_t i = 0; i < (count); i++)

/* One step of the depth, for the tile's vector j. */
ALWAYS_INLINE void add_run(shape s, tile sums, int64_t j, const tile_rows *t, const site *k,
                           const real *b, int64_t channel, int lanes) {
    vec right[LONGEST_RUN];
    EACH(n, s.run) right[n] = vec_load_lanes(b + channel + k[n].offset + j * LANES, lanes);
    EACH(at, s.rows + s.run - 1) {
        const real *a = s.run > 1 ? t->table[0][k->entry + at] : t->table[at][k->entry];
        vec left = vec_load_lanes(a + channel + j * LANES, lanes);
        EACH(i, s.rows) {
            if (at >= i && at - i < s.run) sums[i][j] = vec_fma(left, right[at - i], sums[i][j]);
        }
    }
}

ALWAYS_INLINE void multiply_tile(shape s, const channel_product *p, const tile_rows *t,
                                 int64_t channel, int lanes) {
    tile sums;
    EACH(i, s.rows) EACH(j, s.vectors) sums[i][j] = vec_zero();
    for (const site *k = p->depth.list; k < p->depth.list + p->depth.count; k += s.run)
        EACH(j, s.vectors) add_run(s, sums, j, t, k, p->b, channel, lanes);
    EACH(j, s.vectors) {
        int64_t at = channel + j * LANES;
        if (p->accumulate) {
            EACH(i, s.rows) sums[i][j] += vec_load_lanes(t->c[i] + at, lanes);
        } else if (p->bias) {
            vec bias = vec_load_lanes(p->bias + at, lanes);
            EACH(i, s.rows) sums[i][j] += bias;
        }
        EACH(i, s.rows) vec_store_lanes(t->c[i] + at, sums[i][j], lanes);
    }
}

/* `p` is a copy, so that no store can change it. */
ALWAYS_INLINE void multiply_tiles(shape s, channel_product p) {
    int64_t width = (int64_t)VECTORS * LANES, steps[2];
    int64_t tiles = ceil_div(p.rows.count, s.rows) * max_i64(p.channels / width, 1);
    int64_t lines = ceil_div(max_i64(p.ahead[0].count, p.ahead[1].count), tiles * LINE_REALS);
    EACH(n, 2) steps[n] = p.ahead[n].count / max_i64(tiles * lines, 1);
    for (int64_t row = 0; row < p.rows.count; row += s.rows) {
        tile_rows t;
        EACH(i, s.rows) {
            site own = p.rows.list[min_i64(row + i, p.rows.count - 1)];
            t.table[i] = p.table + own.entry;
            t.c[i] = p.c + own.offset;
        }
        int64_t channel = 0;
        for (; channel + width <= p.channels; channel += width) {
            for (int64_t i = 0; i < lines; i++)
                EACH(n, 2) __builtin_prefetch(p.ahead[n].data += steps[n], 0, 2);
            multiply_tile(s, &p, &t, channel, LANES);
        }
        for (; channel < p.channels; channel += LANES)
            multiply_tile((shape){s.rows, s.run, 1}, &p, &t, channel,
                          (int)min_i64(LANES, p.channels - channel));
    }
}

typedef void (*tile_loop)(const channel_product *p);

#define DEFINE_LOOP(name, rows, run)                                                               \
    static void name(const channel_product *p) { multiply_tiles((shape){rows, run, VECTORS}, *p); }

DEFINE_LOOP(scattered, 5, 1)
DEFINE_LOOP(slide_7_3, 7, 3)
DEFINE_LOOP(slide_7_5, 7, 5)
DEFINE_LOOP(slide_7_7, 7, 7)
DEFINE_LOOP(slide_5_7, 5, 7)
DEFINE_LOOP(slide_3_7, 3, 7)

/* By the runs of the rows and of the depth. */
static const tile_loop sliding[LONGEST_RUN + 1][LONGEST_RUN + 1] = {
    [7] = {[3] = slide_7_3, [5] = slide_7_5, [7] = slide_7_7},
    [5][7] = slide_5_7,
    [3][7] = slide_3_7,
};

static sites slice(sites s, int64_t start, int64_t end) {
    return (sites){.list = s.list + start, .count = end - start};
}

/* The whole depth for p's rows, which slide over the first `in_runs` of it. */
static void multiply_rows(channel_product *p, const channel_product *whole, int64_t in_runs) {
    p->accumulate = whole->accumulate;
    int64_t k = 0;
    do {
        int64_t end = k < in_runs ? in_runs : whole->depth.count;
        p->depth = slice(whole->depth, k, min_i64(end, k + LONGEST_CHAIN));
        (k < in_runs ? sliding[whole->rows.run][whole->depth.run] : scattered)(p);
        p->accumulate = true;
        p->ahead[0].count = p->ahead[1].count = 0;
        k += p->depth.count;
    } while (k < whole->depth.count);
}

void SYMBOL(multiply_channels)(const channel_product *whole) {
    channel_product p = *whole;
    p.rows = slice(whole->rows, 0, whole->rows.in_runs);
    if (p.rows.count > 0) multiply_rows(&p, whole, whole->depth.in_runs);
    p.rows = slice(whole->rows, whole->rows.in_runs, whole->rows.count);
    if (p.rows.count > 0) multiply_rows(&p, whole, 0);
}
