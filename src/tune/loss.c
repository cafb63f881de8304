/* The losses of a task, as sums, so that batches of any size can be added up. */
#include "tune/setup.h"

static bool holds_labels(ct_tensor target) { return !ct_dtype_is_float(ct_dtype_of(target)); }

/* Each position of a language model predicts the next. Moving the labels copies no logits. */
static ct_tensor aligned(ct_loss_kind kind, ct_tensor target) {
    if (kind != CT_LOSS_CAUSAL_LM) return target;
    return ct_pad_fill(ct_slice(target, -1, 1, ct_dim(target, -1)), -1, 0, 1,
                       ct_scalar_like(target, IGNORED_LABEL));
}

ct_tensor loss_terms(ct_loss_kind kind, ct_tensor target) {
    if (!is_entropy(kind)) return ct_scalar(target.context, CT_F64, (double)ct_count(target));
    if (!holds_labels(target))
        return ct_scalar(target.context, CT_F64,
                         (double)ct_count(target) / (double)ct_dim(target, -1));
    ct_tensor counts = ct_not_equal(aligned(kind, target), ct_scalar_like(target, IGNORED_LABEL));
    return ct_sum(ct_cast(counts, CT_F64), CT_ALL_AXES, false);
}

ct_tensor loss_total(ct_loss_kind kind, ct_tensor prediction, ct_tensor target) {
    if (ct_dtype_of(prediction) != CT_F64) prediction = ct_cast(prediction, CT_F32);
    if (!is_entropy(kind) || !holds_labels(target))
        target = ct_cast(target, ct_dtype_of(prediction));
    if (is_entropy(kind)) {
        ct_cross_entropy_options o = CT_CROSS_ENTROPY_DEFAULTS;
        o.reduction = CT_REDUCE_SUM;
        o.ignored_label = IGNORED_LABEL;
        return ct_cross_entropy(prediction, aligned(kind, target), &o);
    }
    ct_loss_options o = CT_LOSS_DEFAULTS;
    o.reduction = CT_REDUCE_SUM;
    return (kind == CT_LOSS_MSE ? ct_squared_error : ct_binary_cross_entropy)(prediction, target,
                                                                              &o);
}

static ct_tensor above(ct_tensor x, double bound) {
    return ct_cast(ct_greater(x, ct_scalar_like(x, bound)), CT_I64);
}

ct_value loss_verdicts(ct_loss_kind kind, ct_tensor prediction, ct_tensor target) {
    if (kind == CT_LOSS_MSE) return ct_pair(ct_cast(prediction, CT_F64), ct_cast(target, CT_F64));
    if (kind == CT_LOSS_BCE)
        return ct_pair(above(prediction, 0), above(ct_cast(target, CT_F64), 0.5));
    return ct_pair(ct_argmax(prediction, -1, false),
                   holds_labels(target) ? aligned(kind, target) : ct_argmax(target, -1, false));
}
