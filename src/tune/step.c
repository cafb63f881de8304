/* One step. The loss of each part is divided by the number of terms in the whole step, so the
 * parts' gradients add up to that of one large batch, however unequal they are. */
#include "tune/run.h"

#include <math.h>
#include <string.h>

enum { INPUTS, TARGET, TERMS, ARITY };

static ct_value objective(const ct_value *args, void *user) {
    const setup *s = ((stepper *)user)->setup;
    ct_tensor total =
        loss_total(s->task.options.loss, setup_forward(s, args[INPUTS]), args[TARGET]);
    return ct_div(total, ct_cast(args[TERMS], ct_dtype_of(total)));
}

/* As ct_value_and_grad would give. */
static ct_value taped_objective(const ct_value *args, void *user) {
    ct_context *ct = args[TERMS].context;
    bool recording = ct_record(ct, true);
    ct_tensor loss = objective(args, user);
    ct_record(ct, false);
    ct_backward(loss, NULL);
    ct_value result = ct_pair(ct_stop_gradient(loss), ct_take_gradients(ct));
    ct_record(ct, recording);
    return result;
}

/* Calls the optimizer on the pairs of the new head, or on all the others. */
static void optimize_some(const stepper *st, ct_function optimizer, ct_value pairs, bool head) {
    ct_context *ct = st->setup->ct;
    ct_value *chosen = ct_alloc(ct, ct_length(pairs), sizeof *chosen);
    size_t count = 0;
    for (size_t i = 0; chosen && i < ct_length(pairs); i++) {
        const char *name = ct_variable_name(ct_at(ct_at(pairs, i), 0));
        if (cti_name_matches(st->setup->learner.new_head, name) == head)
            chosen[count++] = ct_at(pairs, i);
    }
    if (count) ct_call1(optimizer, ct_tuple(ct, chosen, count));
    ct_free(ct, chosen);
}

static ct_value update(const ct_value *args, void *user) {
    const stepper *st = user;
    double max_norm = st->settings->o.max_norm;
    if (!ct_length(args[0]))
        return ct_fail(
            st->setup->ct, CT_ERROR_ARGUMENT,
            "%s: the prediction depends on no trainable weight; `cotan inspect` says why",
            st->setup->task.model_path);
    ct_value pairs = max_norm > 0 ? ct_clip_gradients(args[0], max_norm) : args[0];
    if (!st->head_optimizer.context) return ct_call1(st->optimizer, pairs);
    optimize_some(st, st->optimizer, pairs, false);
    optimize_some(st, st->head_optimizer, pairs, true);
    return CT_NONE;
}

/* Gives the pairs with the earlier parts' gradients added. The last part clears the sums. */
static ct_value accumulate(const stepper *st, ct_value pairs, part_kind kind) {
    ct_context *ct = st->setup->ct;
    ct_value *totals = ct_alloc(ct, ct_length(pairs), sizeof *totals);
    for (size_t i = 0; totals && i < ct_length(pairs); i++) {
        ct_variable parameter = ct_at(ct_at(pairs, i), 0);
        ct_variable sum = ct_get(st->sums, ct_variable_name(parameter));
        ct_tensor total = ct_add(sum, ct_at(ct_at(pairs, i), 1));
        ct_assign(sum, kind == LAST_PART ? ct_zeros_like(total) : total);
        totals[i] = ct_pair(parameter, total);
    }
    ct_value all = ct_tuple(ct, totals, ct_length(pairs));
    ct_free(ct, totals);
    return all;
}

static ct_value run_part(const ct_value *args, void *user) {
    const struct part *p = user;
    ct_value result = ct_call(p->stepper->objective, args, ARITY), pairs = ct_at(result, 1);
    if (p->kind != WHOLE_STEP) pairs = accumulate(p->stepper, pairs, p->kind);
    if (p->kind != EARLIER_PART) ct_call1(p->stepper->update, pairs);
    return ct_at(result, 0);
}

static ct_value new_sums(const setup *s) {
    ct_value variables = ct_variables(s->learner.forward);
    size_t most = ct_length(variables), count = 0;
    const char **names = ct_alloc(s->ct, most, sizeof *names);
    ct_value *sums = ct_alloc(s->ct, most, sizeof *sums);
    for (size_t i = 0; names && sums && i < most; i++) {
        ct_variable v = ct_at(variables, i);
        if (!ct_is_trainable(v)) continue;
        names[count] = ct_variable_name(v);
        sums[count++] = ct_variable_like("sum", ct_dtype_of(v), v);
    }
    ct_value all = ct_dict(s->ct, names, sums, count);
    ct_free(s->ct, (void *)names);
    ct_free(s->ct, sums);
    return all;
}

static ct_function new_schedule(ct_context *ct, const ct_tune_options *o) {
    int64_t rest = o->steps > o->warmup ? o->steps - o->warmup : 1;
    ct_function decay = strcmp(o->schedule, "linear") == 0   ? ct_schedule_linear(ct, rest, 0)
                        : strcmp(o->schedule, "cosine") == 0 ? ct_schedule_cosine(ct, rest, 0)
                                                             : CT_NONE;
    return o->warmup ? ct_schedule_warmup(ct, o->warmup, decay) : decay;
}

