/* A kernel for the loops that only transpose. The tile interpreter would read a cache line for each
 * element, so this one copies squares whose rows are runs of memory on both sides. */
#ifndef COTAN_BACKENDS_CPU_TRANSPOSE_H
#define COTAN_BACKENDS_CPU_TRANSPOSE_H

#include "codegen/loop.h"
#include "device/kernel.h"

/* Some axes of the loop, with their strides in the input and in the output. */
typedef struct copy_axes {
    shape shape;
    layout in, out;
} copy_axes;

typedef struct transposition {
    copy_axes read, written; /* A run of the input, and one of the output. */
    copy_axes others;
    size_t element;
    int64_t squares;
    int tasks;
} transposition;

/* False if the loop does more than copy, or has no long runs to exchange. */
bool find_transposition(const loop *l, int threads, transposition *out);
/* The kernel keeps a copy of `t` in the arena. */
bool transposition_kernel(const transposition *t, arena *a, kernel *out);

#endif
