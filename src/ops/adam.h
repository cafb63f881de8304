#ifndef COTAN_OPS_ADAM_H
#define COTAN_OPS_ADAM_H

#include "device/adam.h"
#include "ir/ir.h"

/* Updates as device/adam.h describes them. Only the compiler makes such nodes, and only after the
 * last differentiation. */
extern const op_def op_fused_adam;

#endif
