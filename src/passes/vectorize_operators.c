/* Each operator on all samples at once. Flags and attributes tell most of them, and the rest are
 * listed by name. */
#include "base/util.h"
#include "ops/attention.h"
#include "ops/indexing.h"
#include "ops/marks.h"
#include "ops/window.h"
#include "passes/axis_order.h"
#include "passes/vectorize.h"

#include <string.h>

typedef struct operation {
    mapper *m;
    const ir_node *node;
    ct_tensor in[OP_MAX_INPUTS], out[OP_MAX_OUTPUTS];
    bool mapped[OP_MAX_INPUTS]; /* As the inputs came. */
} operation;

/* Sets the results, or returns false before it has added a node. */
typedef bool mapping_rule(operation *o);

/* ---- Placing the samples' axis ---- */

static shape with_axis(shape s, int axis, int64_t size) {
    memmove(s.dims + axis + 1, s.dims + axis, (size_t)(s.rank++ - axis) * sizeof *s.dims);
    s.dims[axis] = size;
    return s;
}

static ct_tensor reshaped(ct_tensor x, shape s) { return ct_reshape(x, dims_of(&s)); }

ct_tensor with_sample_rank(ct_tensor x, int rank) {
    const ir_type *type = operand_type(x.context, x, "vmap");
    if (!type || type->shape.rank > rank) return x;
    shape s = type->shape;
    while (s.rank <= rank) s = with_axis(s, 1, 1);
    return reshaped(x, s);
}

/* Makes the samples the outer part of one of their own axes. */
static ct_tensor merge_samples(ct_tensor x, int axis) {
    const ir_type *type = operand_type(x.context, x, "vmap");
    if (!type) return x;
    shape merged = type_unstacked(type).shape;
    merged.dims[axis] *= type->shape.dims[0];
    return reshaped(with_axis_at(x, 0, axis), merged);
}

/* The reverse, given the shape of one sample. */
static ct_tensor part_samples(const operation *o, ct_tensor x, const shape *sample, int axis) {
    return with_axis_at(reshaped(x, with_axis(*sample, axis, o->m->count)), axis, 0);
}

static const shape *result_shape(const operation *o) { return &o->node->outputs[0]->type.shape; }

static ct_tensor all_of(const operation *o, int input) {
    return o->mapped[input] ? o->in[input] : all_samples(o->m, o->node->inputs[input]);
}

static void repeat_shared(operation *o, int from, int to) {
    for (int i = from; i < to; i++) o->in[i] = all_of(o, i);
}

static bool apply_with(operation *o, const void *attrs) {
    if (attrs) apply_all(o->m->ct, o->node->op, o->in, attrs, o->out);
    return true;
}

/* ---- Operators that take a further axis ---- */

static bool map_unchanged(operation *o) { return apply_with(o, o->node->attrs); }

static bool map_elementwise(operation *o) {
    for (int i = 0; i < o->node->input_count; i++)
        if (o->mapped[i]) o->in[i] = with_sample_rank(o->in[i], result_shape(o)->rank);
    return map_unchanged(o);
}

static bool map_along_axes(operation *o) {
    repeat_shared(o, 0, o->node->input_count);
    return apply_with(o, attrs_with_axes(o->node, axes_of(o->node) << 1));
}

static bool map_shard(operation *o) {
    bool is_split = ((const shard_attrs *)o->node->attrs)->axis != REPLICATED;
    return is_split ? map_along_axes(o) : map_unchanged(o);
}

static bool map_depend(operation *o) {
    repeat_shared(o, 0, 1);
    return map_unchanged(o);
}

static bool map_reshape(operation *o) {
    return apply_with(o, &(shape_attrs){with_axis(*result_shape(o), 0, o->m->count)});
}

static bool map_broadcast(operation *o) {
    o->in[0] = with_sample_rank(o->in[0], result_shape(o)->rank);
    return map_reshape(o);
}

static bool map_transpose(operation *o) {
    shape order = with_axis(((const transpose_attrs *)o->node->attrs)->order, 0, -1);
    for (int i = 0; i < order.rank; i++) order.dims[i]++;
    return apply_with(o, &(transpose_attrs){order});
}

/* The matrices, their factors and their pivots broadcast to the right-hand sides. */
static bool map_lu_solve(operation *o) {
    enum { SIDES = 3 };
    bool any = o->mapped[0] || o->mapped[1] || o->mapped[2];
    int missing = result_shape(o)->rank - operand_shape(o->node, 0)->rank;
    for (int i = 0; any && i < SIDES; i++)
        o->in[i] = with_sample_rank(all_of(o, i), operand_shape(o->node, i)->rank + missing);
    repeat_shared(o, SIDES, SIDES + 1);
    return map_unchanged(o);
}

