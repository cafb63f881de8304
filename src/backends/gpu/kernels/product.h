/* Products and convolutions, as they are offered to a runtime's libraries. What a library declines
 * goes to generated kernels, as does the part of an epilogue that it leaves. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_PRODUCT_H
#define COTAN_BACKENDS_GPU_KERNELS_PRODUCT_H

#include "backends/gpu/lowering.h"

/* The result overlaps no operand. Operands are only aligned to their elements. */
typedef struct product {
    matmul_problem problem;
    ct_dtype dtype; /* CT_F32 or CT_F64. */
    /* Under BF16 the operands must be rounded as bf16_operand does. TF32 is only a permission. */
    ct_precision precision;
    place a, b, c, bias, residual;
    /* A library that takes it says what it has added to c. It may add the residual only if that is
     * RESIDUAL_BEFORE, or RESIDUAL_AFTER with no activation, and then adds any bias too. */
    bool added_bias, added_residual;
} product;

/* The epilogue is left to the caller. */
typedef struct convolution {
    conv_problem problem;
    ct_dtype dtype;
    ct_precision precision;      /* Full or TF32. */
    place first, second, result; /* In the order of conv_kind's comments. */
} convolution;

#endif
