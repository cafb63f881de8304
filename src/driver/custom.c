/* Functions with a gradient rule of the user's. The rule is traced only when a gradient reaches the
 * call. So it may call the function itself, as the rule for an exponential would. */
#include "driver/recording.h"
#include "driver/region.h"

#include <cotan/grad.h>

/* One call site. The trees are patterns, as in a program. */
typedef struct site {
    custom_rule rule;
    ct_context *ct;
    function *f;
    object *args, *result;
    size_t input_count;
} site;

static const object_class site_class = {"a gradient rule", NULL};

static bool trace_rule(custom_rule *rule, ir_value *const *in, ir_value *const *out,
                       ir_value *const *dout, const bool *needs, ir_value **dx) {
    const site *s = (site *)rule;
    ct_context *ct = s->ct;
    user_rule_call call = {rule->name, s->f, .needs = needs};
    call.args = trace_hold(ct, tree_wrap(ct, s->args, &in));
    call.result = trace_hold(ct, tree_wrap(ct, s->result, &out));
    call.cotangent = trace_hold(ct, tree_wrap(ct, s->result, &dout));
    object **gradients = ARENA_NEW(trace_arena(ct), object *, s->input_count);
    if (!gradients) return false;
    run_user_rule(ct, &call, gradients);
    for (size_t i = 0; i < s->input_count && context_ok(ct); i++)
        if (gradients[i]) dx[i] = trace_lift(ct, gradients[i], rule->name);
    release_all(gradients, s->input_count);
    return context_ok(ct);
}

typedef struct custom {
    function function;
    function *rule;
} custom;

static object *trace_custom(ct_context *ct, custom *c, tuple *args) {
    site *s = trace_hold(ct, object_new(&ct->env, &site_class, sizeof *s));
    if (!s || !trace_hold(ct, retain(c))) return NULL;
    trace t;
    if (trace_begin_nested(ct, &t)) {
        s->args = trace_hold(ct, tree_params(ct, &args->object));
        s->result = trace_hold(ct, call_and_read(ct, c->function.inner, retain(s->args)));
        return_tree(ct, s->result, c->function.name);
    }
    trace_end(ct, &t);
    if (ct_failed(ct)) return NULL;

    s->rule.name = c->function.name;
    s->rule.outputs = t.at.region->results.count - 1;
    s->rule.trace = trace_rule;
    s->input_count = (size_t)t.at.region->params.count - 1;
    s->ct = ct;
    s->f = c->rule;
    ir_node *node =
        emit_effect(ct, &op_custom, &(custom_attrs){&s->rule}, &args->object, s->result);
    return node && ir_add_region(node, t.at.region) ? effect_results(ct, node, s->result) : NULL;
}

static object *call_custom(ct_context *ct, function *f, tuple *given) {
    tuple *args = (tuple *)tree_read_all(ct, &given->object);
    if (!args) return NULL;
    custom *c = (custom *)f;
    object *result = ct->trace       ? trace_custom(ct, c, args)
                     : ct->recording ? record_opaque(ct, f->inner, c->rule, args)
                                     : as_computed(ct, function_call(ct, f->inner, args));
    release(args);
    return result;
}

static void destroy_custom(function *f) { release(((custom *)f)->rule); }

static const function_kind custom_kind = {call_custom, destroy_custom};

ct_function ct_custom_gradient(ct_function handle, ct_function rule) {
    ct_context *ct = context_of(handle, rule);
    function *f = handle_get_as(ct, handle, &function_class, "custom_gradient");
    function *r = handle_get_as(ct, rule, &function_class, "custom_gradient");
    if (!f || !r) return poison(ct);
    if (r->arity != 3)
        return ct_fail(
            ct, CT_ERROR_ARGUMENT,
            "custom_gradient: the rule takes %zu arguments, not (arguments, result, cotangent)",
            r->arity);
    custom *c = function_wrap(ct, &custom_kind, sizeof *c, f);
    if (c) c->rule = retain(r);
    return handle_new(ct, c);
}
