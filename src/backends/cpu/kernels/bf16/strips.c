#include "backends/cpu/kernels/bf16/strips.h"

/* What is left of an operand from a square's corner on, as it lies in memory. */
typedef struct corner {
    const real *data;
    int64_t pitch, rows, columns;
} corner;

ALWAYS_INLINE vec load_or_zeros(corner c, int64_t row, int64_t column) {
    if (row >= c.rows || column >= c.columns) return vec_zero();
    return vec_load_lanes(c.data + row * c.pitch + column, (int)min_i64(LANES, c.columns - column));
}

/* Gives [line, pair] if the depth runs along the rows, and else [pair, line]. */
ALWAYS_INLINE void round_rows(real *to, corner c, bool along) {
    for (int64_t i = 0; i < LANES; i++) {
        vec pairs = along
                        ? pairs_in_order(load_or_zeros(c, i, 0), load_or_zeros(c, i, LANES))
                        : pairs_by_lane(load_or_zeros(c, 2 * i, 0), load_or_zeros(c, 2 * i + 1, 0));
        vec_store(to + i * LANES, pairs);
    }
}

/* With constant sizes, a whole square needs no tests and no masks. */
ALWAYS_INLINE void round_square(real *to, matrix from, int64_t depth, int64_t lines) {
    if (depth >= SIDE && lines >= LANES) {
        if (from.transposed)
            round_rows(to, (corner){from.data, from.pitch, LANES, SIDE}, true);
        else
            round_rows(to, (corner){from.data, from.pitch, SIDE, LANES}, false);
    } else if (from.transposed) {
        round_rows(to, (corner){from.data, from.pitch, lines, depth}, true);
    } else {
        round_rows(to, (corner){from.data, from.pitch, depth, lines}, false);
    }
}

typedef struct packing {
    real *to;
    matrix from;
    int64_t depth, lines;
    bool turns; /* Whether rounding leaves the squares the wrong way round. */
} packing;

static void pack_square(const packing *p, int64_t k, int64_t line) {
    real *to = p->to + strips_size(p->depth, line - line % SIDE) + k / SIDE * STEP_SIZE +
               line % SIDE * LANES;
    if (line >= p->lines) {
        memset(to, 0, SQUARE * sizeof(real));
        return;
    }
    _Alignas(CACHE_LINE) real square[SQUARE];
    round_square(p->turns ? square : to, matrix_from(p->from, k, line), p->depth - k,
                 p->lines - line);
    matrix turned = {square, LANES, true};
    if (p->turns) SYMBOL(pack_panels)(to, packed_panels(to, LANES, LANES), turned, LANES, LANES);
}

/* Either order of the loops reads along the source's rows. */
void SYMBOL(pack_strips)(real *to, operand_side side, matrix from, int64_t depth, int64_t lines) {
    packing p = {NULL, from, depth, lines, .turns = from.transposed != (side == LEFT_OPERAND)};
    p.to = to;
    int64_t padded = round_up(lines, SIDE);
    if (from.transposed) {
        for (int64_t line = 0; line < padded; line += LANES)
            for (int64_t k = 0; k < depth; k += SIDE) pack_square(&p, k, line);
    } else {
        for (int64_t k = 0; k < depth; k += SIDE)
            for (int64_t line = 0; line < padded; line += LANES) pack_square(&p, k, line);
    }
}
