/* Operators that see elements in another shape or order, or make them from a shape alone. */
#include "base/util.h"
#include "ops/ops.h"

#include <inttypes.h>

static const attr_schema shape_schema = {sizeof(shape_attrs),
                                         {ATTR_FIELD(shape_attrs, shape, ATTR_SHAPE)}};

static const shape *target(const void *attrs) { return &((const shape_attrs *)attrs)->shape; }

static bool infer_reshape(const infer_args *a, ir_type *out) {
    *out = tensor_type(a->in[0]->dtype, *target(a->attrs));
    if (!type_check(out, a->op->name, a->error)) return false;
    return type_count(out) == type_count(a->in[0]) ||
           infer_fail(a, "%s has %" PRId64 " elements, but %s has %" PRId64,
                      type_name(a->in[0]).text, type_count(a->in[0]), shape_name(&out->shape).text,
                      type_count(out));
}

static void reshape_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = ct_reshape(g->dout[0], dims_of(&g->types[0]->shape));
}

static ir_node *adapt_target(ir_node *part, const ir_node *whole, const shape *start) {
    (void)whole, (void)start;
    ((shape_attrs *)part->attrs)->shape = part->outputs[0]->type.shape;
    return part;
}

/* Among axes that merge or divide, the outermost on each side are cut at the same elements. */
static void split_reshape(const ir_node *node, split_rule *r) {
    const shape *from = operand_shape(node, 0), *to = operand_shape(node, 1);
    for (int i = 0; i < from->rank; i++)
        for (int j = 0; j < to->rank; j++)
            if (shape_product(from, 0, i) == shape_product(to, 0, j) &&
                common_divisor(from->dims[i], to->dims[j]) > 1 && shape_count(from)) {
                split_axis(r, 0, i, i);
                split_axis(r, 1, j, i);
            }
    r->linear = true;
    r->adapt = adapt_target;
}

const op_def op_reshape = {
    .name = "reshape",
    .inputs = 1,
    .flags = OP_ALIAS,
    .attrs = &shape_schema,
    .infer = infer_reshape,
    .grad = reshape_grad,
    .split = split_reshape,
};

static bool infer_broadcast(const infer_args *a, ir_type *out) {
    *out = tensor_type(a->in[0]->dtype, *target(a->attrs));
    return shape_broadcasts_to(&a->in[0]->shape, &out->shape) ||
           infer_fail(a, "cannot broadcast %s to %s", type_name(a->in[0]).text,
                      shape_name(&out->shape).text);
}

static void broadcast_view(const void *attrs, const shape *in, layout *l) {
    *l = layout_broadcast(l, in, target(attrs));
}

static void broadcast_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = sum_to_shape(g->dout[0], &g->types[0]->shape);
}

static void split_broadcast(const ir_node *node, split_rule *r) {
    split_everywhere(node, r);
    r->adapt = adapt_target;
}

const op_def op_broadcast = {
    .name = "broadcast",
    .inputs = 1,
    .attrs = &shape_schema,
    .infer = infer_broadcast,
    .view = broadcast_view,
    .grad = broadcast_grad,
    .split = split_broadcast,
};

static const attr_schema transpose_schema = {sizeof(transpose_attrs),
                                             {ATTR_FIELD(transpose_attrs, order, ATTR_SHAPE)}};

static const shape *order_of(const void *attrs) { return &((const transpose_attrs *)attrs)->order; }

static bool infer_transpose(const infer_args *a, ir_type *out) {
    const shape *order = order_of(a->attrs), *in = &a->in[0]->shape;
    *out = *a->in[0];
    axis_set seen = 0;
    for (int i = 0; i < order->rank; i++) {
        if (!infer_axis(a, order->dims[i], in->rank)) return false;
        seen |= 1U << order->dims[i];
        out->shape.dims[i] = in->dims[order->dims[i]];
    }
    return (order->rank == in->rank && __builtin_popcount(seen) == in->rank) ||
           infer_fail(a, "%s does not list each axis of %s once", shape_name(order).text,
                      type_name(a->in[0]).text);
}

static void transpose_view(const void *attrs, const shape *in, layout *l) {
    layout before = *l;
    for (int i = 0; i < in->rank; i++) l->strides[i] = before.strides[order_of(attrs)->dims[i]];
}

static void transpose_grad(const grad_args *g, ct_tensor *dx) {
    const shape *order = order_of(g->attrs);
    shape inverse = *order;
    for (int i = 0; i < order->rank; i++) inverse.dims[order->dims[i]] = i;
    dx[0] = ct_transpose(g->dout[0], dims_of(&inverse));
}

static void split_transpose(const ir_node *node, split_rule *r) {
    const shape *order = order_of(node->attrs);
    for (int i = 0; i < order->rank; i++) {
        split_axis(r, 0, (int)order->dims[i], i);
        split_axis(r, 1, i, i);
    }
    r->linear = true;
}

