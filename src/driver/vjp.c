#include "driver/vjp.h"

#include "autodiff/backward.h"
#include "autodiff/rule.h"

bool vjp_open(vjp *v, ct_context *ct) {
    *v = (vjp){.ct = ct};
    bool ok = trace_begin_nested(ct, &v->body);
    ct->recording = true;
    return ok;
}

static bool holds_floats(const object *leaf) {
    return type_of(leaf) && type_is_float(type_of(leaf));
}

/* Inside the region, a tensor gives way to a parameter. A variable stays itself. */
static object *make_param(object *leaf, void *user) {
    vjp *v = user;
    arena *a = trace_arena(v->ct);
    if (!holds_floats(leaf)) return retain(leaf);
    if (is_a(leaf, &variable_class)) return list_push(a, &v->variables, leaf) ? retain(leaf) : NULL;
    if (!list_push(a, &v->tensors, ((traced *)leaf)->value) || !tree_note_arguments(v->ct, leaf))
        return NULL;
    return trace_wrap(v->ct, ir_add_param(v->body.at.region, type_of(leaf)));
}

object *vjp_params(vjp *v, object *subject) {
    v->subject = subject;
    return trace_hold(v->ct, tree_map(v->ct, subject, make_param, v));
}

bool vjp_close(vjp *v, object *value, object *aux) {
    ct_context *ct = v->ct;
    v->value = value ? trace_hold(ct, value_of(ct, value)) : NULL;
    v->aux = aux;
    bool ok = v->value && aux && return_tree(ct, v->value, "grad");
    if (ok) v->value_count = v->body.at.region->results.count - 1;
    ok = ok && tree_values(ct, aux, &v->body.at.region->results, "grad");
    trace_end(ct, &v->body);
    return ok;
}

static object *subject_of(ct_context *ct, function *f, tuple *args, int64_t wrt) {
    if (wrt == CT_WRT_PARAMETERS) return ct->none;
    if (wrt == CT_WRT_BOUND) return (object *)closure_arguments(&f->object);
    return wrt == CT_WRT_ARGUMENTS ? &args->object : args->items[wrt];
}

/* Calls `f` with `inner` in its subject's place. */
static object *call_with(ct_context *ct, function *f, const tuple *args, int64_t wrt,
                         object *inner) {
    if (wrt == CT_WRT_ARGUMENTS) return function_call(ct, f, (tuple *)inner);
    if (wrt == CT_WRT_BOUND) f = trace_hold(ct, closure_new(ct, f->inner, retain(inner)));
    tuple *changed = f ? tuple_new(ct, args->count) : NULL;
    for (size_t i = 0; changed && i < args->count; i++)
        changed = tuple_add(changed, retain((int64_t)i == wrt ? inner : args->items[i]));
    return function_call_with(ct, f, changed);
}

static object *parameters_read(vjp *v) {
    if (!trace_parameters(&v->body, &v->variables)) return NULL;
    tuple *all = tuple_new(v->ct, (size_t)v->variables.count);
    for (int i = 0; i < v->variables.count; i++)
        all = tuple_add(all, retain(v->variables.items[i]));
    return trace_hold(v->ct, all);
}

bool vjp_trace(vjp *v, ct_context *ct, function *f, tuple *args, const ct_grad_options *o) {
    object *subject = trace_hold(ct, tree_lift(ct, subject_of(ct, f, args, o->wrt), "grad"));
    object *inner = vjp_open(v, ct) ? vjp_params(v, subject) : NULL;
    object *result = inner ? trace_hold(ct, call_with(ct, f, args, o->wrt, inner)) : NULL;
    object *value = result, *aux = ct->none;
    if (result && o->aux) {
        const tuple *pair = (tuple *)result;
        bool is_pair = is_a(result, &tuple_class) && pair->count == 2;
        if (!is_pair)
            ct_fail(ct, CT_ERROR_ARGUMENT, "grad: with aux, %s must return a pair", f->name);
        value = is_pair ? pair->items[0] : NULL;
        aux = is_pair ? pair->items[1] : NULL;
    }
    if (!vjp_close(v, value, aux)) return false;
    v->paired = o->wrt == CT_WRT_PARAMETERS;
    if (v->paired) v->subject = parameters_read(v);
    return v->subject;
}

typedef struct gradients {
    ct_context *ct;
    ir_value **next_tensor, **next_variable; /* Among the node's outputs. */
    const ir_value *batch;                   /* A seed, if they are batched. */
    const ir_node *node;
    const vjp *v;
} gradients;

