/* Splits a function for the tape. The backward pass is built beside the forward pass, as if it
 * could see its values, and those that it does use become its parameters and the forward pass's
 * results.
 */
#include "autodiff/reverse.h"
#include "driver/recording.h"
#include "driver/region.h"
#include "driver/snapshot.h"

#include <string.h>

typedef struct splitter {
    ct_context *ct;
    split *split;
    ir_region *forward, *backward;
    ir_builder start; /* Of the backward pass. */
    map inner;        /* What stands in the backward region for each forward value. */
    list residuals;
    bool exchanges;
    object *gradients; /* The pattern of the backward region's results. */
} splitter;

static ir_value *input_at(const splitter *s, int i) { return ir_param(s->forward, 1 + i); }
static ir_value *output_at(const splitter *s, int i) { return ir_result(s->forward, 1 + i); }

/* Returns whether any is. */
static bool find_active(const splitter *s, int differentiable) {
    split *result = s->split;
    map callees = {.arena = s->inner.arena};
    flow_set active = flow_start(s->forward->module, FLOW_ACTIVE);
    for (int i = 0; i < result->input_count; i++)
        if (result->needs[i]) flow_add(active, input_at(s, i));
    if (!ir_callees(s->forward, &callees)) return false;
    propagate(active, s->forward, &callees);
    bool any = false;
    for (int i = 0; i < differentiable; i++)
        any |= result->active[i] = flow_has(active, output_at(s, i));
    return any;
}

static void add_stand_in(splitter *s, const ir_value *value) {
    ir_value *param = ir_add_param(s->backward, &value->type);
    if (!map_get(&s->inner, value)) map_put(&s->inner, value, param);
}

static bool build_backward(splitter *s) {
    int inputs = s->split->input_count, outputs = s->split->output_count;
    arena *a = s->inner.arena;
    ir_value **wrt = ARENA_NEW(a, ir_value *, inputs),
             **gradients = ARENA_NEW(a, ir_value *, inputs);
    ir_value **seeds = ARENA_NEW(a, ir_value *, outputs);
    s->backward = ir_region_new(s->forward->module);
    if (ct_failed(s->ct)) return false;

    ir_value *token = ir_add_param(s->backward, &ir_param(s->forward, 0)->type);
    for (int i = 0; i < inputs; i++) {
        add_stand_in(s, input_at(s, i));
        if (s->split->needs[i]) wrt[i] = input_at(s, i);
    }
    for (int i = 0; i < outputs; i++) add_stand_in(s, output_at(s, i));
    for (int i = 0; i < outputs; i++) {
        ir_value *cotangent = ir_add_param(s->backward, &output_at(s, i)->type);
        if (s->split->active[i]) seeds[i] = cotangent;
    }
    reversal job = {s->forward, s->forward->last, &(map){.arena = a},  wrt,   inputs,
                    seeds,      outputs,          ir_end(s->backward), token, gradients};
    if (ct_failed(s->ct) || !reverse(s->ct, &job) || !ir_add_result(s->backward, job.token))
        return false;

    tuple *pattern = tuple_new(s->ct, (size_t)inputs);
    for (int i = 0; i < inputs; i++) {
        bool given = gradients[i] && ir_add_result(s->backward, gradients[i]);
        pattern = tuple_add(pattern, given ? placeholder_new(s->ct, &gradients[i]->type)
                                           : retain(s->ct->none));
    }
    s->gradients = (object *)pattern;
    return context_ok(s->ct);
}

/* Constants and views cost nothing to make again, and would cost a copy to hand over. */
static void hand_over(splitter *s, ir_value *value, int views_left) {
    if (map_get(&s->inner, value)) return;
    const ir_node *node = value->node;
    if (views_left && (literal_of(value) || node->op->view || node->op->flags & OP_ALIAS)) {
        for (int i = 0; i < node->input_count; i++) hand_over(s, node->inputs[i], views_left - 1);
        if (context_ok(s->ct)) ir_clone_node(node, s->start, &s->inner);
        return;
    }
    int position = 1 + s->split->input_count + s->residuals.count;
    if (map_put(&s->inner, value, ir_insert_param(s->backward, position, &value->type)))
        list_push(s->inner.arena, &s->residuals, value);
}

static bool close_backward(splitter *s) {
    enum { LONGEST_VIEW_CHAIN = 8 };
    map used = {.arena = s->inner.arena};
    if (!ir_captures(s->backward, &used)) return false;
    s->start = ir_start(s->backward);
    for (int i = 0; i < map_count(&used) && context_ok(s->ct); i++)
        hand_over(s, map_key(&used, i), LONGEST_VIEW_CHAIN);
    if (ct_failed(s->ct)) return false;
    ir_substitute(s->backward, &s->inner);
    s->split->residual_count = s->residuals.count;
    return true;
}

/* Residuals are not on the tape, so a backward pass that is to be differentiated computes them
 * again from the inputs. Its inner function is the backward one. */
