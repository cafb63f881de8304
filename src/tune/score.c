/* Figures on labelled data. */
#include "tune/setup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TOTAL, TERMS, VERDICTS };

/* For MSE, each of a row's elements has one: Welford's running mean and sum of squared deviations.
 * Otherwise each class has one. */
typedef union counter {
    struct {
        double mean, deviations;
    };
    struct {
        int64_t rows, right;
    };
} counter;

typedef struct tally {
    const setup *setup;
    ct_loss_kind kind;
    int64_t rows, counter_count;
    double total, terms, absolute_error;
    counter *counters;
} tally;

static ct_value judge(const ct_value *args, void *user) {
    const setup *s = user;
    ct_loss_kind kind = s->task.options.loss;
    ct_tensor prediction = setup_forward(s, args[0]);
    ct_value results[] = {[TOTAL] = loss_total(kind, prediction, args[1]),
                          [TERMS] = loss_terms(kind, args[1]),
                          [VERDICTS] = loss_verdicts(kind, prediction, args[1])};
    return ct_tuple(s->ct, results, VERDICTS + 1);
}

ct_function scorer_new(setup *s) {
    return on_ranks(s, setup_function(s, "the score", 2, judge, s, NULL),
                    (ct_parallel_options)CT_PARALLEL_DEFAULTS);
}

static void count_values(tally *t, const double *guess, const double *truth, int64_t rows) {
    for (int64_t row = 0, i = 0; row < rows; row++)
        for (counter *c = t->counters; c < t->counters + t->counter_count; c++, i++) {
            double before = truth[i] - c->mean;
            c->mean += before / (double)(t->rows + row + 1);
            c->deviations += before * (truth[i] - c->mean);
            t->absolute_error += fabs(guess[i] - truth[i]);
        }
}

static void count_classes(const tally *t, const int64_t *guess, const int64_t *truth,
                          size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (truth[i] < 0 || truth[i] >= t->counter_count) continue;
        t->counters[truth[i]].rows++;
        t->counters[truth[i]].right += guess[i] == truth[i];
    }
}

static void count_batch(row_list rows, ct_value result, void *user) {
    tally *t = user;
    ct_context *ct = t->setup->ct;
    ct_value verdicts = ct_at(result, VERDICTS);
    size_t count = (size_t)ct_count(ct_at(verdicts, 0)), bytes = count * sizeof(double);
    if (!t->counters) {
        t->counter_count = t->kind == CT_LOSS_MSE   ? (int64_t)count / rows.count
                           : t->kind == CT_LOSS_BCE ? 2
                                                    : t->setup->learner.width;
        t->counters = ct_alloc(ct, (size_t)t->counter_count, sizeof(counter));
    }
    void *guess = ct_alloc(ct, bytes, 1), *truth = ct_alloc(ct, bytes, 1);
    if (t->counters && guess && truth && ct_copy_to(ct_at(verdicts, 0), guess, bytes) &&
        ct_copy_to(ct_at(verdicts, 1), truth, bytes)) {
        if (t->kind == CT_LOSS_MSE)
            count_values(t, guess, truth, rows.count);
        else
            count_classes(t, guess, truth, count);
    }
    ct_free(ct, guess);
    ct_free(ct, truth);
    t->rows += rows.count;
    t->total += ct_item(ct_at(result, TOTAL));
    t->terms += ct_item(ct_at(result, TERMS));
}

typedef struct figures {
    ct_context *ct;
    const char *names[8];
    ct_value values[8];
    size_t count;
} figures;

static void add_value(figures *f, const char *name, ct_value value) {
    f->names[f->count] = name;
    f->values[f->count++] = value;
}

static void add(figures *f, const char *name, double value) {
    add_value(f, name, ct_scalar(f->ct, CT_F64, value));
}

typedef struct named_class {
    const char *name;
    counter counter;
} named_class;

static int by_name(const void *a, const void *b) {
    return strcmp(((const named_class *)a)->name, ((const named_class *)b)->name);
}

/* Lists the classes that the data has, and returns how many. Those of one name count together, as
 * ImageNet's two cranes do. */
