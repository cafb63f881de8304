/* Reading and writing at positions that tensors give. Indices are integers of any type, and one
 * that is below 0 or past the end of its axis is an error. Writing returns a new tensor. */
#ifndef COTAN_OPS_INDEX_H
#define COTAN_OPS_INDEX_H

#include <cotan/types.h>

/* The positions along `axis` that `indices` lists; its shape takes that axis's place. */
CT_API ct_tensor ct_take(ct_tensor x, ct_tensor indices, int64_t axis);
/* x with `part` in place of what ct_take would give. Where an index repeats, the last write wins,
 * and it alone gets a gradient. */
CT_API ct_tensor ct_put(ct_tensor x, ct_tensor indices, ct_tensor part, int64_t axis);
/* Bools with a new last axis of size `classes`, true at each label. */
CT_API ct_tensor ct_one_hot(ct_tensor labels, int64_t classes);

/* `length` positions along `axis`, from `start`, which holds one integer. */
CT_API ct_tensor ct_slice_at(ct_tensor x, int64_t axis, ct_tensor start, int64_t length);
/* x with `part` in place of such a slice. Their other sizes must be equal. */
CT_API ct_tensor ct_update_at(ct_tensor x, int64_t axis, ct_tensor start, ct_tensor part);

/* How a scatter joins an element of x with the updates that land on it. */
typedef enum ct_combine {
    CT_COMBINE_REPLACE, /* The last update wins, and it alone gets a gradient. */
    CT_COMBINE_ADD,
    CT_COMBINE_MULTIPLY,
    CT_COMBINE_MAXIMUM, /* A NaN wins. Elements that tie share the gradient equally. */
    CT_COMBINE_MINIMUM
} ct_combine;

/* One element for each index: along axis 1, result[i][j][k] = x[i][indices[i][j][k]][k]. The
 * indices have the rank of x, and are no larger than it on any other axis. */
CT_API ct_tensor ct_gather(ct_tensor x, ct_tensor indices, int64_t axis);
/* These write where ct_gather would read. The updates broadcast to the indices' shape. */
CT_API ct_tensor ct_scatter(ct_tensor x, ct_tensor indices, ct_tensor updates, int64_t axis);
CT_API ct_tensor ct_scatter_add(ct_tensor x, ct_tensor indices, ct_tensor updates, int64_t axis);
CT_API ct_tensor ct_scatter_reduce(ct_tensor x, ct_tensor indices, ct_tensor updates, int64_t axis,
                                   ct_combine how);

/* The last axis of `indices` holds coordinates on the first axes of x, and in the result the other
 * axes of x take its place: result[i] = x[indices[i][0]][indices[i][1]]. Before all that, the two
 * share `batch_axes` axes. */
CT_API ct_tensor ct_gather_nd(ct_tensor x, ct_tensor indices, int64_t batch_axes);
/* Writes where ct_gather_nd would read with no batch axes. The updates broadcast to its result. */
CT_API ct_tensor ct_scatter_nd(ct_tensor x, ct_tensor indices, ct_tensor updates, ct_combine how);

#endif
