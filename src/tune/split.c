/* Chooses how the steps of a parallel run are split.
 *
 * A search is made once, on rows from all over the data, and its strategy then serves batches of
 * every size. The first batch would not do, since its texts may all be short. */
#include "data/folder.h"
#include "tune/run.h"

#include <cotan/io.h>
#include <inttypes.h>

typedef struct planner {
    stepper *stepper;
    ct_value sample;
    ct_cluster cluster;
    ct_parallel_options how;
    ct_prediction prediction;
} planner;

static ct_parallel_options plain_options(void) {
    ct_parallel_options how = CT_PARALLEL_DEFAULTS;
    how.sharded = CT_SHARD_STATE;
    return how;
}

/* Makes a part parallel, and returns its strategy. */
static const char *plan_part(planner *p, part_kind kind) {
    const setup *s = p->stepper->setup;
    ct_function *f = &p->stepper->parts[kind].f;
    ct_parallel_options how = plain_options();
    how.strategy = stepper_strategy(p->stepper, on_ranks(s, *f, p->how), p->sample, &p->prediction);
    *f = on_ranks(s, *f, how);
    return how.strategy;
}

static void follow_file(planner *p, const char *path) {
    const setup *s = p->stepper->setup;
    int64_t limit = p->stepper->settings->o.memory_limit;
    char *saved = ct_load_strategy(s->ct, path);
    if (!saved) return;
    p->how.strategy = saved;
    plan_part(p, WHOLE_STEP);
    ct_free(s->ct, saved);
    if (limit && p->prediction.bytes > limit)
        ct_fail(s->ct, CT_ERROR_LIMIT,
                "it needs %" PRId64 " bytes a rank, which is over the limit; remove it for a new "
                "search",
                p->prediction.bytes);
    if (ct_failed(s->ct)) blame_file(s->ct, path);
    task_note(&s->task, "Following the strategy in %s.", path);
}

static void search(planner *p) {
    const setup *s = p->stepper->setup;
    const ct_tune_options *o = &p->stepper->settings->o;
    if (!ranks_meet(s, "measuring the cluster") || !ct_measure_cluster(s->mesh, &p->cluster))
        return;
    p->how.search = true;
    p->how.cluster = &p->cluster;
    p->how.memory_limit = o->memory_limit;
    const char *found = plan_part(p, WHOLE_STEP);
    if (o->strategy && is_first_rank(s)) ct_save_strategy(s->ct, o->strategy, found);
    if (p->stepper->sums.context) {
        plan_part(p, EARLIER_PART);
        plan_part(p, LAST_PART);
    }
    task_note(&s->task, "The search predicts %.3g seconds for a batch, and %.1f MB on a rank.",
              p->prediction.seconds, (double)p->prediction.bytes / 1e6);
}

static void plan_steps(stepper *st) {
    const setup *s = st->setup;
    const char *path = st->settings->o.strategy;
    planner p = {st, setup_sample(s, s->batch), CT_CLUSTER_DEFAULTS, plain_options(),
                 CT_PREDICTION_DEFAULTS};
    if (path &&
        on_any_rank(s, path_exists(s->ct, path, &(struct stat){0}), "looking for a strategy"))
        follow_file(&p, path);
    else
        search(&p);
}

bool split_steps(stepper *st) {
    const setup *s = st->setup;
    if (!s->mesh) return !ct_failed(s->ct);
    if (s->learner.needs_tape)
        return fail_on_file(s->ct, s->task.model_path, CT_ERROR_UNSUPPORTED,
                            "its shapes depend on data, so its step cannot be compiled, or split "
                            "among ranks; train it in one process, without --parallel");
    int64_t ranks = ct_mesh_size(s->mesh, NULL), threads = ct_threads(s->ct);
    task_note(&s->task, "Running on %" PRId64 " rank%s of %" PRId64 " thread%s.", ranks,
              ranks == 1 ? "" : "s", threads, threads == 1 ? "" : "s");
    if (st->settings->o.search)
        plan_steps(st);
    else
        for (int kind = 0; kind < PART_KINDS; kind++)
            st->parts[kind].f = on_ranks(s, st->parts[kind].f, plain_options());
    return !ct_failed(s->ct);
}
