#include "exec/plan.h"

#include "exec/graph.h"

enum { MAX_OPERANDS = 256 };

typedef struct plan_operand {
    buffer_kind kind;
    union {
        size_t offset;
        const void *constant;
        int external;
    };
} plan_operand;

static void destroy_plan(object *o) {
    plan *p = (plan *)o;
    arena_free(&p->arena);
    release(p->module);
}

static const object_class plan_class = {"a plan", destroy_plan};

static plan_operand operand_for(const buffer *b) {
    switch (b->kind) {
    case BUFFER_CONSTANT: return (plan_operand){b->kind, .constant = b->constant};
    case BUFFER_EXTERNAL: return (plan_operand){b->kind, .external = b->external};
    default: return (plan_operand){b->kind, .offset = b->offset};
    }
}

static bool add_step(plan *p, const task *t) {
    int count = t->input_count + t->output_count;
    if (count > MAX_OPERANDS)
        return fail(ir_error(p->module), CT_ERROR_LIMIT, "%s has over %d operands", t->kernel.name,
                    MAX_OPERANDS);
    plan_operand *operands = ARENA_NEW(&p->arena, plan_operand, count);
    if (!operands) return false;
    for (int i = 0; i < count; i++) operands[i] = operand_for(t->operands[i]);
    p->steps[p->step_count++] = (plan_step){t->kernel, operands, count, t->scratch_offset};
    return true;
}

static bool flatten(plan *p, const task_graph *g) {
    p->workspace_bytes = g->workspace_bytes;
    p->steps = ARENA_NEW(&p->arena, plan_step, g->tasks.count);
    p->assigns = ARENA_NEW(&p->arena, bool, p->module->main->params.count);
    if (!p->steps || !p->assigns) return false;
    for (int i = 0; i < g->buffers.count; i++) {
        const buffer *b = g->buffers.items[i];
        if (b->assigned) p->assigns[b->external] = true;
    }
    for (int i = 0; i < g->tasks.count; i++)
        if (!add_step(p, g->tasks.items[i])) return false;
    return true;
}

plan *plan_new(ir_module *m, device *d) {
    env *e = m->object.env;
    plan *p = object_new(e, &plan_class, sizeof *p);
    if (!p) return NULL;
    p->module = retain(m);
    p->arena = (arena){.env = e};

    arena scratch = {.env = e};
    task_graph g = {.arena = &scratch, .device = d};
    bool ok = graph_build(&g, m->main, &p->arena) && graph_schedule(&g) &&
              graph_plan_memory(&g, &p->arena) && flatten(p, &g);
    arena_free(&scratch);
    if (ok) return p;
    release(p);
    return NULL;
}

static void *address_of(const plan_operand *o, const frame *f) {
    switch (o->kind) {
    case BUFFER_CONSTANT: return (void *)o->constant;
    case BUFFER_EXTERNAL: return f->buffers[o->external];
    default: return (char *)f->workspace + o->offset;
    }
}

bool plan_run(const plan *p, const frame *f) {
    void *buffers[MAX_OPERANDS];
    for (const plan_step *s = p->steps; s < p->steps + p->step_count; s++) {
        for (int i = 0; i < s->operand_count; i++) buffers[i] = address_of(&s->operands[i], f);
        launch l = {buffers, (char *)f->workspace + s->scratch_offset, f->error};
        s->kernel.run(s->kernel.params, &l);
        if (failed(f->error)) return false;
    }
    return true;
}
