/* Times each task in all libraries by turns, checks that they agree, and prints a table. */
#include "../clock.h"
#include "sweep.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: cotan-sweep SECONDS [TEXT...]\n\n"
    "Spends about SECONDS on each task whose name has one of the texts, or else on all.\n";

enum { COTAN, ONEDNN, OPENBLAS, LIBRARIES };
enum { ALIGNMENT = 64, LEAST_ROUNDS = 3, NAME_SIZE = 64 };

/* A turn is long enough to warm the caches, and short enough that drift hits all alike. */
static const double turn_seconds = 1e-3;
/* Relative to the largest element. */
static const double tolerance = 1e-4;

static const struct {
    int library;
    entrant (*enter)(const task *t);
} ways[] = {
    {COTAN, by_cotan},         {ONEDNN, by_onednn_plain}, {ONEDNN, by_onednn_blocked},
    {ONEDNN, by_onednn_sgemm}, {OPENBLAS, by_openblas},
};

enum { WAYS = sizeof ways / sizeof *ways };

typedef struct sweep {
    ct_context *ct;
    double seconds;
    char **texts;
    int count;
    double least_ratio, sum_of_logs;
} sweep;

/* ---- One task ---- */

static double seconds_a_run(entrant e) {
    e.run(e.state);
    int runs = 0;
    double start = now(), spent = 0;
    for (int burst = 1; spent < turn_seconds; burst *= 2) {
        for (int i = 0; i < burst; i++) e.run(e.state);
        runs += burst;
        spent = now() - start;
    }
    return spent / runs;
}

static void race(const entrant *entrants, double seconds, double *best) {
    for (int i = 0; i < LIBRARIES; i++) best[i] = INFINITY;
    double start = now();
    for (int round = 0; round < LEAST_ROUNDS || now() - start < seconds; round++)
        for (int i = 0; i < WAYS; i++)
            if (entrants[i].state)
                best[ways[i].library] = fmin(best[ways[i].library], seconds_a_run(entrants[i]));
}

static bool agree(const float *ours, const float *theirs, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) largest = fmax(largest, fabsf(theirs[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(ours[i] - theirs[i]) < tolerance * largest)) return false;
    return true;
}

static bool finish_all(const task *t, const entrant *entrants) {
    size_t count = (size_t)ct_count(t->arrays[t->result]);
    float *ours = calloc(2 * count, sizeof *ours);
    bool same = ours && entrants[COTAN].state;
    for (int i = 0; ours && i < WAYS; i++) {
        float *result = i == COTAN ? ours : ours + count;
        if (entrants[i].state)
            same &= entrants[i].finish(entrants[i].state, result) && agree(ours, result, count);
    }
    free(ours);
    return same;
}

static void print_row(sweep *s, const char *name, double flop, const double *best) {
    printf("| %-44s |", name);
    for (int i = 0; i < LIBRARIES; i++)
        if (isfinite(best[i]))
            printf(" %8.1f |", flop / best[i] / 1e9);
        else
            printf(" %8s |", "");
    double ratio = fmin(best[ONEDNN], best[OPENBLAS]) / best[COTAN];
    printf(" %5.2f |\n", ratio);
    fflush(stdout);
    s->count++;
    s->least_ratio = fmin(s->least_ratio, ratio);
    s->sum_of_logs += log(ratio);
}

static bool is_chosen(const sweep *s, const char *name) {
    for (char **text = s->texts; *text; text++)
        if (strstr(name, *text)) return true;
    return !s->texts[0];
}

static void fill(task *t, ct_context *ct, const ct_dims *shapes) {
    for (int i = 0; i < ARRAYS; i++) {
        t->arrays[i] = ct_shift(ct_random_uniform(ct_key(ct, i), CT_F32, shapes[i]), -0.5);
        size_t bytes = (size_t)ct_count(t->arrays[i]) * sizeof(float);
        t->data[i] = aligned_alloc(ALIGNMENT, (bytes / ALIGNMENT + 1) * ALIGNMENT);
        ct_copy_to(t->arrays[i], t->data[i], bytes);
    }
}

