/* Finding the nodes that can run over a batch block by block, and judging where that pays. */
#ifndef COTAN_PASSES_ROWS_H
#define COTAN_PASSES_ROWS_H

#include "ops/blocks.h"
#include "passes/pass.h"

/* row_roles.c */

typedef enum row_role {
    ROWS_MIXED, /* It needs all the rows at once, or has none. */
    ROWS_KEPT,  /* Each row of its results comes from that row alone. */
    ROWS_SUMMED /* Its result is the sum of its results for the blocks. */
} row_role;

typedef struct row_use {
    row_role role;
    unsigned cut; /* A bit for each input that it reads a block of. It reads the others whole. */
} row_use;

static inline bool cuts(row_use use, int input) {
    return input < OP_MAX_INPUTS && use.cut >> input & 1;
}

row_use row_use_of(const ir_node *node, int64_t rows);
/* A copy of a node that does not mix the rows, for inputs that are cut to a block. */
ir_node *emit_on_block(ir_builder at, const ir_node *node, ir_value *const *inputs, int64_t rows,
                       int64_t block_rows);

/* row_groups.c */

/* Nodes that can become one, since no path leaves them and comes back. */
typedef struct row_group {
    list members;       /* In program order. */
    blocks_attrs split; /* `block_rows` is 0 unless it is to run in blocks. */
    int turn;           /* Among those that are. */
} row_group;

typedef struct row_place {
    row_use use;
    int depth; /* Falls along every path. It is odd for a member, and tells its group. */
    row_group *group;
    list operands; /* Its inputs, and what its regions capture. */
} row_place;

typedef struct row_survey {
    arena *arena;
    int64_t rows;
    row_place *places; /* By node id. */
    int *uses;         /* By value id. Those within a value's own group are taken off. */
} row_survey;

static inline row_use use_of(const row_survey *s, const ir_node *node) {
    return s->places[node->id].use;
}
static inline bool is_made_in(const row_survey *s, const ir_value *value, const row_group *g) {
    return value->node && s->places[value->node->id].group == g;
}

/* Lists the region's groups, in an order in which they can run. */
bool find_row_groups(row_survey *s, const ir_region *r, list *groups);
/* Reorders the region so that the members of each of these groups stand together. */
bool gather_row_groups(const row_survey *s, ir_region *r, const list *groups);

/* block_sizes.c */

enum { SHORTEST_BLOCK = 32 };

/* Sets the sizes in the group's `split`, if blocks pay on this device. */
bool choose_split(const row_survey *s, row_group *g, const device *d);

#endif
