/* The block product that matrix products and convolutions are made of.
 *
 * Its left operand is read through two tables of offsets, one for the rows and one for the depth.
 * That costs one scalar load for a tile's worth of multiplications, and makes a plain matrix, a
 * transposed one, a packed one and the patches of an image all the same to the micro-kernel. */
#ifndef COTAN_BACKENDS_CPU_PRODUCT_H
#define COTAN_BACKENDS_CPU_PRODUCT_H

#include "backends/cpu/kernels/finish.h"
#include "base/parallel.h"
#include "base/util.h"

/* A tile of the result lives in three quarters of the registers. A panel is as wide as a tile. */
#define TILE_ROWS 6
#define TILE_VECTORS (VEC_REGISTERS / 8)
enum {
    PANEL = TILE_VECTORS * LANES,
    REAL_SIZE = sizeof(real),
    LINE_REALS = CACHE_LINE / REAL_SIZE,
    GAP_REALS = TASK_GAP / REAL_SIZE
};

/* Element (k, j) is data[j / PANEL * next + k * pitch + j % PANEL]. Rows are read in whole vectors,
 * so there must be something to read after a last column that does not end one. */
typedef struct panels {
    const real *data;
    int64_t pitch, next;
} panels;

typedef enum product_form {
    PRODUCT_PLAIN,
    /* For at most NARROW_COLUMNS. The depth is whole vectors, each consecutive in `a`, and element
     * (k, j) of the right operand is b.data[j * b.next + k]. */
    PRODUCT_NARROW
} product_form;

enum { NARROW_COLUMNS = 3 };

/* c[c_rows[i] + j] = ending(start + the sum over k of a[a_rows[i] + a_depth[k]] * b(k, j)),
 * where start is that element of c when accumulating, else bias[j], else 0. The depth may be 0. */
typedef struct product {
    product_form form;
    int64_t rows, columns, depth;
    const real *a;
    const int64_t *a_rows, *a_depth;
    /* No processor foresees short rows that are read side by side. With this, a tile takes rows
     * that are far apart, and each of them is followed by the next tile's. */
    bool spreads_rows;
    panels b;
    real *c;
    const int64_t *c_rows;
    bool accumulate;
    /* Unless it is NULL, what a plain product accumulates is here, and not in c. */
    const real *earlier;
    const int64_t *earlier_rows;
    const real *bias;
    ending ending;
    /* Unless `copy` is NULL, it is b.data, and the whole panels are yet to be packed there from
     * `source`. The first TILE_ROWS rows do that as they read them, which hides most of the cost.
     * Only a plain product can. */
    real *copy;
    panels source;
} product;

/* Each tile's rows of `a` meet all of `b` in turn, so `b` should fit in the L2 cache. */
void SYMBOL(multiply)(const product *p);
/* Its part for the narrow form, up to the ending. */
void SYMBOL(multiply_narrow)(const product *p);

#endif
