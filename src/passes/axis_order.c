#include "passes/axis_order.h"

#include "ops/indexing.h"

#include <string.h>

shape natural_order(int rank) {
    shape order = {.rank = rank};
    for (int i = 0; i < rank; i++) order.dims[i] = i;
    return order;
}

bool is_natural(const shape *order) {
    shape natural = natural_order(order->rank);
    return shape_equal(order, &natural);
}

shape last_axes_swapped(int rank) {
    shape order = natural_order(rank);
    order.dims[rank - 2] = rank - 1;
    order.dims[rank - 1] = rank - 2;
    return order;
}

bool swaps_last_axes(const shape *order) {
    for (int i = 0; i < order->rank - 2; i++)
        if (order->dims[i] != i) return false;
    return order->rank >= 2 && order->dims[order->rank - 1] == order->rank - 2;
}

shape inverse_order(const shape *order) {
    shape inverse = *order;
    for (int i = 0; i < order->rank; i++) inverse.dims[order->dims[i]] = i;
    return inverse;
}

shape permuted(const shape *s, const shape *order) {
    shape result = *order;
    for (int i = 0; i < order->rank; i++) result.dims[i] = s->dims[order->dims[i]];
    return result;
}

shape transpose_between(const shape *from, const shape *to) {
    shape places = inverse_order(from), step = {0};
    for (int i = 0, missing = to->rank - from->rank; i < to->rank; i++)
        if (to->dims[i] >= missing) step.dims[step.rank++] = places.dims[to->dims[i] - missing];
    return step;
}

bool moves_elements(const shape *s, const shape *from, const shape *to) {
    shape stored = permuted(s, from), step = transpose_between(from, to);
    for (int64_t i = 0, latest = 0; i < step.rank; i++) {
        if (stored.dims[step.dims[i]] == 1) continue;
        if (step.dims[i] < latest) return true;
        latest = step.dims[i];
    }
    return false;
}

ir_value *emit_reordered(ir_builder b, ir_value *stored, const shape *from, const shape *to) {
    if (!stored || !from->rank) return stored;
    shape places = inverse_order(from), own = permuted(&stored->type.shape, &places), wanted = *to;
    for (int i = 0, missing = to->rank - own.rank; i < to->rank; i++)
        wanted.dims[i] = to->dims[i] < missing ? 1 : own.dims[to->dims[i] - missing];
    if (moves_elements(&own, from, to))
        stored =
            ir_emit(b, &op_transpose, &stored, &(transpose_attrs){transpose_between(from, to)});
    return emit_reshape(b, stored, wanted);
}

ct_tensor with_axis_at(ct_tensor x, int from, int to) {
    const ir_type *type = operand_type(x.context, x, "transpose");
    if (!type || from == to) return x;
    shape natural = natural_order(type->shape.rank), order = natural;
    for (int i = 0, next = 0; i < order.rank; i++) {
        next += next == from;
        order.dims[i] = i == to ? from : next++;
    }
    if (moves_elements(&type->shape, &natural, &order)) return ct_transpose(x, dims_of(&order));
    shape moved = permuted(&type->shape, &order);
    return ct_reshape(x, dims_of(&moved));
}

int reorderable_inputs(const ir_node *node) {
    const op_def *op = node->op;
    if (!op->infer || !node->input_count || !type_count(&node->outputs[0]->type)) return 0;
    if (op->flags & (OP_ELEMENTWISE | OP_REDUCTION | OP_ALONG_AXES)) return node->input_count;
    /* Indices from data may be out of range, and the error should name the program's own axis. */
    if (op == &op_take) return literal_of(node->inputs[1]) && node->inputs[1]->type.shape.rank == 1;
    return op == &op_transpose || op == &op_reshape;
}

/* Axes that a reshape merges or splits must lie side by side in what is stored. They stay so in the
 * result, where an axis of size 1 goes with the axis before it. */
