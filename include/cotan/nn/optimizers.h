/* Optimizers. */
#ifndef COTAN_NN_OPTIMIZERS_H
#define COTAN_NN_OPTIMIZERS_H

#include <cotan/types.h>

/* An optimizer is a function of one argument, a tuple of (parameter, gradient) pairs, which updates
 * those parameters. It makes its state for each on first sight, and those that it first sees
 * together share one count of their steps. Its `schedule`, unless CT_NONE, is a function from the
 * number of earlier steps, an f64 scalar, to a factor on the learning rate. */

typedef struct ct_sgd_options {
    size_t size;
    double learning_rate;
    double momentum;
    /* Added to the gradient, times the parameter. */
    double weight_decay;
    ct_function schedule;
} ct_sgd_options;

#define CT_SGD_DEFAULTS                                                                            \
    {                                                                                              \
        sizeof(ct_sgd_options), 1e-2, 0, 0, { NULL, 0, 0 }                                         \
    }

CT_API ct_function ct_sgd(ct_context *ct, const ct_sgd_options *options);

typedef struct ct_adamw_options {
    size_t size;
    double learning_rate;
    double beta1;
    double beta2;
    double epsilon;
    /* Decoupled: each step scales the parameter by 1 - learning rate * weight decay. */
    double weight_decay;
    ct_function schedule;
} ct_adamw_options;

#define CT_ADAMW_DEFAULTS                                                                          \
    {                                                                                              \
        sizeof(ct_adamw_options), 1e-3, 0.9, 0.999, 1e-8, 1e-2, { NULL, 0, 0 }                     \
    }

CT_API ct_function ct_adamw(ct_context *ct, const ct_adamw_options *options);

#endif
