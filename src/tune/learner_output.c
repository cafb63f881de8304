/* Which value of a model is its prediction, and what the graph does on the way there. */
#include "tune/learner_state.h"

#include "onnx/inputs.h"

/* These change at most the shape and the type of their first input. */
#define RESHAPING "Identity Cast Reshape Flatten Squeeze Unsqueeze"
#define ENDINGS "Softmax LogSoftmax Sigmoid"

int64_t integer_attribute(const onnx_node *node, const char *name) {
    const onnx_attribute *a = find_attribute(node, name);
    return a ? a->proto->i : 0;
}

/* A node that was refused may lack its inputs. */
static const onnx_node *producer_among(const onnx_value *v, const char *ops) {
    return v->producer && v->producer->op && is_op(v->producer, ops) ? v->producer : NULL;
}

static const onnx_value *before(const onnx_value *v, const char *ops) {
    while (producer_among(v, ops) && !is_held(v)) v = v->producer->inputs[0];
    return v;
}

const onnx_value *weight_behind(const onnx_value *v, bool *transposed) {
    *transposed = false;
    for (; !is_held(v) && producer_among(v, "Identity Cast Transpose");
         v = v->producer->inputs[0]) {
        const onnx_attribute *order = find_attribute(v->producer, "perm");
        if (is_op(v->producer, "Transpose"))
            *transposed ^= !order || (order->proto->n_ints && order->proto->ints[0]);
    }
    *transposed ^= v->transposed;
    return v->held.context ? v : NULL;
}

static bool is_weight(const onnx_value *v) {
    bool transposed;
    return weight_behind(producer_among(v, "DequantizeLinear") ? v->producer->inputs[0] : v,
                         &transposed);
}

linear_layer last_layer(const onnx_value *v) {
    v = before(v, RESHAPING " " ENDINGS);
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

bool is_channels_first(const onnx_value *v, int64_t rank) {
    while (rank > 2 && v && v->producer && v->producer->input_count) {
        const onnx_node *node = v->producer;
        if (ct_name_matches("*Conv*|*Pool|BatchNormalization|InstanceNormalization",
                            node->proto->op_type))
            return true;
        if (ct_name_matches("*MatMul*|*LayerNormalization|Gather", node->proto->op_type))
            return false;
        if (is_op(node, "Softmax LogSoftmax") && node->version >= 13)
            return integer_attribute(node, "axis") == 1;
        const onnx_attribute *order = find_attribute(node, "perm");
        if (order && order->proto->n_ints == (size_t)rank && order->proto->ints[1] == rank - 1)
            return rank > 3;
        if (order) return false;
        if (is_op(node, "Reshape")) break;
        v = node->inputs[node->input_count > 1 && node->inputs[0] && is_weight(node->inputs[0])];
    }
    return rank > 3;
}

/* How likely an output is to be the prediction. 0 if it cannot be. */
static int likelihood(const ct_onnx_port *port) {
    bool is_tensor = port->dtype || ct_name_matches("?*", port->type);
    if (!is_tensor || ct_name_matches("present*|past*|*cache*", port->name)) return 0;
    if (port->dtype && !ct_dtype_is_float(port->dtype)) return 1;
    if (ct_name_matches("logits", port->name)) return 5;
    if (ct_name_matches("*logit*|*prob*|*score*|*pred*", port->name)) return 4;
    return ct_name_matches("*loss*", port->name) ? 2 : 3;
}

static onnx_value *likeliest_output(const learner_state *s) {
    /* Integers can only be written out as they are. */
    int least = s->loss == CT_LOSS_STORED ? 1 : 2, best = 0;
    const char *name = NULL;
    onnx_listing all = {0};
    const ct_onnx_port *port;
    for (size_t i = 0; (port = ct_onnx_output(s->task->model, i)); i++) {
        int own = likelihood(port);
        if (own >= least) onnx_list(&all, "\"%s\"", port->name);
        if (own >= least && own > best) best = own, name = port->name;
    }
    if (!name)
        refuse(s, "none of its outputs holds scores or values; name an inner one with --output");
    if (all.count > 1)
        task_note(s->task, "Of the outputs %s, \"%s\" is used; --output chooses another.",
                  onnx_listing_text(&all), name);
    return name ? onnx_find(s->model, name) : NULL;
}

onnx_value *choose_output(const learner_state *s) {
    const char *name = s->task->options.output;
    if (!name) name = json_string_value(json_object_get(s->task->stored, "output"));
    if (!name) return likeliest_output(s);
    onnx_value *v = onnx_find(s->model, name);
    if (!v)
        refuse(s, "it has no value \"%s\" for --output; `cotan inspect --values` lists them", name);
    return v;
}

bool use_output(learner_state *s, onnx_value *output) {
    const onnx_node *last = producer_among(before(output, RESHAPING), ENDINGS);
    int64_t implied = is_op(last, "Sigmoid") ? CT_LOSS_BCE : CT_LOSS_CROSS_ENTROPY;
    if (last && s->loss == CT_LOSS_STORED) s->loss = implied;
    int64_t own = s->loss == CT_LOSS_CAUSAL_LM ? CT_LOSS_CROSS_ENTROPY : s->loss;
    s->ending = own == implied ? last : NULL;
    if (s->function) onnx_function_release(s->function);
    s->function = onnx_function_new(s->model, &output, 1);
    return s->function;
}
