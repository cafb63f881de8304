/* The micro-kernel for so few columns that they would leave most lanes idle. Its vectors run along
 * the depth instead, and their lanes are added at the end. */
#include "backends/cpu/kernels/product.h"

enum { MOST_ROWS = 8 };

typedef vec narrow_tile[MOST_ROWS][NARROW_COLUMNS];

/* A tile that would pass the last row reads that row again. */
ALWAYS_INLINE void sum_tile(int rows, int columns, narrow_tile sums, const product *p,
                            int64_t row) {
    const real *a[MOST_ROWS];
    UNROLL
    for (int i = 0; i < rows; i++) {
        a[i] = p->a + p->a_rows[min_i64(row + i, p->rows - 1)];
        UNROLL
        for (int j = 0; j < columns; j++) sums[i][j] = vec_zero();
    }
    for (int64_t k = 0; k < p->depth; k += LANES) {
        UNROLL
        for (int i = 0; i < rows; i++) {
            vec left = vec_load(a[i] + p->a_depth[k]);
            UNROLL
            for (int j = 0; j < columns; j++)
                sums[i][j] = vec_fma(left, vec_load(p->b.data + j * p->b.next + k), sums[i][j]);
        }
    }
}

ALWAYS_INLINE void multiply_tiles(int rows, int columns, const product *p) {
    for (int64_t row = 0; row < p->rows; row += rows) {
        narrow_tile sums;
        sum_tile(rows, columns, sums, p, row);
        UNROLL
        for (int i = 0; i < rows; i++) {
            if (row + i >= p->rows) continue;
            real *c = p->c + p->c_rows[row + i];
            UNROLL
            for (int j = 0; j < columns; j++) {
                real bias = p->bias ? p->bias[j] : 0;
                c[j] = vec_sum(sums[i][j]) + (p->accumulate ? c[j] : bias);
            }
        }
    }
}

/* Each shape has sums enough to hide the latency of an FMA, and fits in 16 registers. */
void SYMBOL(multiply_narrow)(const product *p) {
    switch (p->columns) {
    case 1: multiply_tiles(MOST_ROWS, 1, p); break;
    case 2: multiply_tiles(4, 2, p); break;
    default: multiply_tiles(4, NARROW_COLUMNS, p); break;
    }
}
