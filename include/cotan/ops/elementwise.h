/* Operators on each element by itself. */
#ifndef COTAN_OPS_ELEMENTWISE_H
#define COTAN_OPS_ELEMENTWISE_H

#include <cotan/types.h>

/* Arithmetic, on floats and integers. */

CT_API ct_tensor ct_add(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_sub(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_mul(ct_tensor a, ct_tensor b);
/* Integers divide towards zero, and give 0 for a divisor of 0. */
CT_API ct_tensor ct_div(ct_tensor a, ct_tensor b);
/* The remainder with the sign of b, as in Python, and with the sign of a, as in C. Integers give 0
 * for a divisor of 0. */
CT_API ct_tensor ct_mod(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_fmod(ct_tensor a, ct_tensor b);
/* An integer's negative power goes towards zero, as its quotient does. */
CT_API ct_tensor ct_pow(ct_tensor base, ct_tensor exponent);
/* x times a number, and x plus a number. An integer type must hold the number. */
CT_API ct_tensor ct_scale(ct_tensor x, double factor);
CT_API ct_tensor ct_shift(ct_tensor x, double offset);
CT_API ct_tensor ct_reciprocal(ct_tensor x);
CT_API ct_tensor ct_neg(ct_tensor x);
CT_API ct_tensor ct_abs(ct_tensor x);
CT_API ct_tensor ct_sign(ct_tensor x);
CT_API ct_tensor ct_square(ct_tensor x);
/* A NaN wins. Operands that tie share the gradient equally. */
CT_API ct_tensor ct_maximum(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_minimum(ct_tensor a, ct_tensor b);
/* Either bound may be CT_NONE, and `high` wins where they cross. At a bound, the gradient is x's.
 */
CT_API ct_tensor ct_clip(ct_tensor x, ct_tensor low, ct_tensor high);
/* These keep the type, and have no gradient. ct_round takes a tie to the even neighbour. */
CT_API ct_tensor ct_floor(ct_tensor x);
CT_API ct_tensor ct_ceil(ct_tensor x);
CT_API ct_tensor ct_round(ct_tensor x);
CT_API ct_tensor ct_trunc(ct_tensor x);

/* Functions of floats. */

CT_API ct_tensor ct_sqrt(ct_tensor x);
/* 1 / sqrt(x) */
CT_API ct_tensor ct_rsqrt(ct_tensor x);
CT_API ct_tensor ct_exp(ct_tensor x);
CT_API ct_tensor ct_log(ct_tensor x);
/* exp(x) - 1 and log(1 + x), with all their digits near 0. */
CT_API ct_tensor ct_expm1(ct_tensor x);
CT_API ct_tensor ct_log1p(ct_tensor x);
CT_API ct_tensor ct_erf(ct_tensor x);
/* 1 - erf(x), with all its digits in the tail. */
CT_API ct_tensor ct_erfc(ct_tensor x);
CT_API ct_tensor ct_sin(ct_tensor x);
CT_API ct_tensor ct_cos(ct_tensor x);
CT_API ct_tensor ct_tan(ct_tensor x);
CT_API ct_tensor ct_asin(ct_tensor x);
CT_API ct_tensor ct_acos(ct_tensor x);
CT_API ct_tensor ct_atan(ct_tensor x);
/* The angle of the point (x, y), from -pi to pi. Its gradient at the origin is 0. */
CT_API ct_tensor ct_atan2(ct_tensor y, ct_tensor x);
CT_API ct_tensor ct_sinh(ct_tensor x);
CT_API ct_tensor ct_cosh(ct_tensor x);
CT_API ct_tensor ct_tanh(ct_tensor x);
CT_API ct_tensor ct_asinh(ct_tensor x);
CT_API ct_tensor ct_acosh(ct_tensor x);
CT_API ct_tensor ct_atanh(ct_tensor x);

/* Activations, of floats. They and their gradients have their limits at an infinite x. */

CT_API ct_tensor ct_relu(ct_tensor x);
/* x above 0. From 0 down, slope * x, alpha * expm1(x) and alpha * expm1(x / alpha). */
CT_API ct_tensor ct_leaky_relu(ct_tensor x, double slope);
CT_API ct_tensor ct_elu(ct_tensor x, double alpha);
CT_API ct_tensor ct_celu(ct_tensor x, double alpha);
/* 1.0507 * elu(x, 1.6733), which keeps a variance of 1. */
CT_API ct_tensor ct_selu(ct_tensor x);
CT_API ct_tensor ct_sigmoid(ct_tensor x);
CT_API ct_tensor ct_log_sigmoid(ct_tensor x);
/* log(1 + exp(x)) */
CT_API ct_tensor ct_softplus(ct_tensor x);
/* x * sigmoid(x) */
CT_API ct_tensor ct_silu(ct_tensor x);
/* x times the normal distribution function, and GPT-2's approximation of that by tanh. */
CT_API ct_tensor ct_gelu(ct_tensor x);
CT_API ct_tensor ct_gelu_tanh(ct_tensor x);
/* x * tanh(softplus(x)) */
CT_API ct_tensor ct_mish(ct_tensor x);
/* x / 6 + 1 / 2 clipped to between 0 and 1, and x times that. */
CT_API ct_tensor ct_hard_sigmoid(ct_tensor x);
CT_API ct_tensor ct_hard_swish(ct_tensor x);

/* Logic on bools, and on each bit of integers. */

CT_API ct_tensor ct_and(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_or(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_xor(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_not(ct_tensor x);
/* Of integers. A shift to the right keeps the sign. A count that is negative, or as large as the
 * type's width, shifts everything out. */
CT_API ct_tensor ct_bit_shift_left(ct_tensor x, ct_tensor count);
CT_API ct_tensor ct_bit_shift_right(ct_tensor x, ct_tensor count);

/* Comparison, selection and conversion. */

CT_API ct_tensor ct_equal(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_not_equal(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_less(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_less_equal(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_greater(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_greater_equal(ct_tensor a, ct_tensor b);
CT_API ct_tensor ct_is_nan(ct_tensor x);
CT_API ct_tensor ct_is_inf(ct_tensor x);
CT_API ct_tensor ct_is_finite(ct_tensor x);
/* The side that is not taken adds nothing to the gradient, even where it is NaN or infinite. */
CT_API ct_tensor ct_where(ct_tensor condition, ct_tensor a, ct_tensor b);
/* A float becomes an integer towards zero, clamped to the type's range, with NaN as 0. An
 * integer wraps into a smaller one. Whatever becomes a float is rounded once, ties to even. */
CT_API ct_tensor ct_cast(ct_tensor x, ct_dtype dtype);
/* The same bits as another type of the same size, other than bool. It has no gradient. */
CT_API ct_tensor ct_bit_cast(ct_tensor x, ct_dtype dtype);
/* x, with no gradient flowing back. */
CT_API ct_tensor ct_stop_gradient(ct_tensor x);

#endif
