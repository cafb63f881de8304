/* The kernels, by family. Each of these adds the steps for the lowering's node, and returns false
 * if it is not one that it serves. No input or output of the node is empty. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_KERNELS_H
#define COTAN_BACKENDS_GPU_KERNELS_KERNELS_H

#include "backends/gpu/lowering.h"

/* loop.c: fused loops, and a lone elementwise operator, reduction or view. */
bool lower_loop(lowering *l);

/* matmul.c and conv.c, with any epilogue. */
bool lower_matmul(lowering *l);
bool lower_conv(lowering *l);

/* pool.c */
bool lower_pool(lowering *l);

/* adam.c */
bool lower_adam(lowering *l);

#endif
