/* The micro-kernel for columns that each have a left operand of their own. Every multiplication
 * then needs a load, so a wide tile would gain nothing, and this one is a single vector wide. */
#include "backends/cpu/kernels/product.h"

/* Enough to hide the latency of an FMA, and the rows of a 3x3 window's weight gradient. */
enum { ROWS = 9 };

/* `a` has each row's left operand. A tile that passes the last row reads that row again. */
ALWAYS_INLINE void multiply_tile(const product *p, const real *const *a, int64_t row,
                                 int64_t column, int lanes) {
    const real *b = p->b.data + column / PANEL * p->b.next + column % PANEL;
    vec sums[ROWS] = {{0}};
    for (int64_t k = 0; k < p->depth; k++) {
        vec right = vec_load(b + k * p->b.pitch);
        int64_t offset = p->a_depth[k] + column;
        UNROLL
        for (int i = 0; i < ROWS; i++)
            sums[i] = vec_fma(vec_load_lanes(a[i] + offset, lanes), right, sums[i]);
    }
    vec bias = p->bias ? vec_load_lanes(p->bias + column, lanes) : vec_zero();
    UNROLL
    for (int i = 0; i < ROWS; i++) {
        if (row + i >= p->rows) continue;
        real *c = p->c + p->c_rows[row + i] + column;
        vec_store_lanes(c, sums[i] + (p->accumulate ? vec_load_lanes(c, lanes) : bias), lanes);
    }
}

void SYMBOL(multiply_depthwise)(const product *p) {
    product own = *p; /* No store can change this one, so its fields stay in registers. */
    for (int64_t row = 0; row < own.rows; row += ROWS) {
        const real *a[ROWS];
        for (int i = 0; i < ROWS; i++) a[i] = own.a + own.a_rows[min_i64(row + i, own.rows - 1)];
        int64_t column = 0;
        for (; column + LANES <= own.columns; column += LANES)
            multiply_tile(&own, a, row, column, LANES);
        if (column < own.columns) multiply_tile(&own, a, row, column, (int)(own.columns - column));
    }
}
