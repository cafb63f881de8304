/* One part of a matrix product. A block of b is packed to stay in L2, and the rows of a stream past
 * it. They are read where they lie, unless a is transposed.
 *
 * Until the last block of the depth, the sums stay in the task's own memory. The result's rows are
 * far apart, and a core that prefetches along one takes cache lines from its neighbour. */
#include "backends/cpu/kernels/matmul.h"

enum {
    /* Enough to pay for a call of the micro-kernel, and few enough for a packed a to stay in L2. */
    BLOCK_ROWS = 16 * TILE_ROWS,
    /* Enough to pay for packing b. */
    TALL_ROWS = 6 * BLOCK_ROWS
};

/* ---- Running ---- */

/* Where a block starts in its part. */
typedef struct spot {
    int64_t row, column, k;
} spot;

static extent block_at(const block_plan *p, const part *t, spot at) {
    return (extent){min_i64(p->block.rows, t->size.rows - at.row),
                    min_i64(p->block.columns, t->size.columns - at.column),
                    min_i64(p->block.depth, t->size.depth - at.k)};
}

static const real *open_left(const block_plan *p, const part *t, spot at, real *scratch) {
    matrix a = matrix_from(t->a, at.row, at.k);
    if (!p->packs_left) return a.data;
    extent size = block_at(p, t, at);
    real *packed = scratch + p->left_start;
    SYMBOL(pack_panels)(packed, (panels){NULL, p->left_pitch, PANEL}, a, size.rows, size.depth);
    return packed;
}

/* Everything but the operands. */
static product product_at(const block_plan *p, const part *t, spot at, real *scratch) {
    extent size = block_at(p, t, at);
    product block = {
        .rows = size.rows,
        .columns = size.columns,
        .depth = size.depth,
        .a_rows = p->a_rows,
        .a_depth = p->a_depth,
        .spreads_rows = p->spreads_rows,
        .c = t->c + at.row * p->c_pitch + at.column,
        .c_rows = p->c_rows,
        .accumulate = at.k > 0,
        .bias = t->bias ? t->bias + at.column : NULL,
    };
    bool ends = at.k + size.depth == t->size.depth;
    if (ends) block.ending = t->ending;
    if (!p->sum_pitch) return block;
    real *sums = scratch + p->sums_start + at.row * p->sum_pitch + at.column;
    block.earlier = sums;
    block.earlier_rows = p->sum_rows;
    if (!ends) block.c = sums, block.c_rows = p->sum_rows;
    return block;
}

/* `packed` is the block's place in scratch memory, and `packs` whether it has yet to get there. */
static void multiply_block(const block_plan *p, const part *t, spot at, product *block,
                           real *packed, bool packs) {
    if (p->right == RIGHT_GIVEN) {
        block->b = panels_from(t->packed_b, at.k, at.column);
        SYMBOL(multiply)(block);
        return;
    }
    matrix b = matrix_from(t->b, at.k, at.column);
    bool in_place = p->right == RIGHT_IN_PLACE;
    /* A vector may run over into the next rows of b, as long as there are some. */
    if (in_place && at.k + block->depth + LANES <= t->size.depth) {
        block->b = (panels){b.data, b.pitch, PANEL};
        SYMBOL(multiply)(block);
    } else if (in_place || packs) {
        SYMBOL(multiply_matrix)(block, b, in_place, packed);
    } else {
        block->b = packed_panels(packed, block->depth, block->columns);
        SYMBOL(multiply)(block);
    }
}

void SYMBOL(multiply_part)(const block_plan *p, const part *t, workspace *w) {
    /* An empty part packs nothing, and its b may be where another's starts. */
    if (!t->size.rows || !t->size.columns) return;
    bool keeps = p->right == RIGHT_KEPT;
    bool packs = p->right == RIGHT_PACKED || (keeps && w->kept != t->b.data);
    w->kept = t->b.data;
    real *first = w->scratch, *packed = first;
    for (spot at = {0}; at.k < t->size.depth; at.k += p->block.depth, first = packed) {
        for (at.row = 0; at.row < t->size.rows; at.row += p->block.rows) {
            const real *a = open_left(p, t, at, w->scratch);
            packed = first;
            for (at.column = 0; at.column < t->size.columns; at.column += p->block.columns) {
                product block = product_at(p, t, at, w->scratch);
                block.a = a;
                multiply_block(p, t, at, &block, packed, packs && !at.row);
                if (keeps) packed += p->right_size;
            }
        }
    }
}

/* ---- Planning ---- */

/* Short parts let a fast thread take over from a slow one, and their sums stay in L2. But only tall
 * ones repay the packing of b, unless there is room to keep it. */
