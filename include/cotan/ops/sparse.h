/* Row-sparse gradients, for tables of which a step reads few rows. */
#ifndef COTAN_OPS_SPARSE_H
#define COTAN_OPS_SPARSE_H

#include <cotan/types.h>

/* ct_take(table, ids, 0), which asks for a row-sparse gradient. */
CT_API ct_tensor ct_lookup(ct_tensor table, ct_tensor ids);

#endif
