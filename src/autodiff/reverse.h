/* Reverse mode, from IR to IR. */
#ifndef COTAN_AUTODIFF_REVERSE_H
#define COTAN_AUTODIFF_REVERSE_H

#include "core/context.h"

/* Appends to the region the backward pass of `of`, which is one float, and sets gradients[i] to its
 * gradient with respect to wrt[i]. That is NULL where it is zero because nothing links the two, or
 * wrt[i] is NULL itself. The forward nodes stay as they are, and the new ones use their values. */
bool append_backward(ct_context *ct, ir_region *r, ir_value *of, ir_value *const *wrt, int count,
                     ir_value **gradients);

#endif
