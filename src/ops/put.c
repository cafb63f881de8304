/* Writing to the positions that take would read.
 *
 * The positions have been checked, by locate.c or by check_indices. So the operators that write
 * cannot fail, and a plan may let them write straight into a variable or a loop's state. */
#include "ops/indexing.h"

#include "core/reference.h"

#include <inttypes.h>
#include <string.h>

static bool infer_put(const infer_args *a, ir_type *out) {
    *out = *a->in[0];
    return infer_part(a, out, a->in[2]);
}

static void replace_run(const kernel_args *k, int64_t in_whole, int64_t in_part, int64_t length) {
    copy_elements(k->out, in_whole, &k->in[2], in_part, length);
}

static void combine_run(const kernel_args *k, int64_t in_whole, int64_t in_part, int64_t length) {
    ct_dtype dtype = k->out->type->dtype;
    for (int64_t i = 0; i < length; i++) {
        element pair[] = {{dtype, k->out->data, in_whole + i}, {dtype, k->in[2].data, in_part + i}};
        compute_element(k->op->combine, pair, pair[0]);
    }
}

static void put_reference(const kernel_args *k) {
    const ir_type *type = k->out->type;
    if (k->out->data != k->in->data) memcpy(k->out->data, k->in->data, type_bytes(type));
    /* IR that was parsed may lack the check, and must still not write out of bounds. */
    if (first_outside(&k->in[1], ((const index_attrs *)k->attrs)->size) >= 0) return;
    pair_runs(k, type, k->op->combine ? combine_run : replace_run);
}

/* Whether no later index is the same, in a shape that broadcasts against the part. */
static ct_tensor is_last(ct_tensor indices, const index_attrs *at, int later_axes) {
    ct_context *ct = indices.context;
    ct_tensor flat = ct_reshape(indices, CT_DIMS(-1)), order = ct_iota(ct, ct_shape(flat));
    ct_tensor last =
        put(ct_full(ct, CT_I64, CT_DIMS(at->size), 0), flat, order, 0, CT_COMBINE_REPLACE);
    ct_tensor wins = ct_reshape(ct_equal(ct_take(last, flat, 0), order), ct_shape(indices));
    for (int i = 0; i < later_axes; i++) wins = ct_unsqueeze(wins, -1);
    return wins;
}

static void put_grad(const grad_args *g, ct_tensor *dx) {
    const index_attrs *at = g->attrs;
    ct_tensor dout = g->dout[0], indices = g->in[1], zero = ct_scalar_like(dout, 0);
    if (g->needs[0])
        dx[0] = put(dout, indices, ct_broadcast(zero, dims_of(&g->types[2]->shape)), at->axis,
                    CT_COMBINE_REPLACE);
    if (g->needs[2])
        dx[2] = ct_where(is_last(indices, at, g->types[0]->shape.rank - (int)at->axis - 1),
                         ct_take(dout, indices, at->axis), zero);
}

/* Ranks' writes cannot be combined, so only what the result has can be split. */
static void split_put(const ir_node *node, split_rule *r) {
    split_taken(r, 0, 2);
    int axis = (int)((const index_attrs *)node->attrs)->axis;
    r->operands[node->input_count] = r->operands[0];
    for (int i = r->operands[0].of_axis[axis] != NO_FACTOR; i < operand_shape(node, 1)->rank; i++)
        r->operands[1].of_axis[i] = r->operands[2].of_axis[axis + i] = NO_FACTOR;
}

const op_def op_put = {
    .name = "put",
    .inputs = 3,
    .flags = OP_IN_PLACE | OP_TAKES_HALVES,
    .attrs = &index_schema,
    .infer = infer_put,
    .reference = put_reference,
    .grad = put_grad,
    .grad_reads = READS_SECOND,
    .split = split_put,
};

static void put_extremum_grad(const grad_args *g, ct_tensor *dx) {
    const index_attrs *at = g->attrs;
    ct_dtype dtype = dtype_widened(g->types[0]->dtype);
    ct_tensor indices = g->in[1], zero = ct_scalar_like(g->dout[0], 0);
    ct_tensor stays = attains(g->in[0], g->out[0]);
    ct_tensor wins = attains(g->in[2], ct_take(g->out[0], indices, at->axis));
    ct_tensor winners =
        ct_add(ct_cast(stays, dtype), untake(ct_cast(wins, dtype), indices, at->axis, at->size));
    ct_tensor share = share_among(g->dout[0], winners);
    if (g->needs[0]) dx[0] = ct_where(stays, share, zero);
    if (g->needs[2]) dx[2] = ct_where(wins, ct_take(share, indices, at->axis), zero);
}

const op_def op_put_max = {
    .name = "put_max",
    .inputs = 3,
    .flags = OP_IN_PLACE,
    .attrs = &index_schema,
    .infer = infer_put,
    .reference = put_reference,
    .combine = &op_maximum,
    .grad = put_extremum_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
    .split = split_put,
};