const op_def op_transpose = {
    .name = "transpose",
    .inputs = 1,
    .attrs = &transpose_schema,
    .infer = infer_transpose,
    .view = transpose_view,
    .grad = transpose_grad,
    .split = split_transpose,
};

static bool infer_iota(const infer_args *a, ir_type *out) {
    *out = tensor_type(CT_I64, *target(a->attrs));
    return true;
}

static void iota_reference(const kernel_args *k) {
    for (int64_t i = 0, count = type_count(k->out->type); i < count; i++)
        ((int64_t *)k->out->data)[i] = i;
}

/* A part counts on from where it begins, so random draws do not depend on the split. */
static ir_node *adapt_iota(ir_node *part, const ir_node *whole, const shape *start) {
    const shape *s = target(whole->attrs);
    int64_t first = 0;
    for (int i = 0; i < s->rank; i++) first = first * s->dims[i] + start->dims[i];
    adapt_target(part, whole, start);
    if (!first) return part;
    ir_builder after = {part->parent, part->next};
    ir_value *terms[] = {part->outputs[0], emit_scalar(after, CT_I64, (double)first)};
    return ir_emit_node(after, &op_add, terms, NULL);
}

static void split_iota(const ir_node *node, split_rule *r) {
    const shape *s = target(node->attrs);
    for (int i = 0; i < s->rank && shape_product(s, 0, i) == 1; i++) split_axis(r, 0, i, i);
    r->adapt = adapt_iota;
}

const op_def op_iota = {
    .name = "iota",
    .flags = OP_NO_GRADIENT,
    .attrs = &shape_schema,
    .infer = infer_iota,
    .reference = iota_reference,
    .split = split_iota,
};

op_family shape_ops = {&op_reshape, &op_broadcast, &op_transpose, &op_iota, NULL};

ir_value *emit_zeros(ir_builder b, const ir_type *type) {
    ir_value *zero = emit_scalar(b, type->dtype, 0);
    return ir_emit(b, &op_broadcast, &zero, &(shape_attrs){type->shape});
}

ir_value *emit_reshape(ir_builder b, ir_value *value, shape s) {
    if (!value || shape_equal(&value->type.shape, &s)) return value;
    return ir_emit(b, &op_reshape, &value, &(shape_attrs){s});
}

bool is_zeros(const ir_value *value) {
    const literal *l =
        literal_of(ir_made_by(value, &op_broadcast) ? value->node->inputs[0] : value);
    return l && type_count(&l->type) == 1 && load_real(l->type.dtype, l->data, 0) == 0;
}

/* Works out the size given as -1, if there is one. Other faults are left to inference. */
static bool complete_shape(ct_context *ct, const ir_type *of, shape *s) {
    for (int i = 0; i < s->rank; i++) {
        if (s->dims[i] != -1) continue;
        ir_type rest = tensor_type(of->dtype, *s);
        rest.shape.dims[i] = 1;
        if (!type_check(&rest, "reshape", context_error(ct))) return false;
        if (!type_count(&rest) || type_count(of) % type_count(&rest))
            return fail(context_error(ct), CT_ERROR_ARGUMENT,
                        "reshape: no one size in place of -1 fits %s into %s", type_name(of).text,
                        shape_name(s).text);
        s->dims[i] = type_count(of) / type_count(&rest);
    }
    return true;
}

ct_tensor ct_reshape(ct_tensor x, ct_dims dims) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "reshape");
    shape_attrs attrs;
    if (!type || !read_list(ct, "reshape", dims, &attrs.shape) ||
        !complete_shape(ct, type, &attrs.shape))
        return poison(ct);
    return apply1(&op_reshape, x, &attrs);
}

ct_tensor ct_broadcast(ct_tensor x, ct_dims dims) {
    shape_attrs attrs;
    if (!read_list(x.context, "broadcast", dims, &attrs.shape)) return poison(x.context);
    return apply1(&op_broadcast, x, &attrs);
}

ct_tensor ct_transpose(ct_tensor x, ct_dims order) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "transpose");
    transpose_attrs attrs;
    if (!type || !read_list(ct, "transpose", order, &attrs.order)) return poison(ct);
    for (int i = 0; i < attrs.order.rank; i++)
        if (!read_axis(ct, "transpose", type, &attrs.order.dims[i])) return poison(ct);
    return apply1(&op_transpose, x, &attrs);
}

ct_tensor ct_iota(ct_context *ct, ct_dims dims) {
    shape_attrs attrs;
    if (!read_list(ct, "iota", dims, &attrs.shape)) return poison(ct);
    return apply(ct, &op_iota, NULL, &attrs);
}

ct_tensor ct_full(ct_context *ct, ct_dtype dtype, ct_dims dims, double value) {
    composite c = composite_begin(ct, "full");
    return composite_end(c, ct_broadcast(ct_scalar(ct, dtype, value), dims));
}

ct_tensor ct_zeros_like(ct_tensor like) {
    const ir_type *type = operand_type(like.context, like, "zeros_like");
    return type ? ct_full(like.context, type->dtype, dims_of(&type->shape), 0)
                : poison(like.context);
}
