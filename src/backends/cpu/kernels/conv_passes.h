/* The forward convolution and its input gradient, as passes of one form.
 *
 * The input gradient is itself a convolution of dy, by the weights flipped and transposed. With a
 * stride it is several: the pixels of dx whose positions leave the same remainder meet the same
 * taps. Each such class gets a pass of its own, so nothing is multiplied by the gaps. Those passes
 * pad dy with zeros, so a weight that is not finite also makes NaNs at the borders of dx. */
#ifndef COTAN_BACKENDS_CPU_CONV_PASSES_H
#define COTAN_BACKENDS_CPU_CONV_PASSES_H

#include "backends/cpu/kernels/conv.h"

/* A convolution by some of the taps, into some of the result's pixels. */
typedef struct pass {
    patches patches;
    /* Where tap t of the patches is in the weights: first_tap + tap_offsets[t]. */
    int64_t first_tap;
    const int64_t *tap_offsets;
    /* Where a chunk's pixel i is in the result: origin + the chunk's offset + out_offsets[i]. */
    int64_t origin, out_pitch[AXES];
    const int64_t *out_offsets;
} pass;

/* With chunks for `tasks` to share. NULL if allocation fails. */
const pass *SYMBOL(plan_passes)(const conv_problem *c, int tasks, arena *a, int64_t *count);

#endif
