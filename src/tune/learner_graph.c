/* Tells from a graph's nodes what layers they stand for. */
#include "tune/learner_state.h"

#define ENDINGS "Softmax LogSoftmax Sigmoid"
/* A decoder that classifies scores each token, and then takes the last one's. */
#define PICKING "Gather GatherND Slice ReduceMean GlobalAveragePool"

int64_t integer_attribute(const onnx_node *node, const char *name) {
    const onnx_attribute *a = find_attribute(node, name);
    return a ? a->proto->i : 0;
}

const onnx_node *producer_among(const onnx_value *v, const char *ops) {
    return !is_held(v) && is_op(v->producer, ops) && v->producer->op ? v->producer : NULL;
}

static const onnx_value *before(const onnx_value *v, const char *ops) {
    while (producer_among(v, ops)) v = v->producer->inputs[0];
    return v;
}

const onnx_node *ending_of(const onnx_value *v) {
    return producer_among(before(v, RESHAPING), ENDINGS);
}

/* The input's axis that a Transpose puts in this place, or -1 if it does not say. */
static int64_t source_axis(const onnx_node *node, size_t place) {
    const onnx_attribute *order = find_attribute(node, "perm");
    return order && place < order->proto->n_ints ? order->proto->ints[place] : -1;
}

const onnx_value *weight_behind(const onnx_value *v, bool *transposed) {
    bool turned = false;
    for (; producer_among(v, "Identity Cast Transpose"); v = v->producer->inputs[0])
        turned ^= is_op(v->producer, "Transpose") && source_axis(v->producer, 0) != 0;
    if (transposed) *transposed = turned != v->transposed;
    return v->held.context ? v : NULL;
}

ct_variable parameter_behind(const onnx_value *v) {
    v = v ? weight_behind(v, NULL) : NULL;
    return v && ct_kind_of(v->held) == CT_KIND_VARIABLE ? v->held : CT_NONE;
}

static bool is_weight(const onnx_value *v) {
    return v && weight_behind(before(v, "Transpose DequantizeLinear"), NULL);
}

linear_layer last_layer(const onnx_value *v) {
    v = before(v, RESHAPING " " PICKING " " ENDINGS);
    const onnx_value *bias = NULL;
    const onnx_node *sum = producer_among(v, "Add");
    if (sum) {
        bool bias_first = is_weight(sum->inputs[0]);
        bias = sum->inputs[!bias_first];
        v = sum->inputs[bias_first];
    }
    const onnx_node *product = producer_among(v, "MatMul Gemm Conv");
    if (!product || !is_weight(product->inputs[1]) || (bias && !is_weight(bias)))
        return (linear_layer){0};
    return (linear_layer){product, product->input_count > 2 ? product->inputs[2] : bias};
}

/* The nearest node that works on a certain axis tells. Failing that, images have their channels
 * first, and sequences last. */
bool is_channels_first(const onnx_value *v, int64_t rank) {
    while (rank > 2 && v && v->producer && v->producer->input_count) {
        const onnx_node *node = v->producer;
        const char *op = node->proto->op_type;
        if (cti_name_matches("*Conv*|*Pool|BatchNormalization|InstanceNormalization", op))
            return true;
        if (cti_name_matches("*MatMul*|*LayerNormalization|Gather", op)) return false;
        if (is_op(node, "Softmax LogSoftmax") && node->version >= 13)
            return integer_attribute(node, "axis") == 1;
        if (is_op(node, "Transpose")) return rank > 3 && source_axis(node, 1) == rank - 1;
        if (is_op(node, "Reshape")) break;
        v = node->inputs[node->input_count > 1 && is_weight(node->inputs[0])];
    }
    return rank > 3;
}
