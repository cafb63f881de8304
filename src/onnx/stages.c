/* Calling a model. All its nodes start out compiled. When tracing meets one that needs data, that
 * and all that follows from it move to a second stage, which runs eagerly. That trace goes on
 * only to find the other such nodes, and the next one is kept. */
#include "onnx/function.h"
#include "onnx/run.h"

#include <stdio.h>

static bool check_support(const onnx_function *f) {
    char list[800] = "";
    size_t length = 0;
    for (size_t i = 0; i < f->unsupported.count && length < sizeof list; i++) {
        const ct_onnx_note *n = &f->unsupported.items[i];
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%.64s \"%.64s\" %s",
                                   i ? "; " : "", n->op, n->first_node, n->reason);
    }
    if (length) ct_fail(f->model->ct, CT_ERROR_UNSUPPORTED, "%s", list);
    return !ct_failed(f->model->ct);
}

/* Call run_end afterwards, even on failure. */
static bool start(const onnx_function *f, onnx_run *r, ct_value inputs) {
    if (!run_begin(r, f->model, f->stays) || !check_support(f)) return false;
    for (size_t i = 0; i < ct_length(inputs); i++) {
        const onnx_value *v = onnx_find(f->model, ct_dict_key(inputs, i));
        if (v) run_set(r, v, ct_at(inputs, i));
    }
    return !ct_failed(f->model->ct);
}

static bool run_stages(const onnx_function *f, onnx_run *r, onnx_stage first, onnx_stage last) {
    const onnx_graph *g = f->model->graph;
    for (size_t i = 0; i < g->node_count; i++) {
        onnx_stage stage = f->stages[g->nodes[i]->index];
        if (stage >= first && stage <= last && !run_node(r, g->nodes[i])) return false;
    }
    return true;
}

static ct_value outputs_of(const onnx_function *f, const onnx_run *r) {
    ct_context *ct = f->model->ct;
    const char **names = ct_alloc(ct, f->output_count, sizeof *names);
    ct_value *items = ct_alloc(ct, f->output_count, sizeof *items);
    for (size_t i = 0; names && items && i < f->output_count; i++) {
        names[i] = f->outputs[i]->name;
        items[i] = run_get(r, f->outputs[i]);
    }
    ct_value outputs = ct_dict(ct, names, items, f->output_count);
    ct_free(ct, names);
    ct_free(ct, items);
    return outputs;
}

static bool comes_from(const onnx_function *f, const onnx_value *v, onnx_stage stage) {
    return v && v->producer && f->stages[v->producer->index] == stage;
}

static bool is_handed_over(const onnx_function *f, const onnx_value *v) {
    return f->stays[v->index] && comes_from(f, v, STAGE_COMPILED);
}

/* The tuple of what the first stage hands to the second. */
static ct_value handover(const onnx_function *f, const onnx_run *r) {
    const onnx_model *m = f->model;
    ct_value *items = ct_alloc(m->ct, m->value_count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; items && i < m->value_count; i++)
        if (is_handed_over(f, m->values[i])) items[count++] = run_get(r, m->values[i]);
    ct_value all = ct_tuple(m->ct, items, count);
    ct_free(m->ct, items);
    return all;
}

/* That, or the outputs if there is no second stage. */
static ct_value first_results(const onnx_function *f, const onnx_run *r) {
    return f->eager.count ? handover(f, r) : outputs_of(f, r);
}

/* As the stages are now. */
static ct_value first_stage(const ct_value *args, void *user) {
    const onnx_function *f = user;
    onnx_run r;
    bool ok = start(f, &r, args[0]) && run_stages(f, &r, STAGE_COMPILED, STAGE_COMPILED);
    ct_value results = ok ? first_results(f, &r) : CT_NONE;
    run_end(&r);
    return results;
}

