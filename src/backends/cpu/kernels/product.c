/* The micro-kernel, compiled once for each shape of tile. */
#include "backends/cpu/kernels/product.h"

/* Constant wherever it is used, so that the loops over it unroll and the tile stays in registers.
 * An edge tile takes the last columns, and its last vector may be partial. A tile that packs
 * reads the product's source, and writes its copy. */
typedef struct shape {
    int rows, vectors;
    bool edge, packs;
    int64_t spread; /* From one row to the next. This alone is not constant. */
} shape;

/* A last vector alone would take a load for every FMA. So it joins the panel before it, in a wide
 * tile of fewer rows. */
enum { WIDE_ROWS = 4, WIDE_VECTORS = TILE_VECTORS + 1 };

typedef vec tile[TILE_ROWS][WIDE_VECTORS];

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define EACH_ROW(i, s) UNROLL for (int i = 0; i < (s).rows; i++)
#define EACH_VECTOR(j, s) UNROLL for (int64_t j = 0; j < (s).vectors; j++)
/* NOLINTEND(bugprone-macro-parentheses) */

ALWAYS_INLINE vec load_vector(shape s, const real *row, int64_t j, int last_lanes) {
    if (s.edge && j == s.vectors - 1) return vec_load_part(row + j * LANES, last_lanes);
    return vec_load(row + j * LANES);
}

ALWAYS_INLINE void store_vector(shape s, real *row, int64_t j, int last_lanes, vec v) {
    if (s.edge && j == s.vectors - 1)
        vec_store_part(row + j * LANES, v, last_lanes);
    else
        vec_store(row + j * LANES, v);
}

/* One step of the depth. */
ALWAYS_INLINE void add_step(shape s, tile sums, const real *const *a, int64_t offset, const real *b,
                            int64_t next) {
    vec right[WIDE_VECTORS];
    EACH_VECTOR(j, s) right[j] = vec_load(j < TILE_VECTORS ? b + j * LANES : b + next);
    EACH_ROW(i, s) {
        vec left = vec_splat(a[i][offset]);
        EACH_VECTOR(j, s) sums[i][j] = vec_fma(left, right[j], sums[i][j]);
    }
}

ALWAYS_INLINE void sum_tile(shape s, tile sums, const product *p, const real *const *a,
                            int64_t panel) {
    const real *b = p->b.data + panel * p->b.next;
    const int64_t *offsets = p->a_depth;
    int64_t depth = p->depth, pitch = p->b.pitch, next = p->b.next;
    /* Unrolling pays only where nearly all the time goes. */
    if (s.rows >= TILE_ROWS - 2) {
#pragma GCC unroll 4
        for (int64_t k = 0; k < depth; k++) add_step(s, sums, a, offsets[k], b + k * pitch, next);
        return;
    }
    for (int64_t k = 0; k < depth; k++) add_step(s, sums, a, offsets[k], b + k * pitch, next);
}

/* This walks down the source's columns, which no processor foresees, so it asks for the next panel
 * on the way. */
ALWAYS_INLINE void sum_and_pack_tile(shape s, tile sums, const product *p, const real *const *a,
                                     int64_t panel) {
    const real *source = p->source.data + panel * p->source.next;
    real *copy = p->copy + panel * p->b.next;
    const int64_t *offsets = p->a_depth;
    int64_t depth = p->depth, pitch = p->source.pitch;
    int64_t ahead = panel + 1 < p->columns / PANEL ? p->source.next : 0;
    for (int64_t k = 0; k < depth; k++) {
        const real *b = source + k * pitch;
        UNROLL
        for (int j = 0; j < PANEL; j += LINE_REALS) __builtin_prefetch(b + ahead + j, 0, 2);
        add_step(s, sums, a, offsets[k], b, 0);
        EACH_VECTOR(j, s) vec_store(copy + k * PANEL + j * LANES, vec_load(b + j * LANES));
    }
}

