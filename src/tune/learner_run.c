/* Runs a learner's model node by node, eagerly or under the tracer. */
#include "tune/learner_state.h"

#include "onnx/inputs.h"

ct_tensor by_rows(ct_tensor y, int64_t rows) {
    ct_dims shape = ct_shape(y);
    if (!shape.count) return ct_unsqueeze(y, 0);
    if (shape.values[0] == rows || shape.values[0] % rows) return y;
    int64_t sizes[CT_MAX_RANK + 1] = {rows, shape.values[0] / rows};
    for (int64_t i = 1; i < shape.count; i++) sizes[i + 1] = shape.values[i];
    return ct_reshape(y, (ct_dims){sizes, shape.count + 1});
}

bool start_run(const onnx_function *f, onnx_run *r, ct_value inputs) {
    if (!run_begin(r, f->model, f->stays)) return false;
    ct_value prepared = onnx_prepare(&f->inputs, inputs);
    for (size_t i = 0; i < ct_length(prepared); i++)
        run_set(r, onnx_find(f->model, ct_dict_key(prepared, i)), ct_at(prepared, i));
    return !ct_failed(f->model->ct);
}

/* Whether a row's result depends on chance or on the other rows, and is meant to. */
static bool is_noisy(const onnx_node *node) {
    if (is_op(node, "BatchNormalization"))
        return node->output_count > 1 || integer_attribute(node, "training_mode");
    return is_op(node, "Dropout RandomNormalLike RandomUniformLike Bernoulli");
}

static bool pass_through(onnx_run *r, const onnx_node *node) {
    ct_tensor x = run_get(r, node->inputs[0]);
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            run_set(r, node->outputs[i], i && is_op(node, "Dropout") ? ct_equal(x, x) : x);
    return !ct_failed(r->model->ct);
}

static bool run_adapted(const learner_state *s, onnx_run *r, const onnx_node *node) {
    ct_scope scope = ct_scope_open(s->ct);
    ct_tensor term = adapter_term(s, node, run_get(r, node->inputs[0]));
    if (run_node(r, node)) {
        ct_tensor y = run_get(r, node->outputs[0]);
        run_set(r, node->outputs[0], ct_add(y, onnx_convert(term, ct_dtype_of(y), node->name)));
    }
    ct_scope_close(scope);
    return !ct_failed(s->ct);
}

bool run_step(learner_state *s, onnx_run *r, const onnx_node *node) {
    if (node->op && (node == s->ending || (s->checking && is_noisy(node))))
        return pass_through(r, node);
    if (s->adapter_of && s->adapter_of[node->index]) return run_adapted(s, r, node);
    bool ok = run_node(r, node);
    s->needs_data |= r->needs_data != NULL;
    return ok;
}

ct_tensor end_run(const onnx_function *f, onnx_run *r, ct_scope scope) {
    ct_tensor y = ct_scope_return(scope, r->values ? run_get(r, f->outputs[0]) : CT_NONE);
    run_end(r);
    return y;
}

ct_tensor run_plainly(learner_state *s, const onnx_function *f, ct_value inputs) {
    const onnx_graph *g = f->model->graph;
    ct_scope scope = ct_scope_open(s->ct);
    onnx_run r;
    bool ok = start_run(f, &r, inputs);
    for (size_t i = 0; ok && i < g->node_count; i++)
        ok = !f->stages[g->nodes[i]->index] || run_step(s, &r, g->nodes[i]);
    return end_run(f, &r, scope);
}

ct_tensor probe(learner_state *s, onnx_value *v) {
    onnx_function *f = onnx_function_new(s->model, &v, 1);
    if (!f) return CT_NONE;
    ct_tensor y = run_plainly(s, f, take_rows(s->inputs, 0, s->group));
    onnx_function_release(f);
    if (ct_failed(s->ct))
        blame_file(s->ct, s->task->model_path);
    else if (ct_kind_of(y) != CT_KIND_TENSOR)
        refuse(s, "\"%s\" is no tensor; choose another value with --output", v->name);
    return y;
}
