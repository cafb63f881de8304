#include "backends/cpu/kernels/pack.h"

/* ---- The right operand ---- */

static void pack_rows(real *to, panels layout, matrix from, int64_t depth, int64_t columns) {
    int64_t whole = columns / PANEL * PANEL;
    for (int64_t k = 0; k < depth; k++) {
        const real *row = from.data + k * from.pitch;
        real *out = to + k * layout.pitch;
        for (int64_t j = 0; j < whole; j += PANEL, out += layout.next) {
            UNROLL
            for (int lane = 0; lane < PANEL; lane += LANES)
                vec_store(out + lane, vec_load(row + j + lane));
        }
        for (int64_t j = whole; j < columns; j += LANES, out += LANES)
            vec_store(out, vec_load_part(row + j, (int)min_i64(LANES, columns - j)));
    }
}

/* Turns LANES rows of PIECE_LANES elements into PIECE_LANES vectors. The loads put each piece in
 * its final place, which leaves only the cheap shuffles within pieces. */
ALWAYS_INLINE void transpose_pieces(real *to, int64_t to_pitch, const real *from, int64_t pitch) {
    enum { HALF = PIECE_LANES / 2 };
    vec v[PIECE_LANES], zipped[PIECE_LANES];
    UNROLL
    for (int i = 0; i < PIECE_LANES; i++)
        v[i] = vec_load_pieces(from + i * pitch, PIECE_LANES * pitch);
    UNROLL
    for (int round = 0; round < HALF; round++) {
        UNROLL
        for (int64_t i = 0; i < HALF; i++) {
            zipped[2 * i] = vec_zip_low(v[i], v[i + HALF]);
            zipped[2 * i + 1] = vec_zip_high(v[i], v[i + HALF]);
        }
        UNROLL
        for (int i = 0; i < PIECE_LANES; i++) v[i] = zipped[i];
    }
    UNROLL
    for (int i = 0; i < PIECE_LANES; i++) vec_store(to + i * to_pitch, v[i]);
}

static void pack_columns(real *to, panels layout, matrix from, int64_t depth, int64_t columns) {
    for (int64_t j = 0; j < columns; j += LANES) {
        const real *in = from.data + j * from.pitch;
        real *out = to + j / PANEL * layout.next + j % PANEL;
        int64_t lanes = min_i64(LANES, columns - j), k = 0;
        if (lanes == LANES)
            for (; k + PIECE_LANES <= depth; k += PIECE_LANES)
                transpose_pieces(out + k * layout.pitch, layout.pitch, in + k, from.pitch);
        for (; k < depth; k++) {
            vec_store(out + k * layout.pitch, vec_zero());
            for (int64_t i = 0; i < lanes; i++) out[k * layout.pitch + i] = in[i * from.pitch + k];
        }
    }
}

void SYMBOL(pack_panels)(real *to, panels layout, matrix from, int64_t depth, int64_t columns) {
    (from.transposed ? pack_columns : pack_rows)(to, layout, from, depth, columns);
}

void SYMBOL(multiply_matrix)(product p, matrix b, bool in_place, real *scratch) {
    int64_t columns = p.columns;
    if (in_place) {
        if (columns % LANES != 0) p.columns = columns / PANEL * PANEL;
        p.b = (panels){b.data, b.pitch, PANEL};
        if (p.columns > 0) SYMBOL(multiply)(&p);
        if (p.columns == columns) return;
        b.data += p.columns;
        p.c += p.columns;
        if (p.bias) p.bias += p.columns;
        p.columns = columns - p.columns;
    }
    p.b = packed_panels(scratch, p.depth, p.columns);
    SYMBOL(pack_panels)(scratch, p.b, b, p.depth, p.columns);
    SYMBOL(multiply)(&p);
}

/* ---- The left operand ---- */

void SYMBOL(pack_tiles)(real *to, int64_t capacity, matrix from, int64_t depth, int64_t rows) {
    int64_t whole = rows / TILE_ROWS * TILE_ROWS;
    for (int64_t k = 0; k < depth; k++) {
        const real *in = from.data + k * from.pitch;
        real *out = to + k * TILE_ROWS;
        for (int64_t i = 0; i < whole; i += TILE_ROWS)
            memcpy(out + i * capacity, in + i, TILE_ROWS * sizeof(real));
        for (int i = 0; i < TILE_ROWS - 1; i++)
            if (whole + i < rows) out[whole * capacity + i] = in[whole + i];
    }
}
