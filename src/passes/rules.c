#include "passes/rules.h"

#include "core/reference.h"

#include <math.h>

/* The number in a constant of one element, or else NaN. */
static double number_in(const ir_value *value) {
    const literal *l = literal_of(value);
    return l && type_count(&l->type) == 1 ? load_real(l->type.dtype, l->data, 0) : NAN;
}

/* The operand of the `op` that makes `value`, or NULL. */
static ir_value *under(const ir_value *value, const op_def *op) {
    const ir_node *node = ir_made_by(value, op);
    return node ? node->inputs[0] : NULL;
}

static ir_value *fold_constants(ir_builder b, const ir_node *node) {
    const op_def *op = node->op;
    const ir_type *types[OP_MAX_INPUTS], *type = &node->outputs[0]->type;
    array in[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        const literal *l = literal_of(node->inputs[i]);
        if (!l) return NULL;
        types[i] = &l->type;
        in[i] = (array){&l->type, (void *)l->data};
    }
    if (op == &op_reshape) return emit_constant(b, type, in[0].data);
    if (op == &op_broadcast && type_count(type) != type_count(&node->inputs[0]->type)) return NULL;
    if (!worth_folding(op, types, type)) return NULL;

    array out = {type, arena_alloc(&b.region->module->arena, type_bytes(type), 1)};
    if (!out.data) return NULL;
    error rejected = {0}; /* Left for the run to report. */
    run_reference(&(kernel_args){op, node->attrs, in, &out, &rejected, NULL});
    return failed(&rejected) ? NULL : emit_constant(b, type, out.data);
}

/* An elementwise operator broadcasts by itself, and may then have less to compute. */
static ir_value *sink_broadcast(ir_builder b, const ir_node *node) {
    if (!(node->op->flags & OP_ELEMENTWISE)) return NULL;
    ir_value *inputs[OP_MAX_INPUTS];
    bool found = false;
    for (int i = 0; i < node->input_count; i++) {
        ir_value *narrow = under(node->inputs[i], &op_broadcast);
        inputs[i] = narrow ? narrow : node->inputs[i];
        found |= narrow != NULL;
    }
    return found ? ir_emit(b, node->op, inputs, node->attrs) : NULL;
}

/* For operators that do nothing when they leave the type as it is. */
static ir_value *unchanged_type(ir_builder b, const ir_node *node) {
    (void)b;
    return type_equal(&node->inputs[0]->type, &node->outputs[0]->type) ? node->inputs[0] : NULL;
}

/* A half comes back from f32 as it was. No other pair of casts is dropped. */
static ir_value *half_round_trip(ir_builder b, const ir_node *node) {
    (void)b;
    ir_value *x = under(node->inputs[0], &op_cast);
    bool exact = x && dtype_is_half(x->type.dtype) && node->inputs[0]->type.dtype == CT_F32;
    return exact && type_equal(&x->type, &node->outputs[0]->type) ? x : NULL;
}

/* For operators where only the last of two in a row matters. */
static ir_value *skip_inner(ir_builder b, const ir_node *node) {
    ir_value *x = under(node->inputs[0], node->op);
    return x ? ir_emit(b, node->op, &x, node->attrs) : NULL;
}

static ir_value *reshape_of_splat(ir_builder b, const ir_node *node) {
    ir_value *x = under(node->inputs[0], &op_broadcast);
    if (!x || type_count(&x->type) != 1) return NULL;
    return ir_emit(b, &op_reshape, &x, &(shape_attrs){{0}});
}

/* Leaving out axes of size 1 lets reductions that mean the same look the same. */
static ir_value *drop_unit_axes(ir_builder b, const ir_node *node) {
    if (!(node->op->flags & OP_REDUCTION)) return NULL;
    const shape *s = &node->inputs[0]->type.shape;
    reduce_attrs attrs = *(const reduce_attrs *)node->attrs;
    for (int i = 0; i < s->rank; i++)
        if (s->dims[i] == 1) attrs.axes &= ~(1U << i);
    if (!attrs.axes) return node->inputs[0];
    if (attrs_equal(node->op->attrs, &attrs, node->attrs)) return NULL;
    return ir_emit(b, node->op, node->inputs, &attrs);
}

static const shape *order_of(const ir_node *transpose) {
    return &((const transpose_attrs *)transpose->attrs)->order;
}

/* Whether a transpose leaves its first `count` axes where they are. */
static bool keeps_axes(const ir_node *transpose, int count) {
    for (int i = 0; i < count; i++)
        if (order_of(transpose)->dims[i] != i) return false;
    return true;
}

