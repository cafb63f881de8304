/* The loop IR: a fused region as straight-line code over a matrix of positions.
 *
 * The region's axes are sorted into rows and columns, and merged where every access allows it, so
 * that all its reductions run along one of the two. Views have become strides. Nothing here depends
 * on a processor: a back end chooses the tiles, or prints the loop as source. */
#ifndef COTAN_CODEGEN_LOOP_H
#define COTAN_CODEGEN_LOOP_H

#include "ir/ir.h"

typedef enum loop_code {
    LOOP_LOAD,   /* An element of the node's input `buffer`. */
    LOOP_INDEX,  /* The offset that a load would read from, as an i64. */
    LOOP_APPLY,  /* An elementwise operator. */
    LOOP_REDUCE, /* A reduction of args[0]. */
    LOOP_SPREAD, /* A row's reduced value, at each position of that row. */
    LOOP_STORE   /* args[0], into the node's output `buffer`. */
} loop_code;

typedef enum loop_direction {
    NO_REDUCTION,
    REDUCE_EACH_ROW,
    REDUCE_EACH_COLUMN /* Its results are only stored. */
} loop_direction;

/* Position (row, column) is at the sum of the two offsets. */
typedef struct loop_access {
    layout rows, columns;
} loop_access;

typedef struct loop_instr {
    loop_code code;
    ct_dtype dtype;
    bool reduced; /* It has one value for each result of a reduction, not for each position. */
    const op_def *op;
    int args[OP_MAX_INPUTS]; /* Earlier instructions. */
    int arg_count;
    int buffer;
    loop_access access;
} loop_instr;

typedef struct loop {
    shape rows, columns; /* Each has at least one axis. */
    loop_direction direction;
    bool uses_reductions; /* Then it reduces rows, of at most LONGEST_FUSED_ROW positions. */
    loop_instr *instrs;
    int count;
} loop;

/* Whether it is fused_loop, or an operator that could be all of such a region. */
bool is_loop_like(const op_def *op);
/* For a node of such an operator. */
bool loop_build(const ir_node *node, arena *a, loop *out);

bool same_access(const loop_access *a, const loop_access *b);
/* Whether a store may go into an input's buffer, given that each position loads before it stores.
 */
bool loop_may_overwrite(const loop *l, int input, const loop_instr *store);

#endif
