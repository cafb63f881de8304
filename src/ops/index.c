/* Taking the positions that data gives, which can fail when it runs. */
#include "base/util.h"
#include "ops/control.h"
#include "ops/row_fusions.h"

#include <inttypes.h>
#include <string.h>

const attr_schema index_schema = {
    sizeof(index_attrs),
    {ATTR_FIELD(index_attrs, axis, ATTR_INT), ATTR_FIELD(index_attrs, size, ATTR_INT)}};

/* With no branch, this loop takes vectors. */
static bool all_inside(const int64_t *indices, int64_t count, int64_t size) {
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++)
        signs |= (uint64_t)indices[i] | ((uint64_t)size - 1 - (uint64_t)indices[i]);
    return !(signs >> 63);
}

int64_t first_outside(const array *indices, int64_t size) {
    if (indices->type->dtype == CT_I64 &&
        all_inside(indices->data, type_count(indices->type), size))
        return -1;
    for (int64_t i = 0, count = type_count(indices->type); i < count; i++)
        if ((uint64_t)index_at(indices, i) >= (uint64_t)size) return i;
    return -1;
}

void copy_indices(int64_t *to, const array *indices) {
    int64_t count = type_count(indices->type);
    if (indices->type->dtype == CT_I64 && count)
        memcpy(to, indices->data, (size_t)count * sizeof *to);
    else
        for (int64_t i = 0; i < count; i++) to[i] = index_at(indices, i);
}

bool infer_integers(const infer_args *a, const ir_type *type, const char *what) {
    return dtype_is_integer(type->dtype) ||
           infer_fail(a, "the %s are %s, not integers", what, type_name(type).text);
}

/* `whole` with the indexed axis replaced by the indices' shape. */
static bool infer_taken(const infer_args *a, const ir_type *whole, ir_type *out) {
    const index_attrs *at = a->attrs;
    const shape *s = &whole->shape, *indices = &a->in[1]->shape;
    if (!infer_integers(a, a->in[1], "indices") || !infer_axis(a, at->axis, s->rank)) return false;
    if (s->dims[at->axis] != at->size)
        return infer_fail(a, "axis %" PRId64 " of %s does not have size %" PRId64, at->axis,
                          type_name(whole).text, at->size);
    if (!infer_rank(a, s->rank - 1 + indices->rank)) return false;

    *out = tensor_type(whole->dtype, (shape){0});
    shape *o = &out->shape;
    for (int i = 0; i < at->axis; i++) o->dims[o->rank++] = s->dims[i];
    for (int i = 0; i < indices->rank; i++) o->dims[o->rank++] = indices->dims[i];
    for (int i = (int)at->axis + 1; i < s->rank; i++) o->dims[o->rank++] = s->dims[i];
    return true;
}

bool infer_part(const infer_args *a, const ir_type *whole, const ir_type *part) {
    ir_type taken;
    return infer_taken(a, whole, &taken) &&
           (type_equal(&taken, part) ||
            infer_fail(a, "%s does not fit that part of %s, which is %s", type_name(part).text,
                       type_name(whole).text, type_name(&taken).text));
}

bool check_indices(const kernel_args *k, const ir_type *whole) {
    const index_attrs *at = k->attrs;
    int64_t bad = first_outside(&k->in[1], at->size);
    return bad < 0 || fail(k->error, CT_ERROR_INDEX,
                           "take: index %" PRId64 " at position %" PRId64
                           " is out of range for axis %" PRId64 " of %s",
                           index_at(&k->in[1], bad), bad, at->axis, type_name(whole).text);
}

int64_t index_bound(const ir_node *node) {
    bool indexes = node->op->attrs == &index_schema || node->op == &op_pooled_take;
    bool checks = indexes && node->op->flags & OP_FALLIBLE;
    return checks ? ((const index_attrs *)node->attrs)->size : 0;
}

int64_t result_bound(const ir_node *node) {
    if (node->op == &op_host) return ((const host_attrs *)node->attrs)->routine->result_bound;
    if (node->op == &op_check_indices) return ((const bound_attrs *)node->attrs)->size;
    if (node->op == &op_bag_numbers) return type_count(&node->inputs[0]->type);
    return node->op == &op_check_labels ? ((const label_attrs *)node->attrs)->classes : 0;
}

static row_access access_in_update(const ir_node *node, int input) {
    int number = input - (input > 0);
    bool is_table = input != 1 && number < row_update_of(node)->tables;
    return (row_access){is_table, is_table && number < node->output_count ? number : -1};
}

row_access row_access_of(const ir_node *node, int input) {
    if (node->op == &op_row_update) return access_in_update(node, input);
    if (node->op == &op_pooled_take) return (row_access){input == POOLED_TABLE, -1};
    bool indexes = node->op->attrs == &index_schema && !((const index_attrs *)node->attrs)->axis;
    bool writes = node->op->flags & OP_IN_PLACE;
    return (row_access){indexes && !input && (writes || node->op == &op_take), writes ? 0 : -1};
}

