/* The device that a plan is made for. Its kernels never run. */
#include "codegen/loop.h"
#include "export/steps/step.h"

typedef struct source_device {
    device device;
    exporter *exporter;
} source_device;

bool write_node(step_writer *s) {
    static const step_kind *const tables[] = {move_steps,    index_steps,  order_steps,
                                              product_steps, factor_steps, box_steps};
    if (is_loop_like(s->node->op)) {
        write_loop(s);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const step_kind *kind = tables[i]; kind->op; kind++) {
            if (!is_named(s, kind->op)) continue;
            kind->write(s);
            return true;
        }
    }
    return false;
}

static bool overwrites_first(const void *params, int in, int out) {
    (void)params;
    return !in && !out;
}

/* The two then share one pointer, so they must have one type. */
static bool overwrites_in_loop(const void *params, int in, int out) {
    const loop *l = params;
    const loop_instr *store = l->instrs;
    while (store->code != LOOP_STORE || store->buffer != out) store++;
    for (const loop_instr *load = l->instrs; load < l->instrs + l->count; load++)
        if (load->code == LOOP_LOAD && load->buffer == in && load->dtype != store->dtype)
            return false;
    return loop_may_overwrite(l, in, store);
}

static bool lower(device *d, const ir_node *node, arena *a, kernel *out) {
    exporter *e = ((source_device *)d)->exporter;
    step_writer s = {e, .node = node};
    if (!write_node(&s))
        return fail(context_error(e->ct), CT_ERROR_UNSUPPORTED,
                    "export: the operator %s has no C form", node->op->name);
    *out = (kernel){node->op->name, .scratch_bytes = s.scratch_bytes};
    if (node->op->flags & OP_IN_PLACE) out->may_overwrite = overwrites_first;
    if (!is_loop_like(node->op)) return context_ok(e->ct);
    loop *l = ARENA_NEW(a, loop, 1);
    out->params = l;
    out->may_overwrite = overwrites_in_loop;
    return l && loop_build(node, a, l);
}

static bool keeps(device *d, const ir_node *node) {
    (void)d, (void)node;
    return false;
}

static const object_class source_device_class = {"a device", NULL};

device *source_device_new(exporter *e) {
    source_device *d = object_new(&e->ct->env, &source_device_class, sizeof *d);
    if (!d) return NULL;
    d->exporter = e;
    d->device.keeps = keeps;
    d->device.lower = lower;
    return &d->device;
}