static bool gradient_type(const gradients *g, const ir_type *of, ir_type *out) {
    *out = tensor_type(of->dtype, of->shape);
    if (!g->batch) return true;
    if (of->shape.rank == MAX_RANK)
        return fail(context_error(g->ct), CT_ERROR_LIMIT, "jacobian: it would have over %d axes",
                    MAX_RANK);
    *out = type_stacked(out, g->batch->type.shape.dims[0]);
    return type_check(out, "jacobian", context_error(g->ct));
}

static object *sparse_gradient(const gradients *g, const list *lookups) {
    ct_context *ct = g->ct;
    ct_scope scope = ct_scope_open(ct);
    ir_value *const *cotangents = g->node->outputs + g->v->body.at.region->results.count;
    object **parts = ARENA_NEW(trace_arena(ct), object *, lookups->count);
    for (int i = 0; parts && i < lookups->count; i++) {
        const vjp_lookup *l = lookups->items[i];
        ct_tensor ids = handle_new(ct, trace_wrap(ct, g->node->outputs[l->ids]));
        ct_value part = lookup_gradient(ids, handle_new(ct, trace_wrap(ct, cotangents[l->rows])));
        parts[i] = handle_get(ct, part, "grad");
    }
    object *gradient = parts ? gradient_total(ct, parts, lookups->count) : NULL;
    ct_scope_close(scope);
    return gradient;
}

static object *variable_gradient(gradients *g, const variable *v) {
    ir_value *dense = *g->next_variable++;
    const list *lookups = map_get(&g->v->lookups, v);
    object *gradient = lookups ? sparse_gradient(g, lookups) : trace_wrap(g->ct, dense);
    object *hooked = run_hook(g->ct, g->v->runs_hooks && v->leaf ? v->leaf->hook : NULL, gradient);
    release(gradient);
    return hooked;
}

static object *gradient_of(object *leaf, void *user) {
    gradients *g = user;
    ir_type type;
    if (!type_of(leaf)) return retain(g->ct->none);
    if (!holds_floats(leaf))
        return gradient_type(g, type_of(leaf), &type)
                   ? trace_wrap(g->ct, emit_zeros(g->ct->trace->at, &type))
                   : NULL;
    object *gradient = is_a(leaf, &variable_class) ? variable_gradient(g, (variable *)leaf)
                                                   : trace_wrap(g->ct, *g->next_tensor++);
    return g->v->paired ? (object *)tuple_pair(g->ct, retain(leaf), gradient) : gradient;
}

static list inputs_of(const vjp *v, ir_value **seeds) {
    ct_context *ct = v->ct;
    arena *a = trace_arena(ct);
    list inputs = {0};
    list_push(a, &inputs, ct->trace->token);
    for (int i = 0; i < v->tensors.count; i++) list_push(a, &inputs, v->tensors.items[i]);
    for (int i = 0; i < v->variables.count; i++)
        list_push(a, &inputs, trace_lift(ct, v->variables.items[i], "grad"));
    for (int i = 0; i < v->value_count; i++)
        list_push(a, &inputs,
                  seeds[i] ? seeds[i]
                           : emit_zeros(ct->trace->at, &ir_result(v->body.at.region, 1 + i)->type));
    return inputs;
}

object *vjp_finish(vjp *v, ir_value **seeds, vjp_attrs attrs) {
    ct_context *ct = v->ct;
    ir_region *body = v->body.at.region;
    attrs.variables = v->variables.count;
    list inputs = inputs_of(v, seeds);
    ir_node *node = ir_emit_declared(ct->trace->at, &op_vjp, &attrs, &inputs, &body->results);
    if (!node || !ir_add_region(node, body)) return NULL;
    gradients g = {ct, .batch = attrs.batched ? seeds[0] : NULL, .node = node, .v = v};
    for (int i = 1; i <= v->tensors.count + v->variables.count; i++) {
        ir_type type;
        if (!gradient_type(&g, &node->inputs[i]->type, &type) || !ir_add_output(node, &type))
            return NULL;
    }

    ct->trace->token = node->outputs[0];
    ir_value *const *next = node->outputs + 1;
    v->value = trace_hold(ct, tree_wrap(ct, v->value, &next));
    v->aux = v->value ? trace_hold(ct, tree_wrap(ct, v->aux, &next)) : NULL;
    g.next_tensor = node->outputs + body->results.count;
    g.next_variable = g.next_tensor + v->tensors.count;
    return v->aux ? trace_hold(ct, tree_map(ct, v->subject, gradient_of, &g)) : NULL;
}

object *vjp_finish_with(vjp *v, object *cotangent, vjp_attrs attrs, const char *what) {
    ir_value **seeds = ARENA_NEW(trace_arena(v->ct), ir_value *, v->value_count), **next = seeds;
    return seeds && tree_values_like(v->ct, v->value, cotangent, &next, what)
               ? vjp_finish(v, seeds, attrs)
               : NULL;
}
