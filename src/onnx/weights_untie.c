/* PyTorch's older exporter stores equal parameters once, and gives the others their names through
 * Identity nodes. Each of those is a weight of its own. */
#include "onnx/weights.h"

#include <stdlib.h>
#include <string.h>

static void find_readers(const survey *s) {
    for (size_t i = 0; i < s->model->node_count; i++) {
        const onnx_node *node = s->model->nodes[i];
        for (size_t k = 0; !is_op(node, "Identity") && k < node->input_count; k++)
            if (node->inputs[k] && !facts_of(s, node->inputs[k])->reader)
                facts_of(s, node->inputs[k])->reader = node;
    }
}

static const char *skip_call_number(const char *path) {
    size_t digits = *path == '_' ? strspn(path + 1, "0123456789") : 0;
    return digits && (path[1 + digits] == '/' || !path[1 + digits]) ? path + 1 + digits : path;
}

/* A module's second call names its nodes "/fc_1/MatMul" where the first has "/fc/MatMul". */
static bool same_module(const onnx_node *first, const onnx_node *second) {
    const char *a = first->name, *b = second->name;
    for (;; a++, b++) {
        a = skip_call_number(a);
        b = skip_call_number(b);
        if (*a != *b) return false;
        if (!*a) return true;
    }
}

/* Each call of a module leaves a transpose of its own, and those are merged like any others. */
static bool is_called_again(const survey *s, const onnx_value *source, const onnx_value *alias) {
    return is_made_up(alias->name) &&
           same_module(facts_of(s, source)->reader, facts_of(s, alias)->reader) &&
           contents_of(source->held).levels > 1;
}

/* The exporter's Identity nodes stand beside a plain use of the initializer. Other exporters read
 * a weight only through them. */
static bool is_merged(const survey *s, const onnx_node *node) {
    if (!is_op(node, "Identity") || node->input_count != 1 || node->output_count != 1) return false;
    const onnx_value *source = node->inputs[0], *alias = node->outputs[0];
    if (!source || !alias || source->producer || !source->stored || !source->held.context)
        return false;
    return ct_dtype_is_float(ct_dtype_of(source->held)) && facts_of(s, source)->reader &&
           facts_of(s, alias)->reader && !is_called_again(s, source, alias);
}

static int by_address(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)(*(Onnx__Node *const *)a), y = (uintptr_t)(*(Onnx__Node *const *)b);
    return (x > y) - (x < y);
}

void untie_merged(const survey *s) {
    const onnx_model *m = s->model;
    const onnx_graph *g = m->graph;
    find_readers(s);
    /* Those of the main graph itself: an Identity in a local function merges nothing. */
    size_t count = g->proto->n_node;
    Onnx__Node **own = (Onnx__Node **)ct_alloc(m->ct, count, sizeof(Onnx__Node *));
    if (!own) return;
    for (size_t i = 0; i < count; i++) own[i] = g->proto->node[i];
    qsort((void *)own, count, sizeof(Onnx__Node *), by_address);
    for (size_t i = 0; i < g->node_count; i++) {
        const onnx_node *node = g->nodes[i];
        if (!is_merged(s, node) || !bsearch((const void *)&node->proto, (void *)own, count,
                                            sizeof(Onnx__Node *), by_address))
            continue;
        facts_of(s, node->outputs[0])->merged_with = node->inputs[0];
        node->outputs[0]->held = ct_keep(node->inputs[0]->held);
    }
    ct_free(m->ct, (void *)own);
}