void pair_runs(const kernel_args *k, const ir_type *whole, run_visitor *visit) {
    const array *indices = &k->in[1];
    lines l = lines_along(&whole->shape, ((const index_attrs *)k->attrs)->axis);
    int64_t count = type_count(indices->type);
    for (int64_t o = 0; l.inner && count && o < l.outer; o++)
        for (int64_t i = 0; i < count; i++)
            visit(k, (o * l.length + index_at(indices, i)) * l.inner, (o * count + i) * l.inner,
                  l.inner);
}

void copy_elements(const array *to, int64_t to_index, const array *from, int64_t from_index,
                   int64_t count) {
    size_t size = ct_dtype_size(to->type->dtype);
    char *target = (char *)to->data + (size_t)to_index * size;
    const char *source = (const char *)from->data + (size_t)from_index * size;
    /* A gather copies single elements, and with a constant size that needs no call. */
    if ((size_t)count * size == sizeof(float))
        memcpy(target, source, sizeof(float));
    else
        memcpy(target, source, (size_t)count * size);
}

static bool infer_take(const infer_args *a, ir_type *out) { return infer_taken(a, a->in[0], out); }

static bool check_take(const kernel_args *k) { return check_indices(k, k->in->type); }

static void fill_take(const kernel_args *k, int64_t from, int64_t to) {
    lines l = lines_along(&k->in->type->shape, ((const index_attrs *)k->attrs)->axis);
    int64_t count = type_count(k->in[1].type), run = from / l.inner;
    int64_t outer = run / count, i = run % count;
    for (int64_t at = from, skipped = from % l.inner; at < to; skipped = 0) {
        int64_t length = min_i64(l.inner - skipped, to - at);
        int64_t row = outer * l.length + index_at(&k->in[1], i);
        copy_elements(k->out, at, k->in, row * l.inner + skipped, length);
        at += length;
        if (++i < count) continue;
        i = 0;
        outer++;
    }
}

const phased_kernel take_phases = {check_take, fill_take};

static void take_reference(const kernel_args *k) { run_phases(&take_phases, k); }

static void take_grad(const grad_args *g, ct_tensor *dx) {
    const index_attrs *at = g->attrs;
    dx[0] = untake(g->dout[0], g->in[1], at->axis, at->size);
}

/* The first axis of the result is either the indexed one, or the rows that it consists of. */
static ir_node *adapt_positions(ir_node *part, const ir_node *whole, const shape *start) {
    index_attrs *at = part->attrs;
    int64_t each = at->size / whole->outputs[0]->type.shape.dims[0];
    at->size = each * part->outputs[0]->type.shape.dims[0];
    if (!start->dims[0]) return part;
    ir_value *first = emit_scalar(ir_before(part), CT_I64, (double)(each * start->dims[0]));
    ir_value *positions = ir_emit2(ir_before(part), &op_sub, part->inputs[1], first);
    if (!positions) return NULL;
    part->inputs[1] = positions;
    return part;
}

void split_taken(split_rule *r, int whole, int part) {
    const index_attrs *at = r->node->attrs;
    int axis = (int)at->axis;
    int count = operand_shape(r->node, 1)->rank;
    for (int i = 0; i < operand_shape(r->node, part)->rank; i++) {
        split_axis(r, part, i, i);
        if (i >= axis && i < axis + count)
            split_axis(r, 1, i - axis, i);
        else
            split_axis(r, whole, i < axis ? i : i - count + 1, i);
    }
    if (axis || !stays_in_rows(r->node->inputs[1], at->size) ||
        r->operands[1].of_axis[0] == NO_FACTOR)
        return;
    split_axis(r, whole, 0, 0);
    r->adapt = adapt_positions;
}

static void split_take(const ir_node *node, split_rule *r) { split_taken(r, 0, node->input_count); }

const op_def op_take = {
    .name = "take",
    .inputs = 2,
    .flags = OP_FALLIBLE | OP_TAKES_HALVES,
    .attrs = &index_schema,
    .infer = infer_take,
    .reference = take_reference,
    .grad = take_grad,
    .grad_reads = READS_SECOND,
    .split = split_take,
};

op_family index_ops = {&op_take, NULL};

ct_tensor ct_take(ct_tensor x, ct_tensor indices, int64_t axis) {
    ct_context *ct = context_of(x, indices);
    const ir_type *type = operand_type(ct, x, "take");
    if (!type || !read_axis(ct, "take", type, &axis)) return poison(ct);
    return apply2(&op_take, x, indices, &(index_attrs){axis, type->shape.dims[axis]});
}
