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

#endif
