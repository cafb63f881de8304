#include "nn/optimizer.h"

static ct_tensor apply_sgd(update *u, const optimizer_options *options) {
    const ct_sgd_options *o = &options->sgd;
    ct_tensor gradient = penalised_gradient(u);
    if (o->momentum == 0) return descend(u, gradient);
    ct_tensor velocity = update_velocity(&u->state[0], o->momentum, gradient);
    return descend(u, o->nesterov ? ct_add(ct_scale(velocity, o->momentum), gradient) : velocity);
}

ct_function ct_sgd(ct_context *ct, const ct_sgd_options *options) {
    ct_sgd_options o = CT_SGD_DEFAULTS;
    cti_read_options(ct, "sgd", options, &o);
    check_setting(ct, "sgd", "momentum", o.momentum, 1);
    if (o.nesterov && o.momentum == 0)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "sgd: nesterov needs a momentum above 0");
    optimizer sgd = {"sgd", .apply = apply_sgd, .options.sgd = o, COMMON_OPTIONS(o)};
    if (o.momentum > 0) sgd.slots[0] = (slot){SLOT_LIKE, "velocity", 0};
    return optimizer_new(ct, sgd);
}