const op_def op_put_min = {
    .name = "put_min",
    .inputs = 3,
    .flags = OP_IN_PLACE,
    .attrs = &index_schema,
    .infer = infer_put,
    .reference = put_reference,
    .combine = &op_minimum,
    .grad = put_extremum_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
    .split = split_put,
};

static const attr_schema bound_schema = {sizeof(bound_attrs),
                                         {ATTR_FIELD(bound_attrs, size, ATTR_INT)}};

static bool infer_checked(const infer_args *a, ir_type *out) {
    *out = tensor_type(CT_I64, a->in[0]->shape);
    return infer_integers(a, a->in[0], "indices");
}

static void check_reference(const kernel_args *k) {
    int64_t size = ((const bound_attrs *)k->attrs)->size, bad = first_outside(k->in, size);
    if (bad >= 0)
        fail(k->error, CT_ERROR_INDEX,
             "index %" PRId64 " at position %" PRId64
             " is out of range for an axis of size %" PRId64,
             index_at(k->in, bad), bad, size);
    copy_indices(k->out->data, k->in);
}

/* It knows nothing of the tensor but that size, so puts at the same indices share one. */
const op_def op_check_indices = {
    .name = "check_indices",
    .inputs = 1,
    .flags = OP_FALLIBLE | OP_NO_GRADIENT,
    .attrs = &bound_schema,
    .infer = infer_checked,
    .reference = check_reference,
    .split = split_everywhere,
};

ir_value *emit_checked(ir_builder at, ir_value *indices, int64_t size) {
    return ir_emit(at, &op_check_indices, &indices, &(bound_attrs){size});
}

op_family put_ops = {&op_put, &op_put_max, &op_put_min, &op_check_indices, NULL};

/* With the indices sorted, a scan that doubles its reach leaves each whole product at the last of
 * its factors, which is the one that put keeps. Nothing is divided, so the derivatives are right
 * at zeros. */
static ct_tensor put_product(ct_tensor x, ct_tensor indices, ct_tensor part, int64_t axis) {
    const ir_type *type = operand_type(x.context, x, "put");
    if (!type) return poison(x.context);
    lines l = lines_along(&type->shape, axis);
    int64_t count = ct_count(indices);
    ct_tensor flat = ct_reshape(indices, CT_DIMS(count)), order = ct_argsort(flat, 0, false);
    ct_tensor sorted = ct_take(flat, order, 0), one = ct_scalar_like(x, 1);
    ct_tensor products = ct_take(ct_reshape(part, CT_DIMS(l.outer, count, l.inner)), order, 1);
    for (int64_t reach = 1; reach < count; reach *= 2) {
        ct_tensor same =
            ct_equal(ct_slice(sorted, 0, reach, count), ct_slice(sorted, 0, 0, count - reach));
        ct_tensor earlier = ct_pad(ct_slice(products, 1, 0, count - reach), 1, reach, 0);
        ct_tensor reaches = ct_unsqueeze(ct_pad(same, 0, reach, 0), 1);
        products = ct_mul(products, ct_where(reaches, earlier, one));
    }
    ct_tensor ones = ct_broadcast(one, CT_DIMS(l.outer, l.length, l.inner));
    return ct_mul(x, ct_reshape(put(ones, sorted, products, 1, CT_COMBINE_REPLACE), ct_shape(x)));
}

ct_tensor put(ct_tensor x, ct_tensor indices, ct_tensor part, int64_t axis, ct_combine how) {
    index_attrs at = {axis, ct_dim(x, axis)};
    switch (how) {
    case CT_COMBINE_REPLACE: return apply3(&op_put, x, indices, part, &at);
    case CT_COMBINE_ADD: return apply3(&op_add_untaken, x, indices, part, &at);
    case CT_COMBINE_MULTIPLY: return put_product(x, indices, part, axis);
    case CT_COMBINE_MAXIMUM: return apply3(&op_put_max, x, indices, part, &at);
    case CT_COMBINE_MINIMUM: return apply3(&op_put_min, x, indices, part, &at);
    }
    return ct_fail(x.context, CT_ERROR_ARGUMENT, "%d is not a ct_combine", (int)how);
}

ct_tensor ct_put(ct_tensor x, ct_tensor indices, ct_tensor part, int64_t axis) {
    ct_context *ct = context_among((ct_tensor[]){x, indices, part}, 3);
    const ir_type *type = operand_type(ct, x, "put");
    if (!type || !read_axis(ct, "put", type, &axis)) return poison(ct);
    composite c = composite_begin(ct, "put");
    ct_tensor checked = apply1(&op_check_indices, indices, &(bound_attrs){type->shape.dims[axis]});
    return composite_end(c, put(x, checked, part, axis, CT_COMBINE_REPLACE));
}
