/* Tuples of (parameter, gradient) pairs, taken apart and put together. */
#ifndef COTAN_NN_GRADIENTS_H
#define COTAN_NN_GRADIENTS_H

#include "nn/check.h"

typedef struct gradient_pair {
    ct_variable parameter;
    ct_tensor value; /* In the parameter's working type. */
    ct_tensor ids;   /* CT_NONE, or the i64 id of each of the value's rows. */
} gradient_pair;

typedef struct gradients {
    ct_context *ct;
    gradient_pair *items;
    size_t count;
} gradients;

/* Checks the pairs, and leaves out those of frozen parameters. On failure it gives none. The caller
 * passes the items to ct_free, and the present scope owns their handles. */
gradients read_gradients(ct_context *ct, const char *who, ct_value pairs);
/* The value, with the rows of each id added up as by ct_merge_rows. */
ct_tensor merged_value(gradient_pair g);
/* Gives each gradient its parameter's shape. For a cached table that is an error. */
void make_dense(gradients g, const char *who);
/* The tuple of pairs. Frees the items. */
ct_value pack_gradients(gradients g);

#endif
