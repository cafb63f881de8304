/* Running a program over a batch, one block of rows at a time.
 *
 * A tensor has the batch's rows if its first axes have that many positions. So f32[8,128,64] has
 * 1,024 rows, and a block of 48 of them is an f32[1,48,64], whose other axes keep their numbers. */
#ifndef COTAN_OPS_BLOCKS_H
#define COTAN_OPS_BLOCKS_H

#include "base/util.h"
#include "ops/control.h"
#include "ops/row_fusions.h"

typedef struct blocks_attrs {
    int64_t rows, block_rows;
    /* The blocks are shared out evenly among parts, which may run side by side. Each runs its own
     * in order. A single part has all the threads for its kernels. */
    int64_t parts;
    int64_t totals; /* The first outputs are totals. The others are joined from blocks. */
    int64_t cut;    /* The first inputs are cut into blocks. Every block sees the others whole. */
} blocks_attrs;

/* Region 0 maps (totals..., inputs...) to the outputs for one block, and region 1 does that for the
 * rows left over, if there are any. Neither can fail. Each part's totals start as zeros, pass from
 * block to block, and end as one row of their outputs. */
extern const op_def op_blocks;

static inline const blocks_attrs *blocks_of(const ir_node *node) { return node->attrs; }
static inline int64_t block_count(const blocks_attrs *a) {
    return ceil_div(a->rows, a->block_rows);
}
static inline int64_t rows_left(const blocks_attrs *a) { return a->rows % a->block_rows; }

/* Whether the node's regions are programs of their own, to be fused and planned. */
static inline bool has_procedures(const ir_node *node) {
    return is_control(node) || node->op == &op_blocks || node->op == &op_row_update;
}

/* How many first axes hold the rows. 0 if the shape does not have them. */
int row_axes(const shape *s, int64_t rows);
ir_type block_type(const ir_type *whole, int64_t rows, int64_t block_rows);
ir_type totals_type(const ir_type *total, int64_t parts);

#endif
