/* Row-sparse gradients, for tables of which a step reads few rows.
 *
 * Such a gradient is a dictionary of "ids", i64 [n], and "rows", [n, ...]: the sum of each row at
 * its id. An id may be there several times. Optimizers take it in a gradient's place. */
#ifndef COTAN_OPS_SPARSE_H
#define COTAN_OPS_SPARSE_H

#include <cotan/types.h>

/* ct_take(table, ids, 0), which asks for a row-sparse gradient. A parameter that has no other use
 * gets one from CT_WRT_PARAMETERS, unless the lookup is in a branch or a while loop, and from the
 * tape, unless it is under ct_recompute. Neither gives one through a recursive function, an inner
 * derivative or a user's rule. Otherwise the gradient is dense. To keep it row-sparse, the tape
 * runs a ct_jit function that looks up a parameter eagerly.
 *
 * For a cached table ct_take on axis 0 is a lookup too, and a dense gradient is an error. */
CT_API ct_tensor ct_lookup(ct_tensor table, ct_tensor ids);

typedef enum ct_bag_pooling { CT_BAG_SUM, CT_BAG_MEAN } ct_bag_pooling;

typedef struct ct_bag_options {
    size_t size;
    /* A ct_bag_pooling. A mean is divided by the number of the bag's ids, whatever their weights.
     */
    int64_t pooling;
    /* Unless CT_NONE, integers [bags + 1] that start at 0 and never fall. Bag i holds the ids from
     * position offsets[i] up to offsets[i + 1]. The ids after the last bag are padding, which keeps
     * shapes the same from batch to batch. They and their weights may be anything, and add no row
     * to the gradient, except that one of nothing but padding lists row 0, with zeros. */
    ct_tensor offsets;
    /* Unless CT_NONE, floats of the ids' shape: a factor on each row. */
    ct_tensor weights;
} ct_bag_options;

#define CT_BAG_DEFAULTS                                                                            \
    {                                                                                              \
        sizeof(ct_bag_options), CT_BAG_SUM, {NULL, 0, 0}, { NULL, 0, 0 }                           \
    }

/* The sum or the mean of each bag's rows, which ct_lookup finds in a table of floats [rows, ...].
 * Ids [bags..., k] give [bags..., ...], and with offsets ids [n] give [bags, ...]. An empty bag
 * gives zeros. */
CT_API ct_tensor ct_lookup_bags(ct_tensor table, ct_tensor ids, const ct_bag_options *options);

/* A gradient for `table` as one tensor of its shape, whether or not it is row-sparse. */
CT_API ct_tensor ct_dense_gradient(ct_tensor table, ct_value gradient);

/* For ids [n] and rows [n, ...]: the sum of each id's rows at its last position, and zeros at its
 * others. The sums have the bits of the dense gradient's. Since ct_put keeps the last write, taking
 * the ids' rows, changing them by these and putting them back updates each row once. */
CT_API ct_tensor ct_merge_rows(ct_tensor ids, ct_tensor rows);

#endif
