/* What the files of the convolution share. */
#ifndef COTAN_BACKENDS_CPU_CONV_H
#define COTAN_BACKENDS_CPU_CONV_H

#include "backends/cpu/kernels/patches.h"
#include "device/kernel.h"

bool SYMBOL(prepare_weight_grad)(const conv_problem *p, int threads, arena *a, kernel *out);

/* The product that one group's forward convolution amounts to. */
static inline extent conv_extent(const conv_problem *p) {
    extent e = {p->window.batch, p->out_channels / p->groups, p->in_channels / p->groups};
    for (int i = 0; i < SPATIAL_AXES; i++) {
        e.rows *= p->window.out[i];
        e.depth *= p->window.size[i];
    }
    return e;
}

/* Both gradients take about as long as the forward convolution. */
static inline int conv_tasks(const conv_problem *p, int threads) {
    extent e = conv_extent(p);
    return useful_threads((double)p->groups * multiply_cycles(e.rows, e.columns, e.depth), threads);
}

#endif
