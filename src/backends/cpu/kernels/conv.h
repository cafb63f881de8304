/* What the files of the convolution share. */
#ifndef COTAN_BACKENDS_CPU_CONV_H
#define COTAN_BACKENDS_CPU_CONV_H

#include "backends/cpu/kernels/patches.h"
#include "device/kernel.h"

bool SYMBOL(prepare_weight_grad)(const conv_problem *p, int threads, arena *a, kernel *out);
/* Given the direct kernel, makes it one by Winograd's method if that applies and is faster. */
bool SYMBOL(prefer_winograd)(const conv_problem *problem, int threads, arena *a, kernel *k);

/* What a task gets. Each file has a plan of its own. */
typedef struct job {
    const struct plan *plan;
    const launch *launch;
} job;

/* The products that a convolution comes to, each giving some of the result's channels: one for
 * each group. */
typedef struct conv_split {
    product_form form;
    int64_t products, columns;
    int64_t left_channels; /* that one column sums over */
} conv_split;

static inline conv_split split_conv(const conv_problem *p) {
    bool backward = p->kind == CONV_INPUT_GRAD;
    int64_t left = (backward ? p->out_channels : p->in_channels) / p->groups;
    int64_t columns = (backward ? p->in_channels : p->out_channels) / p->groups;
    /* The weight gradient's depth is pixels, which are not consecutive. The stage can fill a whole
     * pixel's last vector with zeros. */
    bool whole_vectors = left % LANES == 0 || (p->groups == 1 && left > LANES);
    bool narrow = p->kind != CONV_WEIGHT_GRAD && whole_vectors &&
                  columns <= min_i64(NARROW_COLUMNS, LANES / 2);
    return (conv_split){narrow ? PRODUCT_NARROW : PRODUCT_PLAIN, p->groups, columns, left};
}

/* Both gradients take about as long as the forward convolution. */
static inline int conv_tasks(const conv_problem *p, int threads) {
    conv_split s = split_conv(p);
    int64_t rows = p->window.batch, depth = s.left_channels;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        rows *= p->window.out[i];
        depth *= p->window.size[i];
    }
    return useful_threads((double)s.products * multiply_cycles(rows, s.columns, depth), threads);
}

#endif
