#include "nn/objective.h"

#include "nn/store.h"

/* (the loss, a store, the loss's arguments...), of which the first two are bound. It runs in the
 * gradient's own trace, which has read nothing else. */
static ct_value watched(const ct_value *args, void *user) {
    (void)user;
    ct_value result = ct_call(args[0], args + 2, ct_arity(args[0]));
    if (ct_kind_of(result) == CT_KIND_VARIABLE) result = ct_read(result);
    ct_value read = cti_variables_read(args[0].context);
    for (size_t i = 0; i < ct_length(read); i++) store_slots(args[1], ct_at(read, i));
    return result;
}

ct_function objective_new(ct_function loss) {
    ct_context *ct = loss.context;
    ct_function f = named_function(ct, "the loss", 2 + ct_arity(loss), watched, NULL, 0);
    ct_grad_options options = CT_GRAD_DEFAULTS;
    options.wrt = CT_WRT_PARAMETERS;
    return ct_value_and_grad(ct_bind(f, (ct_value[]){loss, store_new(ct, NULL, NULL)}, 2),
                             &options);
}

gradients objective_evaluate(ct_function objective, const char *who, const ct_value *args,
                             ct_tensor *loss) {
    ct_context *ct = objective.context;
    ct_value result = ct_call(objective, args, ct_arity(objective));
    *loss = ct_at(result, 0);
    gradients g = read_gradients(ct, who, ct_at(result, 1));
    if (!g.count)
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: the loss reads no parameters that are not frozen; make them with "
                "ct_parameter_new or as part of a layer",
                who);
    return g;
}
