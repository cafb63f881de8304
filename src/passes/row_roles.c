/* What each operator does with the rows of a batch. */
#include "passes/axis_order.h"
#include "passes/rows.h"

static const row_use mixed = {ROWS_MIXED, 0};

/* The first `count` axes of what `s` gives when it is broadcast to `rank` axes. */
static shape first_axes(const shape *s, int rank, int count) {
    shape first = {count, {0}};
    for (int i = 0, missing = rank - s->rank; i < count; i++)
        first.dims[i] = i < missing ? 1 : s->dims[i - missing];
    return first;
}

/* For a node that works along the axes `along`, and broadcasts its inputs along the others. */
static row_use aligned_use(const ir_node *node, int64_t rows, axis_set along) {
    const shape *out = &node->outputs[0]->type.shape;
    int count = row_axes(out, rows);
    if (!count || along % (1U << count)) return mixed;
    shape batch = first_axes(out, out->rank, count);
    row_use use = {ROWS_KEPT, 0};
    for (int i = 0; i < node->input_count; i++) {
        shape own = first_axes(&node->inputs[i]->type.shape, out->rank, count);
        if (shape_equal(&own, &batch))
            use.cut |= 1U << i;
        else if (shape_count(&own) != 1)
            return mixed;
    }
    for (int i = 1; i < node->output_count; i++)
        if (row_axes(&node->outputs[i]->type.shape, rows) != count) return mixed;
    return use;
}

static bool sums_rows(const ir_node *node, int64_t rows) {
    const ir_type *in = &node->inputs[0]->type;
    int count = row_axes(&in->shape, rows);
    return node->op == &op_sum && type_is_float(in) && !dtype_is_half(in->dtype) && count &&
           shape_product(&node->outputs[0]->type.shape, 0, count) == 1;
}

static row_use product_use(const ir_node *node, int64_t rows) {
    const matmul_attrs *attrs = node->attrs;
    const shape *a = &node->inputs[0]->type.shape;
    if (a->rank != 2 || a->dims[0] != rows) return mixed;
    if (!attrs->transpose_a) return (row_use){ROWS_KEPT, 1};
    return attrs->transpose_b ? mixed : (row_use){ROWS_SUMMED, 3};
}

static axis_set moved_axes(const shape *order) {
    axis_set moved = 0;
    for (int i = 0; i < order->rank; i++)
        if (order->dims[i] != i) moved |= 1U << i;
    return moved;
}

row_use row_use_of(const ir_node *node, int64_t rows) {
    const op_def *op = node->op;
    if (!op->infer || op->flags & (OP_EFFECT | OP_FALLIBLE) || ir_has_empty_input(node) ||
        !type_count(&node->outputs[0]->type))
        return mixed;
    if (op == &op_matmul) return product_use(node, rows);
    if (op->flags & OP_ELEMENTWISE || op == &op_broadcast) return aligned_use(node, rows, 0);
    if (op->flags & OP_REDUCTION && sums_rows(node, rows)) return (row_use){ROWS_SUMMED, 1};
    if (op->flags & (OP_REDUCTION | OP_ALONG_AXES)) return aligned_use(node, rows, axes_of(node));
    if (op == &op_transpose)
        return aligned_use(node, rows, moved_axes(&((const transpose_attrs *)node->attrs)->order));
    bool keeps_rows = op == &op_reshape && row_axes(&node->inputs[0]->type.shape, rows) &&
                      row_axes(&node->outputs[0]->type.shape, rows);
    return keeps_rows ? (row_use){ROWS_KEPT, 1} : mixed;
}

ir_node *emit_on_block(ir_builder at, const ir_node *node, ir_value *const *inputs, int64_t rows,
                       int64_t block_rows) {
    shape_attrs resized = {block_type(&node->outputs[0]->type, rows, block_rows).shape};
    bool names_rows = node->op->attrs == op_reshape.attrs;
    return ir_emit_node(at, node->op, inputs, names_rows ? &resized : node->attrs);
}
