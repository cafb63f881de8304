/* The two losses of classification. Their scores are [samples, classes, more axes...]. */
#include "onnx/ops/neural.h"

enum { SCORES, LABELS, WEIGHTS };

/* Sets the scores, with their classes last, and the options. */
static bool read_loss(const onnx_call *c, ct_tensor *scores, ct_cross_entropy_options *options) {
    int64_t rank = rank_of(input(c, SCORES));
    *scores = rank < 2 ? invalid(c, "the scores need an axis of samples and one of classes")
                       : move_axis(input(c, SCORES), 1, rank - 1);
    *options = (ct_cross_entropy_options)CT_CROSS_ENTROPY_DEFAULTS;
    /* In the order of ct_reduction. */
    options->reduction = choice_attribute(c, "reduction", "mean sum none");
    options->ignored_label = int_attribute(c, "ignore_index", INT64_MIN);
    options->weights = input(c, WEIGHTS);
    if (ct_failed(c->ct)) return false;
    ct_dims samples = {ct_shape(*scores).values, rank - 1};
    return has_integers(c, input(c, LABELS), "the labels") &&
           has_shape(c, input(c, LABELS), samples, "the labels") &&
           has_shape(c, options->weights, CT_DIMS(ct_dim(*scores, -1)), "the weights");
}

static void softmax_cross_entropy(onnx_call *c) {
    ct_tensor scores;
    ct_cross_entropy_options options;
    if (!read_loss(c, &scores, &options)) return;
    c->out[0] = ct_cross_entropy(scores, input(c, LABELS), &options);
    if (wants_output(c, 1)) c->out[1] = ct_log_softmax(input(c, SCORES), 1);
}

static ct_tensor reduced_losses(ct_tensor losses, ct_tensor weights, int64_t reduction) {
    if (reduction == CT_REDUCE_NONE) return losses;
    ct_tensor sum = ct_sum(losses, CT_ALL_AXES, false);
    return reduction == CT_REDUCE_SUM ? sum : ct_div(sum, ct_sum(weights, CT_ALL_AXES, false));
}

static void negative_log_likelihood(onnx_call *c) {
    ct_tensor scores;
    ct_cross_entropy_options o;
    if (!read_loss(c, &scores, &o)) return;
    ct_tensor labels = converted(input(c, LABELS), CT_I64);
    ct_tensor ignored = ct_tensor_new(c->ct, CT_I64, CT_NO_DIMS, &o.ignored_label);
    ct_tensor counts = ct_not_equal(labels, ignored);
    labels = zero_unless(counts, labels);

    ct_tensor picked = ct_squeeze(ct_gather(scores, ct_unsqueeze(labels, -1), -1), -1);
    ct_tensor losses = zero_unless(counts, ct_neg(unhalved(picked)));
    ct_tensor weights = ct_cast(counts, ct_dtype_of(losses));
    if (o.weights.context) {
        weights = zero_unless(counts, ct_take(unhalved(o.weights), labels, 0));
        losses = ct_mul(losses, weights);
    }
    c->out[0] = converted(reduced_losses(losses, weights, o.reduction), ct_dtype_of(scores));
}

/* Class weights have a gradient, but nobody means to learn them. */
const onnx_op onnx_loss_ops[] = {
    {"SoftmaxCrossEntropyLoss", "XSs", "ignore_index reduction", .run = softmax_cross_entropy,
     .since = 12},
    {"NegativeLogLikelihoodLoss", "XSs", "ignore_index reduction", .run = negative_log_likelihood,
     .since = 12},
    {0},
};
