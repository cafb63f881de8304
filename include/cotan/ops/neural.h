/* The operators that neural networks are made of, on floats. Channels come last. */
#ifndef COTAN_OPS_NEURAL_H
#define COTAN_OPS_NEURAL_H

#include <cotan/types.h>

CT_API ct_tensor ct_softmax(ct_tensor x, int64_t axis);
CT_API ct_tensor ct_log_softmax(ct_tensor x, int64_t axis);

/* Zeroes each element with probability `rate`, and divides the others by 1 - rate. */
CT_API ct_tensor ct_dropout(ct_tensor x, ct_tensor key, double rate);

/* Norms. Each gives (x - mean) / sqrt(variance + epsilon) * scale + bias, and they differ in what
 * the statistics are taken over. `scale` and `bias` broadcast to x, and may be CT_NONE. */

typedef struct ct_norm_options {
    size_t size;
    double epsilon;
    /* Layer and RMS norm: the statistics are over this axis and all after it. */
    int64_t axis;
    /* Batch norm: the weight of a batch in the running statistics. */
    double momentum;
} ct_norm_options;

#define CT_NORM_DEFAULTS                                                                           \
    { sizeof(ct_norm_options), 1e-5, -1, 0.1 }

CT_API ct_tensor ct_layer_norm(ct_tensor x, ct_tensor scale, ct_tensor bias,
                               const ct_norm_options *options);
/* With the mean taken as 0. */
CT_API ct_tensor ct_rms_norm(ct_tensor x, ct_tensor scale, const ct_norm_options *options);
/* For x [batch, spatial..., channels]: over each sample's positions and each group of neighbouring
 * channels. */
CT_API ct_tensor ct_group_norm(ct_tensor x, int64_t groups, ct_tensor scale, ct_tensor bias,
                               const ct_norm_options *options);
/* For x [..., channels]. In inference, `mean` and `variance` [channels] are the statistics. In
 * training those are taken over every other axis, and the two are both CT_NONE or both variables,
 * which move towards the batch's mean and unbiased variance. No gradient flows into them. */
CT_API ct_tensor ct_batch_norm(ct_tensor x, ct_tensor scale, ct_tensor bias, ct_tensor mean,
                               ct_tensor variance, bool training, const ct_norm_options *options);

/* Attention. */

typedef struct ct_attention_options {
    size_t size;
    /* Broadcasts to [..., heads, queries, keys]. Bools are true where a query may see a key. Floats
     * are added to the scaled scores, and have a gradient. */
    ct_tensor mask;
    /* Query i sees only keys 0 to i + query_offset. So by default the first query lines up with the
     * first key; after n cached keys, set the offset to n. */
    bool causal;
    int64_t query_offset;
    /* 0 means 1 / sqrt(depth). */
    double scale;
    /* ct_dropout of the weights. */
    double dropout;
    ct_tensor dropout_key;
} ct_attention_options;

#define CT_ATTENTION_DEFAULTS                                                                      \
    {                                                                                              \
        sizeof(ct_attention_options), {NULL, 0, 0}, false, 0, 0, 0, { NULL, 0, 0 }                 \
    }

/* softmax(scale * q k' + mask) v, for q [..., heads, queries, depth], k [..., key heads, keys,
 * depth] and v [..., key heads, keys, any]. Each run of heads / key heads neighbouring heads shares
 * a key head. Matrices are a single head. A query that sees no key has output 0 and gradient 0. */
CT_API ct_tensor ct_attention(ct_tensor q, ct_tensor k, ct_tensor v,
                              const ct_attention_options *options);

typedef struct ct_rotary_options {
    size_t size;
    double base;
    /* Pair i is elements 2i and 2i + 1. Otherwise it is element i of each half. */
    bool interleaved;
} ct_rotary_options;

#define CT_ROTARY_DEFAULTS                                                                         \
    { sizeof(ct_rotary_options), 10000, false }

/* Rotary position embedding: turns pair i of x [..., depth] by position * base^(-2i / depth), which
 * is computed in f64. `positions` are integers or floats that broadcast to [...]. */
CT_API ct_tensor ct_rotary(ct_tensor x, ct_tensor positions, const ct_rotary_options *options);

/* Cross entropy. The other losses are in cotan/nn/losses.h. */

/* How the losses of the single samples are combined. */
typedef enum ct_reduction { CT_REDUCE_MEAN, CT_REDUCE_SUM, CT_REDUCE_NONE } ct_reduction;

typedef struct ct_cross_entropy_options {
    size_t size;
    /* A ct_reduction. With labels, the mean divides by the total weight of those that are not
     * ignored, and is NaN if that is 0. */
    int64_t reduction;
    /* A sample with this label has loss 0 and gradient 0. */
    int64_t ignored_label;
    /* [classes], or CT_NONE for ones. */
    ct_tensor weights;
    /* The share of the target that is spread evenly over all classes. */
    double smoothing;
} ct_cross_entropy_options;

#define CT_CROSS_ENTROPY_DEFAULTS                                                                  \
    { sizeof(ct_cross_entropy_options), CT_REDUCE_MEAN, -100, {NULL, 0, 0}, 0 }

/* From logits [..., classes], of which minus infinity rules a class out. The targets are integer
 * labels [...], or probabilities of the logits' shape. A label out of range is an error. */
CT_API ct_tensor ct_cross_entropy(ct_tensor logits, ct_tensor targets,
                                  const ct_cross_entropy_options *options);

#endif
