#include "passes/spread.h"

#include "ops/blocks.h"

/* It bounds the recursion. What lies deeper is made in full. */
enum { DEEPEST_SPREAD = 64 };

row_weighting weighting_of(const op_def *op) {
    if (op == &op_mul) return WEIGHTED_BY_MUL;
    return op == &op_mul_zero ? WEIGHTED_BY_MUL_ZERO : UNWEIGHTED;
}

/* How many of the value's axes come before a row's, when it is broadcast against `s`. */
static int own_axis(const ir_value *value, const shape *s, int axis) {
    return (int)max_i64(0, axis - (s->rank - value->type.shape.rank));
}

static int64_t own_width(const ir_value *value, const shape *s, int axis) {
    const shape *own = &value->type.shape;
    return shape_product(own, own_axis(value, s, axis), own->rank);
}

static shape first_axes(const shape *s, int count) {
    shape first = {count, {0}};
    for (int i = 0; i < count; i++) first.dims[i] = s->dims[i];
    return first;
}

/* Broadcasts a list with an element for each row of `like` to the rows of `s`. */
static ir_value *repeat_list(ir_builder at, ir_value *elements, const ir_value *like,
                             const shape *s, int axis) {
    shape own = first_axes(&like->type.shape, own_axis(like, s, axis)), all = first_axes(s, axis);
    if (shape_count(&own) != shape_count(&all)) {
        elements = emit_reshape(at, elements, own);
        elements = ir_emit(at, &op_broadcast, &elements, &(shape_attrs){all});
    }
    return emit_reshape(at, elements, (shape){1, {shape_count(&all)}});
}

bool is_one_for_each_row(const ir_value *value, const shape *s, int axis) {
    return own_width(value, s, axis) == 1;
}

ir_value *emit_row_list(ir_builder at, ir_value *value, const shape *s, int axis) {
    return repeat_list(at, value, value, s, axis);
}

/* In what follows, a source is a matrix. */
typedef struct rows_in {
    ir_value *value;
    int axis; /* The first within a row. */
    int depth;
} rows_in;

static spread spread_rows(ir_builder at, rows_in r);

static const shape *shape_of(rows_in r) { return &r.value->type.shape; }
static int64_t count_of(rows_in r) { return shape_product(shape_of(r), 0, r.axis); }
static int64_t width_of(rows_in r) { return type_count(&r.value->type) / count_of(r); }

static ir_value *as_matrix(ir_builder at, ir_value *value, int64_t width) {
    return emit_reshape(at, value, (shape){2, {type_count(&value->type) / width, width}});
}

static spread in_full(ir_builder at, rows_in r) {
    return (spread){as_matrix(at, r.value, width_of(r)),
                    .origins = ir_emit(at, &op_iota, NULL, &(shape_attrs){{1, {count_of(r)}}})};
}

static bool has_whole_rows(const ir_value *operand, rows_in r) {
    return own_width(operand, shape_of(r), r.axis) == width_of(r);
}

/* Of an operand that has whole rows, and is broadcast to `r`. */
static spread spread_operand(ir_builder at, ir_value *operand, rows_in r) {
    const shape *s = shape_of(r);
    spread inner = spread_rows(at, (rows_in){operand, own_axis(operand, s, r.axis), r.depth + 1});
    inner.origins = repeat_list(at, inner.origins, operand, s, r.axis);
    if (inner.weights) inner.weights = repeat_list(at, inner.weights, operand, s, r.axis);
    return inner;
}

static spread spread_reshape(ir_builder at, rows_in r) {
    ir_value *operand = r.value->node->inputs[0];
    int axis = row_axes(&operand->type.shape, count_of(r));
    return axis ? spread_rows(at, (rows_in){operand, axis, r.depth + 1}) : in_full(at, r);
}

/* Work on a source must not cost more than that on its rows. And a variable is left to its lookup,
 * since it may be cached, or be the one that is updated. */
static bool can_be_source(const ir_value *value, rows_in r) {
    while (value->node && value->node->op->flags & OP_ALIAS) value = value->node->inputs[0];
    return value->node && value->node->op != &op_read &&
           type_count(&value->type) <= type_count(&r.value->type);
}

static spread spread_take(ir_builder at, rows_in r) {
    const ir_node *node = r.value->node;
    const index_attrs *index = node->attrs;
    ir_value *source = node->inputs[0], *origins = node->inputs[1];
    if (index->axis || origins->type.shape.rank != r.axis || !can_be_source(source, r))
        return in_full(at, r);
    origins = emit_reshape(at, origins, (shape){1, {count_of(r)}});
    return (spread){as_matrix(at, source, width_of(r)),
                    .origins = emit_checked(at, origins, index->size)};
}

