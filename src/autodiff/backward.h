/* One backward pass over the tape. It is planned first, so that a pass that cannot work has changed
 * nothing, and so that the plan can be run under the tracer as well as at once.
 *
 * Each output of each node has a slot, in which its cotangent adds up. NULL is zero. */
#ifndef COTAN_AUTODIFF_BACKWARD_H
#define COTAN_AUTODIFF_BACKWARD_H

#include "core/tape.h"

typedef struct backward_step {
    tape_node *node;
    int first_slot;
    int *targets; /* For each input, the slot that its gradient goes to, or -1. */
    bool is_awaited;
    bool runs; /* It is awaited, has a target, or is a leaf whose slot is wanted. */
} backward_step;

typedef struct backward_pass {
    ct_context *ct;
    arena arena;
    uint64_t serial, oldest;
    bool has_awaited;
    list steps; /* The newest node first. */
    int slot_count, widest;
    object **slots;
    bool *wanted; /* The slots that are results. */
    list *sparse; /* NULL, or for each slot the row-sparse gradients that are yet to be added. */
} backward_pass;

/* Finds the nodes behind the tensors in `roots`, which the caller holds while the pass lasts,
 * back to the serial `oldest`, and all those behind the awaited nodes. backward_end must follow,
 * even if this fails. */
bool backward_begin(backward_pass *p, ct_context *ct, const tuple *roots, uint64_t oldest);
/* The slot of an edge, or -1 if the pass does not reach it. Valid until another pass begins. */
int backward_slot(const backward_pass *p, tape_edge e);
/* Once `wanted` is set: chooses the steps that lead there. */
bool backward_plan(backward_pass *p);

/* Adds a cotangent, which it borrows, to a slot. */
bool backward_add(backward_pass *p, int slot, object *cotangent);
/* What a step needs besides cotangents, as a tuple: a node's saved values, or a leaf's hook. */
tuple *backward_saved(const backward_pass *p, const backward_step *step);
/* Runs the steps. `saved` has the result of backward_saved for each, or is NULL to ask the nodes.
 * Only the wanted slots are left afterwards. */
bool backward_run(backward_pass *p, const tuple *saved, bool frees);
/* Frees what the nodes that run have saved. */
void backward_free_nodes(const backward_pass *p);
void backward_end(backward_pass *p);

/* A new reference to the sum of one or more gradients, dense or row-sparse, taken in halves. */
object *gradient_total(ct_context *ct, object *const *parts, int count);

#endif
