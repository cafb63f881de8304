/* The last steps of a product, where the micro-kernel cannot take them in registers. */
#ifndef COTAN_BACKENDS_CPU_FINISH_H
#define COTAN_BACKENDS_CPU_FINISH_H

#include "backends/cpu/kernels/simd.h"
#include "device/problem.h"

void SYMBOL(activate)(real *x, int64_t count, activation f);

/* What is left when threads have split a product's depth: out = activation(out + the others). */
typedef struct partial_sums {
    real *out;
    const real *others; /* `other_count` arrays, `step` elements apart */
    int64_t count, other_count, step;
    activation activation;
} partial_sums;

/* Adds in a fixed order, on at most `threads` threads. */
void SYMBOL(add_partial_sums)(const partial_sums *s, int threads);

#endif