static ct_function new_optimizer(const stepper *st, double rate, const char *name) {
    const ct_tune_options *o = &st->settings->o;
    if (strcmp(o->optimizer, "sgd") == 0) {
        ct_sgd_options sgd = CT_SGD_DEFAULTS;
        sgd.learning_rate = rate;
        sgd.momentum = o->momentum;
        sgd.weight_decay = o->weight_decay;
        sgd.schedule = st->schedule;
        sgd.name = name;
        return ct_sgd(st->setup->ct, &sgd);
    }
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = rate;
    adamw.weight_decay = o->weight_decay;
    adamw.schedule = st->schedule;
    adamw.name = name;
    return ct_adamw(st->setup->ct, &adamw);
}

bool stepper_open(stepper *st, const setup *s, const settings *set) {
    *st = (stepper){s, set, .schedule = new_schedule(s->ct, &set->o)};
    st->optimizer = new_optimizer(st, set->o.learning_rate, "optimizer");
    if (set->head_rate != set->o.learning_rate)
        st->head_optimizer = new_optimizer(st, set->head_rate, "head_optimizer");
    if (set->step_rows > set->batch) st->sums = new_sums(s);

    ct_jit_options how = CT_JIT_DEFAULTS;
    how.precision = set->o.precision;
    how.flush_subnormals = true;
    st->update = ct_function_new(s->ct, 1, update, st, NULL);
    if (s->learner.needs_tape) {
        st->objective = ct_function_new(s->ct, ARITY, taped_objective, st, NULL);
        st->update = ct_jit_with(st->update, &how);
        if (set->o.precision != CT_PRECISION_FULL)
            task_note(&s->task,
                      "This model's step cannot be compiled, so it keeps full precision.");
    } else {
        ct_grad_options wrt = CT_GRAD_DEFAULTS;
        wrt.wrt = CT_WRT_PARAMETERS;
        st->objective = ct_value_and_grad(ct_function_new(s->ct, ARITY, objective, st, NULL), &wrt);
    }
    for (int kind = 0; kind < PART_KINDS; kind++) {
        struct part *p = &st->parts[kind];
        *p = (struct part){st, kind,
                           setup_function(s, "the training step", ARITY, run_part, p, &how)};
    }
    return !ct_failed(s->ct);
}

/* A step whose labels are all ignored has the loss 0. */
static void spread(const stepper *st, ct_value taken, ct_value args[ARITY]) {
    args[INPUTS] = ct_at(taken, 0);
    args[TARGET] = ct_at(taken, 1);
    ct_tensor terms =
        sum_over_shares(st->setup, loss_terms(st->setup->task.options.loss, args[TARGET]));
    args[TERMS] = ct_maximum(terms, ct_scalar_like(terms, 1));
}

static double call_part(const stepper *st, part_kind kind, const ct_value args[ARITY]) {
    return ct_failed(st->setup->ct) ? NAN : ct_item(ct_call(st->parts[kind].f, args, ARITY));
}

double stepper_step(const stepper *st, ct_value taken, int64_t rows) {
    ct_value args[ARITY];
    spread(st, taken, args);
    int64_t size = st->settings->batch;
    if (rows <= size) return call_part(st, WHOLE_STEP, args);
    double loss = 0;
    for (int64_t left = rows, start = 0; left > 0; left -= size) {
        ct_range own = own_rows(st->setup->mesh, left < size ? left : size);
        int64_t count = own.stop - own.start;
        ct_scope scope = ct_scope_open(st->setup->ct);
        ct_value part[ARITY] = {take_rows(args[INPUTS], start, count),
                                rows_of(args[TARGET], start, count), args[TERMS]};
        loss += call_part(st, left <= size ? LAST_PART : EARLIER_PART, part);
        ct_scope_close(scope);
        start += count;
    }
    return loss;
}

ct_report stepper_explain(const stepper *st, ct_value taken, const ct_explain_options *how) {
    ct_value args[ARITY];
    spread(st, taken, args);
    return ct_explain(st->parts[st->sums.context ? LAST_PART : WHOLE_STEP].f, args, ARITY, how);
}

static ct_value run_whole_step(const ct_value *given, void *user) {
    const stepper *st = user;
    ct_value args[ARITY];
    spread(st, ct_pair(given[INPUTS], given[TARGET]), args);
    return run_part(args, (void *)&st->parts[WHOLE_STEP]);
}

ct_value stepper_export(const stepper *st, ct_value taken, const ct_export_options *how) {
    ct_export_options o = CT_EXPORT_DEFAULTS;
    if (!cti_read_options(st->setup->ct, "export", how, &o)) return CT_NONE;
    if (!o.argument_names) o.argument_names = "input,target";
    if (!o.result_name) o.result_name = "loss";
    ct_jit_options flushing = CT_JIT_DEFAULTS;
    flushing.flush_subnormals = true;
    ct_function step =
        setup_function(st->setup, "the training step", 2, run_whole_step, (void *)st, &flushing);
    return ct_export(step, (ct_value[]){ct_at(taken, INPUTS), ct_at(taken, TARGET)}, 2, &o);
}

const char *stepper_strategy(const stepper *st, ct_function parallel, ct_value taken,
                             ct_prediction *prediction) {
    ct_value args[ARITY];
    spread(st, taken, args);
    return ct_strategy(parallel, args, ARITY, prediction);
}
