/* Losses. */
#ifndef COTAN_NN_LOSSES_H
#define COTAN_NN_LOSSES_H

#include <cotan/types.h>

typedef enum ct_reduction { CT_REDUCE_MEAN, CT_REDUCE_SUM, CT_REDUCE_NONE } ct_reduction;

typedef struct ct_loss_options {
    size_t size;
    /* A ct_reduction: how the losses of the single samples are combined. */
    int64_t reduction;
} ct_loss_options;

#define CT_LOSS_DEFAULTS                                                                           \
    { sizeof(ct_loss_options), CT_REDUCE_MEAN }

/* (prediction - target) squared. The two must have the same shape. */
CT_API ct_tensor ct_squared_error(ct_tensor prediction, ct_tensor target,
                                  const ct_loss_options *options);
/* From logits [..., classes] and integer labels [...]. A label out of range is an error. */
CT_API ct_tensor ct_cross_entropy(ct_tensor logits, ct_tensor labels,
                                  const ct_loss_options *options);

#endif
