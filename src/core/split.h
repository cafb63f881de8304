/* What an operator's `split` hook fills in: how its work can be shared among ranks.
 *
 * A *factor* is an index of the computation, as a letter is in einsum. To split one is to split
 * every axis that has it, at the same fractions. An input without it is needed whole, and a result
 * without it comes out partial. A factor's number must not depend on sizes, since saved strategies
 * hold it. */
#ifndef COTAN_CORE_SPLIT_H
#define COTAN_CORE_SPLIT_H

#include "ir/ir.h"

enum { MAX_FACTORS = MAX_RANK + 1, NO_FACTOR = -1 };

typedef struct factoring {
    int of_axis[MAX_RANK];
} factoring;

typedef struct split_rule {
    const ir_node *node;
    factoring *operands; /* The inputs, then the results. They start with no factors. */
    bool linear;         /* Partial sums in all its inputs give partial sums. */
    bool adds_to_first;  /* So where the result is partial, the first input must be too. */
    /* For attributes that hold sizes or positions. `part` is a copy of the node with one rank's
     * types, whose first result begins at `start` in the whole. Returns what gives the results. */
    ir_node *(*adapt)(ir_node *part, const ir_node *whole, const shape *start);
} split_rule;

static inline const shape *operand_shape(const ir_node *node, int operand) {
    int output = operand - node->input_count;
    return &(output < 0 ? node->inputs[operand] : node->outputs[output])->type.shape;
}

/* An axis of size 1 takes no factor, so broadcasting needs no thought. Nor does a negative one. */
void split_axis(split_rule *r, int operand, int axis, int factor);
/* Every operand is aligned at its last axis with the first result. That result's axes are the
 * factors, but for those in `kept`. */
void split_aligned(split_rule *r, axis_set kept);
/* A hook: nothing is kept. */
void split_everywhere(const ir_node *node, split_rule *r);

#endif
