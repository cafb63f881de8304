#include "nn/optimizer.h"

#include <math.h>

static void apply_sgd(const update *u, const optimizer_settings *settings) {
    const ct_sgd_options *o = &settings->sgd;
    ct_tensor step_size = ct_cast(ct_neg(u->learning_rate), ct_dtype_of(u->parameter));
    ct_tensor direction = u->gradient;
    if (o->weight_decay > 0) direction = ct_add(ct_scale(u->parameter, o->weight_decay), direction);
    if (o->momentum > 0) {
        direction = ct_add(ct_scale(u->slots[0], o->momentum), direction);
        ct_assign(u->slots[0], direction);
    }
    ct_assign(u->parameter, ct_add(ct_mul(step_size, direction), u->parameter));
}

ct_function ct_sgd(ct_context *ct, const ct_sgd_options *options) {
    static const optimizer_kind plain = {"sgd", {NULL}, apply_sgd};
    static const optimizer_kind with_momentum = {"sgd", {"velocity"}, apply_sgd};
    optimizer_settings settings = {.sgd = CT_SGD_DEFAULTS};
    const ct_sgd_options *o = &settings.sgd;
    ct_read_options(ct, "sgd", options, &settings.sgd);
    check_setting(ct, "sgd", "momentum", o->momentum, 1);
    check_setting(ct, "sgd", "weight_decay", o->weight_decay, INFINITY);
    return optimizer_new(ct, o->momentum > 0 ? &with_momentum : &plain, &settings, o->learning_rate,
                         o->schedule);
}
