/* A workload's training step, split over the ranks of an MPI job. Rank 0 prints one line of JSON.
 */
#include "steps.h"

#include <cotan/mpi.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: mpirun -n RANKS cotan-bench-mpi NAME nothing|state|parameters SECONDS\n"
    "       mpirun -n RANKS cotan-bench-mpi NAME nothing|state|parameters RATE FILE\n\n"
    "Times data-parallel steps with one thread a rank, and with that much sharded.\n"
    "The second form prints ten losses at that learning rate, as cotan-bench --check does.\n";

/* ---- An allocator that knows how much the context holds ---- */

typedef struct gauge {
    size_t held, peak;
} gauge;

/* It lies just before its block. */
typedef struct receipt {
    void *start;
    size_t size;
} receipt;

static void *allocate(void *user, size_t size, size_t alignment) {
    gauge *g = user;
    size_t margin = alignment > sizeof(receipt) ? alignment : sizeof(receipt);
    void *start;
    if (posix_memalign(&start, margin, margin + size) != 0) return NULL;
    receipt *block = (receipt *)((char *)start + margin);
    block[-1] = (receipt){start, size};
    g->held += size;
    if (g->held > g->peak) g->peak = g->held;
    return block;
}

static void release(void *user, void *block) {
    if (!block) return;
    receipt r = ((receipt *)block)[-1];
    ((gauge *)user)->held -= r.size;
    free(r.start);
}

/* ---- Timing ---- */

static double largest_of_all(const ct_mesh *mesh, double own) {
    ct_context *ct = ct_mesh_context(mesh);
    ct_scope scope = ct_scope_open(ct);
    ct_tensor all = ct_all_gather(ct_full(ct, CT_F64, CT_DIMS(1), own), mesh, NULL, 0, 0);
    double largest = ct_item(ct_max(all, CT_ALL_AXES, false));
    ct_scope_close(scope);
    return largest;
}

static void measure(ct_function step, const model *m, const ct_mesh *mesh, gauge *g,
                    double seconds) {
    static float times[MAX_STEPS];
    ct_context *ct = step.context;
    double first = time_step(step, m), total = 0;
    /* The variables began whole. What they gave up in the first step is now spare memory. */
    ct_clear_caches(ct);
    g->peak = g->held;
    for (int i = 0; i < 2; i++) take_step(step, m);

    size_t count = 0;
    while ((total < seconds || count < MIN_STEPS) && count < MAX_STEPS && !ct_failed(ct))
        total += times[count++] = (float)largest_of_all(mesh, time_step(step, m));
    double resident = largest_of_all(mesh, peak_megabytes());
    double held = largest_of_all(mesh, (double)g->peak);
    ct_prediction predicted = CT_PREDICTION_DEFAULTS;
    ct_strategy(step, m->batch, BATCH_TENSORS, &predicted);
    if (ct_failed(ct) || ct_mesh_rank(mesh, NULL) != 0) return;
    printf("{\"version\": \"%s (%s)\", \"first_s\": %.5f, \"step_ms\": %.5f, \"peak_mb\": %.1f, "
           "\"held_mb\": %.1f, \"predicted_mb\": %.1f}\n",
           ct_version(), ct_device_name(ct), first, 1e3 * median(times, count), resident,
           held / (1 << 20), (double)predicted.bytes / (1 << 20));
}

/* ---- The command ---- */

typedef struct settings {
    const workload *workload;
    ct_parallel_options parallel;
    double number; /* The seconds, or for a check the learning rate. */
    const char *check_path;
} settings;

static bool parse_arguments(int argc, char **argv, settings *s) {
    static const char *const sharded[] = {"nothing", "state", "parameters"};
    if (argc != 4 && argc != 5) return false;
    char *end;
    *s = (settings){find_workload(argv[1]), CT_PARALLEL_DEFAULTS, strtod(argv[3], &end), argv[4]};
    while (strcmp(argv[2], sharded[s->parallel.sharded]) != 0)
        if (++s->parallel.sharded > CT_SHARD_PARAMETERS) return false;
    return s->workload && *end == '\0' && s->number > 0 && isfinite(s->number);
}

int main(int argc, char **argv) {
    settings s;
    if (!parse_arguments(argc, argv, &s)) {
        fputs(usage, stderr);
        return 2;
    }
    gauge g = {0};
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.allocator = &(ct_allocator){allocate, release, &g};
    options.threads = 1;
    ct_context *ct = ct_context_new(&options);
    ct_mesh *mesh = ct_mpi_world(ct, NULL);

    model m = s.workload->build(ct_key(ct, 0));
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = s.check_path ? s.number : 1e-5;
    ct_function trainer = ct_trainer(m.loss, ct_adamw(ct, &adamw), NULL);
    ct_function step = ct_parallel(trainer, mesh, &s.parallel);
    if (s.check_path)
        replay(step, &m, s.check_path, ct_mesh_rank(mesh, NULL) == 0 ? stdout : NULL);
    else
        measure(step, &m, mesh, &g, s.number);

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "cotan-bench-mpi: %s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}
