/* LoRA: a frozen matrix W gets an update of low rank. A product with it is computed as
 * x W + scale (x A) B, so that the gradient of W is never formed. */
#include "tune/learner_state.h"

#include "onnx/inputs.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Tells the adapters' random numbers from others of the same seed. */
enum { LORA_STREAM = 0x6c6f7261, ALPHA_PER_RANK = 2 };

static bool is_in_main_graph(const onnx_node *node) {
    return node->output_count && node->outputs[0] && !node->outputs[0]->graph->owner;
}

/* Whether this input is the right side of a plain product. If so, `transposed` gets whether its
 * parameter is [outputs, inputs]. */
static bool is_right_side(const onnx_node *node, size_t input, bool *transposed) {
    if (input != 1 || !node->op || !is_op(node, "MatMul Gemm") || !is_in_main_graph(node) ||
        integer_attribute(node, "transA") || !weight_behind(node->inputs[1], transposed))
        return false;
    *transposed ^= integer_attribute(node, "transB") != 0;
    return true;
}

static bool reads(const onnx_node *node, size_t input, ct_variable matrix) {
    ct_variable own = parameter_behind(node->inputs[input]);
    return own.context && ct_same(own, matrix);
}

/* Merging changes the matrix for all that read it, such as the embedding that it is tied to. */
static bool is_only_multiplied(const onnx_model *m, const adapter *a) {
    for (size_t i = 0; i < m->node_count; i++) {
        const onnx_node *node = m->nodes[i];
        for (size_t k = 0; k < node->input_count; k++) {
            bool transposed;
            if (reads(node, k, a->matrix) && !is_op(node, "Identity Cast Transpose Shape") &&
                !(is_right_side(node, k, &transposed) && transposed == a->transposed))
                return false;
        }
    }
    return true;
}

/* As in PEFT, the last parts of a path are enough. */
static bool matches_end(const char *pattern, const char *path) {
    while (path && !cti_name_matches(pattern, path)) {
        path = strchr(path, '.');
        if (path) path++;
    }
    return path;
}

static ct_variable new_factor(const learner_state *s, const adapter *a, const char *name,
                              ct_dims shape, ct_function initialiser) {
    name = onnx_text(s->model, "%s.%s", ct_variable_name(a->matrix), name);
    ct_tensor key = ct_key_split(ct_key(s->ct, s->options->seed), LORA_STREAM);
    key = ct_key_split(key, (int64_t)a->product->index);
    return ct_keep(ct_parameter_init(name, key, ct_dtype_of(a->matrix), shape, initialiser));
}

/* B starts at 0, so that training starts from the model as it is. */
static void attach(learner_state *s, adapter found) {
    adapter *a = onnx_alloc(s->model, 1, sizeof *a);
    if (!a) return;
    *a = found;
    a->next = s->adapters, s->adapters = a;
    int64_t inputs = ct_dim(a->matrix, a->transposed), outputs = ct_dim(a->matrix, !a->transposed);
    int64_t rank = s->options->lora_rank;
    double bound = 1 / sqrt((double)inputs);
    a->a = new_factor(s, a, "lora_A", CT_DIMS(inputs, rank), ct_init_uniform(s->ct, -bound, bound));
    a->b = new_factor(s, a, "lora_B", CT_DIMS(rank, outputs), ct_init_constant(s->ct, 0));
    for (size_t i = 0; i < s->model->node_count; i++)
        if (s->function->stages[i] && is_op(s->model->nodes[i], "MatMul Gemm") &&
            s->model->nodes[i]->op && reads(s->model->nodes[i], 1, a->matrix))
            s->adapter_of[i] = a;
}

/* Fills in all but the factors, if the node's matrix could have an adapter. */
static bool is_candidate(const learner_state *s, const onnx_node *node, adapter *a) {
    if (!s->function->stages[node->index] || s->adapter_of[node->index] ||
        !is_right_side(node, 1, &a->transposed))
        return false;
    a->product = node;
    a->matrix = parameter_behind(node->inputs[1]);
    if (!a->matrix.context || rank_of(a->matrix) != 2 || !ct_is_trainable(a->matrix) ||
        cti_name_matches(s->new_head, ct_variable_name(a->matrix)))
        return false;
    a->module = module_of(s, node);
    return is_only_multiplied(s->model, a);
}

bool add_adapters(learner_state *s, const onnx_node *head) {
    const ct_tune_options *o = s->options;
    if (o->lora_rank < 0 || !(o->lora_alpha >= 0 && isfinite(o->lora_alpha)))
        return refuse(s, "--lora and --lora-alpha must be positive");
    s->lora_scale = o->lora_alpha > 0 ? o->lora_alpha / (double)o->lora_rank : ALPHA_PER_RANK;
    s->adapter_of = (const adapter **)onnx_alloc(s->model, s->model->node_count, sizeof(adapter *));
    onnx_listing passed = {0}, chosen = {0};
    for (size_t i = 0; i < s->model->graph->node_count && !ct_failed(s->ct); i++) {
        adapter a = {0};
        if (!is_candidate(s, s->model->graph->nodes[i], &a)) continue;
        bool wanted = o->lora_targets ? matches_end(o->lora_targets, a.module) ||
                                            matches_end(o->lora_targets, ct_variable_name(a.matrix))
                                      : a.product != head;
        if (wanted) attach(s, a);
        onnx_list(wanted ? &chosen : &passed, "%s", a.module);
    }
    if (!chosen.count && o->lora_targets)
        return refuse(s,
                      "--lora-targets \"%s\" matches no matrix that LoRA can adapt; those are %s",
                      o->lora_targets, onnx_listing_text(&passed));
    if (!chosen.count)
        return refuse(s, "but for its last layer, no MatMul or Gemm in it has a trainable matrix; "
                         "leave out --lora");
    task_note(s->task,
              "LoRA of rank %" PRId64 " adapts %zu of the matrices; --lora-targets chooses others.",
              o->lora_rank, chosen.count);
    return !ct_failed(s->ct);
}

ct_tensor adapter_term(const learner_state *s, const onnx_node *node, ct_tensor x) {
    const adapter *a = s->adapter_of[node->index];
    const onnx_attribute *alpha = find_attribute(node, "alpha");
    ct_tensor narrow = ct_matmul(onnx_convert(x, ct_dtype_of(a->a), node->name), a->a);
    return ct_matmul(ct_scale(narrow, s->lora_scale * (alpha ? alpha->proto->f : 1)), a->b);
}

void merge_adapters(const learner_state *s) {
    for (const adapter *a = s->adapters; a; a = a->next) {
        ct_scope scope = ct_scope_open(s->ct);
        ct_tensor update = ct_matmul(ct_scale(a->a, s->lora_scale), a->b);
        if (a->transposed) update = ct_swap_axes(update, 0, 1);
        ct_assign(a->matrix, ct_add(a->matrix, update));
        ct_scope_close(scope);
    }
}
