/* Operators that check other kinds of indices, and turn them into positions along a single axis. */
#include "ops/indexing.h"

#include <inttypes.h>

static const attr_schema locate_schema = {
    sizeof(locate_attrs),
    {ATTR_FIELD(locate_attrs, shape, ATTR_SHAPE), ATTR_FIELD(locate_attrs, axis, ATTR_INT)}};

static bool infer_located(const infer_args *a, ir_type *out) {
    const locate_attrs *l = a->attrs;
    ir_type whole = tensor_type(CT_I64, l->shape);
    *out = tensor_type(CT_I64, a->in[0]->shape);
    return type_check(&whole, a->op->name, a->error) && infer_integers(a, a->in[0], "indices") &&
           ((l->axis >= 0 && l->axis < l->shape.rank) ||
            infer_fail(a, "cannot index the shape %s from axis %" PRId64,
                       shape_name(&l->shape).text, l->axis));
}

static bool read_index(const kernel_args *k, int64_t position, int64_t axis, int64_t *index) {
    const shape *s = &((const locate_attrs *)k->attrs)->shape;
    *index = index_at(k->in, position);
    return (*index >= 0 && *index < s->dims[axis]) ||
           fail(k->error, CT_ERROR_INDEX,
                "index %" PRId64 " at position %" PRId64 " is out of range for axis %" PRId64
                " of the shape %s",
                *index, position, axis, shape_name(s).text);
}

static bool infer_elements(const infer_args *a, ir_type *out) {
    const locate_attrs *l = a->attrs;
    if (!infer_located(a, out)) return false;
    bool fits = out->shape.rank == l->shape.rank;
    for (int i = 0; fits && i < l->shape.rank; i++)
        fits = i == l->axis || out->shape.dims[i] <= l->shape.dims[i];
    return fits || infer_fail(a,
                              "the indices %s must have the rank of %s, and be no larger on any "
                              "axis but %" PRId64,
                              type_name(a->in[0]).text, shape_name(&l->shape).text, l->axis);
}

static void elements_reference(const kernel_args *k) {
    const locate_attrs *l = k->attrs;
    const shape *s = &k->in->type->shape;
    layout others = layout_dense(&l->shape);
    int64_t stride = others.strides[l->axis], length = s->dims[s->rank - 1], *out = k->out->data;
    others.strides[l->axis] = 0;
    for (int64_t row = 0, count = shape_count(s); row < count; row += length) {
        int64_t first = layout_offset(&others, s, row), index;
        for (int64_t i = 0; i < length; i++) {
            if (!read_index(k, row + i, l->axis, &index)) return;
            out[row + i] = first + i * others.strides[s->rank - 1] + index * stride;
        }
    }
}

/* Whether each row of the indices points only into the same row of the tensor. */
static bool keeps_rows(const ir_node *node) {
    const locate_attrs *l = node->attrs;
    return l->axis > 0 && shape_count(&l->shape) &&
           operand_shape(node, 0)->dims[0] == l->shape.dims[0];
}

/* How many positions one such row has. */
static int64_t row_length(const ir_node *node) {
    const locate_attrs *l = node->attrs;
    const shape *indices = operand_shape(node, 0);
    bool has_points = operand_shape(node, 1)->rank < indices->rank;
    return shape_product(&l->shape, 1,
                         has_points ? (int)(l->axis + indices->dims[indices->rank - 1])
                                    : l->shape.rank);
}

/* A part's positions still count from the start of the whole. */
static ir_node *adapt_rows(ir_node *part, const ir_node *whole, const shape *start) {
    ((locate_attrs *)part->attrs)->shape.dims[0] = operand_shape(part, 0)->dims[0];
    if (!start->dims[0]) return part;
    ir_builder after = {part->parent, part->next};
    ir_value *first = emit_scalar(after, CT_I64, (double)(start->dims[0] * row_length(whole)));
    return ir_emit_node(after, &op_add, (ir_value *[]){part->outputs[0], first}, NULL);
}

static void split_rows(const ir_node *node, split_rule *r) {
    if (!keeps_rows(node)) return;
    split_axis(r, 0, 0, 0);
    split_axis(r, 1, 0, 0);
    r->adapt = adapt_rows;
}

/* Each index stands for its own place, moved along one axis. */
const op_def op_locate_elements = {
    .name = "locate_elements",
    .inputs = 1,
    .flags = OP_FALLIBLE | OP_NO_GRADIENT,
    .attrs = &locate_schema,
    .infer = infer_elements,
    .reference = elements_reference,
    .split = split_rows,
};

