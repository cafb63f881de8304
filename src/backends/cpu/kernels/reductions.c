/* Sums, maxima and minima of a block's rows or columns.
 *
 * A bounded run of vectors is folded in `real`, and the result joins the totals in double. So a
 * sum's error does not grow with the size of the block. */
#include "backends/cpu/kernels/variant.h"

typedef enum fold { FOLD_SUM, FOLD_MAX, FOLD_MIN } fold;

/* Vectors in a run, and the independent chains that share it to hide each step's latency. */
enum { RUN = 128, CHAINS = 4 };

/* The same step on three widths. A NaN on either side wins. */

ALWAYS_INLINE vec fold_vec(fold op, vec a, vec b) {
    return op == FOLD_SUM ? a + b : op == FOLD_MAX ? vec_max(a, b) : vec_min(a, b);
}

ALWAYS_INLINE wide fold_wide(fold op, wide a, wide b) {
    if (op == FOLD_SUM) return a + b;
    mask is_nan = (mask)(a != a); /* NOLINT(misc-redundant-expression) */
    mask first = (mask)(op == FOLD_MAX ? a > b : a < b) | is_nan;
    return (wide)vec_select(first, (vec)a, (vec)b);
}

ALWAYS_INLINE double fold_double(fold op, double a, double b) {
    if (op == FOLD_SUM) return a + b;
    return (op == FOLD_MAX ? a > b : a < b) || isnan(a) ? a : b;
}

ALWAYS_INLINE vec identity(fold op) {
    return vec_splat(op == FOLD_SUM ? 0 : op == FOLD_MAX ? -INFINITY : INFINITY);
}

/* Folds count >= 1 vectors that are `stride` apart. Only the first `lanes` lanes are read. */
ALWAYS_INLINE vec fold_run(fold op, const real *p, size_t stride, size_t count, int lanes) {
    vec result = vec_load_lanes(p, lanes);
    size_t i = 1;
    if (count >= CHAINS) {
        vec chain[CHAINS] = {result};
        UNROLL
        for (size_t c = 1; c < CHAINS; c++) chain[c] = vec_load_lanes(p + c * stride, lanes);
        for (i = CHAINS; i + CHAINS <= count; i += CHAINS) {
            UNROLL
            for (size_t c = 0; c < CHAINS; c++)
                chain[c] = fold_vec(op, chain[c], vec_load_lanes(p + (i + c) * stride, lanes));
        }
        result = fold_vec(op, fold_vec(op, chain[0], chain[1]), fold_vec(op, chain[2], chain[3]));
    }
    for (; i < count; i++) result = fold_vec(op, result, vec_load_lanes(p + i * stride, lanes));
    return result;
}

ALWAYS_INLINE real fold_lanes(fold op, vec v) {
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        vec swapped = v;
        UNROLL
        for (int i = 0; i < LANES; i++) swapped[i] = v[i ^ half];
        v = fold_vec(op, v, swapped);
    }
    return v[0];
}

static inline size_t at_most(size_t count, size_t limit) { return count < limit ? count : limit; }

ALWAYS_INLINE void fold_rows(fold op, double *totals, const real *block, size_t rows,
                             size_t columns) {
    for (size_t start = 0; start < columns; start += (size_t)RUN * LANES) {
        size_t length = at_most(columns - start, (size_t)RUN * LANES), vectors = length / LANES;
        int rest = (int)(length % LANES);
        mask in_tail = mask_first(rest);
        for (size_t r = 0; r < rows; r++) {
            const real *row = block + r * columns + start;
            vec v = identity(op);
            if (rest) v = vec_select(in_tail, vec_load_part(row + vectors * LANES, rest), v);
            if (vectors) v = fold_vec(op, v, fold_run(op, row, LANES, vectors, LANES));
            totals[r] = fold_double(op, totals[r], fold_lanes(op, v));
        }
    }
}

ALWAYS_INLINE void join_totals(fold op, double *totals, vec v) {
    UNROLL
    for (int part = 0; part < WIDE_PARTS; part++, totals += WIDE_LANES)
        wide_store(totals, fold_wide(op, wide_load(totals), vec_widen(v, part)));
}

ALWAYS_INLINE void fold_columns(fold op, double *totals, const real *block, size_t rows,
                                size_t columns) {
    int rest = (int)(columns % LANES);
    size_t end = columns - (size_t)rest;
    for (size_t start = 0; start < rows; start += RUN) {
        const real *top = block + start * columns;
        size_t count = at_most(rows - start, RUN);
        for (size_t c = 0; c < end; c += LANES)
            join_totals(op, totals + c, fold_run(op, top + c, columns, count, LANES));
        if (!rest) continue;
        vec v = fold_run(op, top + end, columns, count, rest);
        for (int i = 0; i < rest; i++) totals[end + i] = fold_double(op, totals[end + i], v[i]);
    }
}

/* A single column is laid out as a single row, and as that it fills the vectors. */
#define REDUCTION(name, op)                                                                        \
    static void name##_rows(double *totals, const void *block, size_t rows, size_t columns);       \
    static void name##_columns(double *totals, const void *block, size_t rows, size_t columns) {   \
        if (columns == 1 && rows > 1)                                                              \
            name##_rows(totals, block, 1, rows);                                                   \
        else                                                                                       \
            fold_columns(op, totals, block, rows, columns);                                        \
    }                                                                                              \
    static void name##_rows(double *totals, const void *block, size_t rows, size_t columns) {      \
        if (columns == 1)                                                                          \
            name##_columns(totals, block, 1, rows);                                                \
        else                                                                                       \
            fold_rows(op, totals, block, rows, columns);                                           \
    }

REDUCTION(sum, FOLD_SUM)
REDUCTION(max, FOLD_MAX)
REDUCTION(min, FOLD_MIN)

const reduce_entry SYMBOL(reductions)[] = {
    {"sum", sum_rows, sum_columns},
    {"max", max_rows, max_columns},
    {"min", min_rows, min_columns},
    {0},
};
