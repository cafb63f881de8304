/* Products and linear algebra, on floats. */
#ifndef COTAN_OPS_LINALG_H
#define COTAN_OPS_LINALG_H

#include <cotan/types.h>

/* NumPy's matmul: leading axes broadcast, and a vector counts as a row or a column. */
CT_API ct_tensor ct_matmul(ct_tensor a, ct_tensor b);

/* NumPy's einsum, as in "bij,bjk->bik". A letter that the output lacks is summed over, and one that
 * an operand repeats takes a diagonal. "..." stands for an operand's other axes, and axes of size 1
 * broadcast. With no "->", the output is "..." and then the letters that occur once, in ASCII
 * order. Operands are multiplied two at a time, those with the smallest product first. */
CT_API ct_tensor ct_einsum(const char *spec, const ct_tensor *operands, size_t count);

/* The x of a x = b, for a [n, n] and b [n] or [n, k]. A singular matrix gives NaNs or infinities.
 */
CT_API ct_tensor ct_solve(ct_tensor a, ct_tensor b);

#endif
