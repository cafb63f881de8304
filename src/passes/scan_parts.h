/* What the passes that move work out of scans ask about a step's values. */
#ifndef COTAN_PASSES_SCAN_PARTS_H
#define COTAN_PASSES_SCAN_PARTS_H

#include "passes/pass.h"

/* Whether the value is the same at every step. */
static inline bool is_fixed(const ir_node *loop, const ir_value *value) {
    return ir_home(value) != ir_region_of(loop, 0);
}

/* Whether it is one step's part of an input. */
bool is_sliced(const ir_node *scan, const ir_value *value);
/* Whether it is that, or one step's part of an output. */
bool has_stack(const ir_node *scan, const ir_value *value);
/* Whether a new stack of this type takes little memory beside the stacks that the scan has. */
bool can_afford_stack(const ir_node *scan, const ir_type *type);
/* A matrix of each step as one matrix, with the steps' rows below one another. */
ir_value *rows_of_steps(ir_builder at, ir_node *scan, ir_value *matrix);

static inline ir_builder ir_after(ir_node *node) { return (ir_builder){node->parent, node->next}; }

#endif