static ir_value *merge_transposes(ir_builder b, const ir_node *node) {
    transpose_attrs both = {*order_of(node)};
    if (keeps_axes(node, both.order.rank)) return node->inputs[0];
    const ir_node *inner = ir_made_by(node->inputs[0], &op_transpose);
    if (!inner) return NULL;
    for (int i = 0; i < both.order.rank; i++)
        both.order.dims[i] = order_of(inner)->dims[both.order.dims[i]];
    return ir_emit(b, &op_transpose, inner->inputs, &both);
}

static ir_value *transpose_into_matmul(ir_builder b, const ir_node *node) {
    for (int i = 0; i < 2; i++) {
        const ir_node *t = ir_made_by(node->inputs[i], &op_transpose);
        int rank = node->inputs[i]->type.shape.rank;
        if (!t || !keeps_axes(t, rank - 2) || keeps_axes(t, rank)) continue;
        /* Outside a loop it is done once, and the product inside is the faster for it. */
        if (i && t->parent != node->parent && node->parent->owner && is_loop(node->parent->owner))
            continue;
        ir_value *inputs[] = {node->inputs[0], node->inputs[1]};
        matmul_attrs attrs = *(const matmul_attrs *)node->attrs;
        inputs[i] = t->inputs[0];
        *(i ? &attrs.transpose_b : &attrs.transpose_a) ^= true;
        return ir_emit(b, &op_matmul, inputs, &attrs);
    }
    return NULL;
}

static ir_value *times_one(ir_builder b, const ir_node *node) {
    (void)b;
    if (number_in(node->inputs[1]) == 1) return node->inputs[0];
    return number_in(node->inputs[0]) == 1 ? node->inputs[1] : NULL;
}

static ir_value *times_itself(ir_builder b, const ir_node *node) {
    return node->inputs[0] == node->inputs[1] ? ir_emit(b, &op_square, node->inputs, NULL) : NULL;
}

/* The special case needs a zero on the left and something not finite on the right. */
static ir_value *plain_product(ir_builder b, const ir_node *node) {
    double left = number_in(node->inputs[0]), right = number_in(node->inputs[1]);
    bool plain = left < 0 || left > 0 || isfinite(right);
    return plain ? ir_emit(b, &op_mul, node->inputs, NULL) : NULL;
}

/* Exact, as long as the reciprocal is a normal number in every float type. */
static ir_value *over_power_of_two(ir_builder b, const ir_node *node) {
    enum { LARGEST_EXPONENT = 100 };
    double divisor = number_in(node->inputs[1]);
    int exponent = 0;
    if (!type_is_float(&node->outputs[0]->type) || fabs(frexp(divisor, &exponent)) != 0.5 ||
        exponent < -LARGEST_EXPONENT || exponent > LARGEST_EXPONENT)
        return NULL;
    return ir_emit2(b, &op_mul, node->inputs[0],
                    emit_scalar(b, node->outputs[0]->type.dtype, 1 / divisor));
}

static ir_value *double_negation(ir_builder b, const ir_node *node) {
    (void)b;
    return under(node->inputs[0], &op_neg);
}

static ir_value *add_negation(ir_builder b, const ir_node *node) {
    for (int i = 0; i < 2; i++) {
        ir_value *x = under(node->inputs[1 - i], &op_neg);
        if (x) return ir_emit2(b, &op_sub, node->inputs[i], x);
    }
    return NULL;
}

const rule simplifying_rules[] = {
    {"fold-constants", NULL, fold_constants},
    {"sink-broadcast", NULL, sink_broadcast},
    {"drop-unit-axes", NULL, drop_unit_axes},
    {"same-dtype", &op_cast, unchanged_type},
    {"half-round-trip", &op_cast, half_round_trip},
    {"whole-slice", &op_slice, unchanged_type},
    {"empty-padding", &op_pad, unchanged_type},
    {"same-shape", &op_reshape, unchanged_type},
    {"reshape-twice", &op_reshape, skip_inner},
    {"reshape-of-splat", &op_reshape, reshape_of_splat},
    {"no-broadcast", &op_broadcast, unchanged_type},
    {"broadcast-twice", &op_broadcast, skip_inner},
    {"merge-transposes", &op_transpose, merge_transposes},
    {"transpose-into-matmul", &op_matmul, transpose_into_matmul},
    {"times-one", &op_mul, times_one},
    {"times-itself", &op_mul, times_itself},
    {"plain-product", &op_mul_zero, plain_product},
    {"over-power-of-two", &op_div, over_power_of_two},
    {"double-negation", &op_neg, double_negation},
    {"add-negation", &op_add, add_negation},
    {NULL, NULL, NULL},
};
