/* Functions with a gradient rule of the user's. The rule is traced only when a gradient reaches the
 * call. So it may call the function itself, as the rule for an exponential would. */
#include "driver/region.h"

#include <cotan/grad.h>

/* One call site. The trees are patterns, as in a program. */
typedef struct site {
    custom_rule rule;
    ct_context *ct;
    function *f;
    object *args, *result;
} site;

static const object_class site_class = {"a gradient rule", NULL};

static bool trace_rule(custom_rule *rule, ir_value *const *in, ir_value *const *out,
                       ir_value *const *dout, ir_value **dx) {
    const site *s = (site *)rule;
    ct_context *ct = s->ct;
    tuple *args = tuple_add(tuple_new(ct, 3), tree_wrap(ct, s->args, &in));
    args = tuple_add(args, tree_wrap(ct, s->result, &out));
    args = tuple_add(args, tree_wrap(ct, s->result, &dout));
    object *gradients = trace_hold(ct, function_call_with(ct, s->f, args));
    return tree_values_like(ct, s->args, gradients, &dx,
                            "its gradient rule must give a tuple like the arguments") ||
           error_prefix(context_error(ct), "%s", rule->name);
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
        s->result = trace_hold(ct, tree_read(ct, trace_hold(ct, function_call(ct, c->function.inner,
                                                                              (tuple *)s->args))));
        return_tree(ct, s->result, c->function.name);
    }
    trace_end(ct, &t);
    if (ct_failed(ct)) return NULL;

    s->rule.name = c->function.name;
    s->rule.outputs = t.at.region->results.count - 1;
    s->rule.trace = trace_rule;
    s->ct = ct;
    s->f = c->rule;
    ir_node *node =
        emit_effect(ct, &op_custom, &(custom_attrs){&s->rule}, &args->object, s->result);
    return node && ir_add_region(node, t.at.region) ? effect_results(ct, node, s->result) : NULL;
}

static object *call_custom(ct_context *ct, function *f, tuple *given) {
    tuple *args = (tuple *)tree_read_all(ct, &given->object);
    object *result =
        args && ct->trace ? trace_custom(ct, (custom *)f, args) : function_call(ct, f->inner, args);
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