static bool order_after_reshape(const shape *from, const shape *to, const shape *in, shape *out) {
    /* Places are counted among the stored axes that are not of size 1. */
    int places[MAX_RANK] = {0}, sources[MAX_RANK], count = 0;
    for (int i = 0; i < in->rank; i++)
        if (from->dims[in->dims[i]] > 1) places[in->dims[i]] = count++;
    int64_t consumed = 1, produced = 1;
    for (int i = 0, next = 0, place = -1; i < to->rank; i++) {
        bool starts_anew = consumed == produced;
        for (produced *= to->dims[i]; consumed < produced; consumed *= from->dims[next++]) {
            if (from->dims[next] == 1) continue;
            if (!starts_anew && places[next] != place + 1) return false;
            place = places[next];
            starts_anew = false;
        }
        sources[i] = place;
    }
    out->rank = 0;
    for (int place = -1; place < count; place++)
        for (int i = 0; i < to->rank; i++)
            if (sources[i] == place) out->dims[out->rank++] = i;
    return true;
}

bool order_after(const ir_node *node, const shape *in, shape *out) {
    if (node->op == &op_reshape)
        return order_after_reshape(&node->inputs[0]->type.shape, &node->outputs[0]->type.shape, in,
                                   out);
    *out = node->op == &op_transpose
               ? transpose_between(&((const transpose_attrs *)node->attrs)->order, in)
               : *in;
    return true;
}

/* The attribute `axis` or `axes`, or NULL. */
static const attr_field *axes_field(const op_def *op) {
    for (const attr_field *f = op->attrs ? op->attrs->fields : NULL; f && f->name; f++)
        if (strcmp(f->name, "axis") == 0 || strcmp(f->name, "axes") == 0) return f;
    return NULL;
}

static axis_set read_axes_field(const void *attrs, const attr_field *field) {
    const void *at = attr_at(attrs, field);
    if (field->kind == ATTR_AXES) return *(const axis_set *)at;
    if (field->kind == ATTR_INT) return 1U << *(const int64_t *)at;
    axis_set axes = 0;
    for (int i = 0; i < ((const shape *)at)->rank; i++) axes |= 1U << ((const shape *)at)->dims[i];
    return axes;
}

static void write_axes_field(void *attrs, const attr_field *field, axis_set axes) {
    void *at = (char *)attrs + field->offset;
    if (field->kind == ATTR_AXES) {
        *(axis_set *)at = axes;
    } else if (field->kind == ATTR_INT) {
        *(int64_t *)at = __builtin_ctz(axes);
    } else {
        for (int i = 0; axes; axes &= axes - 1) ((shape *)at)->dims[i++] = __builtin_ctz(axes);
    }
}

static axis_set stored_axes(axis_set axes, const shape *order) {
    axis_set stored = 0;
    for (int i = 0; i < order->rank; i++)
        if (has_axis(axes, (int)order->dims[i])) stored |= 1U << i;
    return stored;
}

bool are_last_axes(axis_set axes, int rank) { return axes + (axes & -axes) == 1U << rank; }

axis_set axes_of(const ir_node *node) {
    const attr_field *field = axes_field(node->op);
    return field ? read_axes_field(node->attrs, field) : 0;
}

const void *attrs_with_axes(const ir_node *node, axis_set axes) {
    const attr_field *field = axes_field(node->op);
    if (!field) return node->attrs;
    void *attrs = arena_copy(&node->parent->module->arena, node->attrs, 1, node->op->attrs->size);
    if (attrs) write_axes_field(attrs, field, axes);
    return attrs;
}

bool breaks_rows(const ir_node *node, const shape *in) {
    axis_set axes = node->op->decompose ? axes_of(node) : 0;
    return are_last_axes(axes, in->rank) && !are_last_axes(stored_axes(axes, in), in->rank);
}

ir_node *emit_in_order(ir_node *node, ir_value *const *inputs, const shape *in, const shape *out) {
    const op_def *op = node->op;
    if (op == &op_reshape)
        return ir_emit_node(ir_before(node), op, inputs,
                            &(shape_attrs){permuted(&node->outputs[0]->type.shape, out)});
    const void *attrs = attrs_with_axes(node, stored_axes(axes_of(node), in));
    return attrs ? ir_emit_node(ir_before(node), op, inputs, attrs) : NULL;
}
