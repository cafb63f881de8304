/* What the operators on shapes and indices share. */
#ifndef COTAN_ONNX_OPS_SHAPES_H
#define COTAN_ONNX_OPS_SHAPES_H

#include "onnx/ops/numbers.h"

/* No tensor has a larger size, and a sum of a few such cannot overflow. */
#define ONNX_MAX_SIZE (INT64_C(1) << 48)

static inline int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

/* shapes.c */

bool same_dims(ct_dims a, ct_dims b);
/* The product of the sizes of axes `from` to `to` - 1. */
int64_t size_between(ct_tensor x, int64_t from, int64_t to);
/* The axes, each from 0 to rank - 1. One that is listed twice is an error. Empty on failure. */
ct_dims distinct_axes(const onnx_call *c, ct_dims axes, int64_t rank);
/* The same, but if none is listed, the first `count`. */
ct_dims axes_or_first(const onnx_call *c, ct_dims axes, int64_t count, int64_t rank);
/* Whether `x` has this shape, or is CT_NONE. If not, that is an error which calls it `what`. */
bool has_shape(const onnx_call *c, ct_tensor x, ct_dims shape, const char *what);
/* The same, for the length of a list. */
bool has_length(const onnx_call *c, ct_dims list, int64_t count, const char *what);
/* An input of one element, with rank 0. */
ct_tensor scalar_input(const onnx_call *c, size_t index, const char *what);
/* The sizes of `count` parts of `total`, each of `longest` until that is used up. */
ct_dims chunk_sizes(const onnx_call *c, int64_t total, int64_t longest, int64_t count);
/* The indices as i64, with `size` added to the negative ones. Those that would still be out of
 * range stay as they are, for an error to name. */
ct_tensor wrap_indices(const onnx_call *c, ct_tensor indices, ct_tensor size);
/* The elements of `x` in this type, by known_data, until the node is done. NULL on failure. */
void *read_data(const onnx_call *c, ct_tensor x, ct_dtype dtype);

#endif
