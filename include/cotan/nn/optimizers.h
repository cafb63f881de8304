/* Optimizers, with PyTorch's formulas.
 *
 * An optimizer is a function of one argument, a tuple of (parameter, gradient) pairs. It updates
 * all of those parameters, or none if it fails, and passes over any that are frozen. It makes its
 * state for each on first sight. Floats of 16 bits are updated in f32, and have their state in f32.
 *
 * A row-sparse gradient gets a lazy update: the same formula, weight decay included, on the rows
 * that it lists. The other rows and their state stay as they are. Steps are counted for the whole
 * parameter, as for Adam's bias correction.
 *
 * The options of all of them have these fields:
 *
 * - `schedule`, unless CT_NONE, gives a factor on the learning rate; see schedules.h.
 * - `no_decay`, unless NULL, is a pattern such as "*.bias|*norm*" for the names of the parameters
 *   that get no weight decay. ct_freeze describes patterns. Copied.
 * - `name`, unless NULL, takes the place of "sgd" and the like in the names of the state. Two
 *   optimizers in one checkpoint need different names. Copied. */
#ifndef COTAN_NN_OPTIMIZERS_H
#define COTAN_NN_OPTIMIZERS_H

#include <cotan/types.h>

typedef struct ct_sgd_options {
    size_t size;
    double learning_rate;
    double momentum;
    bool nesterov;
    /* Added to the gradient, times the parameter. */
    double weight_decay;
    ct_function schedule;
    const char *no_decay, *name;
} ct_sgd_options;

#define CT_SGD_DEFAULTS                                                                            \
    { sizeof(ct_sgd_options), 1e-2, 0, false, 0, {NULL, 0, 0}, NULL, NULL }

CT_API ct_function ct_sgd(ct_context *ct, const ct_sgd_options *options);

typedef struct ct_adam_options {
    size_t size;
    double learning_rate;
    double beta1;
    double beta2;
    double epsilon;
    /* Adam adds it to the gradient, times the parameter. AdamW instead scales the parameter by
     * 1 - learning rate * weight decay. */
    double weight_decay;
    ct_function schedule;
    const char *no_decay, *name;
} ct_adam_options;

typedef ct_adam_options ct_adamw_options;

#define CT_ADAM_DEFAULTS                                                                           \
    { sizeof(ct_adam_options), 1e-3, 0.9, 0.999, 1e-8, 0, {NULL, 0, 0}, NULL, NULL }
#define CT_ADAMW_DEFAULTS                                                                          \
    { sizeof(ct_adamw_options), 1e-3, 0.9, 0.999, 1e-8, 1e-2, {NULL, 0, 0}, NULL, NULL }

CT_API ct_function ct_adam(ct_context *ct, const ct_adam_options *options);
CT_API ct_function ct_adamw(ct_context *ct, const ct_adamw_options *options);

typedef struct ct_adagrad_options {
    size_t size;
    double learning_rate;
    /* The rate is divided by 1 + this times the parameter's earlier steps. */
    double learning_rate_decay;
    /* What each sum of squares starts at. */
    double initial_sum;
    double epsilon;
    /* Added to the gradient, times the parameter. */
    double weight_decay;
    ct_function schedule;
    const char *no_decay, *name;
} ct_adagrad_options;

#define CT_ADAGRAD_DEFAULTS                                                                        \
    { sizeof(ct_adagrad_options), 1e-2, 0, 0, 1e-10, 0, {NULL, 0, 0}, NULL, NULL }

CT_API ct_function ct_adagrad(ct_context *ct, const ct_adagrad_options *options);

typedef struct ct_rmsprop_options {
    size_t size;
    double learning_rate;
    /* How much of the mean square each step keeps. */
    double alpha;
    double epsilon;
    double momentum;
    /* Divides by the gradient's deviation, not by the root of its mean square. */
    bool centered;
    /* Added to the gradient, times the parameter. */
    double weight_decay;
    ct_function schedule;
    const char *no_decay, *name;
} ct_rmsprop_options;

#define CT_RMSPROP_DEFAULTS                                                                        \
    { sizeof(ct_rmsprop_options), 1e-2, 0.99, 1e-8, 0, false, 0, {NULL, 0, 0}, NULL, NULL }

CT_API ct_function ct_rmsprop(ct_context *ct, const ct_rmsprop_options *options);

/* The Euclidean norm of all the gradients in a tuple of pairs, as an f64 scalar. No square
 * overflows on the way. It is NaN if an element is not finite. */
CT_API ct_tensor ct_gradient_norm(ct_value pairs);
/* The pairs, with their gradients scaled down alike so that their norm is at most `max_norm`. If
 * it is no more than that already, or is NaN, they stay as they are. Those that are
 * row-sparse stay so. */
CT_API ct_value ct_clip_gradients(ct_value pairs, double max_norm);

#endif
