/* Random numbers. A key is an i64 scalar, so it can be an argument or live in a variable. A number
 * depends only on its key and its position, so give each draw a key of its own. */
#ifndef COTAN_OPS_RANDOM_H
#define COTAN_OPS_RANDOM_H

#include <cotan/types.h>

CT_API ct_tensor ct_key(ct_context *ct, uint64_t seed);
/* The key's child number `index`, independent of the key and of its other children. */
CT_API ct_tensor ct_key_split(ct_tensor key, int64_t index);
/* The same, with the index in an integer tensor, such as a step count. */
CT_API ct_tensor ct_key_fold(ct_tensor key, ct_tensor index);
/* In [0, 1). */
CT_API ct_tensor ct_random_uniform(ct_tensor key, ct_dtype dtype, ct_dims shape);
/* With mean 0 and variance 1. */
CT_API ct_tensor ct_random_normal(ct_tensor key, ct_dtype dtype, ct_dims shape);
/* 0 to count - 1 in random order, as i64. */
CT_API ct_tensor ct_random_permutation(ct_tensor key, int64_t count);

#endif
