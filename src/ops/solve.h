/* The operators under dense linear algebra. They take batches of square matrices in f32 or f64.
 *
 * A factorisation that fails gives the identity's factors, so all that follows stays finite, and a
 * zero cotangent gives a zero gradient with no help from the rules. */
#ifndef COTAN_OPS_SOLVE_H
#define COTAN_OPS_SOLVE_H

#include "ops/ops.h"

/* a -> the results below, where swapping row i with row pivots[i], for each i in turn, makes a the
 * product of the factors' triangles. The lower has ones in place of the diagonal. The determinant's
 * sign is 0 if a is singular, and NaN if it is not finite. Only the logarithm has a gradient. */
extern const op_def op_lu;
enum { LU_FACTORS, LU_PIVOTS, LU_SIGN, LU_LOG_DET, LU_RESULTS };

/* a -> its determinant, whose gradient is right at a singular matrix too. */
extern const op_def op_det;

/* a -> (l, whether a is positive definite), from the lower triangle. */
extern const op_def op_cholesky;

/* The x of a x = b, or of its transpose, for `lu` that starts with a's factors and pivots. It does
 * not read a, which is there to take the gradient. The batch of a broadcasts to that of b. */
ct_tensor solve_factored(ct_tensor a, const ct_tensor *lu, ct_tensor b, bool transposed);
/* The same, where a's only factor is the upper triangular u. */
ct_tensor solve_upper(ct_tensor a, ct_tensor u, ct_tensor b, bool transposed);

/* Bools [n, n] that are true on the diagonal of x's matrices. */
ct_tensor diagonal_mask(ct_tensor x);
/* Identity matrices of x's type. */
ct_tensor identity_like(ct_tensor x);
/* x with two further axes of size 1, to go with the matrices that it has a value for. */
ct_tensor per_matrix(ct_tensor x);

/* factor.c: the plain kernels. */
void lu_reference(const kernel_args *k);
void cholesky_reference(const kernel_args *k);
void lu_solve_reference(const kernel_args *k);
void cofactors_reference(const kernel_args *k);

typedef struct lu_solve_attrs {
    bool transposed;
} lu_solve_attrs;

#endif
