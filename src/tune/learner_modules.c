/* Exporters make up names such as "onnx::MatMul_123" and "val_12" for the weights that they have
 * transposed or folded, but leave other traces of the modules that held them. */
#include "tune/learner_state.h"

#include <string.h>

/* NULL if the name has another end. */
static const char *without_suffix(onnx_model *m, const char *name, const char *suffix) {
    size_t length = strlen(name), end = strlen(suffix);
    if (length <= end || strcmp(name + length - end, suffix) != 0) return NULL;
    return onnx_text(m, "%.*s", (int)(length - end), name);
}

static const char *from_notes(const learner_state *s, const onnx_node *node) {
    const torch_tensor *meant = torch_operand(&s->notes, node->proto, 1);
    return meant ? without_suffix(s->model, meant->name, ".weight") : NULL;
}

static const char *from_bias(onnx_model *m, const onnx_node *node) {
    const onnx_value *product = node->output_count ? node->outputs[0] : NULL;
    const onnx_node *sum = product ? product->last_reader : NULL;
    if (!is_op(node, "MatMul") || !sum || !sum->op || !is_op(sum, "Add")) return NULL;
    return without_suffix(m, sum->inputs[sum->inputs[0] == product]->name, ".bias");
}

/* "/layer1/layer1.0/conv/Conv" gives "layer1.0.conv": an item of a list repeats the list's name. */
static const char *from_node_name(onnx_model *m, const char *name) {
    const char *path = "";
    if (*name++ != '/') return NULL;
    for (const char *end; path && (end = strchr(name, '/')); name = end + 1) {
        size_t length = (size_t)(end - name);
        if (strncmp(name, end + 1, length) != 0 || end[1 + length] != '.')
            path = onnx_text(m, "%s%s%.*s", path, *path ? "." : "", (int)length, name);
    }
    return path && *path ? path : NULL;
}

const char *module_of(const learner_state *s, const onnx_node *node) {
    const onnx_value *stored = weight_behind(node->inputs[1], NULL);
    const char *weight = (stored ? stored : node->inputs[1])->name;
    const char *path = without_suffix(s->model, weight, ".weight");
    if (!path) path = from_notes(s, node);
    if (!path) path = from_bias(s->model, node);
    if (!path) path = from_node_name(s->model, node->name);
    return path ? path : weight;
}