static ir_value *join(ir_builder at, ir_value *a, ir_value *b) {
    return ir_emit(at, &op_concat, (ir_value *[]){a, b}, &(concat_attrs){0});
}

static ir_value *weights_or_ones(ir_builder at, spread s) {
    if (s.weights || !s.origins) return s.weights;
    ir_value *one = emit_scalar(at, s.source->type.dtype, 1);
    return ir_emit(at, &op_broadcast, &one, &(shape_attrs){s.origins->type.shape});
}

static spread spread_concat(ir_builder at, rows_in r) {
    const ir_node *node = r.value->node;
    if (((const concat_attrs *)node->attrs)->axis || !r.axis) return in_full(at, r);
    spread a = spread_rows(at, (rows_in){node->inputs[0], r.axis, r.depth + 1});
    spread b = spread_rows(at, (rows_in){node->inputs[1], r.axis, r.depth + 1});
    if (!a.source || !b.source || (a.weights && b.weights && a.weighting != b.weighting))
        return in_full(at, r);
    ir_value *skipped = emit_scalar(at, CT_I64, (double)a.source->type.shape.dims[0]);
    spread both = {join(at, a.source, b.source),
                   join(at, a.origins, ir_emit2(at, &op_add, b.origins, skipped)),
                   .weighting = a.weights ? a.weighting : b.weighting};
    if (both.weighting != UNWEIGHTED)
        both.weights = join(at, weights_or_ones(at, a), weights_or_ones(at, b));
    return both;
}

/* The one input that has more than a single element, or -1. */
static int varying_input(const ir_node *node) {
    int found = -1;
    for (int i = 0; i < node->input_count; i++) {
        if (type_count(&node->inputs[i]->type) == 1) continue;
        if (found >= 0) return -1;
        found = i;
    }
    return found;
}

/* What treats every row alike, such as clipping's factor, is done to the source. */
static spread spread_uniform(ir_builder at, rows_in r, int varying) {
    const ir_node *node = r.value->node;
    spread s = spread_operand(at, node->inputs[varying], r);
    if (s.weights) return in_full(at, r);
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = i == varying ? s.source : emit_reshape(at, node->inputs[i], (shape){0});
    s.source = ir_emit(at, node->op, inputs, node->attrs);
    return s;
}

static spread spread_product(ir_builder at, rows_in r) {
    const ir_node *node = r.value->node;
    int first = node->op == &op_mul && !is_one_for_each_row(node->inputs[1], shape_of(r), r.axis);
    ir_value *rows = node->inputs[first], *weights = node->inputs[!first];
    if (!is_one_for_each_row(weights, shape_of(r), r.axis)) return in_full(at, r);
    spread s = spread_operand(at, rows, r);
    if (s.weights) return in_full(at, r);
    return (spread){s.source, s.origins, emit_row_list(at, weights, shape_of(r), r.axis),
                    weighting_of(node->op)};
}

static spread spread_rows(ir_builder at, rows_in r) {
    const ir_node *node = r.value->node;
    if (!node || r.depth == DEEPEST_SPREAD || ir_has_empty_input(node)) return in_full(at, r);
    if (node->op == &op_reshape) return spread_reshape(at, r);
    if (node->op == &op_take) return spread_take(at, r);
    if (node->op == &op_concat) return spread_concat(at, r);
    if (node->op == &op_broadcast && has_whole_rows(node->inputs[0], r))
        return spread_operand(at, node->inputs[0], r);
    if (node->op->flags & OP_ELEMENTWISE && varying_input(node) >= 0)
        return spread_uniform(at, r, varying_input(node));
    return weighting_of(node->op) == UNWEIGHTED ? in_full(at, r) : spread_product(at, r);
}

spread spread_of(ir_builder at, ir_value *rows) {
    spread s = spread_rows(at, (rows_in){rows, 1, 0});
    if (failed(ir_error(at.region->module))) return (spread){0};
    s.source =
        emit_reshape(at, s.source, with_rows(&rows->type, s.source->type.shape.dims[0]).shape);
    return s;
}

ir_value *emit_pooled_take(ir_builder at, spread terms, ir_value *bags, int64_t sums) {
    if (failed(ir_error(at.region->module))) return NULL;
    pooled_take_attrs attrs = {{0, terms.source->type.shape.dims[0]}, terms.weighting, bags};
    ir_type type = with_rows(&terms.source->type, sums);
    ir_node *node = ir_add_node(at, &op_pooled_take, &attrs, 0, 0);
    bool ok = node && ir_add_input(node, terms.source) && ir_add_input(node, terms.origins) &&
              (!bags || ir_add_input(node, bags)) &&
              (!terms.weights || ir_add_input(node, terms.weights));
    return ok ? ir_add_output(node, &type) : NULL;
}