static size_t list_classes(const tally *t, number_text *numbers, named_class *out) {
    size_t count = 0, kept = 0;
    for (int64_t i = 0; i < t->counter_count; i++)
        if (t->counters[i].rows)
            out[count++] =
                (named_class){class_name(&t->setup->task, i, &numbers[i]), t->counters[i]};
    qsort(out, count, sizeof *out, by_name);
    for (size_t i = 0; i < count; i++) {
        if (kept && by_name(&out[kept - 1], &out[i]) == 0) {
            out[kept - 1].counter.rows += out[i].counter.rows;
            out[kept - 1].counter.right += out[i].counter.right;
        } else {
            out[kept++] = out[i];
        }
    }
    return kept;
}

static void add_recall(figures *f, const tally *t) {
    number_text *numbers = ct_alloc(f->ct, (size_t)t->counter_count, sizeof *numbers);
    named_class *listed = ct_alloc(f->ct, (size_t)t->counter_count, sizeof *listed);
    size_t count = numbers && listed ? list_classes(t, numbers, listed) : 0;
    const char **names = ct_alloc(f->ct, count, sizeof *names);
    ct_value *values = ct_alloc(f->ct, 2 * count, sizeof *values);
    for (size_t i = 0; names && values && i < count; i++) {
        counter c = listed[i].counter;
        names[i] = listed[i].name;
        values[i] = ct_scalar(f->ct, CT_F64, (double)c.right / (double)c.rows);
        values[count + i] = ct_scalar(f->ct, CT_I64, (double)c.rows);
    }
    if (values) {
        add_value(f, "recall", ct_dict(f->ct, names, values, count));
        add_value(f, "counts", ct_dict(f->ct, names, values + count, count));
    }
    ct_free(f->ct, numbers);
    ct_free(f->ct, listed);
    ct_free(f->ct, (void *)names);
    ct_free(f->ct, values);
}

static void add_class_figures(figures *f, const tally *t) {
    int64_t right = 0, commonest = 0;
    for (const counter *c = t->counters; c < t->counters + t->counter_count; c++) {
        right += c->right;
        if (c->rows > commonest) commonest = c->rows;
    }
    add(f, "accuracy", (double)right / t->terms);
    add(f, "majority_baseline", (double)commonest / t->terms);
    if (t->kind == CT_LOSS_CAUSAL_LM)
        add(f, "perplexity", exp(t->total / t->terms));
    else
        add_recall(f, t);
}

static void add_value_figures(figures *f, const tally *t) {
    double deviations = 0;
    for (int64_t i = 0; i < t->counter_count; i++) deviations += t->counters[i].deviations;
    add(f, "rmse", sqrt(t->total / t->terms));
    add(f, "mae", t->absolute_error / t->terms);
    add(f, "baseline_rmse", sqrt(deviations / t->terms));
}

ct_value score_rows(const setup *s, ct_function scorer, const source *from, row_list rows) {
    tally t = {.setup = s, .kind = s->task.options.loss};
    figures f = {.ct = s->ct};
    if (run_sweep(s, &(sweep){from, rows, scorer, count_batch, NULL, &t}) && t.counters) {
        add_value(&f, "rows", ct_scalar(s->ct, CT_I64, (double)t.rows));
        add(&f, "loss", t.total / t.terms);
        (t.kind == CT_LOSS_MSE ? add_value_figures : add_class_figures)(&f, &t);
    }
    ct_free(s->ct, t.counters);
    return ct_dict(s->ct, f.names, f.values, f.count);
}

double figure_of(ct_value all, const char *name) {
    for (size_t i = 0; i < ct_length(all); i++)
        if (strcmp(ct_dict_key(all, i), name) == 0) return ct_item(ct_at(all, i));
    return NAN;
}

ct_value ct_score(ct_function model, const ct_task_options *task_options) {
    setup s;
    ct_value result = CT_NONE;
    if (setup_open(&s, model, task_options, TO_SCORE) && setup_load(&s, NULL)) {
        row_list rows = all_rows(s.ct, s.source->rows);
        result = score_rows(&s, scorer_new(&s), s.source, rows);
        ct_free(s.ct, rows.rows);
    }
    return setup_close(&s, result);
}