ALWAYS_INLINE void combine(shape s, tile sums, vec (*f)(vec, vec), const real *other,
                           const int64_t *rows, int last_lanes) {
    EACH_ROW(i, s) EACH_VECTOR(j, s) {
        sums[i][j] = f(sums[i][j], load_vector(s, other + rows[i * s.spread], j, last_lanes));
    }
}

ALWAYS_INLINE void end_tile(shape s, tile sums, const ending *e, const real *c, const int64_t *rows,
                            int last_lanes) {
    bool rectifies = e->activation == ACTIVATION_RELU;
    if (rectifies && e->place != RESIDUAL_BEFORE) {
        EACH_ROW(i, s) EACH_VECTOR(j, s) sums[i][j] = vec_relu(sums[i][j]);
    }
    if (e->place == NO_RESIDUAL) return;
    const real *residual = e->residual + (c - e->result);
    if (e->place == RESIDUAL_SCALES)
        combine(s, sums, vec_mul_zero, residual, rows, last_lanes);
    else if (e->place == RESIDUAL_GATES)
        combine(s, sums, vec_gated, residual, rows, last_lanes);
    else
        combine(s, sums, vec_add, residual, rows, last_lanes);
    if (rectifies && e->place == RESIDUAL_BEFORE) {
        EACH_ROW(i, s) EACH_VECTOR(j, s) sums[i][j] = vec_relu(sums[i][j]);
    }
}

ALWAYS_INLINE void store_tile(shape s, tile sums, const product *p, int64_t row, int64_t column) {
    int last_lanes = (int)(p->columns - column) - (s.vectors - 1) * LANES;
    real *c = p->c + column;
    const int64_t *c_rows = p->c_rows + row;
    if (p->accumulate) {
        combine(s, sums, vec_add, p->earlier ? p->earlier + column : c,
                p->earlier ? p->earlier_rows + row : c_rows, last_lanes);
    } else if (p->bias) {
        EACH_VECTOR(j, s) {
            vec bias = load_vector(s, p->bias + column, j, last_lanes);
            EACH_ROW(i, s) sums[i][j] += bias;
        }
    }
    if (works_in_registers(p->ending.activation))
        end_tile(s, sums, &p->ending, c, c_rows, last_lanes);
    EACH_ROW(i, s)
    EACH_VECTOR(j, s) store_vector(s, c + c_rows[i * s.spread], j, last_lanes, sums[i][j]);
}

/* Rows `row` to `end`, a whole number of tiles, by either the first `whole` panels or the rest. */
ALWAYS_INLINE void multiply_tiles(shape s, const product *p, int64_t row, int64_t end,
                                  int64_t whole) {
    int64_t first = s.edge ? whole : 0, last = s.edge ? whole + 1 : whole;
    int64_t tiles = (end - row) / s.rows, step = p->spreads_rows ? 1 : s.rows;
    if (p->spreads_rows) s.spread = tiles;
    for (; tiles > 0; tiles--, row += step) {
        const real *a[TILE_ROWS];
        EACH_ROW(i, s) a[i] = p->a + p->a_rows[row + i * s.spread];
        for (int64_t panel = first; panel < last; panel++) {
            tile sums;
            EACH_ROW(i, s) EACH_VECTOR(j, s) sums[i][j] = vec_zero();
            if (s.packs)
                sum_and_pack_tile(s, sums, p, a, panel);
            else
                sum_tile(s, sums, p, a, panel);
            store_tile(s, sums, p, row, panel * PANEL);
        }
    }
}

typedef void (*tile_loop)(const product *p, int64_t row, int64_t end, int64_t whole);

#define DEFINE_LOOP(name, rows, vectors, edge)                                                     \
    static void name##_##rows(const product *p, int64_t row, int64_t end, int64_t whole) {         \
        multiply_tiles((shape){rows, vectors, edge, false, 1}, p, row, end, whole);                \
    }

