#include "backends/cpu/kernels/pack.h"

static void pack_whole_panels(real *to, panels layout, matrix from, int64_t depth,
                              int64_t columns) {
    for (int64_t k = 0; k < depth; k++) {
        const real *row = from.data + k * from.pitch;
        real *out = to + k * layout.pitch;
        for (int64_t j = 0; j < columns; j += PANEL, out += layout.next) {
            UNROLL
            for (int lane = 0; lane < PANEL; lane += LANES)
                vec_store(out + lane, vec_load(row + j + lane));
        }
    }
}

/* The last panel, if it is not whole. Going down its columns keeps a vector's mask the same. */
static void pack_edge(real *to, int64_t pitch, matrix from, int64_t depth, int64_t columns) {
    for (int64_t j = 0; j < columns; j += LANES) {
        int lanes = (int)min_i64(LANES, columns - j);
        for (int64_t k = 0; k < depth; k++)
            vec_store(to + k * pitch + j, vec_load_part(from.data + k * from.pitch + j, lanes));
    }
}

static void pack_rows(real *to, panels layout, matrix from, int64_t depth, int64_t columns) {
    int64_t whole = columns / PANEL;
    if (whole > 0) pack_whole_panels(to, layout, from, depth, whole * PANEL);
    pack_edge(to + whole * layout.next, layout.pitch, matrix_from(from, 0, whole * PANEL), depth,
              columns % PANEL);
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

right_blocks SYMBOL(plan_right_blocks)(extent whole, matrix b) {
    enum { FEW_ROWS = 4 * TILE_ROWS, FEW_STREAMS = 8, MOST_STREAMS = 64 };
    caches c = cpu_caches();
    right_blocks r = {.depth = depth_block(c, whole.depth)};
    /* A copy does not pay for a few rows, or for a block that is as compact already. */
    bool is_narrow = r.depth * b.pitch * REAL_SIZE <= c.l1;
    r.in_place = !b.transposed && (whole.rows <= FEW_ROWS || (is_narrow && b.pitch % LANES == 0));
    /* In a wide b each row is a stream on a page of its own, and the processor can follow only so
     * many. The fewer the rows of a, the more it must keep up. */
    if (r.in_place && !is_narrow) {
        int64_t streams = max_i64(FEW_STREAMS, min_i64(8 * whole.rows, MOST_STREAMS));
        r.depth = even_block(whole.depth, streams, FEW_STREAMS);
    }
    r.columns = column_block(c, whole.columns, r.depth);
    r.scratch_size = packed_size(r.depth, r.in_place ? min_i64(r.columns, PANEL) : r.columns);
    return r;
}

/* A last panel that ends inside a vector is still packed, since it may end the whole array. */
static void multiply_in_place(product *p, matrix b, real *scratch) {
    int64_t ragged = p->columns % LANES == 0 ? 0 : p->columns % PANEL;
    p->columns -= ragged;
    p->b = (panels){b.data, b.pitch, PANEL};
    SYMBOL(multiply)(p);
    if (ragged == 0) return;

    b.data += p->columns;
    p->c += p->columns;
    if (p->earlier) p->earlier += p->columns;
    if (p->bias) p->bias += p->columns;
    p->columns = ragged;
    p->b = packed_panels(scratch, p->depth, ragged);
    pack_rows(scratch, p->b, b, p->depth, ragged);
    SYMBOL(multiply)(p);
}

static void multiply_packing(product *p, matrix b, real *scratch) {
    bool packs_as_it_goes = p->form == PRODUCT_PLAIN && !b.transposed && p->rows >= TILE_ROWS;
    int64_t whole = packs_as_it_goes ? p->columns / PANEL : 0;
    p->b = packed_panels(scratch, p->depth, p->columns);
    if (whole > 0) {
        p->copy = scratch;
        p->source = (panels){b.data, b.pitch, PANEL};
    }
    int64_t rest = p->columns - whole * PANEL;
    matrix unpacked = matrix_from(b, 0, whole * PANEL);
    if (rest > 0) SYMBOL(pack_panels)(scratch + whole * p->b.next, p->b, unpacked, p->depth, rest);
    SYMBOL(multiply)(p);
}

void SYMBOL(multiply_matrix)(const product *p, matrix b, bool in_place, real *scratch) {
    product own = *p;
    (in_place ? multiply_in_place : multiply_packing)(&own, b, scratch);
}
