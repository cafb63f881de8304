/* The loop of training. All that a step depends on follows from its number and the variables, which
 * is why a resumed run ends with the same bits. */
#include "tune/run.h"
#include "tune/text_buffer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

/* The uses of the seed. */
enum { FOR_SPLIT, FOR_ORDER, FOR_IMAGES };
/* Without a period of its own, a checkpoint follows an epoch if the last is this old. */
static const double CHECKPOINT_SECONDS = 30;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool choose_rows(run *r) {
    const ct_tune_options *o = &r->settings.o;
    const setup *s = &r->setup;
    r->training = all_rows(s->ct, s->source->rows);
    if (o->validation && (r->validation_source = source_open(&s->task, o->validation, false)))
        r->validation = all_rows(s->ct, r->validation_source->rows);
    if (o->validation_share > 0 && !ct_failed(s->ct)) {
        int64_t count = (int64_t)fmax(1, round(o->validation_share * (double)s->source->rows));
        if (count >= s->source->rows)
            return fail_on_file(s->ct, s->task.options.data, CT_ERROR_ARGUMENT,
                                "it has too few rows to hold out %" PRId64, count);
        r->validation = hold_out(s->ct, &r->training, count, mix_seed(o->seed, FOR_SPLIT));
    }
    return !ct_failed(s->ct);
}

static ct_value new_best(const setup *s) {
    ct_value variables = ct_variables(s->learner.forward);
    ct_value *pairs = ct_alloc(s->ct, ct_length(variables), sizeof *pairs);
    text_buffer name = {.ct = s->ct};
    size_t count = 0;
    for (size_t i = 0; pairs && i < ct_length(variables); i++) {
        ct_variable v = ct_at(variables, i);
        if (!ct_is_trainable(v)) continue;
        name.bytes.size = 0;
        append_text(&name, "best/");
        append_bytes(&name, ct_variable_name(v), strlen(ct_variable_name(v)) + 1);
        pairs[count++] = ct_pair(v, ct_variable_new(name.bytes.data, v));
    }
    ct_value all = ct_tuple(s->ct, pairs, count);
    ct_free(s->ct, name.bytes.data);
    ct_free(s->ct, pairs);
    return all;
}

/* From one item of each pair to the other. */
static void copy_best(const run *r, size_t from) {
    for (size_t i = 0; r->best.context && i < ct_length(r->best); i++)
        ct_assign(ct_at(ct_at(r->best, i), 1 - from), ct_at(ct_at(r->best, i), from));
}

typedef struct loop {
    run *run;
    feed *feed;
    ct_function scorer;
    row_list order;
    int64_t ordered_epoch, saved_step;
    double saved_at;
} loop;

/* Steps count from 0 here. An epoch's last may be short. */
static row_list rows_of_step(const loop *l, int64_t step) {
    const settings *set = &l->run->settings;
    int64_t start = step % set->epoch_steps * set->step_rows, left = l->order.count - start;
    return (row_list){l->order.rows + start, left < set->step_rows ? left : set->step_rows};
}

static bool request_step(loop *l, int64_t step) {
    const run *r = l->run;
    const ct_tune_options *o = &r->settings.o;
    int64_t epoch = step / r->settings.epoch_steps, size = r->settings.step_rows;
    if (epoch != l->ordered_epoch) {
        memcpy(l->order.rows, r->training.rows, (size_t)l->order.count * sizeof(int64_t));
        uint64_t seed = mix_seed(mix_seed(o->seed, FOR_ORDER), (uint64_t)epoch);
        if (o->shuffle && !shuffle_rows(r->setup.ct, r->setup.source, l->order, size, seed))
            return false;
        l->ordered_epoch = epoch;
    }
    row_list rows = rows_of_step(l, step);
    return feed_request(l->feed,
                        &(batch){.rows = rows.rows,
                                 .count = rows.count,
                                 .seed = mix_seed(mix_seed(o->seed, FOR_IMAGES), (uint64_t)epoch),
                                 .random_crops = o->random_crops,
                                 .random_flips = o->random_flips});
}