/* A table of loops, by the number of rows less one. */
#define DEFINE_LOOPS(name, vectors, edge)                                                          \
    DEFINE_LOOP(name, 1, vectors, edge)                                                            \
    DEFINE_LOOP(name, 2, vectors, edge)                                                            \
    DEFINE_LOOP(name, 3, vectors, edge)                                                            \
    DEFINE_LOOP(name, 4, vectors, edge)                                                            \
    DEFINE_LOOP(name, 5, vectors, edge)                                                            \
    DEFINE_LOOP(name, 6, vectors, edge)                                                            \
    static const tile_loop name[TILE_ROWS] = {name##_1, name##_2, name##_3,                        \
                                              name##_4, name##_5, name##_6}

DEFINE_LOOPS(whole_panels, TILE_VECTORS, false);
DEFINE_LOOPS(edge_of_1, 1, true);
DEFINE_LOOPS(edge_of_2, 2, true);
#if TILE_VECTORS == 2
static const tile_loop *const edges[] = {edge_of_1, edge_of_2};
#else
DEFINE_LOOPS(edge_of_3, 3, true);
DEFINE_LOOPS(edge_of_4, 4, true);
static const tile_loop *const edges[] = {edge_of_1, edge_of_2, edge_of_3, edge_of_4};
#endif

DEFINE_LOOP(wide_edge, 1, WIDE_VECTORS, true)
DEFINE_LOOP(wide_edge, 2, WIDE_VECTORS, true)
DEFINE_LOOP(wide_edge, 3, WIDE_VECTORS, true)
DEFINE_LOOP(wide_edge, 4, WIDE_VECTORS, true)
static const tile_loop wide_edge[WIDE_ROWS] = {wide_edge_1, wide_edge_2, wide_edge_3, wide_edge_4};

static void multiply_and_pack(const product *p) {
    multiply_tiles((shape){TILE_ROWS, TILE_VECTORS, false, true, 1}, p, 0, TILE_ROWS,
                   p->columns / PANEL);
}

/* A tile of few rows has too few sums to hide the latency of an FMA, so the rows that are left over
 * and those of the last whole tile are shared evenly between two. */
ALWAYS_INLINE void multiply_rows(const tile_loop *loops, int64_t height, const product *p,
                                 int64_t first, int64_t whole) {
    int64_t rest = (p->rows - first) % height;
    if (rest > 0 && p->rows - first > height) rest += height;
    int64_t row = p->rows - rest;
    if (row > first) loops[height - 1](p, first, row, whole);
    while (rest > 0) {
        int64_t rows = rest > height ? (rest + 1) / 2 : rest;
        loops[rows - 1](p, row, row + rows, whole);
        row += rows;
        rest -= rows;
    }
}

static void multiply_plain(const product *p) {
    int64_t whole = p->columns / PANEL, edge = p->columns % PANEL;
    bool joins = whole > 0 && edge > 0 && edge <= LANES && !p->copy;
    whole -= joins;
    if (p->copy) multiply_and_pack(p);
    if (whole > 0) multiply_rows(whole_panels, TILE_ROWS, p, p->copy ? TILE_ROWS : 0, whole);
    if (joins)
        multiply_rows(wide_edge, WIDE_ROWS, p, 0, whole);
    else if (edge > 0)
        multiply_rows(edges[(edge - 1) / LANES], TILE_ROWS, p, 0, whole);
}

/* Rows that follow each other in memory take one call. */
static void finish_rows(const product *p) {
    for (int64_t row = 0; row < p->rows;) {
        int64_t start = p->c_rows[row], end = start;
        for (; row < p->rows && p->c_rows[row] == end; row++) end += p->columns;
        SYMBOL(finish)(p->c + start, end - start, &p->ending);
    }
}

void SYMBOL(multiply)(const product *p) {
    if (p->form != PRODUCT_PLAIN) {
        SYMBOL(multiply_narrow)(p);
        if (p->ending.activation != ACTIVATION_NONE || p->ending.place != NO_RESIDUAL)
            finish_rows(p);
        return;
    }
    multiply_plain(p);
    if (!works_in_registers(p->ending.activation)) finish_rows(p);
}
