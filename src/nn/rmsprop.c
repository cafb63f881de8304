#include "nn/optimizer.h"

#include <math.h>

enum { SQUARE, MEAN, VELOCITY };

static ct_tensor apply_rmsprop(update *u, const optimizer_options *options) {
    const ct_rmsprop_options *o = &options->rmsprop;
    ct_tensor gradient = penalised_gradient(u);
    ct_tensor variance = update_average(&u->state[SQUARE], o->alpha, ct_square(gradient));
    if (o->centered) {
        ct_tensor mean = update_average(&u->state[MEAN], o->alpha, gradient);
        /* Under a steady gradient, rounding can take the difference below 0. */
        variance = ct_relu(ct_sub(variance, ct_square(mean)));
    }
    ct_tensor direction =
        ct_div(gradient, ct_add(ct_sqrt(variance), ct_scalar_like(variance, o->epsilon)));
    if (o->momentum > 0) direction = update_velocity(&u->state[VELOCITY], o->momentum, direction);
    return descend(u, direction);
}

ct_function ct_rmsprop(ct_context *ct, const ct_rmsprop_options *options) {
    ct_rmsprop_options o = CT_RMSPROP_DEFAULTS;
    cti_read_options(ct, "rmsprop", options, &o);
    check_setting(ct, "rmsprop", "alpha", o.alpha, 1);
    check_setting(ct, "rmsprop", "epsilon", o.epsilon, INFINITY);
    check_setting(ct, "rmsprop", "momentum", o.momentum, 1);
    optimizer rmsprop = {"rmsprop", .apply = apply_rmsprop, .options.rmsprop = o,
                         COMMON_OPTIONS(o)};
    rmsprop.slots[SQUARE] = (slot){SLOT_LIKE, "square", 0};
    if (o.centered) rmsprop.slots[MEAN] = (slot){SLOT_LIKE, "mean", 0};
    if (o.momentum > 0) rmsprop.slots[VELOCITY] = (slot){SLOT_LIKE, "velocity", 0};
    return optimizer_new(ct, rmsprop);
}
