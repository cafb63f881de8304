/* The tape's graph. A recorded tensor points to the node that made it, and a node to the nodes of
 * its inputs, which are always older. Nothing points forward, so the tape lives exactly as long as
 * its results.
 *
 * A recorded tensor never owns its elements. So a node can save its own output without a cycle, and
 * an unrecorded alias does not keep the tape alive.
 *
 * The exception is a node that exchanges floats with other ranks. They will wait for its backward
 * pass whether or not this rank has a use for it. So the context holds it as *awaited*, and every
 * pass runs it until one has freed it. */
#ifndef COTAN_CORE_TAPE_H
#define COTAN_CORE_TAPE_H

#include "core/function.h"
#include "core/tensor.h"

typedef struct tape_node tape_node;

/* Gets (saved values..., outputs..., cotangents...), with no value for what was not saved and for a
 * zero cotangent. Sets a new reference for each input that `needs` lists, or leaves NULL for zero.
 * It must work on traced values too, and depend on nothing of the node but its counts and `data`.
 */
typedef bool (*backward_function)(ct_context *ct, const tape_node *node, tuple *args,
                                  const bool *needs, object **gradients);

typedef struct node_form {
    const char *name;           /* Static, or part of `data`. */
    backward_function backward; /* NULL for a leaf. */
    object *data;
    int input_count, saved_count, output_count;
} node_form;

struct tape_node {
    object object;
    node_form form;
    ct_context *ct;
    uint64_t serial;
    tape_edge *inputs;
    object **saved; /* Then the outputs, unrecorded. NULL for each one that is not needed. */
    bool freed;
    /* While a backward pass is being planned: which pass has met it, and its step there. */
    uint64_t met_by;
    struct backward_step *step;
    tape_node *older_awaited, *next_dying;
};

/* Where gradients end: a watched tensor, or a variable. */
typedef struct tape_leaf {
    tape_node node;
    variable *variable; /* Not counted. NULL once that has gone. */
    object *total;
    function *hook;
    struct tape_leaf *previous, *next; /* In the context's list of the leaves. */
} tape_leaf;

/* With no edges yet, and nothing saved. It takes a reference to the form's data. */
tape_node *node_new(ct_context *ct, const node_form *form);
/* Makes input `index` lead to the node behind `from`, if that is a recorded tensor. */
void node_connect(tape_node *node, int index, const object *from);
/* A new reference to the elements of `t` as an output of the node. Takes NULL as a failure. */
object *node_output(tape_node *node, int index, object *t);
/* Drops what the node has saved. */
void node_free(tape_node *node);
/* Use this in place of `release`, since it takes no stack however long the tape is. Takes NULL. */
void node_release(tape_node *node);

/* Adds the newest node to the awaited ones. */
void node_await(tape_node *node);
/* Lets go of the awaited nodes that are newer than `serial`. Returns whether there were any. */
bool tape_drop_awaited(ct_context *ct, uint64_t serial);

static inline tape_node *node_behind(const object *o) {
    return is_a(o, &tensor_class) ? ((const tensor *)o)->origin.node : NULL;
}
/* A new reference to the same value, off the tape. Takes NULL. */
object *unrecorded(ct_context *ct, object *o);
/* A new reference to a tensor of floats as a new leaf, or to anything else as it is. Takes NULL. */
object *watched(ct_context *ct, object *o);
/* Lends the variable's leaf, which it makes on first use. */
tape_leaf *leaf_of(ct_context *ct, variable *v);
/* A new reference to a variable's value, as an eager operator sees it. */
object *tape_read(ct_context *ct, variable *v);
/* The eager assignment of a tensor of the right type. */
bool tape_assign(ct_context *ct, variable *v, object *value);

/* Drops the totals, hooks and histories, which may hold themselves in cycles. */
void tape_finish(ct_context *ct);

/* Sets whether the context records, and returns what it was. */
static inline bool set_recording(ct_context *ct, bool on) {
    bool was = ct->recording;
    ct->recording = on;
    return was;
}

#endif
