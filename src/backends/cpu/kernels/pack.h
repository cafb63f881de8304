/* Copies of a product's operands, laid out in the order that the micro-kernel reads them. */
#ifndef COTAN_BACKENDS_CPU_PACK_H
#define COTAN_BACKENDS_CPU_PACK_H

#include "backends/cpu/kernels/blocking.h"

/* Element (k, j) is data[k * pitch + j], or data[j * pitch + k] if it is transposed. */
typedef struct matrix {
    const real *data;
    int64_t pitch;
    bool transposed;
} matrix;

static inline matrix matrix_from(matrix m, int64_t row, int64_t column) {
    m.data += m.transposed ? column * m.pitch + row : row * m.pitch + column;
    return m;
}

static inline matrix right_matrix(const matmul_problem *m, const real *data) {
    return (matrix){data, m->transpose_b ? m->k : m->n, m->transpose_b};
}

/* The layout of a packed right operand. One that is narrower than a panel is stored narrower. */
static inline panels packed_panels(const real *data, int64_t depth, int64_t columns) {
    int64_t pitch = min_i64(PANEL, round_up(columns, LANES));
    return (panels){data, pitch, depth * pitch};
}

/* `column` starts a panel. */
static inline panels panels_from(panels b, int64_t row, int64_t column) {
    b.data += column / PANEL * b.next + row * b.pitch;
    return b;
}

/* In elements, to the end of a cache line. */
static inline int64_t packed_size(int64_t depth, int64_t columns) {
    return round_up(packed_panels(NULL, depth, columns).next * ceil_div(columns, PANEL),
                    LINE_REALS);
}

/* Writes `depth` rows to `to`, with the pitch and panel step of `layout`. Zeros fill a last vector
 * that is partial. */
void SYMBOL(pack_panels)(real *to, panels layout, matrix from, int64_t depth, int64_t columns);

/* The blocks in which a product takes its right operand. */
typedef struct right_blocks {
    int64_t depth, columns;
    bool in_place;
    int64_t scratch_size; /* in elements */
} right_blocks;

/* Only the layout of `b` is read. */
right_blocks SYMBOL(plan_right_blocks)(extent whole, matrix b);

/* Multiplies by one block `b`, whatever p->b is. Unless that is done in place, it leaves the block
 * packed in `scratch`, for further rows. */
void SYMBOL(multiply_matrix)(const product *p, matrix b, bool in_place, real *scratch);

#endif
