/* What follows a product or a convolution: at the end of its own kernel, or after a library's. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_EPILOGUE_H
#define COTAN_BACKENDS_GPU_KERNELS_EPILOGUE_H

#include "backends/gpu/lowering.h"

typedef struct ending {
    epilogue epilogue;
    ct_dtype dtype;
    int64_t count, width; /* Of the result, and of the bias. */
    place result, bias, residual, slope;
} ending;

/* The product within a fused product, or else the lowering's node itself. */
const ir_node *product_node(const lowering *l);
ending ending_of_node(const lowering *l);

/* Declares the type T, the number `count`, and the buffers. */
void declare_ending(source *s, const ending *e);
/* Statements that finish the variable `value`, and store it at the offset `at`. */
void write_ending(lowering *l, source *s, const ending *e);
/* Finishes a result in place, if there is anything to do. */
void add_ending(lowering *l, const ending *e);

#endif
