/* A user's gradient rule is written for one sample, and is traced only once a gradient reaches it.
 * So the rule of a mapped function traces it inside a vmap of its own. */
#include "passes/vectorize.h"

typedef struct mapped_rule {
    custom_rule rule;
    custom_rule *inner;
    ct_context *ct;
    int64_t count;
    int inputs;
    bool mapped[]; /* For each input. */
} mapped_rule;

/* One sample's part of each value. With no flags, they are all mapped. */
static ir_value **slice_all(ir_node *scan, ir_value *const *values, int count, const bool *mapped) {
    ir_value **parts = ARENA_NEW(&scan->parent->module->arena, ir_value *, count);
    for (int i = 0; parts && i < count; i++)
        parts[i] = !mapped || mapped[i] ? add_sliced(scan, values[i]) : values[i];
    return parts;
}

static ir_value *total_of(ir_builder b, ir_value *stacked) {
    if (!stacked) return NULL;
    ir_value *sum = ir_emit(b, &op_sum, &stacked, &(reduce_attrs){1});
    return emit_reshape(b, sum, type_unstacked(&stacked->type).shape);
}

static bool trace_mapped(custom_rule *rule, ir_value *const *in, ir_value *const *out,
                         ir_value *const *dout, const bool *needs, ir_value **dx) {
    const mapped_rule *r = (mapped_rule *)rule;
    trace *outside = r->ct->trace, inside;
    loop_attrs attrs = {.length = r->count, .mapped = true};
    ir_node *scan = emit_loop(outside->at, &op_scan, attrs, outside->token);
    if (!scan) return false;
    ir_region *body = ir_region_of(scan, 0);
    in = slice_all(scan, in, r->inputs, r->mapped);
    out = slice_all(scan, out, rule->outputs, NULL);
    dout = slice_all(scan, dout, rule->outputs, NULL);
    trace_resume(r->ct, &inside, ir_end(body), ir_param(body, 0));
    bool ok = context_ok(r->ct) && r->inner->trace(r->inner, in, out, dout, needs, dx);
    trace_end(r->ct, &inside);

    body->results.items[0] = inside.token;
    outside->token = scan->outputs[0];
    for (int i = 0; ok && i < r->inputs; i++) {
        dx[i] = needs[i] ? add_stacked(scan, dx[i]) : NULL;
        if (!r->mapped[i]) dx[i] = total_of(outside->at, dx[i]);
    }
    return context_ok(r->ct);
}

custom_rule *map_rule(const mapper *m, const ir_node *node) {
    const ir_region *body = ir_region_of(node, 0);
    custom_rule *inner = ((const custom_attrs *)node->attrs)->rule;
    int inputs = body->params.count - 1;
    mapped_rule *r = arena_alloc(&body->module->arena, 1, sizeof *r + (size_t)inputs);
    if (!r) return NULL;
    r->rule = (custom_rule){.name = inner->name, .outputs = inner->outputs, .trace = trace_mapped};
    r->inner = inner;
    r->ct = m->ct;
    r->count = m->count;
    r->inputs = inputs;
    for (int i = 0; i < inputs; i++) r->mapped[i] = flow_has(m->mapped, ir_param(body, 1 + i));
    return &r->rule;
}
