/* Shapes and indexing. */
#ifndef COTAN_OPS_SHAPE_H
#define COTAN_OPS_SHAPE_H

#include <cotan/types.h>

CT_API ct_tensor ct_full(ct_context *ct, ct_dtype dtype, ct_dims shape, double value);
CT_API ct_tensor ct_zeros_like(ct_tensor like);
/* 0, 1, 2 and so on in row-major order, as i64. */
CT_API ct_tensor ct_iota(ct_context *ct, ct_dims shape);
/* One size may be -1, for whatever is left. */
CT_API ct_tensor ct_reshape(ct_tensor x, ct_dims shape);
CT_API ct_tensor ct_broadcast(ct_tensor x, ct_dims shape);
/* Axis i of the result is axis order[i] of x. */
CT_API ct_tensor ct_transpose(ct_tensor x, ct_dims order);
/* Positions start to stop - 1 along `axis`, where 0 <= start <= stop <= its size. */
CT_API ct_tensor ct_slice(ct_tensor x, int64_t axis, int64_t start, int64_t stop);
/* Adds zeros at both ends of `axis`. */
CT_API ct_tensor ct_pad(ct_tensor x, int64_t axis, int64_t before, int64_t after);
/* Joins one or more tensors along `axis`. Their other sizes must be equal. */
CT_API ct_tensor ct_concat(const ct_tensor *parts, size_t count, int64_t axis);
/* The positions along `axis` that `indices` lists; its shape takes that axis's place. An index
 * below 0 or past the end is an error. */
CT_API ct_tensor ct_take(ct_tensor x, ct_tensor indices, int64_t axis);
/* Bools with a new last axis of size `classes`, true at each label. A label below 0 or past the
 * last class is an error. */
CT_API ct_tensor ct_one_hot(ct_tensor labels, int64_t classes);

#endif