/* Runs all nodes, or those of the second stage if the first has handed something over. */
static ct_value finish(const onnx_function *f, ct_value inputs, ct_value handed) {
    const onnx_model *m = f->model;
    onnx_run r;
    bool ok = start(f, &r, inputs);
    for (size_t i = 0, next = 0; ok && handed.context && i < m->value_count; i++)
        if (is_handed_over(f, m->values[i])) run_set(&r, m->values[i], ct_at(handed, next++));
    ok = ok && run_stages(f, &r, handed.context ? STAGE_EAGER : STAGE_COMPILED, STAGE_EAGER);
    ct_value outputs = ok ? outputs_of(f, &r) : CT_NONE;
    run_end(&r);
    return outputs;
}

static bool follows_eager_node(const onnx_function *f, const onnx_node *node) {
    for (size_t i = 0; i < read_count(node); i++)
        if (comes_from(f, node->inputs[i], STAGE_EAGER)) return true;
    return false;
}

static void move_node(onnx_function *f, const onnx_node *node) {
    f->stages[node->index] = STAGE_EAGER;
    f->has_moved_nodes = true;
    for (size_t i = 0; i < read_count(node); i++)
        if (comes_from(f, node->inputs[i], STAGE_COMPILED)) f->stays[node->inputs[i]->index] = true;
}

/* Fails only with an error that a second stage does not mend. */
static bool trace_or_move(onnx_function *f, onnx_run *r, const onnx_node *node) {
    if (!follows_eager_node(f, node)) {
        size_t retries = r->retries;
        if (run_node(r, node)) return true;
        if (!r->needs_data) return false;
        ct_clear_error(f->model->ct);
        ct_onnx_note note = {node->proto->op_type, node->name, r->needs_data, 1};
        if (!onnx_add_note(f->model, &f->eager, note)) return false;
        r->needs_data = NULL, r->retries = retries;
    }
    move_node(f, node);
    return true;
}

/* As first_stage, but it moves the nodes that cannot be traced. It then fails, since it has dropped
 * values that those read. */
static ct_value settle_first_stage(const ct_value *args, void *user) {
    onnx_function *f = user;
    const onnx_graph *g = f->model->graph;
    onnx_run r;
    bool ok = start(f, &r, args[0]);
    for (size_t i = 0; ok && i < g->node_count; i++)
        ok = f->stages[g->nodes[i]->index] != STAGE_COMPILED || trace_or_move(f, &r, g->nodes[i]);
    ct_value results = ok && !f->has_moved_nodes
                           ? first_results(f, &r)
                           : ct_fail(f->model->ct, CT_ERROR_INTERNAL, "the stages have changed");
    run_end(&r);
    return results;
}

static ct_function jit_stage(onnx_function *f, ct_callback stage, void (*destroy)(void *)) {
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    o.name = "the model";
    o.destroy = destroy;
    return ct_jit(ct_function_new(f->model->ct, 1, stage, f, &o));
}

/* `use` is ct_call or ct_compile. */
static ct_value use_first_stage(onnx_function *f, ct_value inputs,
                                ct_value (*use)(ct_function, const ct_value *, size_t)) {
    ct_context *ct = f->model->ct;
    for (;; ct_clear_error(ct)) {
        if (!f->compiled.context) {
            ct_function kept = ct_keep(jit_stage(f, settle_first_stage, NULL));
            if (ct_failed(ct)) return kept;
            f->compiled = kept;
        }
        f->has_moved_nodes = false;
        ct_value result = use(f->compiled, &inputs, 1);
        if (!f->has_moved_nodes) return result;
        ct_drop(f->compiled);
        f->compiled = CT_NONE;
        /* The next trace would meet any other error again. */
        if (ct_error_code(ct) == CT_ERROR_MEMORY) return result;
    }
}

ct_value onnx_function_call(onnx_function *f, ct_value inputs) {
    if (ct_tracing(f->model->ct) || f->model->options.eager) return finish(f, inputs, CT_NONE);
    ct_value result = use_first_stage(f, inputs, ct_call);
    return f->eager.count ? finish(f, inputs, result) : result;
}

ct_function onnx_function_compile(onnx_function *f, ct_value inputs) {
    use_first_stage(f, inputs, ct_compile);
    f->references++; /* The caller's handle may outlive the model's. */
    return jit_stage(f, first_stage, onnx_function_release);
}
