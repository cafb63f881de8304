/* With accumulation there are two compiled steps, one that gathers and one that also updates. A
 * branch inside one plan would copy the parameters and their state at each call that skips it. */
#include "nn/objective.h"
#include "nn/store.h"

#include <math.h>

/* The arguments that a step binds, before those of the loss. */
enum { OBJECTIVE, OPTIMIZER, SUMS, BOUND };
/* A sum counts only in the round that made it. So none needs clearing, and one that was left half
 * done by freezing is not used later. */
enum { SUM, ROUND };

typedef struct settings {
    double accumulate, max_norm;
    bool updates;
} settings;

static ct_tensor round_of(ct_tensor calls, const settings *s) {
    return ct_div(calls, ct_scalar_like(calls, s->accumulate));
}

/* Adds the earlier calls' shares of the mean to this one's. */
static void accumulate(gradients g, ct_value sums, const settings *s) {
    make_dense(g, "trainer: accumulation");
    ct_tensor round = ct_cast(round_of(store_steps(sums), s), CT_F64);
    store_count_step(sums);
    for (gradient_pair *each = g.items; each < g.items + g.count; each++) {
        ct_value slots = store_slots(sums, each->parameter);
        ct_tensor earlier = ct_where(ct_equal(ct_at(slots, ROUND), round), ct_at(slots, SUM),
                                     ct_scalar_like(each->value, 0));
        each->value = ct_add(ct_scale(each->value, 1 / s->accumulate), earlier);
        if (s->updates) continue;
        /* Under the tape, each sum would otherwise keep all the earlier calls alive. */
        ct_assign(ct_at(slots, SUM), ct_stop_gradient(each->value));
        ct_assign(ct_at(slots, ROUND), round);
    }
}

static ct_value train(const ct_value *args, void *user) {
    const settings *s = user;
    ct_tensor loss;
    gradients g = objective_evaluate(args[OBJECTIVE], "trainer", args + BOUND, &loss);
    if (g.count && s->accumulate > 1) accumulate(g, args[SUMS], s);
    ct_value pairs = pack_gradients(g);
    if (s->updates)
        ct_call1(args[OPTIMIZER], s->max_norm > 0 ? ct_clip_gradients(pairs, s->max_norm) : pairs);
    return loss;
}

static ct_jit_options arithmetic_of(const ct_trainer_options *o) {
    ct_jit_options how = CT_JIT_DEFAULTS;
    how.precision = o->precision;
    how.flush_subnormals = o->flush_subnormals;
    return how;
}

static ct_function compiled_step(const ct_value bound[BOUND], settings s,
                                 const ct_trainer_options *o) {
    size_t arity = BOUND + ct_arity(bound[OBJECTIVE]);
    ct_context *ct = bound[OBJECTIVE].context;
    ct_function f = named_function(ct, "the training step", arity, train, &s, sizeof s);
    ct_jit_options how = arithmetic_of(o);
    return ct_jit_with(ct_bind(f, bound, BOUND), &how);
}

static ct_value call_with_no_arguments(const ct_value *args, void *user) {
    (void)user;
    return ct_call(args[0], NULL, 0);
}

/* (the step that gathers, the one that updates, the sums, the loss's arguments...) */
static ct_value choose_step(const ct_value *args, void *user) {
    ct_context *ct = args[0].context;
    ct_tensor calls = ct_read(store_steps(args[SUMS]));
    ct_tensor next = ct_add(calls, ct_scalar_like(calls, 1));
    ct_tensor ends_round = ct_less(round_of(calls, user), round_of(next, user));
    ct_function call = named_function(ct, "the training step", 2, call_with_no_arguments, NULL, 0);
    ct_function branches[2];
    for (int i = 0; i < 2; i++) {
        ct_function step = ct_bind(args[i], args + BOUND, ct_arity(args[i]));
        branches[i] = ct_bind(call, &step, 1);
    }
    return ct_switch(ends_round, branches, 2, CT_NONE);
}

static ct_function accumulating_step(ct_value bound[BOUND], const ct_trainer_options *o,
                                     settings s) {
    static const slot slots[MAX_SLOTS] = {
        [SUM] = {SLOT_LIKE, "sum", 0}, [ROUND] = {SLOT_SCALAR, "round", 0}};
    ct_context *ct = bound[OBJECTIVE].context;
    bound[SUMS] = store_new(ct, o->name ? o->name : "trainer", slots);
    settings gathers = {.accumulate = s.accumulate};
    ct_value steps[BOUND] = {compiled_step(bound, gathers, o), compiled_step(bound, s, o),
                             bound[SUMS]};
    size_t arity = BOUND + ct_arity(bound[OBJECTIVE]);
    ct_function f = named_function(ct, "the training step", arity, choose_step, &s, sizeof s);
    ct_jit_options how = arithmetic_of(o);
    return ct_bind(cti_with_jit_options(f, &how), steps, BOUND);
}

ct_function ct_trainer(ct_function loss, ct_function optimizer, const ct_trainer_options *options) {
    ct_context *ct = loss.context ? loss.context : optimizer.context;
    ct_trainer_options o = CT_TRAINER_DEFAULTS;
    cti_read_options(ct, "trainer", options, &o);
    check_count(ct, "trainer", "accumulate", o.accumulate);
    check_setting(ct, "trainer", "max_norm", o.max_norm, INFINITY);
    if (ct_kind_of(loss) != CT_KIND_FUNCTION || !is_function_of(optimizer, 1))
        return ct_fail(
            ct, CT_ERROR_ARGUMENT,
            "trainer: it takes a loss function, and an optimizer such as ct_adamw gives");

    ct_scope scope = ct_scope_open(ct);
    ct_value bound[BOUND] = {objective_new(loss), optimizer, CT_NONE};
    settings s = {(double)o.accumulate, o.max_norm, .updates = true};
    return ct_scope_return(scope, o.accumulate > 1 ? accumulating_step(bound, &o, s)
                                                   : compiled_step(bound, s, &o));
}
