/* Tracing one vjp node. Every derivative is made from these. The trace holds all their objects. */
#ifndef COTAN_DRIVER_VJP_H
#define COTAN_DRIVER_VJP_H

#include "driver/region.h"

#include <cotan/grad.h>

/* A part of a row-sparse gradient. */
typedef struct vjp_lookup {
    int ids;  /* Among the region's results. */
    int rows; /* Among the tensors: the one whose gradient they are. */
} vjp_lookup;

typedef struct vjp {
    ct_context *ct;
    trace body;
    list tensors, variables; /* The node's inputs to differentiate by: ir_value and variable. */
    object *subject;         /* The tree that those come from. */
    object *value, *aux;     /* Inside the region, and after vjp_finish outside it. */
    bool paired;             /* Each gradient is given with its parameter. */
    bool runs_hooks;
    map lookups;     /* For each variable with a row-sparse gradient, a list of vjp_lookup. */
    int value_count; /* Of the tensors in `value`. */
} vjp;

/* Opens the region, which vjp_close must close even if this fails. */
bool vjp_open(vjp *v, ct_context *ct);
/* A tree like `subject` in which tensors are parameters. Those must be values of the outer trace.
 */
object *vjp_params(vjp *v, object *subject);
/* Takes a NULL value as an earlier failure. */
bool vjp_close(vjp *v, object *value, object *aux);

/* All three, around a call of `f`. */
bool vjp_trace(vjp *v, ct_context *ct, function *f, tuple *args, const ct_grad_options *o);

/* sparse.c: after vjp_trace, makes variables get the gradients that they would from the tape:
 * through their hooks, and row-sparse if they are parameters that are only looked up. For a cached
 * table anything else is an error. Each such lookup adds a tensor to differentiate by, and its ids
 * as a last result. */
bool vjp_as_tape(vjp *v);

/* Adds the node, and returns the gradients in the structure of the subject. `seeds` has a cotangent
 * for each tensor in the value, or NULL for zero. */
object *vjp_finish(vjp *v, ir_value **seeds, vjp_attrs attrs);
/* The same, with a cotangent in the structure of the value. */
object *vjp_finish_with(vjp *v, object *cotangent, vjp_attrs attrs, const char *what);

#endif
