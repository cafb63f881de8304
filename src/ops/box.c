#include "ops/control.h"
#include "ops/indexing.h"

static bool is_box(const ir_value *value) { return value->type.kind == TYPE_BOX; }

static bool are_data(ir_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (!is_box(values[i]) && values[i]->type.kind != TYPE_TENSOR) return false;
    return true;
}

static bool fits(const ir_node *node, bool holds, const char *form) {
    return holds || fail(ir_error(node->parent->module), CT_ERROR_ARGUMENT,
                         "%s: it must have the form %s", node->op->name, form);
}

static bool verify_pack(const ir_node *node) {
    return fits(node,
                are_data(node->inputs, node->input_count) && node->output_count == 1 &&
                    is_box(node->outputs[0]),
                "(tensors and boxes) -> box");
}

/* Each of these that makes a box may run out of memory. */
const op_def op_pack = {.name = "pack", .flags = OP_FALLIBLE, .verify = verify_pack};

static bool verify_unpack(const ir_node *node) {
    return fits(node,
                node->input_count == 1 && is_box(node->inputs[0]) &&
                    are_data(node->outputs, node->output_count),
                "(box) -> tensors and boxes");
}

const op_def op_unpack = {.name = "unpack", .flags = OP_FALLIBLE, .verify = verify_unpack};

static bool verify_add_boxes(const ir_node *node) {
    return fits(node,
                node->input_count == 2 && node->output_count == 1 && is_box(node->inputs[0]) &&
                    is_box(node->inputs[1]) && is_box(node->outputs[0]),
                "(box, box) -> box");
}

const op_def op_add_boxes = {
    .name = "add_boxes", .flags = OP_FALLIBLE | OP_COMMUTATIVE, .verify = verify_add_boxes};

static const ir_type one_bool = {.kind = TYPE_TENSOR, .dtype = CT_BOOL};

static bool verify_has_items(const ir_node *node) {
    return fits(node,
                node->input_count == 1 && node->output_count == 1 && is_box(node->inputs[0]) &&
                    type_equal(&node->outputs[0]->type, &one_bool),
                "(box) -> bool[]");
}

const op_def op_has_items = {
    .name = "has_items", .flags = OP_NO_GRADIENT, .verify = verify_has_items};

op_family box_ops = {&op_pack, &op_unpack, &op_add_boxes, &op_has_items, NULL};

static ir_value *emit(ir_builder b, const op_def *op, void **inputs, int count, ir_type type) {
    ir_value like = {.type = type};
    ir_node *node = ir_emit_declared(b, op, NULL, &(list){inputs, count, count},
                                     &(list){(void *[]){&like}, 1, 1});
    return node ? node->outputs[0] : NULL;
}

ir_value *emit_pack(ir_builder b, const list *values) {
    return emit(b, &op_pack, values->items, values->count, box_type());
}

ir_value *emit_has_items(ir_builder b, ir_value *box) {
    return emit(b, &op_has_items, (void *[]){box}, 1, one_bool);
}

ir_value *emit_zero_cotangent(ir_builder b, const ir_type *type) {
    return type->kind == TYPE_BOX ? emit_pack(b, &(list){0}) : emit_zeros(b, type);
}

ir_value *emit_cotangent_sum(ir_builder b, ir_value *x, ir_value *y) {
    if (is_box(x)) return emit(b, &op_add_boxes, (void *[]){x, y}, 2, box_type());
    if (ir_made_by(y, &op_pad))
        return ir_emit(b, &op_add_padded, (ir_value *[]){x, y->node->inputs[0]}, y->node->attrs);
    if (ir_made_by(y, &op_untake))
        return ir_emit(b, &op_add_untaken,
                       (ir_value *[]){x, y->node->inputs[1], y->node->inputs[0]}, y->node->attrs);
    return ir_emit(b, &op_add, (ir_value *[]){x, y}, NULL);
}
