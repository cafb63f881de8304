/* Adam and AdamW. The compiler finds their formulas, and makes each parameter's one kernel.
 *
 * An average that starts at 0 has reached only 1 - beta^steps of its weight. Parameters differ in
 * their steps, since some are frozen or left out at times. So each keeps those weights, as the
 * averages of the constant 1, which costs far less than two powers would. */
#include "nn/optimizer.h"

#include <math.h>

enum { MEAN, SQUARE, MEAN_WEIGHT, SQUARE_WEIGHT };
enum { STEP_SIZE, CORRECTION };

static void prepare(update *u, const optimizer_options *options) {
    const ct_adam_options *o = &options->adam;
    ct_tensor one = ct_scalar_like(u->learning_rate, 1);
    ct_tensor mean_weight = update_average(&u->state[MEAN_WEIGHT], o->beta1, one);
    ct_tensor square_weight = update_average(&u->state[SQUARE_WEIGHT], o->beta2, one);
    ct_dtype dtype = ct_dtype_of(u->gradient);
    u->scalars[STEP_SIZE] = ct_cast(ct_div(ct_neg(u->learning_rate), mean_weight), dtype);
    u->scalars[CORRECTION] = ct_cast(ct_div(one, ct_sqrt(square_weight)), dtype);
}

static ct_tensor change(update *u, const ct_adam_options *o, ct_tensor gradient) {
    ct_tensor mean = update_average(&u->state[MEAN], o->beta1, gradient);
    ct_tensor square = update_average(&u->state[SQUARE], o->beta2, ct_square(gradient));
    ct_tensor spread =
        ct_add(ct_mul(ct_sqrt(square), u->scalars[CORRECTION]), ct_scalar_like(mean, o->epsilon));
    return ct_mul(u->scalars[STEP_SIZE], ct_div(mean, spread));
}

static ct_tensor apply_adam(update *u, const optimizer_options *options) {
    return ct_add(u->value, change(u, &options->adam, penalised_gradient(u)));
}

static ct_tensor apply_adamw(update *u, const optimizer_options *options) {
    if (u->weight_decay == 0) return apply_adam(u, options);
    ct_tensor loss = ct_scale(u->learning_rate, u->weight_decay);
    ct_tensor decay = ct_cast(ct_sub(ct_scalar_like(loss, 1), loss), ct_dtype_of(u->value));
    ct_tensor step = change(u, &options->adam, u->gradient);
    return ct_add(ct_mul(u->value, decay), step);
}

static ct_function new_adam(ct_context *ct, bool decoupled, const ct_adam_options *options,
                            ct_adam_options o) {
    const char *kind = decoupled ? "adamw" : "adam";
    cti_read_options(ct, kind, options, &o);
    check_setting(ct, kind, "beta1", o.beta1, 1);
    check_setting(ct, kind, "beta2", o.beta2, 1);
    check_setting(ct, kind, "epsilon", o.epsilon, INFINITY);
    optimizer adam = {kind,
                      prepare,
                      decoupled ? apply_adamw : apply_adam,
                      {[MEAN] = {SLOT_LIKE, "mean", 0},
                       [SQUARE] = {SLOT_LIKE, "square", 0},
                       [MEAN_WEIGHT] = {SLOT_SCALAR, "mean_weight", 0},
                       [SQUARE_WEIGHT] = {SLOT_SCALAR, "square_weight", 0}},
                      .options.adam = o,
                      COMMON_OPTIONS(o)};
    return optimizer_new(ct, adam);
}

ct_function ct_adam(ct_context *ct, const ct_adam_options *options) {
    return new_adam(ct, false, options, (ct_adam_options)CT_ADAM_DEFAULTS);
}

ct_function ct_adamw(ct_context *ct, const ct_adamw_options *options) {
    return new_adam(ct, true, options, (ct_adamw_options)CT_ADAMW_DEFAULTS);
}
