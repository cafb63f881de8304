/* Parameters as one vector of doubles. */
#ifndef COTAN_BINDING_FLAT_H
#define COTAN_BINDING_FLAT_H

#include "base/map.h"
#include "core/tensor.h"

/* Adds the value's trainable parameters to the set, in the vector's order, and returns the vector's
 * size. The set borrows them. */
int64_t flat_parameters(ct_context *ct, ct_value value, const char *who, map *set);

#endif