static bool plan_to_keep(block_plan *p, const matmul_problem *m, extent share, caches c) {
    int64_t room = 4 * c.l2 / REAL_SIZE / share.depth, columns = p->block.columns;
    if (share.rows <= 2 * (int64_t)BLOCK_ROWS || room < min_i64(share.columns, columns / 2))
        return false;
    int64_t wanted = m->transpose_a ? 2 * columns : columns; /* Then a is packed half as often. */
    p->right = RIGHT_KEPT;
    p->part.rows = BLOCK_ROWS;
    p->part.columns = even_block(share.columns, min_i64(room, wanted), PANEL);
    p->block.columns = even_block(p->part.columns, columns, PANEL);
    return true;
}

static void plan_right(block_plan *p, const matmul_problem *m, extent share, caches c) {
    right_blocks b = SYMBOL(plan_right_blocks)(share, right_matrix(m, NULL));
    p->right = m->packed_b ? RIGHT_GIVEN : b.in_place ? RIGHT_IN_PLACE : RIGHT_PACKED;
    p->block.depth = m->packed_b ? depth_block(c, share.depth) : b.depth;
    p->block.columns = column_block(c, share.columns, p->block.depth);
    p->part = (extent){TALL_ROWS, p->block.columns, share.depth};
    if (p->right == RIGHT_IN_PLACE) p->left_start = b.scratch_size;
    if (p->right != RIGHT_PACKED) return;

    /* Narrow parts are the next best, where it costs little to read a again. */
    if (!plan_to_keep(p, m, share, c) && !m->transpose_a)
        p->part.columns = p->block.columns = column_block(c, share.columns, 2 * p->block.depth);
    p->right_size = packed_size(p->block.depth, p->block.columns);
    int64_t blocks =
        ceil_div(share.depth, p->block.depth) * ceil_div(p->part.columns, p->block.columns);
    p->left_start = p->right_size * (p->right == RIGHT_KEPT ? blocks : 1);
}

static bool plan_offsets(block_plan *p, const matmul_problem *m, arena *a) {
    int64_t rows = p->block.rows, depth = p->block.depth;
    int64_t *a_rows = ARENA_NEW(a, int64_t, 3 * rows + depth);
    if (!a_rows) return false;
    int64_t *c_rows = a_rows + rows, *sum_rows = c_rows + rows, *a_depth = sum_rows + rows;
    int64_t row_step = p->packs_left ? p->left_pitch : m->transpose_a ? 1 : m->k;
    for (int64_t i = 0; i < rows; i++) {
        a_rows[i] = i * row_step;
        c_rows[i] = i * p->c_pitch;
        sum_rows[i] = i * p->sum_pitch;
    }
    for (int64_t k = 0; k < depth; k++)
        a_depth[k] = m->transpose_a && !p->packs_left ? k * m->m : k;
    p->a_rows = a_rows;
    p->a_depth = a_depth;
    p->c_rows = c_rows;
    p->sum_rows = sum_rows;
    return true;
}

static bool streams_short_rows(const matmul_problem *m, caches c) {
    enum { SHORT_ROW = 2048 };
    return !m->transpose_a && max_i64(m->k, m->n) * REAL_SIZE < SHORT_ROW &&
           m->m * (m->k + m->n) * REAL_SIZE > 4 * c.l2 &&
           works_in_registers(m->epilogue.activation);
}

bool SYMBOL(plan_blocks)(block_plan *p, const matmul_problem *m, extent share, arena *a) {
    caches c = cpu_caches();
    *p = (block_plan){0};
    plan_right(p, m, share, c);
    p->part.rows = even_block(share.rows, p->part.rows, TILE_ROWS);
    /* A transposed a gives a tile only a few elements of each cache line. Packing it pays when
     * those lines do not stay in L1 and many panels need them. */
    p->packs_left =
        m->transpose_a && p->part.columns / PANEL > 2 && p->block.depth * m->m * REAL_SIZE > c.l1;
    p->spreads_rows = streams_short_rows(m, c);
    p->block.rows = even_block(p->part.rows, p->spreads_rows ? TALL_ROWS : BLOCK_ROWS, TILE_ROWS);
    p->left_pitch = p->packs_left ? odd_lines(p->block.depth) : 0;
    p->c_pitch = m->n;
    p->sum_pitch = share.depth > p->block.depth ? odd_lines(p->part.columns) : 0;
    p->sums_start = p->left_start + p->block.rows * p->left_pitch;
    p->scratch_size = p->sums_start + p->part.rows * p->sum_pitch;
    return plan_offsets(p, m, a);
}
