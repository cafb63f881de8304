/* Putting operators and compiled functions on the tape. Their backward functions are traced from
 * the compiler's own rules, and then compiled like any other function. */
#ifndef COTAN_DRIVER_RECORDING_H
#define COTAN_DRIVER_RECORDING_H

#include "autodiff/backward.h"
#include "base/recent.h"
#include "driver/snapshot.h"

/* derivative.c: the data of the nodes that have one traced backward function. */

typedef struct derivative {
    object object;
    /* (saved values..., outputs..., cotangents...) -> a tuple with each input's gradient. */
    function *backward;
    /* The same from the inputs alone, for a recorded pass. NULL if `backward` will do, because it
     * reads nothing but inputs and outputs. */
    function *recomputing;
    tuple *example; /* Of the arguments. */
    int input_count;
    recent compiled; /* One for each set of needed gradients. */
} derivative;

/* Takes over both references, and takes NULL as an earlier failure. */
derivative *derivative_new(ct_context *ct, function *backward, tuple *example, int input_count);
/* Which arguments the gradients in `needs` take. It lasts until the derivative is next used. */
const bool *derivative_reads(ct_context *ct, derivative *d, const bool *needs);
/* The backward_function of those nodes. */
bool derivative_run(ct_context *ct, const tape_node *node, tuple *args, const bool *needs,
                    object **gradients);

/* record_op.c */

/* An operator with its attributes, and the types of its inputs and then its outputs. */
typedef struct op_use {
    const op_def *op;
    const void *attrs;
    const ir_type *types;
} op_use;

bool op_use_copy(op_use *to, const op_use *from, arena *a);
/* If a gradient could flow through, replaces the outputs by recorded ones. `cached` starts as NULL,
 * and is the caller's to release. */
bool record_op(ct_context *ct, const op_use *use, derivative **cached, tensor *const *in,
               object **out);

/* split.c: a pure function as two, for one set of inputs that need a gradient. */

typedef struct split {
    object object;
    /* inputs -> (outputs..., the residuals that are read...), compiled. */
    function *forward;
    /* Its saved values are the inputs, then the residuals. NULL if no output is active, and it
     * exchanges no floats with other ranks. */
    derivative *derivative;
    int input_count, residual_count, output_count;
    bool *needs;  /* For each input. */
    bool *active; /* For each output: whether it depends differentiably on those. */
    bool *reads;  /* For each saved value, then each output. */
    arena arena;
} split;

/* `f` maps tensors like `example` to a tuple of traced ones, of which those from `differentiable`
 * on get no gradient. */
split *split_new(ct_context *ct, function *f, tuple *example, const bool *needs,
                 int differentiable);

/* record_call.c: a function traced for one signature, so that its calls can be nodes. An object. */

typedef struct recordable recordable;
recordable *recordable_new(ct_context *ct, function *f, tuple *args, recorded_tensors mode);

/* Its parts, which it lends. */
typedef struct pure_function {
    /* (the arguments' tensors..., recorded ones that it captures..., the values of `reads`...) ->
     * (the result's tensors..., the new values of `assigns`...) */
    function *function;
    list reads, assigns; /* Of variable. */
} pure_function;

pure_function recordable_as_pure(const recordable *r);
bool recordable_accepts(const recordable *r, const tuple *args);
/* Such a call cannot be a node, since a cached table has no value that a node could take. */
bool recordable_updates_cache(const recordable *r);
/* Whether it reads a table whose gradient should be row-sparse, which one node cannot give. */
bool recordable_goes_by_rows(const recordable *r);
/* Returns NULL with no error, and does nothing, if no gradient could flow through this call. */
object *record_call(ct_context *ct, recordable *r, tuple *args);

/* compiled_tape.c: backward_run through a cached plan. It frees no node. */
bool backward_run_compiled(backward_pass *p);

/* user_rule.c */

/* A NULL tree is an earlier failure. */
typedef struct user_rule_call {
    const char *name;
    function *rule;
    object *args, *result, *cotangent;
    const bool *needs; /* For each tensor among the arguments. */
} user_rule_call;

/* Sets a new reference for each of those tensors, or leaves NULL for zero. */
bool run_user_rule(ct_context *ct, const user_rule_call *call, object **gradients);
/* Calls `f` at once, as one node that takes its gradients from `rule`. With no rule, a
 * gradient that reaches the node is an error. */
object *record_opaque(ct_context *ct, function *f, function *rule, tuple *args);

#endif
