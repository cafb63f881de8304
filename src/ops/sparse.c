/* Lookups that ask for a row-sparse gradient. */
#include "ops/ops.h"

ct_tensor ct_lookup(ct_tensor table, ct_tensor ids) { return ct_take(table, ids, 0); }
