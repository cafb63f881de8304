/* Cheaper forms of convolutions and pools. This runs before differentiation, so their gradients are
 * cheaper too, and after cancel_transposes, which takes away what stands between them. */
#include "ops/window.h"
#include "passes/axis_order.h"
#include "passes/pass.h"
#include "rewrite/rule.h"

/* The transpose is that of a channels-first model's input. */
static ir_value *join_padding(match *m) {
    const ir_node *turn = bound_node(m, "turn");
    const pad_attrs *pad = bound_node(m, "padded")->attrs;
    window_attrs w = *(const window_attrs *)m->root->attrs;
    shape order =
        turn ? ((const transpose_attrs *)turn->attrs)->order : natural_order(w.image.rank);
    ir_value *inputs[] = {bound(m, "x"), bound(m, "w")};
    int i = 0;
    while (i < w.size.rank && order.dims[1 + i] != pad->axis) i++;
    if (i == w.size.rank || !type_count(&inputs[0]->type)) return NULL;
    w.image.dims[1 + i] -= pad->before + pad->after;
    w.pad_before.dims[i] += pad->before;
    w.pad_after.dims[i] += pad->after;
    if (w.pad_before.dims[i] > LARGEST_WINDOW_NUMBER || w.pad_after.dims[i] > LARGEST_WINDOW_NUMBER)
        return NULL;
    if (turn) inputs[0] = ir_emit(m->at, &op_transpose, inputs, turn->attrs);
    return ir_emit(m->at, &op_conv, inputs, &w);
}

static bool is_pointwise(const match *m) {
    const window_attrs *w = m->root->attrs;
    for (int i = 0; i < w->size.rank; i++)
        if (w->size.dims[i] > 1 || w->stride.dims[i] > 1 || w->pad_before.dims[i] ||
            w->pad_after.dims[i])
            return false;
    return w->groups == 1;
}

/* Weights that are stored with their output channels first are read as they are. */
static ir_value *as_product(match *m) {
    ir_value *x = bound(m, "x"), *w = bound(m, "w");
    const shape *y = &m->root->outputs[0]->type.shape;
    int64_t in = channels_of(&x->type.shape), out = channels_of(y);
    const ir_node *turn = ir_made_by(w, &op_transpose);
    const shape *order = turn ? &((const transpose_attrs *)turn->attrs)->order : NULL;
    bool transposed = turn && order->dims[y->rank - 1] < order->dims[y->rank - 2];
    ir_value *factors[] = {
        emit_reshape(m->at, x, (shape){2, {shape_product(y, 0, y->rank - 1), in}}),
        transposed ? emit_reshape(m->at, turn->inputs[0], (shape){2, {out, in}})
                   : emit_reshape(m->at, w, (shape){2, {in, out}}),
    };
    matmul_attrs attrs = {.transpose_b = transposed};
    return emit_reshape(m->at, ir_emit(m->at, &op_matmul, factors, &attrs), *y);
}

/* A few results from each channel would leave most of a vector idle. */
static bool multiplies_channels(const match *m) {
    enum { MOST_COPIES = 4 };
    int64_t in = channels_of(&bound(m, "x")->type.shape),
            out = channels_of(&bound(m, "w")->type.shape);
    return ((const window_attrs *)m->root->attrs)->groups == in && in > 1 && out > in &&
           out <= MOST_COPIES * in;
}

static ir_value *repeat_channels(match *m) {
    ir_value *x = bound(m, "x"), *w = bound(m, "w");
    window_attrs wide = *(const window_attrs *)m->root->attrs;
    int64_t count = type_count(&x->type), copies = channels_of(&w->type.shape) / wide.groups;
    wide.image.dims[wide.image.rank - 1] = wide.groups *= copies;
    x = emit_reshape(m->at, x, (shape){2, {count, 1}});
    x = ir_emit(m->at, &op_broadcast, &x, &(shape_attrs){{2, {count, copies}}});
    return ir_emit(m->at, &op_conv, (ir_value *[]){emit_reshape(m->at, x, wide.image), w}, &wide);
}

/* The winner differs only where all are cut to 0, and then no gradient passes either way. */
static ir_value *relu_after_pool(match *m) {
    if (is_needed_elsewhere(m, "active")) return NULL;
    ir_value *pooled = ir_emit(m->at, m->root->op, (ir_value *[]){bound(m, "x")}, m->root->attrs);
    return ir_emit(m->at, &op_relu, &pooled, NULL);
}

static const rule window_rules[] = {
    {"padded-conv", "(conv (| padded:(pad x) turn:(transpose @padded)) w)", .build = join_padding},
    {"pointwise-conv", "(conv x w)", .guard = is_pointwise, .build = as_product},
    {"channel-multiplier", "(conv x w)", .guard = multiplies_channels, .build = repeat_channels},
    {"pooled-relu", "(max_pool active:(relu x))", .build = relu_after_pool},
    {0},
};

static const rule_set rules = {.tables = (const rule *const[]){window_rules, NULL}};

const pass pass_simplify_windows = {.name = "simplify_windows", .rules = &rules};
