#include "driver/snapshot.h"

void snapshot_settle(snapshot *s) {
    list *held = &s->captures.held;
    while (held->count) release(held->items[--held->count]);
}

static void destroy_snapshot(object *o) {
    snapshot *s = (snapshot *)o;
    snapshot_settle(s);
    release(s->args);
    release(s->result);
    release(s->module);
}

static const object_class snapshot_class = {"a snapshot", destroy_snapshot};

static bool add_result(object *leaf, void *user) {
    ct_context *ct = user;
    return !is_a(leaf, &traced_class) ||
           ir_add_result(ct->trace->at.region, trace_lift(ct, leaf, "call"));
}

static bool trace_main(ct_context *ct, snapshot *s, function *f, tuple *args) {
    s->args = tree_note_arguments(ct, &args->object) ? tree_params(ct, &args->object) : NULL;
    s->result = function_call(ct, f, (tuple *)s->args);
    return s->result && ir_add_result(s->module->main, ct->trace->token) &&
           tree_each(s->result, add_result, ct) && ir_close_functions(s->module, 0);
}

snapshot *snapshot_begin(ct_context *ct, trace *t, function *f, tuple *args,
                         recorded_tensors mode) {
    snapshot *s = f && args ? object_new(&ct->env, &snapshot_class, sizeof *s) : NULL;
    if (s) s->module = ir_module_new(&ct->env);
    if (s && s->module) {
        if (mode == RECORDED_AS_PARAMS) s->captures.recorded.arena = &s->module->arena;
        if (trace_begin_main(ct, t, s->module, &s->captures) && trace_main(ct, s, f, args))
            return s;
        trace_end(ct, t);
    }
    release(s);
    return NULL;
}

snapshot *snapshot_end(ct_context *ct, trace *t, snapshot *s, const pass *const *passes,
                       const compilation *how) {
    if (!s) return NULL;
    if (passes) run_passes(ct, s->module, passes, how);
    trace_end(ct, t);
    if (context_ok(ct)) return s;
    release(s);
    return NULL;
}

snapshot *snapshot_take(ct_context *ct, function *f, tuple *args, const pass *const *passes) {
    trace t;
    return snapshot_end(ct, &t, snapshot_begin(ct, &t, f, args, RECORDED_AS_CONSTANTS), passes,
                        NULL);
}

bool snapshot_accepts(const snapshot *s, const tuple *args) {
    return tree_fits(s->args, &args->object) && captures_hold(&s->captures) &&
           tree_matches_pins(&args->object, &s->captures);
}

typedef struct replay {
    function function;
    snapshot *snapshot;
    ir_region *region;
    object *pattern;
} replay;

static bool is_argument(const ir_value *param) {
    return param->type.kind != TYPE_TOKEN && param->type.kind != TYPE_VARIABLE;
}

static bool bind_params(ct_context *ct, const replay *r, const tuple *args, map *copies) {
    const list *variables = &r->snapshot->captures.in_order;
    for (int i = 0; i < variables->count; i++) {
        const capture *c = variables->items[i];
        if (c->param && !map_put(copies, c->param, trace_lift(ct, &c->variable->object, "call")))
            return false;
    }
    object *const *next = args->items;
    for (int i = 1; i < r->region->params.count; i++) {
        const ir_value *param = ir_param(r->region, i);
        if (!is_argument(param)) continue;
        object *given = *next++;
        if (!map_put(copies, param,
                     given == ct->none ? emit_zero_cotangent(ct->trace->at, &param->type)
                                       : trace_lift(ct, given, r->function.name)))
            return false;
    }
    return map_put(copies, ir_param(r->region, 0), ct->trace->token);
}

typedef struct result_walk {
    ct_context *ct;
    const ir_region *region;
    const map *copies;
    int next;
} result_walk;

static object *wrap_result(object *leaf, void *user) {
    result_walk *w = user;
    if (!is_a(leaf, &traced_class)) return retain(leaf);
    return trace_wrap(w->ct, map_get(w->copies, ir_result(w->region, w->next++)));
}

static object *call_replay(ct_context *ct, function *f, tuple *args) {
    const replay *r = (replay *)f;
    arena scratch = {.env = &ct->env};
    map copies = {.arena = &scratch};
    object *result = NULL;
    if (trace_hold(ct, retain(r->snapshot)) &&
        ir_hold(ct->trace->at.region->module, &r->snapshot->module->object) &&
        bind_params(ct, r, args, &copies) && ir_import(r->region, ct->trace->at, &copies)) {
        ct->trace->token = map_get(&copies, ir_result(r->region, 0));
        result = tree_map(ct, r->pattern, wrap_result, &(result_walk){ct, r->region, &copies, 1});
    }
    arena_free(&scratch);
    return result;
}

static void destroy_replay(function *f) {
    release(((replay *)f)->snapshot);
    release(((replay *)f)->pattern);
}

static const function_kind replay_kind = {call_replay, destroy_replay};

static tuple *placeholders_for(ct_context *ct, const list *values) {
    tuple *t = tuple_new(ct, (size_t)values->count);
    for (int i = 0; i < values->count; i++) {
        const ir_value *value = values->items[i];
        if (is_argument(value)) t = tuple_add(t, placeholder_new(ct, &value->type));
    }
    return t;
}

tuple *replay_example(ct_context *ct, const ir_region *r) {
    return placeholders_for(ct, &r->params);
}

function *replay_new(ct_context *ct, snapshot *s, ir_region *region, object *pattern,
                     const char *name) {
    size_t arity = 0;
    for (int i = 0; i < region->params.count; i++) arity += is_argument(ir_param(region, i));
    replay *r = function_new(ct, &replay_kind, sizeof *r, name, arity);
    if (!r) return NULL;
    r->snapshot = retain(s);
    r->region = region;
    r->pattern = pattern ? retain(pattern) : placeholders_for(ct, &region->results);
    if (r->pattern) return &r->function;
    release(r);
    return NULL;
}
