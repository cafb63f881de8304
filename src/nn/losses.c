#include "nn/check.h"

/* A loss whose operands have been checked. Its scope stays open until `finish`. */
typedef struct loss {
    const char *who;
    ct_context *ct;
    ct_scope scope;
    ct_loss_options options;
} loss;

static loss start(const char *who, ct_tensor prediction, ct_tensor target,
                  const ct_loss_options *options) {
    ct_context *ct = prediction.context ? prediction.context : target.context;
    loss l = {who, ct, ct_scope_open(ct), CT_LOSS_DEFAULTS};
    cti_read_options(ct, who, options, &l.options);
    if (!check_tensor(ct, who, "the prediction", prediction) ||
        !check_tensor(ct, who, "the target", target))
        return l;
    /* Broadcasting [n,1] against [n] would give a loss that trains, and is wrong. */
    if (!same_type(prediction, target) || !ct_dtype_is_float(ct_dtype_of(target)))
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: the prediction %s and the target %s must be floats of one type and shape", who,
                describe(prediction).text, describe(target).text);
    return l;
}

static ct_tensor reduced(const loss *l, ct_tensor each) {
    switch (l->options.reduction) {
    case CT_REDUCE_MEAN: return ct_mean(each, CT_ALL_AXES, false);
    case CT_REDUCE_SUM: return ct_sum(each, CT_ALL_AXES, false);
    case CT_REDUCE_NONE: return each;
    default: return ct_fail(l->ct, CT_ERROR_ARGUMENT, "%s: there is no such reduction", l->who);
    }
}

static ct_tensor finish(const loss *l, ct_tensor each) {
    return ct_scope_return(l->scope, reduced(l, each));
}

ct_tensor ct_squared_error(ct_tensor prediction, ct_tensor target, const ct_loss_options *options) {
    loss l = start("squared_error", prediction, target, options);
    return finish(&l, ct_square(ct_sub(prediction, target)));
}

ct_tensor ct_absolute_error(ct_tensor prediction, ct_tensor target,
                            const ct_loss_options *options) {
    loss l = start("absolute_error", prediction, target, options);
    return finish(&l, ct_abs(ct_sub(prediction, target)));
}

ct_tensor ct_huber_loss(ct_tensor prediction, ct_tensor target, double delta,
                        const ct_loss_options *options) {
    loss l = start("huber_loss", prediction, target, options);
    if (!(delta > 0))
        ct_fail(l.ct, CT_ERROR_ARGUMENT, "huber_loss: delta is %g, but must be above 0", delta);
    ct_tensor error = ct_sub(prediction, target), size = ct_abs(error);
    ct_tensor inside = ct_less_equal(size, ct_scalar_like(size, delta));
    ct_tensor line = ct_scale(ct_shift(size, -delta / 2), delta);
    return finish(&l, ct_where(inside, ct_scale(ct_square(error), 0.5), line));
}

/* The mean of the losses for the outcomes 1 and 0, weighted by `target`. */
static ct_tensor expected(ct_tensor target, ct_tensor if_one, ct_tensor if_zero) {
    return ct_add(ct_mul(target, if_one),
                  ct_mul(ct_sub(ct_scalar_like(target, 1), target), if_zero));
}

/* The shorter softplus(x) - x * target would cancel for a confident and right prediction. */
ct_tensor ct_binary_cross_entropy(ct_tensor logits, ct_tensor target,
                                  const ct_loss_options *options) {
    loss l = start("binary_cross_entropy", logits, target, options);
    return finish(&l, expected(target, ct_softplus(ct_neg(logits)), ct_softplus(logits)));
}

static ct_tensor surprise(ct_tensor log_probability) {
    return ct_minimum(ct_neg(log_probability), ct_scalar_like(log_probability, 100));
}

ct_tensor ct_log_loss(ct_tensor probabilities, ct_tensor target, const ct_loss_options *options) {
    loss l = start("log_loss", probabilities, target, options);
    ct_tensor if_one = surprise(ct_log(probabilities));
    return finish(&l, expected(target, if_one, surprise(ct_log1p(ct_neg(probabilities)))));
}

ct_tensor ct_kl_divergence(ct_tensor log_prediction, ct_tensor target,
                           const ct_loss_options *options) {
    loss l = start("kl_divergence", log_prediction, target, options);
    if (!ct_shape(target).count)
        ct_fail(l.ct, CT_ERROR_ARGUMENT, "kl_divergence: a scalar is not a distribution");
    ct_tensor zero = ct_scalar_like(target, 0), never = ct_equal(target, zero);
    ct_tensor log_target = ct_log(ct_where(never, ct_scalar_like(target, 1), target));
    ct_tensor log_ratio = ct_where(never, zero, ct_sub(log_target, log_prediction));
    return finish(&l, ct_sum(ct_mul(target, log_ratio), CT_DIMS(-1), false));
}