typedef struct recomputing {
    function function;
    function *forward;
    int input_count, residual_count, output_count;
    bool has_effects;
    bool kept[]; /* The residuals that `forward` gives. */
} recomputing;

static object *call_recomputing(ct_context *ct, function *f, tuple *args) {
    const recomputing *r = (recomputing *)f;
    if (r->has_effects) {
        ct_fail(ct, CT_ERROR_UNSUPPORTED,
                "backward: a recorded pass runs %s again, which prints or calls the host", f->name);
        return NULL;
    }
    tuple *results = (tuple *)function_call_with(ct, r->forward,
                                                 tuple_of(ct, args->items, (size_t)r->input_count));
    if (!results) return NULL;
    object *const *residual = results->items + r->output_count;
    tuple *fresh = tuple_new(ct, args->count);
    for (int i = 0; i < (int)args->count; i++) {
        int as_residual = i - r->input_count, as_output = as_residual - r->residual_count;
        object *item = args->items[i];
        if (as_residual >= 0 && as_output < 0 && r->kept[as_residual]) item = *residual++;
        if (as_output >= 0 && as_output < r->output_count) item = results->items[as_output];
        fresh = tuple_add(fresh, retain(item));
    }
    release(results);
    return function_call_with(ct, f->inner, fresh);
}

static void destroy_recomputing(function *f) { release(((recomputing *)f)->forward); }

static const function_kind recomputing_kind = {call_recomputing, destroy_recomputing};

static bool add_recomputing(const splitter *s, function *forward) {
    split *p = s->split;
    recomputing *r = function_wrap(s->ct, &recomputing_kind, sizeof *r + (size_t)p->residual_count,
                                   p->derivative->backward);
    if (!r) return false;
    r->forward = retain(forward);
    r->input_count = p->input_count;
    r->residual_count = p->residual_count;
    r->output_count = p->output_count;
    memcpy(r->kept, p->reads + p->input_count, (size_t)p->residual_count);
    IR_EACH_NODE (node, s->forward) r->has_effects |= has_effects(node, s->inner.arena);
    for (int i = 0; i < p->input_count; i++) p->reads[i] = true;
    p->derivative->recomputing = &r->function;
    return context_ok(s->ct);
}

/* The forward pass returns only the residuals that are still read once the other is simplified. */
static bool make_functions(splitter *s, snapshot *both, const char *name) {
    ct_context *ct = s->ct;
    split *p = s->split;
    p->derivative = derivative_new(ct, replay_new(ct, both, s->backward, s->gradients, name),
                                   replay_example(ct, s->backward), p->input_count);
    if (!p->derivative) return false;
    const bool *reads = derivative_reads(ct, p->derivative, p->needs);
    if (reads)
        p->reads = arena_copy(&p->arena, reads, p->derivative->example->count, sizeof *reads);
    if (!p->reads) return false;
    for (int i = 0; i < s->residuals.count; i++)
        if (p->reads[p->input_count + i] && !ir_add_result(s->forward, s->residuals.items[i]))
            return false;

    function *forward = replay_new(ct, both, s->forward, NULL, name);
    if (!forward) return false;
    /* Another rank may have residuals where this has none, and then runs the exchanges again. */
    if (s->forward->results.count > 1 + p->output_count || s->exchanges)
        add_recomputing(s, forward);
    p->forward = jit_outside_traces(ct, forward);
    return context_ok(ct);
}

static void destroy_split(object *o) {
    split *p = (split *)o;
    release(p->forward);
    release(p->derivative);
    arena_free(&p->arena);
}

static const object_class split_class = {"a split function", destroy_split};

static void fill_split(splitter *s, function *f, tuple *example, int differentiable) {
    ct_context *ct = s->ct;
    split *p = s->split;
    trace t;
    snapshot *both = snapshot_begin(ct, &t, f, example, RECORDED_AS_CONSTANTS);
    if (!both) return;
    s->forward = both->module->main;
    p->output_count = s->forward->results.count - 1;
    p->active = ARENA_NEW(&p->arena, bool, p->output_count);
    hoist_all_invariants(s->forward);
    s->exchanges = region_exchanges_floats(s->forward);
    bool built = p->active && (find_active(s, differentiable) || s->exchanges) &&
                 build_backward(s) && close_backward(s);
    both = snapshot_end(ct, &t, both, NULL, NULL);
    if (both && built) make_functions(s, both, f->name);
    release(both);
}

split *split_new(ct_context *ct, function *f, tuple *example, const bool *needs,
                 int differentiable) {
    split *p = object_new(&ct->env, &split_class, sizeof *p);
    if (!p) return NULL;
    p->arena.env = &ct->env;
    p->input_count = (int)example->count;
    p->needs = arena_copy(&p->arena, needs, example->count, sizeof *needs);

    arena scratch = {.env = &ct->env};
    splitter s = {ct, p, .inner = {.arena = &scratch}};
    if (p->needs) fill_split(&s, f, example, differentiable);
    release(s.gradients);
    arena_free(&scratch);
    if (context_ok(ct)) return p;
    release(p);
    return NULL;
}
