/* Functions whose inner values a backward pass computes again. */
#include "driver/region.h"

#include <cotan/grad.h>

/* The region captures the arguments, so `f` gets them as they are: variables, constants and all. */
static object *trace_marked(ct_context *ct, function *marked, tuple *args) {
    trace t;
    object *result = NULL;
    if (trace_begin_nested(ct, &t)) {
        result = trace_hold(ct, function_call(ct, marked->inner, args));
        if (result) return_tree(ct, result, marked->name);
    }
    trace_end(ct, &t);
    ir_node *node = ct_failed(ct) ? NULL : emit_effect(ct, &op_recompute, NULL, ct->none, result);
    return node && ir_add_region(node, t.at.region) ? effect_results(ct, node, result) : NULL;
}

static const function_kind traced_kind = {trace_marked, NULL};

typedef struct marked {
    function function;
    function *compiled; /* On the tape it is one node, whose backward function reads its inputs. */
} marked;

static object *call_marked(ct_context *ct, function *f, tuple *args) {
    return function_call(ct, ct->trace || ct->recording ? ((marked *)f)->compiled : f->inner, args);
}

static void destroy_marked(function *f) { release(((marked *)f)->compiled); }

static const function_kind marked_kind = {call_marked, destroy_marked};

ct_function ct_recompute(ct_function handle) {
    ct_context *ct = handle.context;
    function *f = handle_get_as(ct, handle, &function_class, "recompute");
    marked *m = f ? function_wrap(ct, &marked_kind, sizeof *m, f) : NULL;
    if (!m) return poison(ct);
    m->compiled = jit_outside_traces(ct, function_wrap(ct, &traced_kind, sizeof(function), f));
    if (m->compiled) return handle_new(ct, m);
    release(m);
    return poison(ct);
}
