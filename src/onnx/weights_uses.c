/* Two walks over the nodes: forwards for where values come from, backwards for how they are used.
 * Subgraphs are walked in their owners' places, so each node is seen once in each. */
#include "onnx/weights.h"

bool is_op(const onnx_node *node, const char *names) {
    return node && word_position(names, node->proto->op_type) >= 0;
}

/* An operator that Cotan lacks may do anything. */
static onnx_role role_of(const onnx_node *node, size_t index) {
    return node->op ? onnx_role_of(node->op, index) : ROLE_VALUE;
}

static unsigned source_of(const survey *s, const onnx_value *v) {
    return v ? facts_of(s, v)->source : 0;
}

/* Of the other side of a binary operator. */
static unsigned other_source(const survey *s, const onnx_node *node, size_t index) {
    return node->input_count == 2 ? source_of(s, node->inputs[1 - index]) : 0;
}

static unsigned source_of_outputs(const survey *s, const onnx_node *node) {
    if (is_op(node, "Shape Size")) return 0;
    unsigned source = 0;
    for (size_t i = 0; i < read_count(node); i++) {
        unsigned own = source_of(s, node->inputs[i]);
        source |= i < node->input_count && role_of(node, i) == ROLE_MOVED ? own : own & FROM_DATA;
        if (i < 2 && is_op(node, "Add Sub Mul Div") && own & FROM_INPUT &&
            !(other_source(s, node, i) & FROM_DATA))
            source |= own | (is_op(node, "Sub") && i == 0 ? FROM_CENTRING : 0);
    }
    if (is_op(node, "DynamicQuantizeLinear MatMulInteger ConvInteger")) source |= FROM_QUANTIZED;
    return source;
}

static void find_sources(const survey *s, const onnx_graph *g) {
    for (size_t i = 0; i < g->input_count; i++)
        facts_of(s, g->inputs[i])->source = g->owner ? FROM_DATA : FROM_DATA | FROM_INPUT;
    for (size_t i = 0; i < g->node_count; i++) {
        const onnx_node *node = g->nodes[i];
        for (size_t k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].graph) find_sources(s, node->attributes[k].graph);
        unsigned source = source_of_outputs(s, node);
        for (size_t k = 0; k < node->output_count; k++)
            if (node->outputs[k]) facts_of(s, node->outputs[k])->source = source;
    }
}

static bool is_colour(const onnx_value *v) {
    return v->held.context && ct_shape(v->held).count >= 3 && ct_count(v->held) == 3 &&
           ct_dim(v->held, -3) == 3;
}

/* A plain product or sum with an input may as well be a layer. */
static bool normalizes(const survey *s, const onnx_node *node, size_t index) {
    unsigned other = other_source(s, node, index);
    if (!(other & FROM_INPUT)) return false;
    if (is_op(node, "Sub Div")) return index == 1;
    if (!is_op(node, "Add Mul")) return false;
    return is_colour(node->inputs[index]) || (is_op(node, "Mul") && other & FROM_CENTRING);
}

/* `later` is how the node's outputs are used. */
static unsigned computed_use(const survey *s, const onnx_node *node, size_t index, unsigned later) {
    if (is_op(node, "Sin Cos")) return USE_OTHER | USE_ANGLE;
    if (is_op(node, "Softmax")) return USE_OTHER | USE_SCORES;
    if (is_op(node, "RNN GRU LSTM") && (index == 5 || index == 6)) return USE_STATE;
    if (normalizes(s, node, index)) return USE_NORMALIZER;
    if (is_op(node, "Mul") && other_source(s, node, index) & FROM_QUANTIZED) return USE_CALIBRATION;
    if (is_op(node, "Mul Div")) return USE_FACTOR | (later & (USE_SCORES | USE_ANGLE));
    if (is_op(node, "Add Sub")) return USE_TERM | (later & USE_SCORES);
    unsigned angle = is_op(node, "MatMul Einsum") ? later & USE_ANGLE : 0;
    return angle | (role_of(node, index) == ROLE_WEIGHT ? USE_WEIGHT : USE_OTHER);
}

static unsigned use_by(const survey *s, const onnx_node *node, size_t index, unsigned later) {
    switch (role_of(node, index)) {
    case ROLE_SETTING: return USE_SETTING;
    case ROLE_MASK: return USE_MASK;
    case ROLE_ROTARY: return USE_ROTARY;
    case ROLE_STATISTIC: return USE_STATISTIC;
    case ROLE_QUANTIZED: return USE_QUANTIZED;
    case ROLE_CALIBRATION: return USE_CALIBRATION;
    case ROLE_MOVED:
        if (is_op(node, "Where Trilu")) return later | USE_CHOSEN;
        return is_op(node, "Gather") ? later | USE_LOOKED_UP : later;
    default: break;
    }
    /* Arithmetic on constants is only a way to write one. */
    bool on_data = node->output_count && source_of(s, node->outputs[0]) & FROM_DATA;
    return on_data || later & USES_COMPUTED ? computed_use(s, node, index, later) : later;
}

static unsigned uses_of(const survey *s, const onnx_value *v) {
    return v && !facts_of(s, v)->merged_with ? facts_of(s, v)->uses : 0;
}

static void add_use(const survey *s, const onnx_value *v, unsigned uses) {
    if (v) facts_of(s, v)->uses |= uses;
}

static void follow_graph(const survey *s, const onnx_graph *g);

/* Returns whether the node is a loop, whose inputs are used as its body uses them. */
static bool follow_subgraph(const survey *s, const onnx_node *node, const onnx_graph *g) {
    bool loop = is_op(node, "Loop Scan");
    for (size_t i = 0; i < g->output_count; i++) {
        bool passed = is_op(node, "If") && i < node->output_count;
        add_use(s, g->outputs[i], passed ? uses_of(s, node->outputs[i]) : USE_OTHER);
    }
    follow_graph(s, g);
    if (!loop || g->input_count > node->input_count) return false;
    /* The oldest Scan has one more input at the front. */
    size_t skipped = node->input_count - g->input_count;
    for (size_t i = 0; i < g->input_count; i++)
        add_use(s, node->inputs[skipped + i], uses_of(s, g->inputs[i]));
    return true;
}

static void follow_node(const survey *s, const onnx_node *node) {
    unsigned later = 0;
    for (size_t i = 0; i < node->output_count; i++) later |= uses_of(s, node->outputs[i]);
    if (!later) return;
    bool followed = false;
    for (size_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].graph)
            followed |= follow_subgraph(s, node, node->attributes[i].graph);
    for (size_t i = 0; !followed && i < node->input_count; i++)
        if (node->inputs[i]) add_use(s, node->inputs[i], use_by(s, node, i, later));
}

static void follow_graph(const survey *s, const onnx_graph *g) {
    for (size_t i = g->node_count; i-- > 0;) follow_node(s, g->nodes[i]);
}

void find_uses(const survey *s) {
    const onnx_graph *g = s->model->graph;
    find_sources(s, g);
    for (size_t i = 0; i < g->output_count; i++) add_use(s, g->outputs[i], USE_OTHER);
    follow_graph(s, g);
}
