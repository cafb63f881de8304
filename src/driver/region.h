/* What the driver's files share for tracing functions into regions. Functions that return an object
 * return a new reference, or NULL. */
#ifndef COTAN_DRIVER_REGION_H
#define COTAN_DRIVER_REGION_H

#include "core/tree.h"
#include "ops/control.h"

#include <cotan/control.h>

/* Calls `f` with one argument, which it borrows, and reads the variables in the result. */
object *call_on(ct_context *ct, function *f, object *argument);

/* Takes over the result of control flow that has simply run. With recording off, what that only
 * passed through loses its gradient, as it does through a node. */
object *as_computed(ct_context *ct, object *owned);

/* Ends the open region with its token and the tensors of `result`. */
bool return_tree(ct_context *ct, object *result, const char *who);

/* Takes the token from a node's first output, and gives the others in the structure of `like`. */
object *effect_results(ct_context *ct, ir_node *node, object *like);
/* A node with a token and the tensors of `args` as inputs, and with the like of `result` as
 * outputs. */
ir_node *emit_effect(ct_context *ct, const op_def *op, const void *attrs, object *args,
                     object *result);

/* An example of a function's result, from its declaration. */
object *declared_result(ct_context *ct, object *declaration, tuple *args);
/* Whether the result of `f` fits that example. If not, that is an error. Takes a NULL result. */
bool is_as_declared(ct_context *ct, const function *f, const object *result,
                    const object *declared);

/* With zeros, made at `at`, in place of its tensors. */
object *tree_zeros(ct_context *ct, object *like, ir_builder at);

/* call.c: a call of `f` as a function of the module, which is traced once for each signature. The
 * declaration may be NULL if it is not recursive. */
object *trace_call(ct_context *ct, function *f, object *declaration, tuple *args);

/* Replaces a call by a copy of its callee, before closure conversion. No function that it reaches
 * may still be being traced. The uses of its outputs are left for ir_refresh, in functions too. */
bool inline_call(ir_node *call);

/* jit.c: `f`, compiled when it is called outside a trace, and traced in place inside one. It takes
 * over the reference. */
function *jit_outside_traces(ct_context *ct, function *owned);

#endif
