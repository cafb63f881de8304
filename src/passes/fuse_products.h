/* What the passes that make fused products share. */
#ifndef COTAN_PASSES_FUSE_PRODUCTS_H
#define COTAN_PASSES_FUSE_PRODUCTS_H

#include "passes/pass.h"

/* A product and its epilogue. Whatever it lacks is NULL. */
typedef struct product_chain {
    const ir_node *product;
    ir_value *bias, *residual;
    const op_def *activation, *slope;
    const op_def *last; /* What brings in a residual that comes last: add, mul_zero or gate. */
} product_chain;

/* Its results have the product's own shape. */
ir_node *emit_fused_product(ir_builder at, const product_chain *chain);

/* Whether a kernel can give this product an epilogue. */
bool takes_epilogue(const ir_node *product);
/* Whether `bias` has a value for each position along the last axis, which `sum` shares with the
 * product. */
bool is_bias(const ir_value *bias, const ir_value *sum, const ir_value *product);

#endif
