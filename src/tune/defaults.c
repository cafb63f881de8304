/* The defaults of training. docs/fine-tuning.md gives them as a table. */
#include "tune/run.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Below this many weights, a model is taken to be untrained, or cheap enough to train at length. */
static const double SMALL_MODEL = 1e6;

static bool is_one_of(const char *text, const char *a, const char *b, const char *c) {
    return !text || !strcmp(text, a) || !strcmp(text, b) || (c && !strcmp(text, c));
}

static const char *fault_in(const ct_tune_options *o) {
    if (!is_one_of(o->optimizer, "adamw", "sgd", NULL)) return "the optimizer is adamw or sgd";
    if (!is_one_of(o->schedule, "constant", "linear", "cosine"))
        return "the schedule is constant, linear or cosine";
    if (!isfinite(o->learning_rate + o->momentum + o->weight_decay + o->max_norm))
        return "a setting is not finite";
    if (o->momentum != 0 && (!o->optimizer || strcmp(o->optimizer, "sgd") != 0))
        return "--momentum needs --optimizer sgd";
    if (o->epochs < 0 || o->steps < 0 || o->accumulate < 0 || o->checkpoint_every < 0)
        return "a count is negative";
    if (o->head < CT_HEAD_IF_NEEDED || o->head > CT_HEAD_KEEP)
        return "there is no such head choice";
    if (o->precision < CT_PRECISION_FULL || o->precision > CT_PRECISION_TF32)
        return "the precision is full, bf16 or tf32";
    if (o->epochs && o->steps) return "give epochs or steps, not both";
    if (!(o->validation_share >= 0 && o->validation_share < 1))
        return "the share for validation must be from 0 to below 1";
    if (o->validation && o->validation_share > 0)
        return "give validation data or a share, not both";
    if (o->keep_best && !o->validation && o->validation_share == 0)
        return "--keep-best needs --validation or --validation-split";
    const char *folder = o->checkpoint ? o->checkpoint : o->checkpoint_if_stopped;
    if ((folder && !*folder) || ((o->resume || o->checkpoint_every) && !o->checkpoint))
        return "there is no checkpoint folder";
    if (o->search && !o->mesh) return "a search needs a mesh";
    if (o->memory_limit < 0) return "the memory limit is negative";
    if ((o->memory_limit || o->strategy) && !o->search)
        return "--memory-limit and --strategy need --parallel auto";
    if (o->strategy && o->accumulate > 1)
        return "a strategy's file is for one program, and a step with --accumulate has several";
    return NULL;
}

bool read_settings(ct_context *ct, const ct_tune_options *options, settings *out) {
    *out = (settings){.o = CT_TUNE_DEFAULTS};
    if (!cti_read_options(ct, "tune", options, &out->o)) return false;
    const char *fault = fault_in(&out->o);
    if (fault) ct_fail(ct, CT_ERROR_ARGUMENT, "%s", fault);
    return !fault;
}

typedef struct census {
    double all;
    double tuned; /* Trainable, and not in a new head. */
} census;

static census count_weights(const setup *s) {
    census c = {0};
    const ct_onnx_weight *w;
    for (size_t i = 0; (w = ct_onnx_weight_at(s->task.model, i)); i++)
        if (w->value.context && !w->tied_to) c.all += (double)ct_count(w->value);
    ct_value variables = ct_variables(s->learner.forward);
    for (size_t i = 0; i < ct_length(variables); i++) {
        ct_variable v = ct_at(variables, i);
        if (ct_is_trainable(v) && !cti_name_matches(s->learner.new_head, ct_variable_name(v)))
            c.tuned += (double)ct_count(v);
    }
    return c;
}

/* Adam moves every weight by about its rate, so the more weights, the smaller the rate. */
static double default_rate(const ct_tune_options *o, census c) {
    if (strcmp(o->optimizer, "sgd") == 0) return c.all < SMALL_MODEL ? 5e-2 : 3e-3;
    if (c.all < SMALL_MODEL / 100) return 1e-2;
    if (c.all < SMALL_MODEL || c.tuned == 0) return 3e-3;
    if (o->lora_rank) return 1e-3;
    double rate = fmin(1e-3, 1e-4 * sqrt(2e7 / c.all));
    double unit = pow(10, floor(log10(rate)));
    return round(rate / unit) * unit;
}

static int64_t default_epochs(census c, int64_t epoch_steps) {
    bool small = c.all < SMALL_MODEL;
    int64_t enough = ((small ? 2000 : 300) + epoch_steps - 1) / epoch_steps,
            most = small ? 300 : 10;
    return enough < 3 ? 3 : enough < most ? enough : most;
}

static bool choose_length(const setup *s, int64_t rows, census c, settings *set) {
    ct_tune_options *o = &set->o;
    if (!o->accumulate) o->accumulate = 1;
    set->batch = s->batch;
    set->step_rows = o->accumulate > rows / s->batch ? rows : o->accumulate * s->batch;
    set->epoch_steps = (rows + set->step_rows - 1) / set->step_rows;
    if (!o->steps && !o->epochs) o->epochs = default_epochs(c, set->epoch_steps);
    if (o->epochs > INT64_MAX / 2 / set->epoch_steps || o->steps > INT64_MAX / 2)
        ct_fail(s->ct, CT_ERROR_LIMIT, "that is too many steps");
    else if (!o->steps)
        o->steps = o->epochs * set->epoch_steps;
    return !ct_failed(s->ct);
}

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void announce(const setup *s, int64_t rows, const settings *set) {
    const ct_tune_options *o = &set->o;
    char head[64] = "", warmup[64] = "", clipping[64] = "";
    if (set->head_rate != o->learning_rate)
        snprintf(head, sizeof head, " (%g for the new head)", set->head_rate);
    if (o->warmup)
        snprintf(warmup, sizeof warmup, " after %" PRId64 " step%s of warm-up", o->warmup,
                 plural(o->warmup));
    if (o->max_norm > 0) snprintf(clipping, sizeof clipping, ", clipped at %g", o->max_norm);
    double epochs = (double)o->steps / (double)set->epoch_steps;
    task_note(&s->task,
              "Training on %" PRId64 " row%s, %" PRId64 " at a time, for %" PRId64
              " step%s (%.*g epoch%s): %s at a rate of %g%s, %s%s%s.",
              rows, plural(rows), set->step_rows, o->steps, plural(o->steps), epochs < 100 ? 3 : 17,
              epochs < 100 ? epochs : round(epochs), epochs == 1 ? "" : "s", o->optimizer,
              o->learning_rate, head, o->schedule, warmup, clipping);
}

bool choose_defaults(const setup *s, int64_t rows, settings *set) {
    ct_tune_options *o = &set->o;
    census c = count_weights(s);
    if (!choose_length(s, rows, c, set)) return false;
    bool plain = o->learning_rate >= 0;
    if (!o->optimizer) o->optimizer = "adamw";
    bool adamw = strcmp(o->optimizer, "adamw") == 0;
    if (!plain) o->learning_rate = default_rate(o, c);
    if (o->weight_decay < 0) o->weight_decay = adamw ? 0.01 : 0;
    if (!o->schedule) o->schedule = plain ? "constant" : "linear";
    set->given_warmup = o->warmup;
    if (o->warmup < 0) o->warmup = plain ? 0 : o->steps < 5000 ? o->steps / 10 : 500;
    if (o->max_norm < 0) o->max_norm = plain || !adamw ? 0 : 1;
    set->head_rate =
        plain || !s->learner.new_head ? o->learning_rate : fmax(o->learning_rate, 3e-3);
    announce(s, rows, set);
    return !ct_failed(s->ct);
}
