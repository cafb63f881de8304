/* A compiled function as one node of the tape.
 *
 * Its snapshot is made pure. The node's inputs are then the arguments' tensors, the recorded
 * tensors that it captures, and the values of its variables. The outputs are the result's tensors,
 * and the new values of the variables that it assigns. */
#include "driver/recording.h"
#include "driver/snapshot.h"

#include <string.h>

struct recordable {
    object object;
    snapshot *snapshot;
    function *pure;
    list reads, assigns; /* Of variable. */
    int result_count;
    /* It assigns a parameter, so it is a training step, and its state has no history. */
    bool updates;
    bool looks_up;   /* A parameter, which so asks for a row-sparse gradient. */
    bool is_awaited; /* It exchanges floats with other ranks, and is no training step. */
    recent splits;
};

static void destroy_recordable(object *o) {
    recordable *r = (recordable *)o;
    recent_clear(&r->splits);
    release(r->pure);
    release(r->snapshot);
}

static const object_class recordable_class = {"a recordable function", destroy_recordable};

static bool take_out_access(recordable *r, ir_node *node, variable *v) {
    ir_region *main = node->parent;
    arena *a = &main->module->arena;
    ir_refresh(node);
    ir_replace(node->outputs[0], node->inputs[0]);
    ir_remove(node);
    if (node->op == &op_assign) {
        r->updates |= v->trainable;
        return list_push(a, &r->assigns, v) && ir_add_result(main, node->inputs[2]);
    }
    ir_value *param = ir_add_param(main, &node->outputs[1]->type);
    ir_replace(node->outputs[1], param);
    return param && list_push(a, &r->reads, v);
}

/* After promotion, main alone reads and assigns, once for each variable. */
static bool purify(recordable *r) {
    ir_module *m = r->snapshot->module;
    map variables = {.arena = &m->arena};
    const list *all = &r->snapshot->captures.in_order;
    for (int i = 0; i < all->count; i++) {
        capture *c = all->items[i];
        if (!map_put(&variables, c->param, c->variable)) return false;
        c->param = NULL;
    }
    r->result_count = m->main->results.count - 1;
    IR_EACH_NODE (node, m->main)
        if ((node->op == &op_read || node->op == &op_assign) &&
            !take_out_access(r, node, map_get(&variables, node->inputs[1])))
            return false;
    ir_refresh_all(m->main);
    return true;
}

static bool looks_up_no_parameter(ir_node *node, void *user) {
    const list *variables = user;
    const ir_node *read = node->op == &op_lookup ? ir_made_by(node->inputs[0], &op_read) : NULL;
    for (int i = 0; read && i < variables->count; i++) {
        const capture *c = variables->items[i];
        if (c->param == read->inputs[1]) return !c->variable->trainable;
    }
    return true;
}

recordable *recordable_new(ct_context *ct, function *f, tuple *args, recorded_tensors mode) {
    recordable *r = object_new(&ct->env, &recordable_class, sizeof *r);
    if (!r) return NULL;
    trace t;
    snapshot *s = snapshot_begin(ct, &t, f, args, mode);
    r->looks_up = s && !ir_walk_module(s->module, looks_up_no_parameter, &s->captures.in_order);
    s = r->snapshot = snapshot_end(ct, &t, s, expanding_passes, NULL);
    if (s && purify(r)) {
        r->is_awaited = !r->updates && region_exchanges_floats(s->module->main);
        r->pure = replay_new(ct, s, s->module->main, NULL, f->name);
    }
    if (r->pure) return r;
    release(r);
    return NULL;
}

pure_function recordable_as_pure(const recordable *r) {
    return (pure_function){r->pure, r->reads, r->assigns};
}

bool recordable_accepts(const recordable *r, const tuple *args) {
    return snapshot_accepts(r->snapshot, args);
}

static bool any_cached(const list *variables) {
    for (int i = 0; i < variables->count; i++)
        if (variable_is_cached(variables->items[i])) return true;
    return false;
}

bool recordable_updates_cache(const recordable *r) { return any_cached(&r->assigns); }

bool recordable_goes_by_rows(const recordable *r) {
    return (r->looks_up && !r->updates) || (any_cached(&r->reads) && !any_cached(&r->assigns));
}

typedef struct gatherer {
    ct_context *ct;
    tuple *inputs;
} gatherer;

