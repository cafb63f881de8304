/* The driver puts the layers together: it makes contexts, and takes programs from the tracer to a
 * plan that runs. */
#ifndef COTAN_DRIVER_DRIVER_H
#define COTAN_DRIVER_DRIVER_H

#include "base/recent.h"
#include "base/table.h"
#include "core/tree.h"
#include "exec/plan.h"
#include "passes/pass.h"

typedef struct driver {
    /* All plans share one workspace, which grows to the largest that has run. A plan has it while
     * it runs, so one that a host call runs meanwhile gets another. */
    void *workspace;
    size_t workspace_bytes;

    /* eager.c: a plan for each operator and signature that has run lately. */
    arena eager_arena;
    table eager_by_signature;
    list eager_entries;

    struct jit *jits; /* jit.c: every compiled function that is alive. */

    recent compiled_tapes; /* compiled_tape.c */
    function *hooked;      /* hook.c: the identity, and the rule that runs a hook. */
    function *hook_rule;
} driver;

/* compile.c */
/* Lowers a module that has been optimised, and plans it for its device. */
plan *plan_module(ct_context *ct, ir_module *m, const compilation *how);
/* The arguments are as in `frame`. */
bool run_plan(ct_context *ct, const plan *p, void *const *buffers, box_heap *kept, profile *times);
void free_workspace(ct_context *ct);

/* eager.c */
bool eager_run(ct_context *ct, const op_def *op, struct tensor *const *in, const void *attrs,
               object **out);
void eager_forget(ct_context *ct);

/* cached_lookup.c */
bool eager_lookup(ct_context *ct, const op_def *op, variable *v, tensor *ids, const void *attrs,
                  object **out);

/* program.c: a function that has been traced and compiled for one signature. It is an object. Here
 * and above, `how` and `times` may be NULL. */
typedef struct program program;
program *program_new(ct_context *ct, function *f, tuple *args, const compilation *how);
bool program_accepts(const program *p, const tuple *args);
object *program_run(ct_context *ct, const program *p, tuple *args, profile *times);
/* Runs it in the caller's frame, whose `buffers` lack only those of the variables. */
bool program_run_in(ct_context *ct, const program *p, void **buffers, const frame *f);
tuple *program_variables(ct_context *ct, const program *p);
const plan *program_plan(const program *p);
const struct snapshot *program_snapshot(const program *p);

/* jit.c */
/* What a compiled or parallel function makes its programs from, and how. NULL if `f` is not one. */
function *jit_source(function *f, compilation *how);
/* A compiled function, which borrows what `how` points to. */
function *jit_new(ct_context *ct, function *f, const compilation *how);
/* Lends its program for these arguments. */
program *jit_program(ct_context *ct, function *compiled, tuple *args);
/* Drops every compiled function's programs. */
void jit_forget(ct_context *ct);

#endif
