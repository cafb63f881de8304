/* ct_grad traces its function into the region of a grad node, which a pass expands later. */
#include "core/trace.h"
#include "driver/driver.h"
#include "ops/ops.h"

#include <inttypes.h>

typedef struct gradient {
    function function;
    int64_t wrt;
    bool with_value;
} gradient;

/* One call of a gradient, while it is traced. */
typedef struct call {
    ct_context *ct;
    arena *arena;
    list tensors, variables; /* Of object: the leaves to differentiate with respect to. */
    ir_value **next_tensor, **next_variable; /* Among the node's outputs. */
} call;

static bool holds_floats(const object *leaf) {
    return type_of(leaf) && type_is_float(type_of(leaf));
}

/* Inside the region, a tensor gives way to a parameter. A variable stays itself. */
static object *make_param(object *leaf, void *user) {
    call *c = user;
    if (!holds_floats(leaf)) return retain(leaf);
    bool is_variable = is_a(leaf, &variable_class);
    if (!list_push(c->arena, is_variable ? &c->variables : &c->tensors, leaf)) return NULL;
    if (is_variable) return retain(leaf);
    return trace_wrap(c->ct, ir_add_param(c->ct->trace->at.region, type_of(leaf)));
}

static tuple *inner_arguments(call *c, const gradient *g, const tuple *args) {
    tuple *inner = tuple_new(c->ct, args->count);
    for (size_t i = 0; inner && i < args->count; i++) {
        bool chosen = g->wrt == CT_WRT_ARGUMENTS || g->wrt == (int64_t)i;
        object *arg = args->items[i];
        inner = tuple_add(inner, chosen ? tree_map(c->ct, arg, make_param, c) : retain(arg));
    }
    return inner;
}

static ir_value *lift_value(ct_context *ct, const function *f, object *result) {
    const ir_type *type = type_of(result);
    if (!type || !type_is_float(type) || type_count(type) != 1) {
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "grad: %s must return one float, such as a sum, but gives %s", f->name,
                type ? type_name(type).text : result->class->name);
        return NULL;
    }
    bool is_variable = is_a(result, &variable_class);
    object *value = is_variable ? trace_read(ct, (variable *)result) : retain(result);
    ir_value *lifted = value ? trace_lift(ct, value, "grad") : NULL;
    release(value);
    return lifted;
}

static bool trace_body(call *c, const gradient *g, const tuple *args) {
    ct_context *ct = c->ct;
    tuple *inner = inner_arguments(c, g, args);
    object *result = inner ? function_call(ct, g->function.inner, inner) : NULL;
    ir_value *value = result ? lift_value(ct, &g->function, result) : NULL;
    release(inner);
    release(result);
    ir_region *body = ct->trace->at.region;
    if (!value || !ir_add_result(body, ct->trace->token) || !ir_add_result(body, value))
        return false;
    return g->wrt != CT_WRT_PARAMETERS || trace_parameters(ct->trace, &c->variables);
}

static ir_node *add_node(call *c, ir_region *body) {
    trace *t = c->ct->trace;
    int tensors = c->tensors.count, count = 1 + tensors + c->variables.count;
    ir_value **inputs = ARENA_NEW(c->arena, ir_value *, count);
    if (!inputs) return NULL;
    inputs[0] = t->token;
    for (int i = 1; i < count; i++) {
        object *leaf = i <= tensors ? c->tensors.items[i - 1] : c->variables.items[i - 1 - tensors];
        inputs[i] = trace_lift(c->ct, leaf, "grad");
        if (!inputs[i]) return NULL;
    }

    ir_node *node = ir_add_node(t->at, &op_grad, NULL, count, count + 1);
    if (!node) return NULL;
    node->regions[0] = body;
    for (int i = 0; i < count; i++) {
        node->inputs[i] = inputs[i];
        node->outputs[i + 1]->type = tensor_type(inputs[i]->type.dtype, inputs[i]->type.shape);
    }
    node->outputs[0]->type = token_type();
    node->outputs[1]->type = ir_result(body, 1)->type;
    t->token = node->outputs[0];
    c->next_tensor = &node->outputs[2];
    c->next_variable = c->next_tensor + tensors;
    return node;
}

static object *gradient_of(object *leaf, void *user) {
    call *c = user;
    const ir_type *type = type_of(leaf);
    if (!type) return retain(c->ct->none);
    if (!holds_floats(leaf)) return trace_wrap(c->ct, emit_zeros(c->ct->trace->at, type));
    return trace_wrap(c->ct, is_a(leaf, &variable_class) ? *c->next_variable++ : *c->next_tensor++);
}

static object *gradients(call *c, const gradient *g, tuple *args) {
    if (g->wrt != CT_WRT_PARAMETERS)
        return tree_map(c->ct, g->wrt < 0 ? &args->object : args->items[g->wrt], gradient_of, c);
    tuple *pairs = tuple_new(c->ct, (size_t)c->variables.count);
    for (int i = 0; pairs && i < c->variables.count; i++) {
        object *parameter = c->variables.items[i];
        pairs = tuple_add(pairs, tuple_pair(c->ct, retain(parameter), gradient_of(parameter, c)));
    }
    return (object *)pairs;
}

static object *compile_and_run(ct_context *ct, function *f, tuple *args) {
    program *p = program_new(ct, f, args);
    object *result = p ? program_run(ct, p, args) : NULL;
    release(p);
    return result;
}

static object *call_gradient(ct_context *ct, function *f, tuple *args) {
    if (!ct->trace) return compile_and_run(ct, f, args);
    const gradient *g = (gradient *)f;
    call c = {ct, .arena = &ct->trace->at.region->module->arena};
    trace body;
    bool ok = trace_begin_nested(ct, &body) && trace_body(&c, g, args);
    trace_end(ct, &body);

    ir_node *node = ok ? add_node(&c, body.at.region) : NULL;
    object *result = node ? gradients(&c, g, args) : NULL;
    if (!result || !g->with_value) return result;
    return (object *)tuple_pair(ct, trace_wrap(ct, node->outputs[1]), result);
}

static const function_kind gradient_kind = {call_gradient, NULL};

static ct_function new_gradient(const char *who, ct_function handle, const ct_grad_options *options,
                                bool with_value) {
    ct_context *ct = handle.context;
    ct_grad_options o = CT_GRAD_DEFAULTS;
    function *f = handle_get_as(ct, handle, &function_class, who);
    if (!f || !ct_read_options(ct, who, options, &o)) return poison(ct);
    if (o.wrt < CT_WRT_PARAMETERS || (o.wrt >= 0 && (uint64_t)o.wrt >= f->arity))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "%s: %s takes %zu arguments, so it has no argument %" PRId64, who, f->name,
                       f->arity, o.wrt);

    gradient *g = function_wrap(ct, &gradient_kind, sizeof *g, f);
    if (!g) return poison(ct);
    g->wrt = o.wrt;
    g->with_value = with_value;
    return handle_new(ct, g);
}

ct_function ct_grad(ct_function f, const ct_grad_options *options) {
    return new_gradient("grad", f, options, false);
}

ct_function ct_value_and_grad(ct_function f, const ct_grad_options *options) {
    return new_gradient("value_and_grad", f, options, true);
}
