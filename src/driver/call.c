/* Calls of compiled functions from traced code. */
#include "driver/region.h"

/* A function that has been traced, or is being traced, for one signature. */
typedef struct callee {
    function *f;
    object *args, *result; /* The result is NULL until it is known or declared. */
    ir_function *code;
    /* The trace that it can be called within, for what it captures. 0 is anywhere. */
    uint64_t scope;
    bool recording;  /* The mode that it was called in. */
    list parameters; /* The trainable variables that it reads. */
} callee;

static callee *find_callee(ct_context *ct, const function *f, const tuple *args) {
    const list *known = ct->trace->callees;
    for (int i = known->count - 1; i >= 0; i--) {
        callee *c = known->items[i];
        if (c->f == f && c->recording == ct->recording && tree_fits(c->args, &args->object) &&
            (!c->scope || trace_reach(ct, c->scope)))
            return c;
    }
    return NULL;
}

static bool trace_body(ct_context *ct, callee *c, tuple *args) {
    c->code = ir_function_new(ct->trace->at.region, c->f->name);
    c->args = trace_hold(ct, tree_params(ct, &args->object));
    c->scope = ct->trace->serial;
    if (!c->code || !c->args || !list_push(trace_arena(ct), ct->trace->callees, c)) return false;

    object *raw = trace_hold(ct, function_call(ct, c->f, (tuple *)c->args));
    object *result = c->result ? trace_hold(ct, tree_read(ct, raw)) : raw;
    if (c->result && !is_as_declared(ct, c->f, result, c->result)) return false;
    c->result = result;
    return return_tree(ct, result, c->f->name) && trace_parameters(ct->trace, &c->parameters);
}

static callee *add_callee(ct_context *ct, function *f, object *declaration, tuple *args) {
    callee *c = ARENA_NEW(trace_arena(ct), callee, 1);
    if (!c || !trace_hold(ct, retain(f))) return NULL;
    c->f = f;
    c->recording = ct->recording;
    c->result = declaration ? trace_hold(ct, declared_result(ct, declaration, args)) : NULL;
    if (ct_failed(ct)) return NULL;
    trace body;
    bool ok = trace_begin_nested(ct, &body) &&
              (declaration || tree_note_arguments(ct, &args->object)) && trace_body(ct, c, args);
    trace_end(ct, &body);
    c->scope = body.needs ? body.needs->serial : 0;
    if (!ok || body.specialized) c->f = NULL; /* No other call may find it. */
    return ok ? c : NULL;
}

object *trace_call(ct_context *ct, function *f, object *declaration, tuple *args) {
    callee *c = find_callee(ct, f, args);
    if (!c) c = add_callee(ct, f, declaration, args);
    if (!c) return NULL;
    if (!c->result) {
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s calls itself, so it needs ct_recursive in place of ct_jit", f->name);
        return NULL;
    }
    for (int i = 0; i < c->parameters.count; i++) trace_note_read(ct, c->parameters.items[i]);
    ir_node *node = emit_effect(ct, &op_call, &(call_attrs){c->code}, &args->object, c->result);
    return list_push(trace_arena(ct), &c->code->sites, node) ? effect_results(ct, node, c->result)
                                                             : NULL;
}

static bool note_site(ir_node *node, void *user) {
    return !ir_callee(node) || list_push(user, &ir_callee(node)->sites, node);
}

/* The functions that the callee calls may capture its values, so they are copied with it. */
bool inline_call(ir_node *call) {
    ir_region *body = ir_callee(call)->body;
    ir_module *m = body->module;
    ir_region *copy = ir_region_new(m);
    map copies = {.arena = &m->arena};
    int first = m->functions.count;
    for (int i = 0; copy && i < body->params.count; i++)
        map_put(&copies, ir_param(body, i), ir_add_param(copy, &ir_param(body, i)->type));
    if (failed(ir_error(m)) || !ir_import(body, ir_end(copy), &copies)) return false;
    for (int i = 0; i < body->results.count; i++)
        if (!ir_add_result(copy, ir_resolve(ir_result(body, i)))) return false;

    for (int i = first; i <= m->functions.count; i++) {
        ir_region *r = i < m->functions.count ? ((ir_function *)m->functions.items[i])->body : copy;
        ir_substitute(r, &copies);
        if (!ir_walk(r, note_site, &m->arena)) return false;
    }
    ir_splice(call, copy);
    return true;
}