static bool infer_points(const infer_args *a, ir_type *out) {
    const locate_attrs *l = a->attrs;
    if (!infer_located(a, out)) return false;
    shape *s = &out->shape;
    if (s->rank <= l->axis || !s->dims[s->rank - 1] ||
        s->dims[s->rank - 1] > l->shape.rank - l->axis)
        return infer_fail(
            a, "the indices %s need a last axis of 1 to %" PRId64 " coordinates in %s",
            type_name(a->in[0]).text, l->shape.rank - l->axis, shape_name(&l->shape).text);
    s->dims[--s->rank] = 0;
    for (int i = 0; i < l->axis; i++)
        if (s->dims[i] != l->shape.dims[i])
            return infer_fail(a, "the indices %s and the shape %s differ on batch axis %d",
                              type_name(a->in[0]).text, shape_name(&l->shape).text, i);
    return true;
}

static void points_reference(const kernel_args *k) {
    const locate_attrs *l = k->attrs;
    const shape *s = &k->out->type->shape;
    int64_t width = k->in->type->shape.dims[s->rank], *out = k->out->data;
    int64_t batches = shape_product(s, 0, (int)l->axis);
    int64_t points = shape_product(s, (int)l->axis, s->rank), read = 0;
    for (int64_t batch = 0; points && batch < batches; batch++) {
        for (int64_t i = 0; i < points; i++) {
            int64_t position = batch, index;
            for (int64_t axis = l->axis; axis < l->axis + width; axis++) {
                if (!read_index(k, read++, axis, &index)) return;
                position = position * l->shape.dims[axis] + index;
            }
            *out++ = position;
        }
    }
}

/* The indices' last axis holds coordinates, from `axis` on. The axes before that are a batch. */
const op_def op_locate_points = {
    .name = "locate_points",
    .inputs = 1,
    .flags = OP_FALLIBLE | OP_NO_GRADIENT,
    .attrs = &locate_schema,
    .infer = infer_points,
    .reference = points_reference,
    .split = split_rows,
};

bool stays_in_rows(const ir_value *positions, int64_t size) {
    const ir_node *node = positions->node;
    return node && (node->op == &op_locate_elements || node->op == &op_locate_points) &&
           keeps_rows(node) && size == positions->type.shape.dims[0] * row_length(node);
}

static const attr_schema range_schema = {
    sizeof(range_attrs),
    {ATTR_FIELD(range_attrs, length, ATTR_INT), ATTR_FIELD(range_attrs, size, ATTR_INT)}};

static bool infer_range(const infer_args *a, ir_type *out) {
    const range_attrs *r = a->attrs;
    *out = tensor_type(CT_I64, (shape){1, {r->length}});
    if (!dtype_is_integer(a->in[0]->dtype) || type_count(a->in[0]) != 1)
        return infer_fail(a, "the start is %s, not one integer", type_name(a->in[0]).text);
    return (r->length >= 0 && r->length <= r->size) ||
           infer_fail(a, "%" PRId64 " positions do not fit an axis of size %" PRId64, r->length,
                      r->size);
}

static void range_reference(const kernel_args *k) {
    const range_attrs *r = k->attrs;
    int64_t start = index_at(k->in, 0);
    if (start < 0 || start > r->size - r->length)
        fail(k->error, CT_ERROR_INDEX,
             "start %" PRId64 " is out of range for a slice of length %" PRId64
             " on an axis of size %" PRId64,
             start, r->length, r->size);
    else
        for (int64_t i = 0; i < r->length; i++) ((int64_t *)k->out->data)[i] = start + i;
}

const op_def op_locate_range = {
    .name = "locate_range",
    .inputs = 1,
    .flags = OP_FALLIBLE | OP_NO_GRADIENT,
    .attrs = &range_schema,
    .infer = infer_range,
    .reference = range_reference,
};

op_family locate_ops = {&op_locate_elements, &op_locate_points, &op_locate_range, NULL};

ct_tensor locate_elements(const shape *s, ct_tensor indices, int64_t axis) {
    return apply1(&op_locate_elements, indices, &(locate_attrs){*s, axis});
}

ct_tensor locate_points(const shape *s, ct_tensor indices, int64_t batch_axes) {
    return apply1(&op_locate_points, indices, &(locate_attrs){*s, batch_axes});
}

ct_tensor locate_range(int64_t size, ct_tensor start, int64_t length) {
    return apply1(&op_locate_range, start, &(range_attrs){length, size});
}