static bool add_argument(object *leaf, void *user) {
    gatherer *g = user;
    if (is_a(leaf, &traced_class)) return trace_owns(g->ct, (traced *)leaf, "call");
    if (is_tensor(leaf)) g->inputs = tuple_add(g->inputs, retain(leaf));
    return true;
}

static tuple *inputs_of(ct_context *ct, const recordable *r, tuple *args) {
    const map *captured = &r->snapshot->captures.recorded;
    gatherer g = {ct, tuple_new(ct, r->pure->arity)};
    tree_each(&args->object, add_argument, &g);
    for (int i = 0; i < map_count(captured); i++)
        g.inputs = tuple_add(g.inputs, retain(map_key(captured, i)));
    for (int i = 0; i < r->reads.count; i++)
        g.inputs = tuple_add(g.inputs, value_of(ct, r->reads.items[i]));
    return g.inputs;
}

static bool has_needs(const void *item, const void *key) {
    const split *s = item;
    return memcmp(s->needs, key, (size_t)s->input_count) == 0;
}

/* Lends the split for the inputs that are on the tape, or returns NULL if no node is needed. */
static split *split_for(ct_context *ct, recordable *r, tuple *inputs) {
    bool *needs = pool_alloc(&ct->env, inputs->count), any = needs && r->is_awaited;
    for (size_t i = 0; needs && i < inputs->count; i++)
        any |= needs[i] = node_behind(inputs->items[i]);
    split *s = any ? recent_find(&r->splits, has_needs, needs) : NULL;
    if (any && !s) {
        int differentiable = r->result_count + (r->updates ? 0 : r->assigns.count);
        s = recent_add(&r->splits, split_new(ct, r->pure, inputs, needs, differentiable));
    }
    pool_free(&ct->env, needs, inputs->count);
    return s;
}

/* Returns the outputs, with the active ones recorded. */
static tuple *add_node(ct_context *ct, const recordable *r, const split *s, const tuple *inputs,
                       const tuple *results) {
    int saved_count = s->input_count + s->residual_count;
    tape_node *node = node_new(ct, &(node_form){s->derivative->backward->name, derivative_run,
                                                &s->derivative->object, s->input_count, saved_count,
                                                s->output_count});
    if (!node) return NULL;
    if (r->is_awaited) node_await(node);
    object *const *residual = results->items + s->output_count;
    for (int i = 0; i < saved_count; i++) {
        if (i < s->input_count) node_connect(node, i, inputs->items[i]);
        if (s->reads[i])
            node->saved[i] = retain(i < s->input_count ? inputs->items[i] : *residual++);
    }
    tuple *outputs = tuple_new(ct, (size_t)s->output_count);
    for (int i = 0; i < s->output_count; i++) {
        object *bare = results->items[i];
        if (s->reads[saved_count + i]) node->saved[saved_count + i] = retain(bare);
        outputs = tuple_add(outputs, s->active[i] ? node_output(node, i, bare) : retain(bare));
    }
    node_release(node);
    return outputs;
}

static object *take_output(object *leaf, void *user) {
    object *const **next = user;
    return retain(is_a(leaf, &traced_class) ? *(*next)++ : leaf);
}

/* Whatever needs memory comes before the first assignment. */
static object *finish_call(ct_context *ct, const recordable *r, const tuple *outputs) {
    object *const *next = outputs->items;
    object *result = tree_map(ct, r->snapshot->result, take_output, &next);
    for (int i = 0; i < r->assigns.count; i++) leaf_of(ct, r->assigns.items[i]);
    if (ct_failed(ct)) {
        release(result);
        return NULL;
    }
    for (int i = 0; i < r->assigns.count; i++) tape_assign(ct, r->assigns.items[i], *next++);
    return result;
}

object *record_call(ct_context *ct, recordable *r, tuple *args) {
    tuple *inputs = inputs_of(ct, r, args), *results = NULL;
    split *s = inputs && context_ok(ct) ? retain(split_for(ct, r, inputs)) : NULL;
    if (s && s->derivative) {
        set_recording(ct, false);
        results = (tuple *)function_call(ct, s->forward, inputs);
        set_recording(ct, true);
    }
    tuple *outputs = results ? add_node(ct, r, s, inputs, results) : NULL;
    object *result = outputs ? finish_call(ct, r, outputs) : NULL;
    release(outputs);
    release(results);
    release(s);
    release(inputs);
    return result;
}
