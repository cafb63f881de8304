/* The fused operators of neural networks, for the passes that make them and the devices that have
 * kernels for them. Each has a decomposition. */
#ifndef COTAN_OPS_NEURAL_FUSED_H
#define COTAN_OPS_NEURAL_FUSED_H

#include "ops/ops.h"

static inline shape with_last(shape s, int64_t size) {
    s.dims[s.rank - 1] = size;
    return s;
}

/* activations.c */
extern const op_def op_silu, op_gelu, op_gelu_tanh;

/* softmax.c */
typedef struct softmax_attrs {
    int64_t axis;
    bool zero_if_masked; /* A row of minus infinities gives zeros, and not NaN. */
    /* As in exp(x) / sum(exp(x)), a plus infinity gives NaN for itself and not for its row. */
    bool spares_finite;
} softmax_attrs;
/* Only the first takes `zero_if_masked`. */
extern const op_def op_softmax, op_log_softmax;
/* The cotangent of x, where y = softmax(x) has the cotangent dy. */
ct_tensor softmax_pull_back(ct_tensor y, ct_tensor dy, int64_t axis);

/* norm.c */
typedef struct normalize_attrs {
    axis_set axes;
    bool centred; /* Otherwise the mean is taken as 0. */
    double epsilon;
} normalize_attrs;
/* x -> (x - mean) / sqrt(variance + epsilon), mean, variance. The statistics keep their axes, and
 * are f32 where x is a half. */
extern const op_def op_normalize;

/* cross_entropy.c */
typedef struct cross_entropy_attrs {
    int64_t ignored_label;
    double smoothing;
} cross_entropy_attrs;
/* (logits [..., classes], labels [...], weights [classes] or []) -> loss, the label's weight, the
 * largest logit, log(sum(exp(logit - largest))), each [..., 1] and never a half. The last two
 * are apart since their sum would lose the digits of the second. The largest counts as a
 * constant. */
extern const op_def op_cross_entropy;

/* dropout.c. Checks that a setting is from 0 to 1. */
bool check_fraction(error *e, const char *who, const char *what, double value);

#endif
