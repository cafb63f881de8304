#include "onnx/ops/shapes.h"

#include <inttypes.h>
#include <stdio.h>

enum { TYPE_TEXT = 24 * (CT_MAX_RANK + 1) };

bool same_dims(ct_dims a, ct_dims b) {
    if (a.count != b.count) return false;
    for (int64_t i = 0; i < a.count; i++)
        if (a.values[i] != b.values[i]) return false;
    return true;
}

int64_t size_between(ct_tensor x, int64_t from, int64_t to) {
    int64_t product = 1;
    for (int64_t i = from; i < to; i++) product *= ct_dim(x, i);
    return product;
}

ct_dims distinct_axes(const onnx_call *c, ct_dims axes, int64_t rank) {
    int64_t *checked = call_alloc(c, (size_t)axes.count, sizeof *checked);
    bool *seen = call_alloc(c, (size_t)rank, sizeof *seen);
    for (int64_t i = 0; checked && seen && i < axes.count; i++) {
        checked[i] = checked_axis(c, axes.values[i], rank);
        if (ct_failed(c->ct)) break;
        if (seen[checked[i]]) invalid(c, "axis %" PRId64 " is listed twice", checked[i]);
        seen[checked[i]] = true;
    }
    return ct_failed(c->ct) ? CT_NO_DIMS : (ct_dims){checked, axes.count};
}

ct_dims axes_or_first(const onnx_call *c, ct_dims axes, int64_t count, int64_t rank) {
    static const int64_t in_order[CT_MAX_RANK + 1] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
    if (!axes.count) axes = (ct_dims){in_order, clamp(count, 0, ONNX_COUNT(in_order))};
    return distinct_axes(c, axes, rank);
}

bool has_shape(const onnx_call *c, ct_tensor x, ct_dims shape, const char *what) {
    if (!x.context || same_dims(ct_shape(x), shape)) return true;
    char given[TYPE_TEXT], wanted[TYPE_TEXT] = "";
    for (int i = 0, length = 0; i < shape.count; i++)
        length += snprintf(wanted + length, sizeof wanted - (size_t)length, "%s%" PRId64,
                           i ? "," : "", shape.values[i]);
    invalid(c, "%s must have the shape [%s], not %s", what, wanted,
            ct_type_text(x, given, sizeof given));
    return false;
}

bool has_length(const onnx_call *c, ct_dims list, int64_t count, const char *what) {
    if (list.count != count)
        invalid(c, "%s must have length %" PRId64 ", not %" PRId64, what, count, list.count);
    return !ct_failed(c->ct);
}

ct_tensor scalar_input(const onnx_call *c, size_t index, const char *what) {
    ct_tensor x = input(c, index);
    if (ct_count(x) != 1)
        return invalid(c, "%s must have one element, not %" PRId64, what, ct_count(x));
    return rank_of(x) ? ct_reshape(x, CT_NO_DIMS) : x;
}

ct_dims chunk_sizes(const onnx_call *c, int64_t total, int64_t longest, int64_t count) {
    int64_t *sizes = call_alloc(c, (size_t)count, sizeof *sizes);
    if (!sizes) return CT_NO_DIMS;
    for (int64_t i = 0; i < count; total -= sizes[i++]) sizes[i] = clamp(total, 0, longest);
    return (ct_dims){sizes, count};
}

ct_tensor wrap_indices(const onnx_call *c, ct_tensor indices, ct_tensor size) {
    ct_dtype dtype = ct_dtype_of(indices);
    if (dtype != CT_I32 && dtype != CT_I64)
        return invalid(c, "the indices must be i32 or i64, not %s", ct_dtype_name(dtype));
    indices = converted(indices, CT_I64);
    ct_tensor from_end = ct_and(ct_less(indices, ct_scalar_like(indices, 0)),
                                ct_greater_equal(indices, ct_neg(size)));
    return ct_where(from_end, ct_add(indices, size), indices);
}

void *read_data(const onnx_call *c, ct_tensor x, ct_dtype dtype) {
    x = known_data(c, converted(x, dtype));
    size_t count = (size_t)ct_count(x), size = ct_dtype_size(dtype);
    void *elements = call_alloc(c, count, size);
    return elements && ct_copy_to(x, elements, count * size) ? elements : NULL;
}
