/* Runs a plan. This is one loop, however deep the program's calls go. */
#include "base/float_mode.h"
#include "base/parallel.h"
#include "core/mesh.h"
#include "exec/plan.h"
#include "ops/blocks.h"

#include <inttypes.h>
#include <string.h>

typedef struct runner {
    const frame *frame;
    box_heap *heap;
    int64_t iterations, depth;
    activation_record *at; /* NULL once main has ended. */
    const list *polled;    /* Of ct_mesh. NULL if there are none, and in a block. */
} runner;

static void **operands_of(activation_record *a) {
    return a->addresses + a->procedure->external_count;
}

static bool has_ended(const activation_record *a) {
    return a->step == a->procedure->steps + a->procedure->step_count;
}

static void *address_of(activation_record *a, const plan_operand *o) {
    switch (o->kind) {
    case BUFFER_CONSTANT: return (void *)o->constant;
    case BUFFER_EXTERNAL: return a->addresses[o->external];
    default: return (char *)a + o->offset;
    }
}

activation_record *procedure_start(void *workspace, const procedure *p, activation_record *caller) {
    activation_record *a = workspace;
    *a = (activation_record){p, p->steps, caller, 0};
    return a;
}

static void *workspace_for(runner *r, const control *c, const procedure *callee, const launch *l) {
    if (c->node->op == &op_while &&
        !check_iterations(l->error, ++r->iterations, r->frame->max_iterations))
        return NULL;
    if (!c->recursive) return (char *)l->scratch + c->callee_offset;
    if (++r->depth <= r->frame->max_recursion)
        return r->heap->device->allocate(r->heap->device, callee->workspace_bytes);
    fail(l->error, CT_ERROR_LIMIT,
         "%s: the recursion is over %" PRId64
         " calls deep; if it does end, raise the context's max_recursion",
         ir_callee(c->node)->name, r->frame->max_recursion);
    return NULL;
}

/* Starts the control step's next procedure, or returns NULL if there is none. */
static activation_record *enter(runner *r, activation_record *a, const launch *l) {
    const control *c = a->step->control;
    const procedure *callee = control_next(c, l, a->round);
    void *workspace = callee ? workspace_for(r, c, callee, l) : NULL;
    if (!workspace) return NULL;
    activation_record *inner = procedure_start(workspace, callee, a);
    control_bind(c, l, a->round++, inner->addresses);
    return inner;
}

static activation_record *leave(runner *r, activation_record *a) {
    activation_record *caller = a->caller;
    if (caller && caller->step->control->recursive) {
        r->depth--;
        r->heap->device->deallocate(r->heap->device, a, a->procedure->workspace_bytes);
    }
    return caller;
}

static void finish_step(runner *r, activation_record *a) {
    const plan_step *s = a->step++;
    a->round = 0;
    for (int i = 0; s->releases && i < s->operand_count; i++)
        if (s->operands[i].release) box_release(r->heap, *(box **)operands_of(a)[i]);
}

/* Returns the record to go on with. */
static activation_record *advance(runner *r, activation_record *a) {
    const plan_step *s = a->step;
    error *e = r->frame->error;
    if (has_ended(a) || failed(e)) return leave(r, a);

    void **operands = operands_of(a);
    for (int i = 0; !a->round && i < s->operand_count; i++)
        operands[i] = address_of(a, &s->operands[i]);
    launch l = {operands, (char *)a + s->scratch_offset, e, r->heap, r->frame->unattended};
    if (s->control && s->node->op == &op_blocks) {
        blocks_run(s->control, &l, r->frame);
    } else if (s->control) {
        activation_record *inner = enter(r, a, &l);
        if (inner) return inner;
    } else if (r->frame->profile) {
        profile_kernel(r->frame->profile, s, &l);
    } else {
        s->kernel.run(s->kernel.params, &l);
    }
    if (!failed(e)) {
        finish_step(r, a);
    } else if (s->node) {
        error_blame(e, s->node->origin.call);
        error_blame(e, s->node->origin.label);
    }
    return a;
}

void procedure_run(const frame *f, activation_record *a) {
    runner r = {f, .at = a};
    while (r.at) r.at = advance(&r, r.at);
}

static void run_as_kernel(const void *params, const launch *l) {
    const procedure *p = params;
    activation_record *a = procedure_start(l->scratch, p, NULL);
    memcpy(a->addresses, l->buffers, (size_t)p->external_count * sizeof(void *));
    procedure_run(&(frame){.error = l->error}, a);
}

kernel procedure_kernel(const procedure *p) {
    return (kernel){"procedure", run_as_kernel, p, .scratch_bytes = p->workspace_bytes};
}

static bool calls_host(const activation_record *a) {
    return !has_ended(a) && a->step->node && a->step->node->op == &op_host;
}

static void advance_and_poll(runner *r) {
    r->at = advance(r, r->at);
    for (int i = 0; r->polled && i < r->polled->count; i++) mesh_poll(r->polled->items[i]);
}

static void run_until_host(void *arg) {
    runner *r = arg;
    while (r->at && !calls_host(r->at)) advance_and_poll(r);
}

/* The threads stay once a kernel has needed them. So a small plan never wakes them. */
static void run_kernels(runner *r, bool flushes) {
    float_mode before = flushes ? set_float_mode(FLUSHING) : 0;
    while (r->at && !calls_host(r->at)) {
        advance_and_poll(r);
        if (r->at && parallel_was_used() && !has_ended(r->at))
            parallel_keep_threads(run_until_host, r);
    }
    if (flushes) set_float_mode(before);
}

bool plan_abandon(const plan *p) {
    for (int i = 0; i < p->meshes.count; i++) mesh_end_job(p->meshes.items[i]);
    return false;
}

bool plan_run(const plan *p, const frame *f) {
    for (int i = 0; i < p->meshes.count; i++)
        if (!mesh_can_run(p->meshes.items[i], "a collective")) return false;
    box_heap own = {.device = f->memory ? f->memory : p->device};
    runner r = {f, .heap = f->kept ? f->kept : &own,
                .at = procedure_start(f->workspace, p->main, NULL),
                .polled = p->polls ? &p->meshes : NULL};
    memcpy(r.at->addresses, f->buffers, (size_t)p->main->external_count * sizeof(void *));
    while (r.at) {
        run_kernels(&r, p->flushes);
        /* The host gets its own threads and float mode. */
        if (r.at) r.at = advance(&r, r.at);
    }
    if (own.first) fail(f->error, CT_ERROR_INTERNAL, "the plan left a box behind");
    box_heap_clear(&own);
    return !failed(f->error) || plan_abandon(p);
}
