/* A gradient rule is a formula, whose steps might overflow a half or lose its digits. So it gets
 * halves as f32, as its operator does, and each gradient is rounded once. */
#ifndef COTAN_AUTODIFF_HALVES_H
#define COTAN_AUTODIFF_HALVES_H

#include "core/op.h"

/* Calls op->grad, on widened arguments if there are halves among its inputs. */
void call_rule_widened(const op_def *op, const grad_args *g, ct_tensor *dx);

#endif
