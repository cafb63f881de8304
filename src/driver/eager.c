/* An eager operator runs as a plan of its own, compiled on first use. So eager and compiled code
 * share every kernel, and a device has only one way in. */
#include "core/tensor.h"
#include "driver/driver.h"

/* Past this many the cache starts afresh. A plan takes some microseconds to make again. */
enum { MAX_EAGER_PLANS = 1024 };

typedef struct signature {
    const op_def *op;
    const void *attrs;
    tensor *const *in;
} signature;

typedef struct entry {
    const ir_node *node; /* As it was before the passes. */
    plan *plan;
} entry;

static uint64_t hash_signature(const signature *s) {
    uint64_t hash = attrs_hash(hash_pointer(0, s->op), s->op->attrs, s->attrs);
    for (int i = 0; i < s->op->inputs; i++) hash = type_hash(hash, &s->in[i]->type);
    return hash;
}

static bool has_signature(const void *item, const void *key) {
    const entry *e = item;
    const signature *s = key;
    if (e->node->op != s->op || !attrs_equal(s->op->attrs, e->node->attrs, s->attrs)) return false;
    for (int i = 0; i < s->op->inputs; i++)
        if (!type_equal(&ir_param(e->plan->module->main, i)->type, &s->in[i]->type)) return false;
    return true;
}

static entry compile_signature(ct_context *ct, const signature *s) {
    ir_module *m = ir_module_new(&ct->env);
    if (!m) return (entry){0};
    ir_value *params[OP_MAX_INPUTS];
    for (int i = 0; i < s->op->inputs; i++) params[i] = ir_add_param(m->main, &s->in[i]->type);
    ir_node *node = ir_emit_node(ir_end(m->main), s->op, params, s->attrs);
    for (int i = 0; node && i < node->output_count; i++) ir_add_result(m->main, node->outputs[i]);
    entry e = {node, context_ok(ct) ? compile_module(ct, m) : NULL};
    release(m);
    return e;
}

void eager_forget(ct_context *ct) {
    driver *d = ct->driver;
    for (int i = 0; i < d->eager_plans.count; i++) release(d->eager_plans.items[i]);
    arena_free(&d->eager_arena);
    d->eager_by_signature = (table){0};
    d->eager_plans = (list){0};
}

static const entry *add_entry(ct_context *ct, const signature *s, uint64_t hash) {
    driver *d = ct->driver;
    if (d->eager_plans.count == MAX_EAGER_PLANS) eager_forget(ct);
    entry e = compile_signature(ct, s);
    if (!e.plan || !list_push(&d->eager_arena, &d->eager_plans, e.plan)) {
        release(e.plan);
        return NULL;
    }
    entry *kept = arena_copy(&d->eager_arena, &e, 1, sizeof e);
    return kept && table_add(&d->eager_arena, &d->eager_by_signature, hash, kept) ? kept : NULL;
}

bool eager_run(ct_context *ct, const op_def *op, tensor *const *in, const void *attrs,
               tensor *const *out) {
    signature s = {op, attrs, in};
    uint64_t hash = hash_signature(&s);
    const entry *e = table_find(&ct->driver->eager_by_signature, hash, has_signature, &s);
    if (!e) e = add_entry(ct, &s, hash);
    if (!e) return false;

    void *buffers[OP_MAX_INPUTS + OP_MAX_OUTPUTS];
    for (int i = 0; i < op->inputs; i++) buffers[i] = in[i]->data;
    for (int i = 0; i < op_output_count(op); i++) buffers[op->inputs + i] = out[i]->data;
    return run_plan(ct, e->plan, buffers);
}
