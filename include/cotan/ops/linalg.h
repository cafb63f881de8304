/* Products and linear algebra, on floats. */
#ifndef COTAN_OPS_LINALG_H
#define COTAN_OPS_LINALG_H

#include <cotan/types.h>

/* NumPy's matmul: leading axes broadcast, and a vector counts as a row or a column. */
CT_API ct_tensor ct_matmul(ct_tensor a, ct_tensor b);

/* The x of a x = b, for a [n, n] and b [n] or [n, k]. A singular matrix gives NaNs or infinities.
 */
CT_API ct_tensor ct_solve(ct_tensor a, ct_tensor b);

#endif
