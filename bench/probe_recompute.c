/* What recomputation saves and costs in the training step of a 12-layer GPT: plain, with each block
 * marked, and with a budget of a third of the plain workspace. */
#include "probes.h"
#include "workloads.h"

#include <math.h>
#include <stdio.h>

enum { PLAIN, MARKED, BUDGETED, VARIANTS };
enum { DEPTH = 12, ROUNDS = 8 };

typedef struct variant {
    ct_value call[1 + BATCH_TENSORS]; /* The trainer, then its batch. */
    double bytes, compile_ms, step_seconds;
} variant;

static variant variant_new(ct_context *ct, model m, int64_t budget) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.memory_budget = budget;
    ct_function trainer = ct_jit_with(ct_trainer(m.loss, ct_adamw(ct, NULL), NULL), &options);
    ct_explain_options brief = CT_EXPLAIN_DEFAULTS;
    brief.ir = false;
    ct_report report = ct_explain(trainer, m.batch, BATCH_TENSORS, &brief);
    ct_call(trainer, m.batch, BATCH_TENSORS);
    return (variant){{trainer, m.batch[0], m.batch[1]},
                     ct_report_figure(report, "arena_bytes"),
                     ct_report_figure(report, "compile_ms"),
                     INFINITY};
}

static void step(const ct_value *call) { ct_call(call[0], call + 1, BATCH_TENSORS); }

void probe_recompute(ct_context *ct, double seconds) {
    static const char *const names[VARIANTS] = {"plain", "marked", "budgeted"};
    ct_tensor key = ct_key(ct, 0);
    variant all[VARIANTS];
    all[PLAIN] = variant_new(ct, deep_gpt(key, DEPTH), 0);
    if (ct_failed(ct)) return;
    all[MARKED] = variant_new(ct, marked_gpt(key, DEPTH), 0);
    all[BUDGETED] = variant_new(ct, deep_gpt(key, DEPTH), (int64_t)(all[PLAIN].bytes / 3));

    /* In turns, so that a busy spell of the machine falls on all alike. */
    for (int i = 0; i < ROUNDS * VARIANTS; i++) {
        variant *v = &all[i % VARIANTS];
        v->step_seconds =
            fmin(v->step_seconds, best_seconds(ct, step, v->call, seconds / (ROUNDS * VARIANTS)));
    }
    for (int i = 0; i < VARIANTS; i++)
        printf("%s\"%s workspace, MB\": %g, \"%s step, ms\": %g, \"%s compilation, ms\": %g",
               i ? ", " : "", names[i], all[i].bytes / (1 << 20), names[i],
               1e3 * all[i].step_seconds, names[i], all[i].compile_ms);
}