static bool map_cross_entropy(operation *o) {
    enum { WEIGHTS = 2 };
    if (o->mapped[WEIGHTS]) return false;
    repeat_shared(o, 0, WEIGHTS);
    return map_unchanged(o);
}

/* Dropout counts its draws through the whole operand. And the notes of a forward pass fit only a
 * backward pass on the same operands. */
static bool map_attention(operation *o) {
    const attention_attrs *attrs = o->node->attrs;
    bool is_forward_mapped = false;
    for (int i = 0; i < ATTENTION_Y; i++) is_forward_mapped |= o->mapped[i];
    if (attrs->dropout > 0 || !is_forward_mapped) return false;
    repeat_shared(o, 0, ATTENTION_MASK);
    repeat_shared(o, ATTENTION_Y, o->node->input_count);
    if (o->mapped[ATTENTION_MASK])
        o->in[ATTENTION_MASK] = with_sample_rank(o->in[ATTENTION_MASK], result_shape(o)->rank);
    return map_unchanged(o);
}

/* ---- Products and windows ---- */

/* The samples of one operand become further rows of it. For the right one, the product is
 * transposed. */
static ct_tensor times_shared(const operation *o, bool is_right) {
    const matmul_attrs *attrs = o->node->attrs;
    const bool transposed[] = {attrs->transpose_a != is_right, attrs->transpose_b != is_right};
    shape result = *result_shape(o);
    int row = result.rank - 2;
    if (is_right) {
        result.dims[row] = result_shape(o)->dims[row + 1];
        result.dims[row + 1] = result_shape(o)->dims[row];
    }
    ct_tensor rows = with_axis_at(o->in[is_right], row + 1, row + 1 + transposed[is_right]);
    ct_tensor y = apply2(&op_matmul, merge_samples(rows, row), o->in[!is_right],
                         &(matmul_attrs){.transpose_b = transposed[!is_right]});
    return with_axis_at(part_samples(o, y, &result, row), row + 1, row + 1 + is_right);
}

static bool map_matmul(operation *o) {
    const ir_node *node = o->node;
    matmul_problem p =
        matmul_problem_of(&node->inputs[0]->type, &node->inputs[1]->type, node->attrs);
    int row = result_shape(o)->rank - 1;
    if (o->mapped[0] != o->mapped[1])
        o->out[0] = times_shared(o, o->mapped[1]);
    else if (p.k == 1) /* A sample's weight gradient, which can then fuse with what reads it. */
        o->out[0] = ct_mul(with_axis_at(o->in[0], row, row + p.transpose_a),
                           with_axis_at(o->in[1], row, row + p.transpose_b));
    else
        map_unchanged(o);
    return true;
}

/* The samples join the batch. Where each has its own weights, they are groups of channels. That
 * takes transposes, which cost more than a loop once a sample is work enough for a kernel. */
static bool map_window(operation *o) {
    enum { ENOUGH_MULTIPLY_ADDS = 1 << 16 };
    window_attrs attrs = *(const window_attrs *)o->node->attrs;
    conv_problem conv;
    bool convolves = conv_problem_of(o->node, &conv);
    bool grouped = convolves && (conv.kind == CONV_WEIGHT_GRAD || o->mapped[1]);
    if (grouped && multiply_adds(o->node) >= ENOUGH_MULTIPLY_ADDS) return false;
    int axis = grouped ? attrs.image.rank - 1 : 0;
    attrs.image.dims[axis] *= o->m->count;
    if (grouped) attrs.groups *= o->m->count;
    for (int i = 0; i < (convolves && !grouped ? 1 : o->node->input_count); i++)
        o->in[i] = merge_samples(all_of(o, i), axis);
    apply_with(o, &attrs);
    o->out[0] = part_samples(o, o->out[0], result_shape(o), axis);
    return true;
}

/* ---- Positions from data ---- */

/* Where each sample starts if all lie end to end, in a shape that broadcasts against `positions`.
 */
static ct_tensor starts_for(const operation *o, ct_tensor positions, int64_t size) {
    ct_context *ct = o->m->ct;
    ct_tensor starts =
        ct_mul(ct_iota(ct, CT_DIMS(o->m->count)), ct_tensor_new(ct, CT_I64, CT_NO_DIMS, &size));
    return with_sample_rank(starts, (int)ct_shape(positions).count - 1);
}

