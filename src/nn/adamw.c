#include "nn/optimizer.h"

#include <math.h>

static ct_tensor one_minus(ct_tensor x) { return ct_sub(ct_scalar_like(x, 1), x); }

/* An average that starts at 0 has reached only this share of its weight by now. */
static ct_tensor warmed_up(double beta, ct_tensor step) {
    return one_minus(ct_pow(ct_scalar_like(step, beta), step));
}

static ct_tensor update_average(ct_variable average, double beta, ct_tensor sample) {
    ct_tensor decayed = ct_scale(average, beta);
    ct_tensor updated = ct_add(decayed, ct_scale(sample, 1 - beta));
    ct_assign(average, updated);
    return updated;
}

/* The scalars are the same for every parameter, and the compiler computes them once. */
static void apply_adamw(const update *u, const optimizer_settings *settings) {
    const ct_adamw_options *o = &settings->adamw;
    ct_dtype dtype = ct_dtype_of(u->parameter);
    ct_tensor rate = ct_div(u->learning_rate, warmed_up(o->beta1, u->step));
    ct_tensor step_size = ct_cast(ct_neg(rate), dtype);
    ct_tensor correction =
        ct_cast(ct_div(ct_scalar_like(rate, 1), ct_sqrt(warmed_up(o->beta2, u->step))), dtype);
    ct_tensor decay = ct_cast(one_minus(ct_scale(u->learning_rate, o->weight_decay)), dtype);

    ct_tensor mean = update_average(u->slots[0], o->beta1, u->gradient);
    ct_tensor square = update_average(u->slots[1], o->beta2, ct_square(u->gradient));
    ct_tensor spread =
        ct_add(ct_mul(ct_sqrt(square), correction), ct_scalar_like(mean, o->epsilon));
    ct_tensor change = ct_mul(step_size, ct_div(mean, spread));
    ct_assign(u->parameter, ct_add(ct_mul(u->parameter, decay), change));
}

ct_function ct_adamw(ct_context *ct, const ct_adamw_options *options) {
    static const optimizer_kind kind = {"adamw", {"mean", "square"}, apply_adamw};
    optimizer_settings settings = {.adamw = CT_ADAMW_DEFAULTS};
    const ct_adamw_options *o = &settings.adamw;
    ct_read_options(ct, "adamw", options, &settings.adamw);
    check_setting(ct, "adamw", "beta1", o->beta1, 1);
    check_setting(ct, "adamw", "beta2", o->beta2, 1);
    check_setting(ct, "adamw", "epsilon", o->epsilon, INFINITY);
    check_setting(ct, "adamw", "weight_decay", o->weight_decay, INFINITY);
    return optimizer_new(ct, &kind, &settings, o->learning_rate, o->schedule);
}
