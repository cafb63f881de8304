/* Reductions, over a list of axes or CT_ALL_AXES. With `keep`, those axes stay, with size 1. */
#ifndef COTAN_OPS_REDUCE_H
#define COTAN_OPS_REDUCE_H

#include <cotan/types.h>

/* The sum has the type of x, so cast bools and bytes first. */
CT_API ct_tensor ct_sum(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_mean(ct_tensor x, ct_dims axes, bool keep);
/* A NaN wins. Elements that tie share the gradient equally. An empty axis is an error. */
CT_API ct_tensor ct_max(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_min(ct_tensor x, ct_dims axes, bool keep);
/* The i64 index of the first maximum. */
CT_API ct_tensor ct_argmax(ct_tensor x, int64_t axis, bool keep);

#endif