/* With both mapped, the indices are checked first, or a bad one would reach the next sample. */
static bool map_indexing(operation *o, const op_def *op, index_attrs at) {
    int axis = (int)at.axis, part = op == &op_untake ? 0 : 2;
    if (!o->mapped[1]) {
        for (int i = 0; i < op->inputs; i += 2) o->in[i] = all_of(o, i);
        o->out[0] = apply(NULL, op, o->in, &(index_attrs){axis + 1, at.size});
        return true;
    }
    if (op != &op_take || o->mapped[0]) {
        ct_tensor checked = apply1(&op_check_indices, o->in[1], &(bound_attrs){at.size});
        o->in[1] = ct_add(checked, starts_for(o, checked, at.size));
        at.size *= o->m->count;
        for (int i = 0; i < op->inputs; i += 2)
            o->in[i] =
                i == part ? with_axis_at(all_of(o, i), 0, axis) : merge_samples(all_of(o, i), axis);
    }
    ct_tensor y = apply(NULL, op, o->in, &at);
    o->out[0] =
        op == &op_take ? with_axis_at(y, axis, 0) : part_samples(o, y, result_shape(o), axis);
    return true;
}

static bool map_index(operation *o) {
    return map_indexing(o, o->node->op, *(const index_attrs *)o->node->attrs);
}

static bool map_lookup(operation *o) {
    if (!o->mapped[0]) return map_unchanged(o);
    return map_indexing(o, &op_take, (index_attrs){0, operand_shape(o->node, 0)->dims[0]});
}

/* The samples are one more batch axis, but positions still count from the start of each. */
static bool map_locate(operation *o) {
    const locate_attrs *l = o->node->attrs;
    if (l->shape.rank == MAX_RANK) return false;
    int64_t axes = o->node->op == &op_locate_points
                       ? l->axis + from_end(operand_shape(o->node, 0), 1)
                       : l->shape.rank;
    apply_with(o, &(locate_attrs){with_axis(l->shape, 0, o->m->count), l->axis + 1});
    o->out[0] = ct_sub(o->out[0], starts_for(o, o->out[0], shape_product(&l->shape, 0, (int)axes)));
    return true;
}

static bool map_range(operation *o) {
    const range_attrs *r = o->node->attrs;
    if (!r->length) return false;
    ct_tensor starts = ct_reshape(ct_cast(o->in[0], CT_I64), CT_DIMS(o->m->count, 1));
    ct_tensor positions = ct_add(starts, ct_iota(o->m->ct, CT_DIMS(r->length)));
    o->out[0] = apply1(&op_check_indices, positions, &(bound_attrs){r->size});
    return true;
}

/* ---- Finding the rule ---- */

static const struct {
    const char *name;
    mapping_rule *rule;
} by_name[] = {
    {"reshape", map_reshape},
    {"broadcast", map_broadcast},
    {"transpose", map_transpose},
    {"matmul", map_matmul},
    {"argsort", map_along_axes},
    {"shard", map_shard},
    {"depend", map_depend},
    {"lookup", map_lookup},
    {"locate_elements", map_locate},
    {"locate_points", map_locate},
    {"locate_range", map_range},
    {"attention", map_attention},
    {"attention_grad", map_attention},
    {"cross_entropy", map_cross_entropy},
    {"lu_solve", map_lu_solve},
    {"lu", map_unchanged},
    {"det", map_unchanged},
    {"cofactors", map_unchanged},
    {"cholesky", map_unchanged},
};

static mapping_rule *rule_for(const op_def *op) {
    for (size_t i = 0; i < COUNT_OF(by_name); i++)
        if (strcmp(op->name, by_name[i].name) == 0) return by_name[i].rule;
    if (op->flags & OP_ELEMENTWISE || op->split == split_everywhere) return map_elementwise;
    if (op->flags & (OP_REDUCTION | OP_ALONG_AXES)) return map_along_axes;
    if (op->attrs == &window_schema) return map_window;
    return op->attrs == &index_schema ? map_index : NULL;
}

bool map_operator(mapper *m, const ir_node *node) {
    mapping_rule *rule = node->op->infer ? rule_for(node->op) : NULL;
    if (!rule) return false;
    operation o = {m, .node = node};
    for (int i = 0; i < node->input_count; i++) {
        o.in[i] = tensor_for(m, copy_of(m, node->inputs[i]));
        o.mapped[i] = is_mapped(m, node->inputs[i]);
    }
    if (!rule(&o)) return false;
    for (int i = 0; i < node->output_count; i++) set_copy(m, node->outputs[i], o.out[i]);
    return true;
}
