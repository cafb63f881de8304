/* Sums of scattered rows, with the bits that op_merge_rows specifies. A few vectors of columns go
 * through all the terms at a time, so that their totals stay in registers. */
#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/variant.h"

enum {
    VECTORS = VEC_BYTES == CACHE_LINE ? 2 : 4,
    COLUMNS = VECTORS * LANES,
    /* In terms. It must cover the time that a row takes to come from memory. */
    PREFETCH_DISTANCE = 32
};

/* Some columns of the terms. All their vectors are full, or there is only one. */
typedef struct strip {
    const row_terms *terms;
    int64_t column;
    int64_t vectors;
    int lanes;
} strip;

ALWAYS_INLINE const real *row_at(strip s, int64_t position) {
    return (const real *)s.terms->source + s.terms->origins[position] * s.terms->width + s.column;
}

ALWAYS_INLINE void load_term(vec *term, strip s, int64_t position) {
    const row_terms *t = s.terms;
    const real *later = row_at(s, min_i64(position + PREFETCH_DISTANCE, t->count - 1));
    const real *row = row_at(s, position);
    UNROLL
    for (int64_t v = 0; v < s.vectors; v++) {
        if (v * LANES % LINE_REALS == 0) __builtin_prefetch(later + v * LANES);
        term[v] = vec_load_lanes(row + v * LANES, s.lanes);
    }
    if (t->weighting == UNWEIGHTED) return;
    vec weight = vec_splat(((const real *)t->weights)[position]);
    UNROLL
    for (int64_t v = 0; v < s.vectors; v++)
        term[v] =
            t->weighting == WEIGHTED_BY_MUL ? term[v] * weight : vec_mul_zero(term[v], weight);
}

ALWAYS_INLINE void add_in_turn(double *totals, strip s, int64_t from, int64_t to) {
    wide sums[VECTORS * WIDE_PARTS] = {0};
    for (int64_t i = from; i < to; i++) {
        vec term[VECTORS];
        load_term(term, s, i);
        UNROLL
        for (int64_t j = 0; j < s.vectors * WIDE_PARTS; j++)
            sums[j] += vec_widen(term[j / WIDE_PARTS], (int)(j % WIDE_PARTS));
    }
    UNROLL
    for (int64_t j = 0; j < s.vectors * WIDE_PARTS; j++)
        wide_store(totals + j * WIDE_LANES, sums[j]);
}

static __attribute__((noinline)) void add_pairwise(double *totals, strip s, int64_t from,
                                                   int64_t to) {
    if (to - from > ROW_TERMS_IN_TURN) {
        double rest[COLUMNS];
        int64_t middle = from + (to - from) / 2;
        add_pairwise(totals, s, from, middle);
        add_pairwise(rest, s, middle, to);
        for (int i = 0; i < s.vectors * LANES; i++) totals[i] += rest[i];
    } else if (s.vectors == VECTORS) {
        add_in_turn(totals, (strip){s.terms, s.column, VECTORS, LANES}, from, to);
    } else {
        add_in_turn(totals, (strip){s.terms, s.column, 1, s.lanes}, from, to);
    }
}

ALWAYS_INLINE void sum_strip(real *out, strip s, int64_t from, int64_t to) {
    vec sums[VECTORS];
    if (to - from == 1) {
        load_term(sums, s, from);
    } else {
        double totals[COLUMNS];
        real rounded[COLUMNS];
        if (to - from > ROW_TERMS_IN_TURN)
            add_pairwise(totals, s, from, to);
        else
            add_in_turn(totals, s, from, to);
        for (int i = 0; i < s.vectors * LANES; i++) rounded[i] = (real)totals[i];
        UNROLL
        for (int64_t v = 0; v < s.vectors; v++) sums[v] = vec_load(rounded + v * LANES);
    }
    for (int64_t v = 0; v < s.vectors; v++)
        vec_store_lanes(out + s.column + v * LANES, sums[v], s.lanes);
}

void SYMBOL(sum_rows)(void *out, const row_terms *t, int64_t from, int64_t to) {
    int64_t column = 0;
    for (; column + COLUMNS <= t->width; column += COLUMNS)
        sum_strip(out, (strip){t, column, VECTORS, LANES}, from, to);
    for (; column < t->width; column += LANES)
        sum_strip(out, (strip){t, column, 1, (int)min_i64(LANES, t->width - column)}, from, to);
}