static void measure(sweep *s, const char *name, task t, const ct_dims *shapes, int64_t depth) {
    if (!is_chosen(s, name) || ct_failed(s->ct)) return;
    ct_scope scope = ct_scope_open(s->ct);
    fill(&t, s->ct, shapes);
    if (!ct_failed(s->ct)) {
        entrant entrants[WAYS];
        double best[LIBRARIES];
        for (int i = 0; i < WAYS; i++) entrants[i] = ways[i].enter(&t);
        race(entrants, s->seconds, best);
        if (finish_all(&t, entrants))
            print_row(s, name, 2 * (double)ct_count(t.arrays[OUT]) * (double)depth, best);
        else
            ct_fail(s->ct, CT_ERROR_INTERNAL, "%s: a library failed, or they disagree", name);
    }
    for (int i = 0; i < ARRAYS; i++) free(t.data[i]);
    ct_scope_close(scope);
}

/* ---- The tasks ---- */

static void measure_product(sweep *s, const product_shape *p) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "product %" PRId64 " of %" PRId64 "x%" PRId64 "x%" PRId64 " %c%c",
             p->batch, p->m, p->n, p->k, "NT"[p->transpose_a], "NT"[p->transpose_b]);
    ct_dims shapes[] = {
        p->transpose_a ? CT_DIMS(p->batch, p->k, p->m) : CT_DIMS(p->batch, p->m, p->k),
        p->transpose_b ? CT_DIMS(p->batch, p->n, p->k) : CT_DIMS(p->batch, p->k, p->n),
        CT_DIMS(p->batch, p->m, p->n),
    };
    measure(s, name, (task){.product = p, .result = OUT}, shapes, p->k);
}

static void measure_conv(sweep *s, const conv_shape *c) {
    static const char *const results[ARRAYS] = {"dx", "dw", "y"};
    int64_t side = (c->side - 1) / c->stride + 1, inputs = c->inputs / c->groups;
    ct_dims shapes[] = {
        CT_DIMS(c->batch, c->side, c->side, c->inputs),
        CT_DIMS(c->window, c->window, inputs, c->outputs),
        CT_DIMS(c->batch, side, side, c->outputs),
    };
    for (int result = 0; result < ARRAYS; result++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name,
                 "conv %" PRId64 " of %" PRId64 "px %" PRId64 ">%" PRId64 " w%" PRId64 " s%" PRId64
                 " g%" PRId64 " %s",
                 c->batch, c->side, c->inputs, c->outputs, c->window, c->stride, c->groups,
                 results[result]);
        measure(s, name, (task){.conv = c, .result = result}, shapes,
                c->window * c->window * inputs);
    }
}

int main(int argc, char **argv) {
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
    if (!(seconds > 0)) {
        fputs(usage, stderr);
        return 2;
    }
    sweep s = {ct_context_new(NULL), seconds, argv + 2, .least_ratio = INFINITY};
    printf("| %-44s |    Cotan |   oneDNN | OpenBLAS | Ratio |\n|---|---|---|---|---|\n",
           "GFLOP/s");
    for (const product_shape *p = product_shapes; p->batch; p++) measure_product(&s, p);
    for (const conv_shape *c = conv_shapes; c->batch; c++) measure_conv(&s, c);
    if (!s.count) ct_fail(s.ct, CT_ERROR_ARGUMENT, "no task has such a name");

    bool failed = ct_failed(s.ct);
    if (failed)
        fprintf(stderr, "cotan-sweep: %s\n", ct_error_message(s.ct));
    else
        printf("\nOver %d tasks, the least ratio to the better library is %.2f, and the geometric "
               "mean %.2f.\n",
               s.count, s.least_ratio, exp(s.sum_of_logs / s.count));
    ct_context_free(s.ct);
    return failed;
}
