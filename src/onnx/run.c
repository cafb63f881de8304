#include "onnx/run.h"

#include "data/errors.h"

bool run_begin(onnx_run *r, const onnx_model *m, const bool *stays) {
    *r = (onnx_run){m, ct_alloc(m->ct, m->value_count, sizeof(ct_value)), .stays = stays};
    return r->values;
}

static void forget(onnx_run *r, const onnx_value *v) {
    ct_drop(r->values[v->index]);
    r->values[v->index] = CT_NONE;
}

void run_end(onnx_run *r) {
    for (size_t i = 0; r->values && i < r->model->value_count; i++) ct_drop(r->values[i]);
    ct_free(r->model->ct, r->values);
}

void run_set(onnx_run *r, const onnx_value *v, ct_value value) {
    forget(r, v);
    r->values[v->index] = ct_keep(value);
}

ct_value run_get(const onnx_run *r, const onnx_value *v) {
    if (r->values[v->index].context) return r->values[v->index];
    if (v->refusal)
        return ct_fail(r->model->ct, CT_ERROR_UNSUPPORTED, "\"%s\" %s", v->name, v->refusal);
    if (!v->held.context)
        return ct_fail(r->model->ct, CT_ERROR_ARGUMENT, "\"%s\" has no value", v->name);
    ct_tensor x = ct_kind_of(v->held) == CT_KIND_VARIABLE ? ct_read(v->held) : v->held;
    return v->transposed ? ct_swap_axes(x, -2, -1) : x;
}

static void apply_op(onnx_call *c) {
    const onnx_op *op = c->node->op;
    if (op->run)
        op->run(c);
    else
        c->out[0] = op->unary ? op->unary(c->in[0]) : op->binary(c->in[0], c->in[1]);
}

static void call_node(onnx_run *r, const onnx_node *node) {
    onnx_call c = {r->model->ct,      r->model,           node,    node->version, NULL,
                   node->input_count, node->output_count, .run = r};
    ct_value *in = call_alloc(&c, node->input_count, sizeof *in);
    c.in = in;
    c.out = call_alloc(&c, node->output_count + ONNX_MIN_OUTPUTS, sizeof *c.out);
    if (!in || !c.out) return;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) in[i] = run_get(r, node->inputs[i]);
    if (!node->op) unsupported(&c, "it %s", node->refusal);
    if (!ct_failed(c.ct)) apply_op(&c);
    for (size_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        if (!c.out[i].context) invalid(&c, "it has no output %zu", i);
        run_set(r, node->outputs[i], c.out[i]);
    }
}

static void forget_dead(onnx_run *r, const onnx_node *node, onnx_value **values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->last_reader == node && !r->stays[values[i]->index])
            forget(r, values[i]);
}

bool run_node(onnx_run *r, const onnx_node *node) {
    ct_context *ct = r->model->ct;
    if (ct_failed(ct)) return false;
    if (node->output_count == 1 && node->outputs[0] && is_held(node->outputs[0])) return true;

    char where[256];
    snprintf(where, sizeof where, "node \"%.160s\" (%.64s)", node->name, node->proto->op_type);
    struct onnx_block *outer = r->scratch;
    r->scratch = NULL;
    ct_scope scope = ct_scope_open(ct);
    ct_label(ct, where);
    call_node(r, node);
    ct_label(ct, NULL);
    ct_scope_close(scope);
    onnx_arena_free(ct, r->scratch);
    r->scratch = outer;
    forget_dead(r, node, node->inputs, read_count(node));
    forget_dead(r, node, node->outputs, node->output_count);
    return !ct_failed(ct) || blame_file(ct, where);
}

bool run_graph(onnx_run *r, const onnx_graph *g, const ct_value *args, ct_value *results) {
    for (size_t i = 0; i < g->input_count; i++) run_set(r, g->inputs[i], args[i]);
    for (size_t i = 0; i < g->node_count; i++)
        if (!run_node(r, g->nodes[i])) return false;
    /* The caller gets handles of its own, since the next run of the graph drops these. */
    for (size_t i = 0; i < g->output_count; i++) {
        ct_scope scope = ct_scope_open(r->model->ct);
        results[i] = ct_scope_return(scope, run_get(r, g->outputs[i]));
    }
    return !ct_failed(r->model->ct);
}
