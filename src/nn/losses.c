#include "nn/check.h"

/* The context of both tensors, which has failed if either cannot be used. */
static ct_context *context_of(const char *who, ct_tensor a, ct_tensor b) {
    ct_context *ct = a.context ? a.context : b.context;
    if (a.context && b.context && a.context != b.context)
        ct_fail(ct, CT_ERROR_HANDLE, "%s: the handle belongs to another context", who);
    if (!a.context || !b.context)
        ct_fail(ct, CT_ERROR_HANDLE, "%s: expected a tensor, but got no value", who);
    return ct;
}

/* `each` has one loss for each sample, in a shape that `samples` is the plain form of. */
static ct_tensor reduce(const char *who, ct_tensor each, ct_dims samples,
                        const ct_loss_options *options) {
    ct_loss_options o = CT_LOSS_DEFAULTS;
    ct_read_options(each.context, who, options, &o);
    switch (o.reduction) {
    case CT_REDUCE_MEAN: return ct_mean(each, CT_ALL_AXES, false);
    case CT_REDUCE_SUM: return ct_sum(each, CT_ALL_AXES, false);
    case CT_REDUCE_NONE: return ct_reshape(each, samples);
    default: return ct_fail(each.context, CT_ERROR_ARGUMENT, "%s: there is no such reduction", who);
    }
}

ct_tensor ct_squared_error(ct_tensor prediction, ct_tensor target, const ct_loss_options *options) {
    ct_context *ct = context_of("squared_error", prediction, target);
    /* Broadcasting [n,1] against [n] would give a loss that trains, and is wrong. */
    if (ct_failed(ct) || !same_type(prediction, target))
        return ct_fail(
            ct, CT_ERROR_ARGUMENT,
            "squared_error: the prediction %s and the target %s must have one type and shape",
            describe(prediction).text, describe(target).text);
    ct_scope scope = ct_scope_open(ct);
    ct_tensor each = ct_square(ct_sub(prediction, target));
    return ct_scope_return(scope, reduce("squared_error", each, ct_shape(each), options));
}

ct_tensor ct_cross_entropy(ct_tensor logits, ct_tensor labels, const ct_loss_options *options) {
    ct_context *ct = context_of("cross_entropy", logits, labels);
    ct_dims samples = ct_shape(logits);
    samples.count--;
    if (!ct_dtype_is_float(ct_dtype_of(logits)) || !same_dims(samples, ct_shape(labels)))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "cross_entropy: the logits %s and the labels %s are not floats "
                       "[..., classes] and integers [...]",
                       describe(logits).text, describe(labels).text);

    ct_scope scope = ct_scope_open(ct);
    ct_tensor is_label = ct_one_hot(labels, ct_dim(logits, -1));
    /* Selecting, not multiplying, lets other classes be masked with a logit of minus infinity. */
    ct_tensor picked = ct_where(is_label, ct_log_softmax(logits, -1), ct_scalar_like(logits, 0));
    ct_tensor each = ct_neg(ct_sum(picked, CT_DIMS(-1), true));
    return ct_scope_return(scope, reduce("cross_entropy", each, samples, options));
}
