/* How products are cut up: into blocks that suit the caches, and into parts for threads. */
#ifndef COTAN_BACKENDS_CPU_BLOCKING_H
#define COTAN_BACKENDS_CPU_BLOCKING_H

#include "backends/cpu/kernels/caches.h"
#include "backends/cpu/kernels/product.h"
#include "base/parallel.h"

typedef struct range {
    int64_t start, count;
} range;

static inline int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

/* Part `index` of an even split that cuts only at multiples of `unit`. The first is the longest. */
static inline range split_range(int64_t count, int64_t unit, int64_t parts, int64_t index) {
    int64_t units = ceil_div(count, unit);
    int64_t start = min_i64(count, part_start(units, parts, index) * unit);
    return (range){start, min_i64(count, part_start(units, parts, index + 1) * unit) - start};
}

/* A pitch of whole cache lines, and an odd number of them, spreads rows over a cache's sets. */
static inline int64_t odd_lines(int64_t count) {
    return (ceil_div(count, LINE_REALS) | 1) * LINE_REALS;
}

/* ---- Blocks ---- */

/* A multiple of `unit` that cuts `count` into the fewest blocks of about `limit` or less, and as
 * evenly as it can, so that the last is not a sliver. */
static inline int64_t even_block(int64_t count, int64_t limit, int64_t unit) {
    limit = max_i64(unit, limit / unit * unit);
    if (count <= limit) return count;
    return round_up(ceil_div(count, ceil_div(count, limit)), unit);
}

/* A tile's rows of the left operand take a quarter of L1. This also bounds the length of any chain
 * of additions in a register. */
static inline int64_t depth_block(caches c, int64_t depth) {
    return even_block(depth, c.l1 / 4 / TILE_ROWS / REAL_SIZE, LINE_REALS);
}

/* A block of the right operand takes half of L2. */
static inline int64_t column_block(caches c, int64_t columns, int64_t depth) {
    return even_block(columns, c.l2 / 2 / REAL_SIZE / max_i64(depth, 1), PANEL);
}

/* ---- Rough costs, in cycles ---- */

/* Two FMAs a cycle, but no fewer cycles a step than an FMA's latency. */
static inline double multiply_cycles(int64_t rows, int64_t columns, int64_t depth) {
    enum { FEWEST_ROWS = 8 / TILE_VECTORS };
    double vectors = (double)ceil_div(columns, LANES);
    return (double)max_i64(rows, FEWEST_ROWS) * vectors * (double)depth / 2;
}

/* Bringing elements in from the shared cache. */
static inline double move_cycles(double elements) { return elements * REAL_SIZE / 16; }

/* Starting and joining threads, whose caches may not hold the data. */
enum { FORK_CYCLES = 4000 };

static inline int useful_threads(double cycles, int threads) {
    return (int)fmax(1, fmin(threads, cycles / FORK_CYCLES / 2));
}

/* ---- Parts for threads ---- */

/* A product is cut into rows x columns x depth parts. All but the first part of the depth write to
 * memory of their own, to be added up afterwards. */
typedef struct grid {
    int rows, columns, depth;
} grid;

typedef struct extent {
    int64_t rows, columns, depth;
} extent;

static inline extent largest_part(extent whole, int64_t depth_unit, grid g) {
    return (extent){split_range(whole.rows, TILE_ROWS, g.rows, 0).count,
                    split_range(whole.columns, PANEL, g.columns, 0).count,
                    split_range(whole.depth, depth_unit, g.depth, 0).count};
}

/* The cheapest grid of `parts` parts, or of as many as there is room for. None is empty when rows
 * are cut at multiples of TILE_ROWS, columns at multiples of PANEL, and the depth at multiples of
 * `depth_unit`. */
grid SYMBOL(choose_grid)(extent whole, int64_t depth_unit, int parts);

#endif