static bool diverged(const loop *l, int64_t step, const char *what) {
    char kept[64] = "";
    if (l->saved_step)
        snprintf(kept, sizeof kept, "; the checkpoint of step %" PRId64 " is kept", l->saved_step);
    ct_fail(l->run->setup.ct, CT_ERROR_NAN, "%s at step %" PRId64 "%s; %s", what, step, kept,
            step == 1
                ? "look for NaN, infinite or huge values in the data"
                : "try a smaller --lr, or --clip 1, or look for NaN or huge values in the data");
    return false;
}

static bool is_finite_model(ct_value model) {
    ct_scope outer = ct_scope_open(model.context);
    ct_value variables = ct_variables(model);
    bool finite = true;
    for (size_t i = 0; finite && i < ct_length(variables); i++) {
        ct_scope scope = ct_scope_open(model.context);
        ct_variable v = ct_at(variables, i);
        finite = !ct_dtype_is_float(ct_dtype_of(v)) ||
                 ct_item(ct_all(ct_is_finite(v), CT_ALL_AXES, false)) != 0;
        ct_scope_close(scope);
    }
    ct_scope_close(outer);
    return finite;
}

static bool check_weights(const loop *l) {
    const setup *s = &l->run->setup;
    return make_whole(s, s->learner.forward) &&
           (is_finite_model(s->learner.forward) ||
            diverged(l, l->run->step, "the weights turned NaN or infinite"));
}

static void checkpoint(loop *l, const char *folder) {
    if (!folder || l->saved_step == l->run->step || !check_weights(l) ||
        !save_checkpoint(l->run, folder))
        return;
    l->saved_step = l->run->step;
    l->saved_at = seconds();
}

static void validate(const loop *l, ct_progress *p) {
    run *r = l->run;
    if (!r->validation.count || !make_whole(&r->setup, r->setup.learner.forward)) return;
    const source *from = r->validation_source ? r->validation_source : r->setup.source;
    ct_value figures = score_rows(&r->setup, l->scorer, from, r->validation);
    p->validation_loss = figure_of(figures, "loss");
    p->validation_accuracy = figure_of(figures, "accuracy");
    if (record_validation(r, p->validation_loss, p->validation_accuracy)) copy_best(r, 0);
}

/* The ranks' clocks differ, so they vote. */
static bool checkpoint_is_due(const loop *l, bool ends_epoch) {
    const ct_tune_options *o = &l->run->settings.o;
    if (o->checkpoint_every) return l->run->step % o->checkpoint_every == 0;
    return o->checkpoint && ends_epoch &&
           on_any_rank(&l->run->setup, seconds() - l->saved_at > CHECKPOINT_SECONDS,
                       "timing a checkpoint");
}

/* A signal may reach the ranks in different steps, and the first to get it stops them all. */
static bool is_told_to_stop(const run *r, const ct_progress *p) {
    const ct_tune_options *o = &r->settings.o;
    if (ct_failed(r->setup.ct)) return false;
    bool goes_on = !o->progress || o->progress(p, r->setup.task.options.user);
    return on_any_rank(&r->setup, !goes_on, "ending a step");
}

/* A run that ends within an epoch validates after its checkpoint, which a longer run may then take
 * up as if it had not ended. */
static void after_step(loop *l, ct_progress *p) {
    const run *r = l->run;
    const ct_tune_options *o = &r->settings.o;
    bool ends_epoch = r->step % r->settings.epoch_steps == 0, is_last = r->step == o->steps;
    if (ends_epoch) validate(l, p);
    if (is_last || checkpoint_is_due(l, ends_epoch)) checkpoint(l, o->checkpoint);
    if (is_last && !ends_epoch) validate(l, p);
    if (!is_told_to_stop(r, p) || is_last) return;

    const char *folder = o->checkpoint ? o->checkpoint : o->checkpoint_if_stopped;
    checkpoint(l, folder);
    make_whole(&r->setup, r->setup.learner.forward);
    ct_fail(r->setup.ct, CT_ERROR_STOPPED, "stopped after step %" PRId64 "%s%s%s", r->step,
            folder ? "; to go on, run it again with --checkpoint " : "", folder ? folder : "",
            folder ? " --resume" : "");
}

