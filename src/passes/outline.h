/* Moving a group of nodes into the region of one fused node. */
#ifndef COTAN_PASSES_OUTLINE_H
#define COTAN_PASSES_OUTLINE_H

#include "passes/pass.h"

/* The arrays go by value id. They cover the values from before the first outlining, which is why
 * the nodes' inputs must not be refreshed until the pass is over. */
typedef struct outliner {
    pass_state *p;
    int *uses;
    struct inner_value *inner;
} outliner;

bool outliner_init(outliner *o, pass_state *p);

/* A view, or iota: a loop computes it as part of its addressing, at no cost. */
bool is_addressing(const ir_node *node);

/* Replaces `members`, which have one result each and are listed in program order, by one fused
 * loop at the last one's place. Nothing before that place may use them, except other members. The
 * loop also gets its own copies of the addressing nodes that they read through. */
bool outline(outliner *o, ir_node *const *members, int count);

#endif
