/* Losses. ct_cross_entropy is an operator, in cotan/ops/neural.h.
 *
 * A prediction and its target are floats of one type and shape: they do not broadcast. */
#ifndef COTAN_NN_LOSSES_H
#define COTAN_NN_LOSSES_H

#include <cotan/ops/neural.h>

typedef struct ct_loss_options {
    size_t size;
    /* A ct_reduction. */
    int64_t reduction;
} ct_loss_options;

#define CT_LOSS_DEFAULTS                                                                           \
    { sizeof(ct_loss_options), CT_REDUCE_MEAN }

/* In these, each element is a sample. */

CT_API ct_tensor ct_squared_error(ct_tensor prediction, ct_tensor target,
                                  const ct_loss_options *options);
CT_API ct_tensor ct_absolute_error(ct_tensor prediction, ct_tensor target,
                                   const ct_loss_options *options);
/* Half the squared error up to an error of `delta`, and a straight line from there. */
CT_API ct_tensor ct_huber_loss(ct_tensor prediction, ct_tensor target, double delta,
                               const ct_loss_options *options);
/* From logits, against targets from 0 to 1. */
CT_API ct_tensor ct_binary_cross_entropy(ct_tensor logits, ct_tensor target,
                                         const ct_loss_options *options);
/* The same from probabilities. A logarithm below -100 counts as that constant, so a prediction that
 * has rounded to the wrong end has no gradient. Prefer logits. */
CT_API ct_tensor ct_log_loss(ct_tensor probabilities, ct_tensor target,
                             const ct_loss_options *options);

/* The sum of target * (log(target) - log_prediction) along the last axis, so each distribution is
 * a sample. A target of 0 adds nothing. */
CT_API ct_tensor ct_kl_divergence(ct_tensor log_prediction, ct_tensor target,
                                  const ct_loss_options *options);

#endif
