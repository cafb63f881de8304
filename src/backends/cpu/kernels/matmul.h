/* What the files of the matrix product share. matmul.c cuts a product into parts for the threads,
 * and matmul_blocks.c takes one part through the caches. */
#ifndef COTAN_BACKENDS_CPU_MATMUL_H
#define COTAN_BACKENDS_CPU_MATMUL_H

#include "backends/cpu/kernels/pack.h"
#include "base/arena.h"

/* Some rows and columns of one product of the batch, summed over some of its depth. The operands
 * start at its first row, column and depth. */
typedef struct part {
    extent size;
    matrix a, b;
    panels packed_b; /* instead of b */
    real *c;
    const real *bias;
    ending ending;
} part;

typedef enum right_use {
    RIGHT_GIVEN, /* It was packed ahead. */
    RIGHT_IN_PLACE,
    RIGHT_PACKED, /* Each block takes the place of the last. */
    RIGHT_KEPT    /* All of a part's blocks stay packed, for further parts of the same columns. */
} right_use;

typedef struct block_plan {
    extent part, block; /* the largest of each */
    right_use right;
    bool packs_left, spreads_rows;
    int64_t left_pitch; /* of a packed block */
    const int64_t *a_rows, *a_depth, *c_rows, *sum_rows;
    int64_t c_pitch, sum_pitch;
    /* In elements. A task's scratch memory holds packed blocks of b, one of a, and the sums. */
    int64_t right_size, left_start, sums_start, scratch_size;
} block_plan;

/* For a thread whose share of each product is no more than `share`. */
bool SYMBOL(plan_blocks)(block_plan *p, const matmul_problem *m, extent share, arena *a);

/* What a task carries from part to part. */
typedef struct workspace {
    real *scratch;
    const real *kept; /* The b of the part whose blocks are packed there, or NULL. */
} workspace;

void SYMBOL(multiply_part)(const block_plan *p, const part *t, workspace *w);

#endif
