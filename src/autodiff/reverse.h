/* Reverse mode, from IR to IR. */
#ifndef COTAN_AUTODIFF_REVERSE_H
#define COTAN_AUTODIFF_REVERSE_H

#include "base/map.h"
#include "core/context.h"

/* One backward pass over a region that has no variables or vjp nodes, and nor have its callees. */
typedef struct reversal {
    ir_region *region;
    ir_node *last;  /* The forward pass's last node. */
    map *functions; /* Keeps each function's derivatives, for all the reversals in a module. */

    ir_value *const *wrt; /* A NULL among these gets no gradient. */
    int wrt_count;
    ir_value *const *seeds; /* The cotangents of the region's results after the token. */
    int seed_count;

    ir_builder at; /* Where the backward pass goes: after the forward pass, or in a region there. */
    ir_value *token; /* The one that it starts from, and afterwards the one that it ends with. */
    ir_value *
        *gradients; /* For each of `wrt`. NULL is a zero that nobody has needed the bytes of. */
} reversal;

/* The new nodes use the forward pass's values. Its branches, loops and calls get further outputs,
 * for the values inside them that are needed. */
bool reverse(ct_context *ct, reversal *r);

#endif
