/* cotan-probe: measures single parts of Cotan, where cotan-bench measures whole steps. It prints
 * one JSON object from labels to figures, of which lower is better. */
#include "clock.h"

#include <cotan/cotan.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The least time of one call of `round`, over rounds that last for `seconds` in all. */
static double best_seconds(ct_context *ct, void (*round)(const ct_value *in), const ct_value *in,
                           double seconds) {
    double best = INFINITY;
    for (double start = now(), before = start; before - start < seconds && !ct_failed(ct);) {
        ct_scope scope = ct_scope_open(ct);
        round(in);
        ct_scope_close(scope);
        double after = now();
        best = fmin(best, after - before);
        before = after;
    }
    return best;
}

/* ---- Eager operators on tiny tensors ---- */

enum { CHAIN = 1000 };

static ct_tensor chain(ct_tensor (*op)(ct_tensor, ct_tensor), ct_tensor x, ct_tensor other) {
    ct_tensor y = op(x, other);
    for (int i = 1; i < CHAIN; i++) {
        ct_tensor next = op(y, other);
        ct_drop(y);
        y = next;
    }
    return y;
}

static void sums(const ct_value *in) { chain(ct_add, in[0], in[1]); }
static void products(const ct_value *in) { chain(ct_matmul, in[0], in[1]); }
static void both_ways(const ct_value *in) {
    ct_gradients(chain(ct_mul, in[0], in[1]), in[0], NULL);
}

static void eager(ct_context *ct, double seconds) {
    ct_tensor mean = ct_full(ct, CT_F32, CT_DIMS(4, 4), 0.25), one = ct_scale(mean, 4);
    ct_value plain[] = {one, mean}, watched[] = {ct_watch(one), one};
    double each = seconds / 4, scale = 1e6 / CHAIN;
    printf("\"add, us\": %g, ", scale * best_seconds(ct, sums, plain, each));
    printf("\"matmul, us\": %g, ", scale * best_seconds(ct, products, plain, each));
    ct_record(ct, true);
    printf("\"add on the tape, us\": %g, ", scale * best_seconds(ct, sums, watched, each));
    printf("\"mul and its backward, us\": %g", scale * best_seconds(ct, both_ways, watched, each));
}

/* ---- The command ---- */

static const struct {
    const char *name;
    void (*run)(ct_context *ct, double seconds);
} probes[] = {{"eager", eager}};

enum { PROBE_COUNT = sizeof probes / sizeof *probes };

static int run(int probe, double seconds) {
    ct_context *ct = ct_context_new(NULL);
    printf("{");
    probes[probe].run(ct, seconds);
    puts("}");
    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "cotan-probe: %s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}

int main(int argc, char **argv) {
    bool lists = argc == 2 && strcmp(argv[1], "--list") == 0;
    double seconds = argc == 4 && strcmp(argv[2], "--seconds") == 0 ? strtod(argv[3], NULL) : 0;
    for (int i = 0; i < PROBE_COUNT; i++) {
        if (lists) puts(probes[i].name);
        if (seconds > 0 && strcmp(argv[1], probes[i].name) == 0) return run(i, seconds);
    }
    if (!lists) fputs("usage: cotan-probe NAME --seconds S, or cotan-probe --list\n", stderr);
    return lists ? 0 : 2;
}
