#include <cotan/cotan.h>

/* (value and gradient of the loss, optimizer, the loss's arguments...). The first two are bound. */
static ct_value train(const ct_value *args, void *user) {
    (void)user;
    ct_function value_and_grad = args[0], optimizer = args[1];
    ct_value result = ct_call(value_and_grad, args + 2, ct_arity(value_and_grad));
    ct_value pairs = ct_at(result, 1);
    if (!ct_length(pairs))
        return ct_fail(optimizer.context, CT_ERROR_ARGUMENT,
                       "trainer: the loss reads no parameters; make them with ct_parameter_new or "
                       "as part of a layer");
    ct_call1(optimizer, pairs);
    return ct_at(result, 0);
}

ct_function ct_trainer(ct_function loss, ct_function optimizer, const ct_trainer_options *options) {
    ct_context *ct = loss.context ? loss.context : optimizer.context;
    ct_trainer_options o = CT_TRAINER_DEFAULTS;
    ct_read_options(ct, "trainer", options, &o);
    if (ct_kind_of(loss) != CT_KIND_FUNCTION || ct_kind_of(optimizer) != CT_KIND_FUNCTION ||
        ct_arity(optimizer) != 1)
        return ct_fail(
            ct, CT_ERROR_ARGUMENT,
            "trainer: it takes a loss function, and an optimizer such as ct_adamw gives");

    ct_grad_options wrt = CT_GRAD_DEFAULTS;
    wrt.wrt = CT_WRT_PARAMETERS;
    ct_function_options named = CT_FUNCTION_DEFAULTS;
    named.name = "the training step";

    ct_scope scope = ct_scope_open(ct);
    ct_value bound[] = {ct_value_and_grad(loss, &wrt), optimizer};
    ct_function step = ct_function_new(ct, 2 + ct_arity(loss), train, NULL, &named);
    return ct_scope_return(scope, ct_jit(ct_bind(step, bound, 2)));
}
