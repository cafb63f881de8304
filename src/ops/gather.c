/* Gathers, scatters and slices at run-time positions. Each locates its elements along one axis and
 * leaves the rest to take or put, which bring the gradients. */
#include "ops/indexing.h"

/* x with its first `count` axes made one. */
static ct_tensor merge_first_axes(ct_tensor x, const shape *s, int count) {
    shape merged = {1, {shape_product(s, 0, count)}};
    for (int i = count; i < s->rank; i++) merged.dims[merged.rank++] = s->dims[i];
    return ct_reshape(x, dims_of(&merged));
}

/* Checks the updates against x and the shape of what they update, and broadcasts them to that. */
static ct_tensor fit_updates(const ir_type *whole, ct_tensor updates, const shape *part) {
    const ir_type *type = operand_type(updates.context, updates, "updates");
    if (!type) return updates;
    if (type->dtype != whole->dtype || !shape_broadcasts_to(&type->shape, part))
        return ct_fail(updates.context, CT_ERROR_ARGUMENT,
                       "the updates are %s, but must be %s and broadcast to %s",
                       type_name(type).text, ct_dtype_name(whole->dtype), shape_name(part).text);
    return shape_equal(&type->shape, part) ? updates : ct_broadcast(updates, dims_of(part));
}

/* The positions count through the first `merged` axes of x. */
static ct_tensor scatter_at(ct_tensor x, const ir_type *type, int merged, ct_tensor positions,
                            ct_tensor updates, ct_combine how) {
    ct_context *ct = x.context;
    const shape *s = &type->shape;
    shape part;
    if (!read_list(ct, "indices", ct_shape(positions), &part)) return poison(ct);
    if (part.rank + s->rank - merged > MAX_RANK)
        return ct_fail(ct, CT_ERROR_LIMIT, "the updates would have over %d axes", MAX_RANK);
    for (int i = merged; i < s->rank; i++) part.dims[part.rank++] = s->dims[i];
    updates = fit_updates(type, updates, &part);
    return ct_reshape(put(merge_first_axes(x, s, merged), positions, updates, 0, how), dims_of(s));
}

/* The type of x, if the other operands are tensors too. */
static const ir_type *first_type(const char *who, ct_tensor x, ct_tensor indices,
                                 ct_tensor updates) {
    ct_context *ct = context_among((ct_tensor[]){x, indices, updates}, 3);
    const ir_type *type = operand_type(ct, x, who);
    return operand_type(ct, indices, who) && operand_type(ct, updates, who) ? type : NULL;
}

ct_tensor ct_gather(ct_tensor x, ct_tensor indices, int64_t axis) {
    ct_context *ct = context_of(x, indices);
    const ir_type *type = first_type("gather", x, indices, x);
    if (!type || !read_axis(ct, "gather", type, &axis)) return poison(ct);
    composite c = composite_begin(ct, "gather");
    ct_tensor positions = locate_elements(&type->shape, indices, axis);
    return composite_end(c, ct_take(ct_reshape(x, CT_DIMS(-1)), positions, 0));
}

static ct_tensor scatter(const char *who, ct_tensor x, ct_tensor indices, ct_tensor updates,
                         int64_t axis, ct_combine how) {
    ct_context *ct = context_among((ct_tensor[]){x, indices, updates}, 3);
    const ir_type *type = first_type(who, x, indices, updates);
    if (!type || !read_axis(ct, who, type, &axis)) return poison(ct);
    composite c = composite_begin(ct, who);
    ct_tensor positions = locate_elements(&type->shape, indices, axis);
    return composite_end(c, scatter_at(x, type, type->shape.rank, positions, updates, how));
}

ct_tensor ct_scatter(ct_tensor x, ct_tensor indices, ct_tensor updates, int64_t axis) {
    return scatter("scatter", x, indices, updates, axis, CT_COMBINE_REPLACE);
}

ct_tensor ct_scatter_add(ct_tensor x, ct_tensor indices, ct_tensor updates, int64_t axis) {
    return scatter("scatter_add", x, indices, updates, axis, CT_COMBINE_ADD);
}

ct_tensor ct_scatter_reduce(ct_tensor x, ct_tensor indices, ct_tensor updates, int64_t axis,
                            ct_combine how) {
    return scatter("scatter_reduce", x, indices, updates, axis, how);
}

ct_tensor ct_gather_nd(ct_tensor x, ct_tensor indices, int64_t batch_axes) {
    ct_context *ct = context_of(x, indices);
    const ir_type *type = first_type("gather_nd", x, indices, x);
    if (!type) return poison(ct);
    composite c = composite_begin(ct, "gather_nd");
    ct_tensor positions = locate_points(&type->shape, indices, batch_axes);
    if (ct_failed(ct)) return composite_end(c, positions);
    int merged = (int)(batch_axes + ct_dim(indices, -1));
    return composite_end(c, ct_take(merge_first_axes(x, &type->shape, merged), positions, 0));
}

ct_tensor ct_scatter_nd(ct_tensor x, ct_tensor indices, ct_tensor updates, ct_combine how) {
    ct_context *ct = context_among((ct_tensor[]){x, indices, updates}, 3);
    const ir_type *type = first_type("scatter_nd", x, indices, updates);
    if (!type) return poison(ct);
    composite c = composite_begin(ct, "scatter_nd");
    ct_tensor positions = locate_points(&type->shape, indices, 0);
    return composite_end(c, scatter_at(x, type, (int)ct_dim(indices, -1), positions, updates, how));
}

ct_tensor ct_slice_at(ct_tensor x, int64_t axis, ct_tensor start, int64_t length) {
    ct_context *ct = context_of(x, start);
    const ir_type *type = first_type("slice_at", x, start, x);
    if (!type || !read_axis(ct, "slice_at", type, &axis)) return poison(ct);
    composite c = composite_begin(ct, "slice_at");
    return composite_end(c, ct_take(x, locate_range(type->shape.dims[axis], start, length), axis));
}

ct_tensor ct_update_at(ct_tensor x, int64_t axis, ct_tensor start, ct_tensor part) {
    ct_context *ct = context_among((ct_tensor[]){x, start, part}, 3);
    const ir_type *type = first_type("update_at", x, start, part);
    if (!type || !read_axis(ct, "update_at", type, &axis)) return poison(ct);
    composite c = composite_begin(ct, "update_at");
    ct_tensor positions = locate_range(type->shape.dims[axis], start, ct_dim(part, axis));
    return composite_end(c, put(x, positions, part, axis, CT_COMBINE_REPLACE));
}
