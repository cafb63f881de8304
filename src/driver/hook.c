/* A hook on a tensor is the identity with a gradient rule that runs it. */
#include "autodiff/rule.h"
#include "driver/driver.h"

#include <cotan/grad.h>
#include <cotan/tape.h>

static object *call_identity(ct_context *ct, function *f, tuple *args) {
    (void)ct, (void)f;
    return retain(args->items[0]);
}

/* (hook, arguments, result, cotangent) */
static object *call_rule(ct_context *ct, function *f, tuple *args) {
    (void)f;
    return (object *)tuple_add(tuple_new(ct, 1),
                               run_hook(ct, (function *)args->items[0], args->items[3]));
}

static const function_kind identity_kind = {call_identity, NULL}, rule_kind = {call_rule, NULL};

/* The context keeps the two functions, so that tapes with the same hooks are the same tape. */
ct_tensor ct_hook(ct_tensor x, ct_function hook) {
    ct_context *ct = context_of(x, hook);
    if (!hook.context) return handle_new(ct, operand_get(ct, x, "hook"));
    if (!operand_type(ct, x, "hook") || !handle_get_as(ct, hook, &function_class, "hook"))
        return poison(ct);
    driver *d = ct->driver;
    if (!d->hooked) d->hooked = function_new(ct, &identity_kind, sizeof(function), "hook", 1);
    if (!d->hook_rule) d->hook_rule = function_new(ct, &rule_kind, sizeof(function), "hook", 4);

    ct_scope scope = ct_scope_open(ct);
    ct_function rule = ct_bind(handle_new(ct, retain(d->hook_rule)), &hook, 1);
    ct_function hooked = ct_custom_gradient(handle_new(ct, retain(d->hooked)), rule);
    return ct_scope_return(scope, ct_call1(hooked, x));
}
