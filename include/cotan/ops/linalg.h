/* Products and linear algebra, on floats. The two products take integers too, which wrap. */
#ifndef COTAN_OPS_LINALG_H
#define COTAN_OPS_LINALG_H

#include <cotan/types.h>

/* NumPy's matmul: leading axes broadcast, and a vector counts as a row or a column. */
CT_API ct_tensor ct_matmul(ct_tensor a, ct_tensor b);

/* NumPy's einsum, as in "bij,bjk->bik". A letter that the output lacks is summed over, and one that
 * an operand repeats takes a diagonal. "..." stands for an operand's other axes, and axes of size 1
 * broadcast. With no "->", the output is "..." and then the letters that occur once, in ASCII
 * order. Operands are multiplied two at a time, those with the smallest product first. There must
 * be at least one. */
CT_API ct_tensor ct_einsum(const char *spec, const ct_tensor *operands, size_t count);

/* Small dense linear algebra. Each `a` is [..., n, n]: a batch of matrices, treated one by one.
 *
 * A matrix is bad if it is not finite, or is singular: a pivot is 0, or is lost in the rounding of
 * the terms that made it. That is not an error, and `status` decides what it gives:
 *
 * - Pass a pointer, and it gets bools in the shape of a's leading axes, true for the good matrices.
 *   A bad one is then treated as a constant identity matrix. Results and gradients stay finite, so
 *   ct_where or ct_if can put a fallback in their place, at any later point.
 * - Pass NULL, and a bad matrix gives NaNs, so that it cannot go unnoticed. */

/* The x of a x = b, with partial pivoting. b is one vector [n], or [..., n, k] with leading axes
 * that broadcast against a's. */
CT_API ct_tensor ct_solve(ct_tensor a, ct_tensor b, ct_tensor *status);

typedef struct ct_triangle_options {
    size_t size;
    bool upper;         /* Read the upper triangle, not the lower. */
    bool transposed;    /* Solve with the transpose of that triangle. */
    bool unit_diagonal; /* Take ones in place of the diagonal. */
} ct_triangle_options;

#define CT_TRIANGLE_DEFAULTS                                                                       \
    { sizeof(ct_triangle_options), false, false, false }

/* The same, for one triangle of a. The rest of a is ignored, and has gradient 0. */
CT_API ct_tensor ct_solve_triangular(ct_tensor a, ct_tensor b, ct_tensor *status,
                                     const ct_triangle_options *options);
CT_API ct_tensor ct_inverse(ct_tensor a, ct_tensor *status);
/* The lower triangular l whose product with its transpose is a. Only a's lower triangle is read,
 * and the rest has gradient 0. A matrix that is not positive definite is bad. */
CT_API ct_tensor ct_cholesky(ct_tensor a, ct_tensor *status);
/* The pair of the determinant's sign and the logarithm of its magnitude. With no `status`, a
 * singular matrix gives 0 and minus infinity. */
CT_API ct_value ct_log_det(ct_tensor a, ct_tensor *status);
/* A singular matrix gives 0. It has the right gradient, the cofactors, but NaN for the higher
 * derivatives. */
CT_API ct_tensor ct_det(ct_tensor a);

#endif
