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

/* Moving elements, each in the file of its name. */
bool lower_join(lowering *l);
bool lower_take(lowering *l);
bool lower_locate(lowering *l);
bool lower_put(lowering *l);
bool lower_scatter(lowering *l);

/* Along an axis, likewise. */
bool lower_sort(lowering *l);
bool lower_argmax(lowering *l);
bool lower_cumsum(lowering *l);

#endif
