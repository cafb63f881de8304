/* Works out where the operands of an attention node lie in its buffers. */
#include "ops/attention.h"

_Static_assert(MAX_HEAD_AXES == MAX_RANK - 2, "any tensor may be a stack of heads");

typedef struct place {
    int buffer;
    layout layout;
    double factor;
} place;

static int position_in(const list *values, const ir_value *value) {
    for (int i = 0; i < values->count; i++)
        if (values->items[i] == value) return i;
    return -1;
}

static place dense(int buffer, const ir_value *value) {
    return (place){buffer, layout_dense(&value->type.shape), 1};
}

static double factor_of(const ir_node *product) {
    const literal *l = literal_of(product->inputs[1]);
    return load_real(l->type.dtype, l->data, 0);
}

/* These two take a value of a fused node's region. */
static place source_of(const ir_value *value) {
    const ir_node *node = value->node;
    if (!node) return dense(position_in(&value->param_of->params, value), value);
    place s = source_of(node->inputs[0]);
    if (node->op->view)
        node->op->view(node->attrs, &node->inputs[0]->type.shape, &s.layout);
    else
        s.factor = factor_of(node);
    return s;
}

static const ir_node *user_of(const ir_value *value) {
    for (const ir_node *node = value->node->next; node; node = node->next)
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] == value) return node;
    return NULL;
}

static place destination_of(const ir_value *value) {
    const ir_region *body = ir_home(value);
    int result = position_in(&body->results, value);
    if (result >= 0) return dense(body->params.count + result, value);
    const ir_node *user = user_of(value);
    if (!user) return (place){.buffer = -1};

    place s = destination_of(user->outputs[0]);
    layout after = s.layout;
    if (user->op == &op_transpose) {
        const shape *order = &((const transpose_attrs *)user->attrs)->order;
        for (int i = 0; i < order->rank; i++) s.layout.strides[order->dims[i]] = after.strides[i];
    } else if (user->op == &op_mul) {
        s.factor = factor_of(user);
    } else {
        int64_t axis = ((const concat_attrs *)user->attrs)->axis;
        for (ir_value *const *part = user->inputs; *part != value; part++)
            s.layout.offset += (*part)->type.shape.dims[axis] * after.strides[axis];
    }
    return s;
}

static place place_of(const ir_node *pass, bool fused, int operand) {
    int output = operand - pass->input_count;
    if (output >= pass->output_count) return (place){.buffer = -1};
    const ir_value *value = output < 0 ? pass->inputs[operand] : pass->outputs[output];
    if (!fused) return dense(operand, value);
    return output < 0 ? source_of(value) : destination_of(value);
}

static place place_of_mask(const ir_node *pass, bool fused, const attention_problem *p) {
    if (!p->attrs.masked) return (place){.buffer = -1};
    place s = place_of(pass, fused, ATTENTION_MASK);
    shape scores = with_last(pass->inputs[ATTENTION_Q]->type.shape, p->keys);
    s.layout = layout_broadcast(&s.layout, &pass->inputs[ATTENTION_MASK]->type.shape, &scores);
    return s;
}

static strided as_matrices(place s, int head_axes) {
    const int64_t *strides = s.layout.strides;
    strided m = {s.buffer,           s.layout.offset,        {0},
                 strides[head_axes], strides[head_axes + 1], s.factor};
    for (int i = 0; i < head_axes; i++) m.head_strides[i] = strides[i];
    return m;
}

bool attention_problem_of(const ir_node *node, attention_problem *out) {
    bool fused = node->op == &op_fused_attention;
    if (fused) node = ir_region_of(node, 0)->first;
    while (fused && node && !is_attention_pass(node)) node = node->next;
    if (!node || !is_attention_pass(node)) return false;

    const shape *q = &node->inputs[ATTENTION_Q]->type.shape;
    const shape *v = &node->inputs[ATTENTION_V]->type.shape;
    *out = (attention_problem){.attrs = *(const attention_attrs *)node->attrs,
                               .backward = node->op == &op_attention_grad,
                               .bool_mask = node->inputs[ATTENTION_MASK]->type.dtype == CT_BOOL,
                               .head_axes = q->rank - 2,
                               .head_count = shape_product(q, 0, q->rank - 2),
                               .group = from_end(v, 3) ? from_end(q, 3) / from_end(v, 3) : 1,
                               .queries = from_end(q, 2),
                               .keys = from_end(v, 2),
                               .depth = from_end(q, 1),
                               .value_depth = from_end(v, 1)};
    for (int i = 0; i < out->head_axes; i++) out->heads[i] = q->dims[i];
    for (int i = 0; i < ATTENTION_OPERANDS; i++)
        out->operands[i] = as_matrices(i == ATTENTION_MASK ? place_of_mask(node, fused, out)
                                                           : place_of(node, fused, i),
                                       out->head_axes);
    return true;
}
