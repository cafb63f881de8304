#include "nn/check.h"

#include <math.h>

typedef struct schedule {
    double steps, factor;
} schedule;

static ct_tensor periods(ct_tensor step, const schedule *s) {
    return ct_div(step, ct_scalar_like(step, s->steps));
}

static ct_tensor progress(ct_tensor step, const schedule *s) {
    return ct_minimum(periods(step, s), ct_scalar_like(step, 1));
}

/* 1 where `left` is 1, and the last factor where it is 0. */
static ct_tensor towards_last(ct_tensor left, const schedule *s) {
    return ct_add(ct_scale(left, 1 - s->factor), ct_scalar_like(left, s->factor));
}

static ct_value linear(const ct_value *step, void *s) {
    return towards_last(ct_sub(ct_scalar_like(*step, 1), progress(*step, s)), s);
}

static ct_value cosine(const ct_value *step, void *s) {
    static const double quarter_turn = 1.5707963267948966;
    return towards_last(ct_square(ct_cos(ct_scale(progress(*step, s), quarter_turn))), s);
}

static ct_tensor power(ct_tensor exponent, const schedule *s) {
    return ct_pow(ct_scalar_like(exponent, s->factor), exponent);
}

static ct_value stepwise(const ct_value *step, void *s) {
    return power(ct_cast(ct_cast(periods(*step, s), CT_I64), ct_dtype_of(*step)), s);
}

static ct_value exponential(const ct_value *step, void *s) { return power(periods(*step, s), s); }

static ct_function new_schedule(ct_context *ct, const char *who, ct_callback body, int64_t steps,
                                double factor) {
    check_count(ct, who, "steps", steps);
    check_setting(ct, who, "the factor", factor, INFINITY);
    return named_function(ct, who, 1, body, &(schedule){(double)steps, factor}, sizeof(schedule));
}

ct_function ct_schedule_linear(ct_context *ct, int64_t steps, double last) {
    return new_schedule(ct, "schedule_linear", linear, steps, last);
}

ct_function ct_schedule_cosine(ct_context *ct, int64_t steps, double last) {
    return new_schedule(ct, "schedule_cosine", cosine, steps, last);
}

ct_function ct_schedule_step(ct_context *ct, int64_t steps, double factor) {
    return new_schedule(ct, "schedule_step", stepwise, steps, factor);
}

ct_function ct_schedule_exponential(ct_context *ct, int64_t steps, double factor) {
    return new_schedule(ct, "schedule_exponential", exponential, steps, factor);
}

/* (the schedule that follows, step), of which the first is bound. */
static ct_value warmup(const ct_value *args, void *user) {
    ct_tensor step = args[1], one = ct_scalar_like(step, 1);
    ct_tensor length = ct_scalar_like(step, ((const schedule *)user)->steps);
    ct_tensor later = ct_kind_of(args[0]) == CT_KIND_NONE
                          ? one
                          : ct_call1(args[0], ct_relu(ct_sub(step, length)));
    return ct_where(ct_less(step, length), ct_div(ct_add(step, one), length),
                    ct_cast(later, ct_dtype_of(step)));
}

ct_function ct_schedule_warmup(ct_context *ct, int64_t steps, ct_function then) {
    schedule s = {(double)steps, 1};
    check_setting(ct, "schedule_warmup", "steps", s.steps, INFINITY);
    if (then.context && !is_function_of(then, 1))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "schedule_warmup: what follows must be a schedule or CT_NONE");
    ct_scope scope = ct_scope_open(ct);
    ct_function f = named_function(ct, "schedule_warmup", 2, warmup, &s, sizeof s);
    return ct_scope_return(scope, ct_bind(f, &then, 1));
}
