/* cuBLASLt and cuDNN. Each is loaded by the first node that is offered to it, since that takes a
 * while and much memory. One that is missing or does not start declines all nodes.
 *
 * What a library has chosen for a problem is kept until the runtime closes, as kernels are. */
#ifndef COTAN_BACKENDS_GPU_CUDA_LIBRARIES_H
#define COTAN_BACKENDS_GPU_CUDA_LIBRARIES_H

#include "backends/gpu/cuda/cuda.h"
#include "backends/gpu/kernels/product.h"

/* cublaslt.c */
bool cublaslt_product(runtime *r, lowering *l, product *p);
void cublaslt_close(cuda *cu);

/* cudnn.c */
bool cudnn_convolution(runtime *r, lowering *l, convolution *c);
void cudnn_close(cuda *cu);

/* operands.c */

/* What the libraries' fast kernels need of an operand. A scan's slice may not have it. */
enum { VECTOR_ALIGNMENT = 16 };

static inline void *pointer_at(gpu_address a) { return as_pointer(device_pointer(a)); }
static inline bool is_vector_aligned(gpu_address a) {
    return device_pointer(a) % VECTOR_ALIGNMENT == 0;
}

/* The libraries want a workspace aligned more strictly than scratch is. */
place workspace_place(lowering *l, size_t bytes);
void *workspace_at(gpu_address a);

void copy_on_stream(cuda *cu, gpu_address to, gpu_address from, size_t bytes);
/* The operand if it is aligned, and else a copy of it in `spare`. */
void *aligned_operand(cuda *cu, gpu_address operand, gpu_address spare, size_t bytes);

/* Rounds an f32 matrix as bf16_operand does. The rows of the copy are `pitch` elements apart. */
place add_bf16_copy(lowering *l, place from, int64_t rows, int64_t columns, int64_t pitch);
/* Of an f32 matrix. */
void add_transposition(lowering *l, place to, place from, int64_t rows, int64_t columns);

#endif
