/* Runs that need nothing from the host, on a device with a queue. They are queued whole, and from
 * the second on replayed from a recording.
 *
 * A recording holds addresses. Arguments and results are new tensors in each run, so small ones
 * pass through a stage whose address stays. The others, the variables and the workspace must be
 * where they were.
 *
 * Only at the end does the host learn that a kernel has rejected its data. Nothing has changed
 * then, so the plan runs again, attended, to give the error. */
#include "base/util.h"
#include "exec/plan.h"
#include "ops/control.h"

enum {
    FEWEST_KERNELS = 4,     /* Fewer are queued sooner than they are staged. */
    MOST_KERNELS = 1 << 16, /* Of a run, whose scans a recording spells out. */
    LARGEST_STAGED = 8 << 20,
    STAGE_ALIGNMENT = 256
};

typedef struct staged {
    bool is_staged;
    size_t offset, bytes;
} staged;

typedef struct replayer {
    object object;
    device *device;
    bool checks;
    int params, count; /* Of main's parameters, and of those and its results. */
    staged *staged;
    char *stage; /* Made by the first run that uses it. */
    size_t stage_bytes;
    void **buffers, *workspace; /* As a recording has them. */
    object *recording;
    bool cannot_record;
} replayer;

static void destroy_replayer(object *o) {
    replayer *r = (replayer *)o;
    release(r->recording);
    if (r->stage) r->device->deallocate(r->device, r->stage, r->stage_bytes);
}

static const object_class replayer_class = {"a replayer", destroy_replayer};

/* ---- Which plans ---- */

typedef struct survey {
    map kernels; /* By procedure: how many it runs, as a double. */
    bool checks;
} survey;

static double count_kernels(survey *s, const procedure *p);

/* More than MOST_KERNELS if it needs the host. */
static double kernels_of_step(survey *s, const plan_step *step) {
    const control *c = step->control;
    s->checks |= step->kernel.flags & KERNEL_CHECKS;
    if (!c) return step->kernel.flags & KERNEL_QUEUED ? 1 : MOST_KERNELS + 1;
    for (int i = 0; i < step->operand_count; i++)
        if (c->operands[i].is_box) return MOST_KERNELS + 1;
    if (c->node->op == &op_scan)
        return (double)loop_of(c->node)->length * count_kernels(s, c->procedures[0]);
    return ir_callee(c->node) && !c->recursive ? count_kernels(s, c->procedures[0])
                                               : MOST_KERNELS + 1;
}

static double count_kernels(survey *s, const procedure *p) {
    double *count = map_get(&s->kernels, p);
    if (count) return *count;
    count = ARENA_NEW(s->kernels.arena, double, 1);
    if (!map_put(&s->kernels, p, count)) return MOST_KERNELS + 1;
    for (int i = 0; i < p->step_count && *count <= MOST_KERNELS; i++)
        *count += kernels_of_step(s, &p->steps[i]);
    return *count;
}

static void lay_out_stage(replayer *r, const ir_region *main) {
    for (int i = 0; i < r->count; i++) {
        const ir_value *v = i < r->params ? ir_param(main, i) : ir_result(main, i - r->params);
        if (v->type.kind != TYPE_TENSOR || type_bytes(&v->type) > LARGEST_STAGED) continue;
        r->staged[i] = (staged){true, r->stage_bytes, type_bytes(&v->type)};
        r->stage_bytes += align_up(r->staged[i].bytes + 1, STAGE_ALIGNMENT);
    }
}

bool replayer_add(plan *p) {
    arena scratch = {.env = p->object.env};
    survey s = {.kernels = {.arena = &scratch}};
    double kernels = count_kernels(&s, p->main);
    arena_free(&scratch);
    if (kernels < FEWEST_KERNELS || kernels > MOST_KERNELS) return !failed(&p->object.env->error);

    replayer *r = p->replayer = object_new(p->object.env, &replayer_class, sizeof *r);
    if (!r) return false;
    r->device = p->device;
    r->checks = s.checks;
    r->params = p->main->region->params.count;
    r->count = p->main->external_count;
    r->staged = ARENA_NEW(&p->arena, staged, r->count);
    r->buffers = ARENA_NEW(&p->arena, void *, r->count);
    if (!r->staged || !r->buffers) return false;
    lay_out_stage(r, p->main->region);
    return true;
}

/* ---- A run ---- */

/* Returns whether those that a recording holds are the last run's. */
static bool note_addresses(replayer *r, const frame *f) {
    bool same = r->workspace == f->workspace;
    r->workspace = f->workspace;
    for (int i = 0; i < r->count; i++) {
        if (r->staged[i].is_staged) continue;
        same &= r->buffers[i] == f->buffers[i];
        r->buffers[i] = f->buffers[i];
    }
    return same;
}

typedef struct run {
    const plan *plan;
    frame frame;
} run;

static void queue_run(void *arg) {
    run *r = arg;
    r->frame.unattended = true;
    plan_run(r->plan, &r->frame);
}

static void record(replayer *r, const plan *p, frame f) {
    device *d = r->device;
    if (!r->stage && !(r->stage = d->allocate(d, r->stage_bytes))) return;
    for (int i = 0; i < r->count; i++)
        if (r->staged[i].is_staged) r->buffers[i] = r->stage + r->staged[i].offset;
    f.buffers = r->buffers;
    r->recording = d->queue->record(d, queue_run, &(run){p, f});
    r->cannot_record = !r->recording;
}

static void pass_through_stage(const replayer *r, const frame *f, bool inward) {
    row_copy copies[COPIES_AT_ONCE];
    int count = 0, end = inward ? r->params : r->count;
    for (int i = inward ? 0 : r->params; i < end; i++) {
        void *own = f->buffers[i], *on_stage = r->buffers[i];
        if (r->staged[i].bytes)
            copies[count++] = (row_copy){inward ? on_stage : own, inward ? own : on_stage,
                                         r->staged[i].bytes, false};
        if (!count || (count < COPIES_AT_ONCE && i + 1 < end)) continue;
        r->device->queue->copy_several(r->device, copies, count);
        count = 0;
    }
}

static bool replay(const replayer *r, const frame *f) {
    pass_through_stage(r, f, true);
    if (!r->device->queue->replay(r->device, r->recording)) return false;
    pass_through_stage(r, f, false);
    return true;
}

bool replayer_run(const plan *p, const frame *f) {
    replayer *r = p->replayer;
    if (!note_addresses(r, f))
        release_all(&r->recording, 1);
    else if (!r->recording && !r->cannot_record)
        record(r, p, *f);
    if (failed(f->error)) return false;
    if (r->recording && !replay(r, f)) release_all(&r->recording, 1);
    if (!r->recording) queue_run(&(run){p, *f});
    if (r->checks && r->device->queue->has_rejected(r->device)) return plan_run(p, f);
    return !failed(f->error);
}
