#include "nn/optimizer.h"

#include <math.h>

enum { SQUARES, STEPS };

/* Parameters differ in their steps, since some are frozen or left out at times. */
static void prepare(update *u, const optimizer_options *options) {
    ct_tensor slowing = ct_scale(u->state[STEPS], options->adagrad.learning_rate_decay);
    u->learning_rate = ct_div(u->learning_rate, ct_shift(slowing, 1));
    u->state[STEPS] = ct_shift(u->state[STEPS], 1);
}

/* All state starts as zeros, so the initial sum is added where the sum is used. */
static ct_tensor apply_adagrad(update *u, const optimizer_options *options) {
    const ct_adagrad_options *o = &options->adagrad;
    ct_tensor gradient = penalised_gradient(u);
    ct_tensor sum = u->state[SQUARES] = ct_add(u->state[SQUARES], ct_square(gradient));
    if (o->initial_sum > 0) sum = ct_shift(sum, o->initial_sum);
    return descend(u, ct_div(gradient, ct_shift(ct_sqrt(sum), o->epsilon)));
}

ct_function ct_adagrad(ct_context *ct, const ct_adagrad_options *options) {
    ct_adagrad_options o = CT_ADAGRAD_DEFAULTS;
    cti_read_options(ct, "adagrad", options, &o);
    check_setting(ct, "adagrad", "learning_rate_decay", o.learning_rate_decay, INFINITY);
    check_setting(ct, "adagrad", "initial_sum", o.initial_sum, INFINITY);
    check_setting(ct, "adagrad", "epsilon", o.epsilon, INFINITY);
    optimizer adagrad = {"adagrad", .apply = apply_adagrad, .options.adagrad = o,
                         COMMON_OPTIONS(o)};
    adagrad.slots[SQUARES] = (slot){SLOT_LIKE, "squares", 0};
    if (o.learning_rate_decay > 0) {
        adagrad.prepare = prepare;
        adagrad.slots[STEPS] = (slot){SLOT_SCALAR, "count", 0};
    }
    return optimizer_new(ct, adagrad);
}
