/* cotan-probe: measures single parts of Cotan, where cotan-bench measures whole steps. It prints
 * one JSON object from labels to figures, of which lower is better. */
#include "probes.h"

#include "clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double best_seconds(ct_context *ct, void (*round)(const ct_value *in), const ct_value *in,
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

static const struct {
    const char *name;
    void (*run)(ct_context *ct, double seconds);
} probes[] = {
    {"compile", probe_compile},     {"eager", probe_eager}, {"adamw", probe_adamw},
    {"recompute", probe_recompute}, {"plan", probe_plan},   {"binding", probe_binding},
    {"vmap", probe_vmap},
};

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
