/* An eager operator runs as a plan of its own, compiled on first use. So eager and compiled code
 * share every kernel, and a device has only one way in. */
#include "driver/driver.h"
#include "driver/recording.h"
#include "passes/pass.h"

/* Past this many the cache starts afresh. A plan takes some microseconds to make again. */
enum { MAX_EAGER_ENTRIES = 4096 };

typedef struct signature {
    const op_def *op;
    const void *attrs;
    tensor *const *in;
} signature;

/* All that is known about one signature. */
typedef struct entry {
    op_use use;
    plan *plan;             /* NULL for an alias. */
    derivative *derivative; /* Once it has been recorded. */
} entry;

static uint64_t hash_signature(const signature *s) {
    uint64_t hash = attrs_hash(hash_pointer(0, s->op), s->op->attrs, s->attrs);
    for (int i = 0; i < s->op->inputs; i++) hash = type_hash(hash, &s->in[i]->type);
    return hash;
}

static bool has_signature(const void *item, const void *key) {
    const op_use *use = &((const entry *)item)->use;
    const signature *s = key;
    if (use->op != s->op || !attrs_equal(s->op->attrs, use->attrs, s->attrs)) return false;
    for (int i = 0; i < s->op->inputs; i++)
        if (!type_equal(&use->types[i], &s->in[i]->type)) return false;
    return true;
}

static plan *compile_use(ct_context *ct, const op_use *use) {
    ir_module *m = ir_module_new(&ct->env);
    if (!m) return NULL;
    ir_value *params[OP_MAX_INPUTS];
    for (int i = 0; i < use->op->inputs; i++) params[i] = ir_add_param(m->main, &use->types[i]);
    ir_node *node = ir_emit_node(ir_end(m->main), use->op, params, use->attrs);
    for (int i = 0; node && i < node->output_count; i++) ir_add_result(m->main, node->outputs[i]);
    plan *p = run_passes(ct, m, optimizing_passes, NULL) ? plan_module(ct, m, NULL) : NULL;
    release(m);
    return p;
}

void eager_forget(ct_context *ct) {
    driver *d = ct->driver;
    for (int i = 0; i < d->eager_entries.count; i++) {
        const entry *e = d->eager_entries.items[i];
        release(e->plan);
        release(e->derivative);
    }
    arena_free(&d->eager_arena);
    d->eager_by_signature = (table){0};
    d->eager_entries = (list){0};
}

static entry *add_entry(ct_context *ct, const signature *s, uint64_t hash) {
    const op_def *op = s->op;
    const ir_type *in[OP_MAX_INPUTS];
    ir_type types[OP_MAX_INPUTS + OP_MAX_OUTPUTS];
    for (int i = 0; i < op->inputs; i++) {
        types[i] = s->in[i]->type;
        in[i] = &types[i];
    }
    if (!op_infer(op, in, s->attrs, types + op->inputs, context_error(ct))) return NULL;

    driver *d = ct->driver;
    if (d->eager_entries.count == MAX_EAGER_ENTRIES) eager_forget(ct);
    arena *a = &d->eager_arena;
    entry *e = ARENA_NEW(a, entry, 1);
    if (!list_push(a, &d->eager_entries, e) ||
        !op_use_copy(&e->use, &(op_use){op, s->attrs, types}, a))
        return NULL;
    if (!(op->flags & OP_ALIAS)) e->plan = compile_use(ct, &e->use);
    return context_ok(ct) && table_add(a, &d->eager_by_signature, hash, e) ? e : NULL;
}

static bool compute(ct_context *ct, const entry *e, tensor *const *in, object **out) {
    const op_def *op = e->use.op;
    const ir_type *types = e->use.types + op->inputs;
    if (!e->plan) return (*out = (object *)tensor_alias(ct, in[0], types));

    void *buffers[OP_MAX_INPUTS + OP_MAX_OUTPUTS];
    for (int i = 0; i < op->inputs; i++) buffers[i] = in[i]->data;
    for (int i = 0; i < op_output_count(op); i++) {
        tensor *t = tensor_new(ct, &types[i]);
        if (!t) return false;
        out[i] = &t->object;
        buffers[op->inputs + i] = t->data;
    }
    return run_plan(ct, e->plan, buffers, NULL, NULL);
}

bool eager_run(ct_context *ct, const op_def *op, tensor *const *in, const void *attrs,
               object **out) {
    signature s = {op, attrs, in};
    uint64_t hash = hash_signature(&s);
    entry *e = table_find(&ct->driver->eager_by_signature, hash, has_signature, &s);
    if (!e) e = add_entry(ct, &s, hash);
    return e && compute(ct, e, in, out) &&
           (!ct->recording || record_op(ct, &e->use, &e->derivative, in, out));
}
