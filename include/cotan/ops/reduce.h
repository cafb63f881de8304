/* Reductions, over a list of axes or CT_ALL_AXES. With `keep`, those axes stay, with size 1. */
#ifndef COTAN_OPS_REDUCE_H
#define COTAN_OPS_REDUCE_H

#include <cotan/types.h>

/* The sum has the type of x, so cast bools and bytes first. */
CT_API ct_tensor ct_sum(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_prod(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_mean(ct_tensor x, ct_dims axes, bool keep);
/* A NaN wins. Elements that tie share the gradient equally. An empty axis is an error. */
CT_API ct_tensor ct_max(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_min(ct_tensor x, ct_dims axes, bool keep);
/* The i64 index of the first NaN, or else of the first maximum or minimum. */
CT_API ct_tensor ct_argmax(ct_tensor x, int64_t axis, bool keep);
CT_API ct_tensor ct_argmin(ct_tensor x, int64_t axis, bool keep);
/* These take bools. Of no elements, all are true and none is. */
CT_API ct_tensor ct_any(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_all(ct_tensor x, ct_dims axes, bool keep);

/* The squared distances from the mean, summed and divided by their count less `correction`, or by
 * 0 if that is negative. The correction is 0 for a population and 1 for a sample. */
CT_API ct_tensor ct_variance(ct_tensor x, ct_dims axes, double correction, bool keep);
/* (sum of |x|^p)^(1/p) for p > 0, and the largest |x| for INFINITY. Its gradient at 0 is 0. */
CT_API ct_tensor ct_norm(ct_tensor x, ct_dims axes, double p, bool keep);
/* log(sum(exp(x))), without overflow. Where the maximum is infinite, that is the result, and the
 * gradient is 0. */
CT_API ct_tensor ct_logsumexp(ct_tensor x, ct_dims axes, bool keep);

/* Along one axis, which stays. */

/* Running sums: from the end if `reverse`, and without an element's own term if `exclusive`. */
CT_API ct_tensor ct_cumsum(ct_tensor x, int64_t axis, bool reverse, bool exclusive);
/* Equal elements keep their order, in either direction. A NaN counts as the largest. */
CT_API ct_tensor ct_sort(ct_tensor x, int64_t axis, bool descending);
/* The i64 indices that ct_gather turns into that. */
CT_API ct_tensor ct_argsort(ct_tensor x, int64_t axis, bool descending);
/* The pair of the first k of ct_sort and of ct_argsort, without sorting the rest. */
CT_API ct_value ct_top_k(ct_tensor x, int64_t axis, int64_t k, bool largest);

#endif
