/* The depthwise micro-kernel. Where runs of pixels meet runs of taps, it uses each vector of the
 * source for all the products that it is in. Elsewhere every product needs a load of its own. */
#include "backends/cpu/kernels/depthwise.h"

/* Constant wherever it is used. A tile takes `run` of the depth at a step, and if that is more than
 * one, its rows are a run too. */
typedef struct shape {
    int rows, run, vectors;
} shape;

/* Two vectors are a whole cache line or more. A tile of two rows takes more, for enough sums. */
enum { SLIDING_VECTORS = 2, MOST_VECTORS = 4 };

typedef vec tile[LONGEST_RUN][MOST_VECTORS];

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
    int64_t width = (int64_t)s.vectors * LANES, end = p.channels.start + p.channels.count;
    for (int64_t row = 0; row < p.rows.count; row += s.rows) {
        tile_rows t;
        EACH(i, s.rows) {
            site own = p.rows.list[min_i64(row + i, p.rows.count - 1)];
            t.table[i] = p.table + own.entry;
            t.c[i] = p.c + own.offset;
        }
        int64_t channel = p.channels.start;
        for (; channel + width <= end; channel += width) multiply_tile(s, &p, &t, channel, LANES);
        for (; channel < end; channel += LANES)
            multiply_tile((shape){s.rows, s.run, 1}, &p, &t, channel,
                          (int)min_i64(LANES, end - channel));
    }
}

typedef void (*tile_loop)(const channel_product *p);

static void scattered(const channel_product *p) { multiply_tiles((shape){2, 1, MOST_VECTORS}, *p); }

#ifdef __OPTIMIZE_SIZE__
static const tile_loop sliding[LONGEST_RUN + 1][LONGEST_RUN + 1] = {0};
#else
/* A band of 2, 3 or 4 pixels meets a run of taps, as the rows or as the depth. */
/* clang-format off */
#define EACH_SLIDE(X) \
    X(2, 3) X(3, 3) X(4, 3) X(2, 5) X(3, 5) X(4, 5) X(2, 7) X(3, 7) X(4, 7) \
    X(3, 2) X(3, 4) X(5, 2) X(5, 3) X(5, 4) X(7, 2) X(7, 3) X(7, 4)
/* clang-format on */

#define DEFINE_SLIDE(rows, run)                                                                    \
    static void slide_##rows##_##run(const channel_product *p) {                                   \
        multiply_tiles((shape){rows, run, SLIDING_VECTORS}, *p);                                   \
    }
EACH_SLIDE(DEFINE_SLIDE)

#define LIST_SLIDE(rows, run) [rows][run] = slide_##rows##_##run,
static const tile_loop sliding[LONGEST_RUN + 1][LONGEST_RUN + 1] = {EACH_SLIDE(LIST_SLIDE)};
#endif

void SYMBOL(multiply_channels)(const channel_product *whole) {
    tile_loop slide = sliding[whole->rows.run][whole->depth.run];
    channel_product p = *whole;
    int64_t k = 0;
    do {
        p.depth = some_sites(whole->depth, k, LONGEST_CHAIN);
        (slide ? slide : scattered)(&p);
        p.accumulate = true;
        k += p.depth.count;
    } while (k < whole->depth.count);
}
