/* Elementwise operators as expressions. Operands are names, and each text lasts as the lowering. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_FORMULAS_H
#define COTAN_BACKENDS_GPU_KERNELS_FORMULAS_H

#include "backends/gpu/lowering.h"

/* `in` is the type of the last operand. NULL if the operator has no formula. */
const char *formula_of(lowering *l, const char *op, ct_dtype in, ct_dtype out,
                       const char *const *operands);
/* As ct_cast. Here the operand may be any expression without effects. */
const char *cast_formula(lowering *l, ct_dtype from, ct_dtype to, const char *x);
/* A number that no other of the type is below, or above. Not for halves. */
const char *limit_formula(lowering *l, ct_dtype dtype, bool highest);

#endif
