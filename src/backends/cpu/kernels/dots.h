/* A product as dot products, for when one operand is only a vector or a few. The micro-kernel would
 * leave most of its lanes idle there, or spend its time on packing. */
#ifndef COTAN_BACKENDS_CPU_DOTS_H
#define COTAN_BACKENDS_CPU_DOTS_H

#include "backends/cpu/kernels/simd.h"

/* `count` dense vectors, `pitch` elements apart. The results of consecutive ones are `out_step`
 * elements apart. */
typedef struct vector_set {
    const real *data;
    int64_t count, pitch, out_step;
} vector_set;

/* out[i * many.out_step + j * few.out_step] = dot(vector i of `many`, vector j of `few`). */
void SYMBOL(dot_products)(real *out, vector_set many, vector_set few, int64_t length);

#endif
