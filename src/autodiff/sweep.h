/* What the files of reverse mode share. A function that fails leaves the error in the context. */
#ifndef COTAN_AUTODIFF_SWEEP_H
#define COTAN_AUTODIFF_SWEEP_H

#include "ops/control.h"

typedef struct reverser {
    ct_context *ct;
    arena scratch;
    map *functions;
    flow_set active, useful; /* A gradient flows through the values that are in both. */
} reverser;

/* The backward pass of one region. */
typedef struct sweep {
    reverser *r;
    ir_builder at;
    ir_value *token;
    map cotangents;
} sweep;

bool needs_gradient(const reverser *r, const ir_value *value);
/* Gives each copy in the map the need of its original. */
void inherit_needs(reverser *r, const map *copies);

/* A sweep into a region whose first parameter is a token. */
sweep sweep_into(reverser *r, ir_region *backward);
/* From `last` back to the first node of its region. */
bool sweep_from(sweep *s, ir_node *last);
/* The same, but it stops short of `end`. */
bool sweep_until(sweep *s, ir_node *last, const ir_node *end);

static inline ir_value *cotangent_of(const sweep *s, const ir_value *value) {
    return map_get(&s->cotangents, value);
}
ir_value *cotangent_or_zero(const sweep *s, const ir_value *value);
/* Does nothing for a NULL part, or a value that needs no gradient. */
void add_cotangent(sweep *s, ir_value *value, ir_value *part);

/* residuals.c */

/* The values defined in `forward` that `backward` uses. Constants are copied in, and not listed. */
list find_residuals(reverser *r, const ir_region *forward, ir_region *backward);
/* Makes `backward` start by taking the values from a box, and use those. */
ir_node *unpack_residuals(reverser *r, ir_region *backward, ir_value *box, const list *values);
/* The values that a node's regions capture and that need a gradient, as a set. */
map needed_captures(reverser *r, const ir_node *node);

/* The rules that work on the IR itself, each in the file of its name. */
void pull_back_switch(sweep *s, ir_node *node);
void pull_back_loop(sweep *s, ir_node *node);
void pull_back_call(sweep *s, ir_node *node);
void pull_back_recompute(sweep *s, ir_node *node);

#endif
