/* Layers, losses, optimizers and the trainer.
 *
 * Layers, optimizers and trainers are all functions, written with the rest of the public API.
 * Scopes own them like any other value, and you can write your own in the same way. */
#ifndef COTAN_NN_H
#define COTAN_NN_H

#include <cotan/ops.h>
#include <cotan/types.h>

typedef struct ct_layer_options {
    size_t size;
    ct_dtype dtype;
    bool bias;
    /* For a convolution. Copied. */
    const ct_window_options *window;
} ct_layer_options;

#define CT_LAYER_DEFAULTS                                                                          \
    { sizeof(ct_layer_options), CT_F32, true, NULL }

/* A layer is a function of one tensor. ct_bound gives its parameters, "NAME.weight" and
 * "NAME.bias". Both start uniform within 1 / sqrt(the number of inputs to one output). */

/* x [..., inputs] times weights [inputs, outputs], plus a bias. */
CT_API ct_function ct_linear_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                                   const ct_layer_options *options);
/* ct_conv from `inputs` channels to `outputs`, plus a bias. */
CT_API ct_function ct_conv_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                                 ct_dims window, const ct_layer_options *options);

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

typedef struct ct_trainer_options {
    size_t size;
} ct_trainer_options;

#define CT_TRAINER_DEFAULTS                                                                        \
    { sizeof(ct_trainer_options) }

/* One compiled training step. It takes the arguments of `loss`, updates every parameter that `loss`
 * reads, and returns the loss from before the update. A step that fails changes nothing. */
CT_API ct_function ct_trainer(ct_function loss, ct_function optimizer,
                              const ct_trainer_options *options);

#endif
