#include "exec/plan.h"

#include "base/map.h"
#include "base/util.h"

typedef struct plan_builder {
    plan *plan;
    device *device;
    map procedures; /* By region. */
} plan_builder;

static void destroy_plan(object *o) {
    plan *p = (plan *)o;
    arena_free(&p->arena);
    release(p->module);
}

static const object_class plan_class = {"a plan", destroy_plan};

static plan_operand operand_for(const procedure *proc, const buffer *b) {
    switch (b->kind) {
    case BUFFER_CONSTANT: return (plan_operand){b->kind, .constant = b->constant};
    case BUFFER_EXTERNAL: return (plan_operand){b->kind, .external = b->external};
    default: return (plan_operand){b->kind, .offset = proc->record_bytes + b->offset};
    }
}

static bool add_step(plan *p, procedure *proc, const task *t) {
    int count = t->input_count + t->output_count;
    plan_step s = {t->kernel, t->control, ARENA_NEW(&p->arena, plan_operand, count), count,
                   .scratch_offset = proc->record_bytes + t->scratch_offset};
    if (!s.operands) return false;
    s.node = t->node;
    s.live_bytes = proc->record_bytes + t->live_bytes;
    s.number = p->step_count++;
    for (int i = 0; i < count; i++) {
        const buffer *b = t->operands[i];
        s.operands[i] = operand_for(proc, b);
        s.operands[i].release = b->is_box && b->last_task == t && is_first_use(t, i);
        s.releases |= s.operands[i].release;
    }
    proc->steps[proc->step_count++] = s;
    return true;
}

static bool flatten(plan *p, procedure *proc, const task_graph *g) {
    int64_t widest = 0;
    for (int i = 0; i < g->tasks.count; i++) {
        const task *t = g->tasks.items[i];
        widest = max_i64(widest, t->input_count + t->output_count);
    }
    size_t addresses = (size_t)(proc->external_count + widest) * sizeof(void *);
    proc->record_bytes = align_up(sizeof(activation_record) + addresses, CACHE_LINE);
    proc->workspace_bytes = proc->record_bytes + g->workspace_bytes;
    proc->steps = ARENA_NEW(&p->arena, plan_step, g->tasks.count);
    for (int i = 0; proc->steps && i < g->tasks.count; i++)
        if (!add_step(p, proc, g->tasks.items[i])) return false;

    for (int i = 0; i < g->buffers.count; i++) {
        const buffer *b = g->buffers.items[i];
        if (b->assigned) p->assigns[b->external] = true;
    }
    return proc->steps;
}

const procedure *procedure_for(plan_builder *b, ir_region *r) {
    procedure *proc = map_get(&b->procedures, r);
    if (proc) return proc;
    arena *kept = &b->plan->arena;
    proc = ARENA_NEW(kept, procedure, 1);
    if (!map_put(&b->procedures, r, proc) || !list_push(kept, &b->plan->procedures, proc))
        return NULL;
    proc->region = r;
    proc->external_count = r->params.count + r->results.count;

    arena scratch = {.env = kept->env};
    task_graph g = {&scratch, kept, b->device, .builder = b};
    bool ok = graph_build(&g, r) && graph_schedule(&g) && graph_plan_memory(&g) &&
              flatten(b->plan, proc, &g);
    arena_free(&scratch);
    return ok ? proc : NULL;
}

plan *plan_new(ir_module *m, device *d) {
    env *e = m->object.env;
    plan *p = object_new(e, &plan_class, sizeof *p);
    if (!p) return NULL;
    p->module = retain(m);
    p->arena = (arena){.env = e};
    p->assigns = ARENA_NEW(&p->arena, bool, m->main->params.count);

    arena scratch = {.env = e};
    if (p->assigns) p->main = procedure_for(&(plan_builder){p, d, {.arena = &scratch}}, m->main);
    arena_free(&scratch);
    if (p->main) return p;
    release(p);
    return NULL;
}
