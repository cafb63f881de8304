/* Row-sparse gradients, for tables of which a step reads few rows.
 *
 * Such a gradient is a dictionary of "ids", i64 [n], and "rows", [n, ...]: the sum of each row at
 * its id. An id may be there several times. Optimizers take it in a gradient's place. */
#ifndef COTAN_OPS_SPARSE_H
#define COTAN_OPS_SPARSE_H

#include <cotan/types.h>

/* ct_take(table, ids, 0), which asks for a row-sparse gradient. A parameter gets one from the tape
 * and from CT_WRT_PARAMETERS if it is used only here, and not inside a branch, a loop or a ct_jit
 * function that is being differentiated. Otherwise its gradient is dense. */
CT_API ct_tensor ct_lookup(ct_tensor table, ct_tensor ids);

/* A gradient for `table` as one tensor of its shape, whether or not it is row-sparse. */
CT_API ct_tensor ct_dense_gradient(ct_tensor table, ct_value gradient);

/* For ids [n] and rows [n, ...]: the sum of each id's rows at its last position, and zeros at its
 * others. The sums have the bits of the dense gradient's. Since ct_put keeps the last write, taking
 * the ids' rows, changing them by these and putting them back updates each row once. */
CT_API ct_tensor ct_merge_rows(ct_tensor ids, ct_tensor rows);

#endif
