#include "exec/plan.h"

#include "base/map.h"
#include "base/util.h"
#include "ir/edit.h"
#include "ops/collective.h"

typedef struct plan_builder {
    plan *plan;
    map procedures; /* By region. */
    /* For the workspaces of main and of each other procedure. 0 is none. */
    size_t budget, inner_budget;
} plan_builder;

typedef struct copied_constant {
    void *data;
    size_t bytes;
} copied_constant;

static void destroy_plan(object *o) {
    plan *p = (plan *)o;
    release(p->replayer);
    for (int i = 0; i < p->constants.count; i++) {
        const copied_constant *c = p->constants.items[i];
        if (c->data) p->device->deallocate(p->device, c->data, c->bytes);
    }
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
    s.input_count = t->input_count;
    s.fallible = t->fallible;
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

static size_t record_bytes(const procedure *proc, const task_graph *g) {
    int64_t widest = 0;
    for (int i = 0; i < g->tasks.count; i++) {
        const task *t = g->tasks.items[i];
        widest = max_i64(widest, t->input_count + t->output_count);
    }
    size_t addresses = (size_t)(proc->external_count + widest) * sizeof(void *);
    return align_up(sizeof(activation_record) + addresses, CACHE_LINE);
}

static bool plan_memory(const procedure *proc, task_graph *g, size_t budget) {
    if (!budget) return graph_plan_memory(g);
    size_t record = record_bytes(proc, g);
    return graph_plan_within(g, budget > record ? budget - record : 0);
}

/* A literal that was a tensor is on the device already. One that a pass has made is not. */
static bool place_constant(plan *p, buffer *b) {
    device *d = p->device;
    if (b->kind != BUFFER_CONSTANT || !d->queue || d->queue->owns(d, b->constant)) return true;
    copied_constant *c = ARENA_NEW(&p->arena, copied_constant, 1);
    if (!list_push(&p->arena, &p->constants, c)) return false;
    *c = (copied_constant){d->allocate(d, b->bytes), b->bytes};
    if (c->data) d->copy(d, c->data, b->constant, b->bytes);
    return (b->constant = c->data);
}

static bool flatten(plan *p, procedure *proc, const task_graph *g) {
    for (int i = 0; i < g->buffers.count; i++)
        if (!place_constant(p, g->buffers.items[i])) return false;
    proc->record_bytes = record_bytes(proc, g);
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

const procedure *procedure_for(plan_builder *b, device *d, ir_region *r) {
    procedure *proc = map_get(&b->procedures, r);
    if (proc) return proc;
    arena *kept = &b->plan->arena;
    proc = ARENA_NEW(kept, procedure, 1);
    if (!map_put(&b->procedures, r, proc) || !list_push(kept, &b->plan->procedures, proc))
        return NULL;
    proc->region = r;
    proc->external_count = r->params.count + r->results.count;

    arena scratch = {.env = kept->env};
    task_graph g = {&scratch, kept, d, .builder = b, .has_collectives = b->plan->meshes.count > 0};
    size_t budget = r == r->module->main ? b->budget : b->inner_budget;
    bool ok = graph_build(&g, r) && graph_schedule(&g) && plan_memory(proc, &g, budget) &&
              flatten(b->plan, proc, &g);
    arena_free(&scratch);
    return ok ? proc : NULL;
}

static bool note_mesh(ir_node *node, void *user) {
    plan *p = user;
    if (!(node->op->flags & OP_COLLECTIVE)) return true;
    p->polls |= node->op == &op_send || node->op == &op_swap_edges ||
                (node->op == &op_start_exchange && ((const exchange_attrs *)node->attrs)->tag);
    for (int i = 0; i < p->meshes.count; i++)
        if (p->meshes.items[i] == mesh_of(node)) return true;
    return list_push(&p->arena, &p->meshes, (void *)mesh_of(node));
}

static plan *build_plan(ir_module *m, device *d, size_t budget, size_t inner_budget) {
    env *e = m->object.env;
    plan *p = object_new(e, &plan_class, sizeof *p);
    if (!p) return NULL;
    p->module = retain(m);
    p->device = d;
    p->arena = (arena){.env = e};
    p->assigns = ARENA_NEW(&p->arena, bool, m->main->params.count);

    arena scratch = {.env = e};
    plan_builder b = {p, {.arena = &scratch}, budget, inner_budget};
    if (p->assigns && ir_walk_module(m, note_mesh, p)) p->main = procedure_for(&b, d, m->main);
    arena_free(&scratch);
    if (p->main) return p;
    release(p);
    return NULL;
}

static bool has_inner_procedures(const plan *p) {
    for (int i = 0; i < p->main->step_count; i++)
        if (p->main->steps[i].control) return true;
    return false;
}

/* An inner procedure is planned before its caller, whose workspace holds it. So it learns what is
 * left for it from the amount by which a whole plan misses. The last try squeezes it all it can. */
static plan *build_plan_within(ir_module *m, device *d, size_t budget) {
    size_t least = SIZE_MAX, inner_budget = budget, least_cut = budget / 16 + 1;
    for (bool last = false; !last; least_cut *= 2) {
        plan *p = build_plan(m, d, budget, inner_budget);
        if (!p || p->main->workspace_bytes <= budget) return p;
        size_t bytes = p->main->workspace_bytes, cut = max_size(bytes - budget, least_cut);
        if (bytes < least) least = bytes;
        last = inner_budget == 1 || !has_inner_procedures(p);
        inner_budget = inner_budget > cut ? inner_budget - cut : 1;
        release(p);
    }
    fail(ir_error(m), CT_ERROR_LIMIT,
         "jit: the memory budget of %zu bytes cannot be met; the least that the compiler reached "
         "is %zu bytes",
         budget, least);
    return NULL;
}

plan *plan_new(ir_module *m, device *d, size_t budget) {
    plan *p = budget ? build_plan_within(m, d, budget) : build_plan(m, d, 0, 0);
    if (!p || !d->queue || (d->queue->compile(d) && replayer_add(p))) return p;
    release(p);
    return NULL;
}

static bool is_external(const plan_operand *o, int external) {
    return o->kind == BUFFER_EXTERNAL && o->external == external;
}

/* Which of the step's outputs the buffer is, or -1. */
static int output_among(const plan_step *s, int external) {
    for (int i = s->input_count; i < s->operand_count; i++)
        if (is_external(&s->operands[i], external)) return i - s->input_count;
    return -1;
}

bool plan_may_overwrite(const plan *p, int param, int result) {
    bool written = false;
    for (const plan_step *s = p->main->steps; s < p->main->steps + p->main->step_count; s++) {
        int output = output_among(s, result);
        written |= output >= 0;
        if (written && s->fallible) return false;
        for (int i = 0; written && i < s->input_count; i++)
            if (is_external(&s->operands[i], param) &&
                !(output >= 0 && s->kernel.may_overwrite &&
                  s->kernel.may_overwrite(s->kernel.params, i, output)))
                return false;
    }
    return true;
}
