/* Operators. Each returns a new handle in the innermost scope, or poison.
 *
 * Operands must have the same element type: nothing is promoted. Elementwise operators broadcast as
 * NumPy's do. Integer arithmetic wraps. */
#ifndef COTAN_OPS_H
#define COTAN_OPS_H

#include <cotan/types.h>

/* Arithmetic, on floats and integers. */

CT_API ct_tensor ct_add(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_sub(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_mul(ct_tensor a, ct_tensor b);
/* Integers divide towards zero, and give 0 for a divisor of 0. */
CT_API ct_tensor ct_div(ct_tensor a, ct_tensor b);
/* x times a number. */
CT_API ct_tensor ct_scale(ct_tensor x, double factor);
CT_API ct_tensor ct_neg(ct_tensor x);
CT_API ct_tensor ct_abs(ct_tensor x);
CT_API ct_tensor ct_sign(ct_tensor x);
CT_API ct_tensor ct_square(ct_tensor x);
/* A NaN wins. Operands that tie share the gradient equally. */
CT_API ct_tensor ct_maximum(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_minimum(ct_tensor a, ct_tensor b);

/* Functions of floats. */

CT_API ct_tensor ct_sqrt(ct_tensor x);
CT_API ct_tensor ct_exp(ct_tensor x);
CT_API ct_tensor ct_log(ct_tensor x);
CT_API ct_tensor ct_pow(ct_tensor base, ct_tensor exponent);
CT_API ct_tensor ct_sin(ct_tensor x);
CT_API ct_tensor ct_cos(ct_tensor x);
CT_API ct_tensor ct_tanh(ct_tensor x);
CT_API ct_tensor ct_sigmoid(ct_tensor x);
CT_API ct_tensor ct_relu(ct_tensor x);
CT_API ct_tensor ct_softmax(ct_tensor x, int64_t axis);
CT_API ct_tensor ct_log_softmax(ct_tensor x, int64_t axis);

/* Comparison, selection and conversion. */

CT_API ct_tensor ct_equal(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_not_equal(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_less(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_less_equal(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_greater(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_greater_equal(ct_tensor a, ct_tensor b);
/* The side that is not taken adds nothing to the gradient, even where it is NaN or infinite. */
CT_API ct_tensor ct_where(ct_tensor condition, ct_tensor a, ct_tensor b);
/* A float becomes an integer towards zero, clamped to the type's range, with NaN as 0. */
CT_API ct_tensor ct_cast(ct_tensor x, ct_dtype dtype);
/* x, with no gradient flowing back. */
CT_API ct_tensor ct_stop_gradient(ct_tensor x);

/* Reductions, over a list of axes or CT_ALL_AXES. With `keep`, those axes stay, with size 1. */

/* The sum has the type of x, so cast bools and bytes first. */
CT_API ct_tensor ct_sum(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_mean(ct_tensor x, ct_dims axes, bool keep);
/* A NaN wins. Elements that tie share the gradient equally. An empty axis is an error. */
CT_API ct_tensor ct_max(ct_tensor x, ct_dims axes, bool keep);
CT_API ct_tensor ct_min(ct_tensor x, ct_dims axes, bool keep);
/* The i64 index of the first maximum. */
CT_API ct_tensor ct_argmax(ct_tensor x, int64_t axis, bool keep);

/* Shapes and indexing. */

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

/* Products, convolution and pooling, on floats. */

/* NumPy's matmul: leading axes broadcast, and a vector counts as a row or a column. */
CT_API ct_tensor ct_matmul(ct_tensor a, ct_tensor b);

/* The x of a x = b, for a [n, n] and b [n] or [n, k]. A singular matrix gives NaNs or infinities.
 */
CT_API ct_tensor ct_solve(ct_tensor a, ct_tensor b);

/* How a window slides. Entry i of each array is for spatial axis i. */
typedef struct ct_window_options {
    size_t size;
    /* 0 means 1 for a convolution, and the window's size for pooling. */
    int64_t stride[3];
    int64_t dilation[3];
    int64_t pad_before[3];
    int64_t pad_after[3];
    /* Convolutions only: the channels split into this many independent groups. */
    int64_t groups;
} ct_window_options;

#define CT_WINDOW_DEFAULTS                                                                         \
    { sizeof(ct_window_options), {0, 0, 0}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}, 1 }

/* Images are channels-last, with 1 to 3 spatial axes: x is [batch, spatial..., channels], and the
 * weights are [window..., channels / groups, output channels]. */
CT_API ct_tensor ct_conv(ct_tensor x, ct_tensor weights, const ct_window_options *options);
/* Padding never wins. A NaN does. The gradient goes to a window's first maximum. */
CT_API ct_tensor ct_max_pool(ct_tensor x, ct_dims window, const ct_window_options *options);
/* Padding is left out of the mean. */
CT_API ct_tensor ct_avg_pool(ct_tensor x, ct_dims window, const ct_window_options *options);

/* Random numbers. A key is an i64 scalar, so it can be an argument or live in a variable. A number
 * depends only on its key and its position, so give each draw a key of its own. */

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