static double rate_of(const run *r) {
    ct_function schedule = r->stepper.schedule;
    double rate = r->settings.o.learning_rate;
    if (!schedule.context) return rate;
    return rate * ct_item(ct_call1(schedule, ct_scalar(r->setup.ct, CT_F64, (double)r->step)));
}

static void take_step(loop *l) {
    run *r = l->run;
    double start = seconds();
    ct_progress p = {r->step + 1, r->settings.o.steps, .learning_rate = rate_of(r),
                     .validation_loss = NAN, .validation_accuracy = NAN};
    ct_value taken = feed_take(l->feed);
    if (p.step < p.steps) request_step(l, p.step);
    p.loss = stepper_step(&r->stepper, taken, rows_of_step(l, r->step).count);
    if (ct_failed(r->setup.ct)) return;
    if (!isfinite(p.loss)) {
        diverged(l, p.step,
                 isnan(p.loss) ? "the loss turned NaN" : "the loss turned infinite, or NaN");
        return;
    }
    r->step++;
    p.epoch = (double)r->step / (double)r->settings.epoch_steps;
    p.ms = (seconds() - start) * 1e3;
    if (record_loss(r, p.loss)) after_step(l, &p);
}

/* Each rank reads the data and the checkpoint by itself, maybe from a disk of its own. */
static bool start_together(const run *r) {
    char what[128];
    snprintf(what, sizeof what,
             "step %" PRId64 " of %" PRId64 " on the data with the hash %016" PRIx64, r->step + 1,
             r->settings.o.steps, r->setup.source->fingerprint);
    return ranks_meet(&r->setup, what);
}

static bool train(run *r) {
    ct_context *ct = r->setup.ct;
    loop l = {r,
              feed_new(ct, r->setup.source),
              scorer_new(&r->setup),
              all_rows(ct, r->training.count),
              -1,
              r->step,
              seconds()};
    feed_share(l.feed, r->setup.mesh, r->settings.batch);
    bool recording = ct_record(ct, false);
    if (!ct_failed(ct) && r->step < r->settings.o.steps)
        request_step(&l, r->step);
    else if (r->step % r->settings.epoch_steps)
        validate(&l, &(ct_progress){0});
    while (r->step < r->settings.o.steps && !ct_failed(ct)) {
        ct_scope scope = ct_scope_open(ct);
        take_step(&l);
        ct_scope_close(scope);
    }
    check_weights(&l);
    ct_record(ct, recording);
    feed_free(l.feed);
    ct_free(ct, l.order.rows);
    return !ct_failed(ct);
}

static ct_function finish(run *r) {
    ct_tune_options *o = &r->settings.o;
    if (!is_first_rank(&r->setup)) o->report = o->lora_out = NULL;
    json_t *best = json_array_get(json_object_get(r->history, "best"), 0);
    if (o->keep_best && best) {
        copy_best(r, 1);
        task_note(&r->setup.task, "Keeping the weights of step %lld, which did best in validation.",
                  json_integer_value(best));
    }
    if (o->report) write_curves(r, o->report);
    return learner_finish(&r->setup.learner, &r->setup.task, o);
}

ct_function ct_tune(ct_function model, const ct_task_options *task_options,
                    const ct_tune_options *options) {
    run r = {0};
    setup *s = &r.setup;
    read_settings(model.context, options, &r.settings);
    setup_open(s, model, task_options, TO_TRAIN);
    bool ok = join_ranks(s, r.settings.o.mesh) && setup_load(s, &r.settings.o) && choose_rows(&r) &&
              choose_defaults(s, r.training.count, &r.settings) &&
              stepper_open(&r.stepper, s, &r.settings) && split_steps(&r.stepper);
    if (ok && r.settings.o.keep_best) r.best = new_best(s);
    ok = ok && history_open(&r) && open_checkpoints(&r) && start_together(&r) && train(&r);
    ct_function tuned = ok ? finish(&r) : CT_NONE;
    leave_ranks(s);
    json_decref(r.history);
    source_close(r.validation_source);
    ct_free(s->ct, r.training.rows);
    ct_free(s->ct, r.validation.rows);
    return setup_close(s, tuned);
}
