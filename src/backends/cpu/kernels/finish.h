/* The last steps of a product, where the micro-kernel cannot take them in registers. */
#ifndef COTAN_BACKENDS_CPU_FINISH_H
#define COTAN_BACKENDS_CPU_FINISH_H

#include "backends/cpu/kernels/simd.h"
#include "device/problem.h"

/* An epilogue but for its bias. Zero does nothing. */
typedef struct ending {
    activation activation;
    residual_place place;
    /* The first elements of each, so that one's offsets are the others'. `slope` may be NULL. */
    const real *residual, *result;
    real *slope;
} ending;

static inline ending ending_of(epilogue e, void *const *buffers) {
    int inputs = product_inputs(e);
    return (ending){e.activation, e.residual, buffers[inputs - 1], buffers[inputs],
                    e.slope ? buffers[inputs + 1] : NULL};
}

/* An ending with any other takes a sweep over each block, while that is still in the cache. */
static inline bool works_in_registers(activation f) { return f <= ACTIVATION_RELU; }

ALWAYS_INLINE vec vec_gated(vec a, vec gate) { return vec_gate(gate, a); }

/* On `count` elements of the result. */
void SYMBOL(finish)(real *x, int64_t count, const ending *e);

/* What is left when threads have split a product's depth: out = ending(out + the others). */
typedef struct partial_sums {
    real *out;
    const real *others; /* `other_count` arrays, `step` elements apart */
    int64_t count, other_count, step;
    ending ending;
} partial_sums;

/* Adds in a fixed order, on at most `threads` threads. */
void SYMBOL(add_partial_sums)(const partial_sums *s, int threads);

#endif
