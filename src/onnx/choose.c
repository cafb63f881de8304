/* Finds a node's operator, and checks that the node asks for nothing that it lacks. */
#include "onnx/link.h"
#include "onnx/ops/operator.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *plain_domain(const char *domain) {
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static int64_t imported(Onnx__Opset **opsets, size_t count, const char *domain) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(plain_domain(opsets[i]->domain), domain) == 0) return opsets[i]->version;
    return 0;
}

int64_t onnx_opset(const onnx_model *m, const Onnx__Function *inside, const char *domain) {
    int64_t own = inside ? imported(inside->opset_import, inside->n_opset_import, domain) : 0;
    return own ? own : imported(m->proto->opset_import, m->proto->n_opset_import, domain);
}

const onnx_op *onnx_own_op(const Onnx__Node *node) {
    return onnx_find_op(plain_domain(node->domain), node->op_type);
}

/* Each of these gives the reason to refuse the node, or NULL. */

static const char *check_version(onnx_model *m, const onnx_op *op, int64_t version, bool standard) {
    int oldest = op->since ? op->since : standard ? ONNX_OLDEST_OPSET : 1;
    int newest = standard ? ONNX_NEWEST_OPSET : 1;
    if (version >= oldest && version <= newest) return NULL;
    return onnx_text(m, "is of opset %" PRId64 ", and Cotan has it for %d to %d", version, oldest,
                     newest);
}

static const char *check_inputs(onnx_model *m, const onnx_op *op, const onnx_node *node) {
    size_t most = strcspn(op->inputs, "*");
    for (size_t i = 0; i < most; i++)
        if (isupper(op->inputs[i]) && (i >= node->input_count || !node->inputs[i]))
            return onnx_text(m, "lacks its input %zu", i);
    if (node->input_count <= most || op->inputs[most]) return NULL;
    return onnx_text(m, "has %zu inputs, and takes at most %zu", node->input_count, most);
}

static const char *check_attributes(onnx_model *m, const onnx_op *op, const onnx_node *node) {
    for (size_t i = 0; i < node->attribute_count; i++) {
        const char *name = node->attributes[i].name;
        /* The standard leaves names that start with two underscores to tools. */
        if (strncmp(name, "__", 2) != 0 && word_position(op->attributes, name) < 0)
            return onnx_text(m, "has the unknown attribute \"%.64s\"", name);
    }
    return NULL;
}

static void store_constant(const onnx_node *node) {
    const onnx_attribute *dense = find_attribute(node, "value"),
                         *sparse = find_attribute(node, "sparse_value");
    onnx_value *v = node->output_count == 1 ? node->outputs[0] : NULL;
    if (v && dense) v->stored = dense->proto->t;
    if (v && !dense && sparse) v->sparse = sparse->proto->sparse_tensor;
}

bool onnx_choose_op(onnx_model *m, onnx_node *node, const Onnx__Function *inside) {
    const char *domain = plain_domain(node->proto->domain);
    const onnx_op *op = onnx_own_op(node->proto);
    node->version = onnx_opset(m, inside, domain);
    if (!node->version && *domain) node->version = 1;

    const char *refusal = op ? check_version(m, op, node->version, !*domain) : "is not implemented";
    if (!refusal) refusal = check_inputs(m, op, node);
    if (!refusal) refusal = check_attributes(m, op, node);
    node->refusal = refusal;
    node->op = refusal ? NULL : op;
    if (node->op && strcmp(op->name, "Constant") == 0) store_constant(node);
    return !ct_failed(m->ct);
}
