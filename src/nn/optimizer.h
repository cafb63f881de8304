/* What optimizers share: the walk over (parameter, gradient) pairs, the schedule, the choice of
 * which parameters decay, and the state that goes with each. */
#ifndef COTAN_NN_OPTIMIZER_H
#define COTAN_NN_OPTIMIZER_H

#include "nn/store.h"

/* One parameter's step. Under a row-sparse gradient, its tensors hold only the listed rows. */
typedef struct update {
    ct_tensor value, gradient;  /* In the working type. */
    ct_tensor state[MAX_SLOTS]; /* The slots' values, which the step replaces. */
    /* An f64 scalar, so that what is derived from it loses no digits before it is cast. */
    ct_tensor learning_rate;
    double weight_decay;
    ct_tensor scalars[2]; /* For `prepare` to pass on. */
} update;

typedef union optimizer_options {
    ct_sgd_options sgd;
    ct_adam_options adam;
    ct_adagrad_options adagrad;
    ct_rmsprop_options rmsprop;
} optimizer_options;

typedef struct optimizer {
    const char *kind;
    /* May be NULL. It runs for all parameters before any `apply`, so that their scalar work shares
     * a kernel. It sees only the state that is scalar. */
    void (*prepare)(update *u, const optimizer_options *options);
    /* Returns the parameter's new value. */
    ct_tensor (*apply)(update *u, const optimizer_options *options);
    slot slots[MAX_SLOTS]; /* The last one must be free. */
    optimizer_options options;

    /* The options that all kinds have. */
    double learning_rate, weight_decay;
    ct_function schedule;
    const char *no_decay, *name;
} optimizer;

/* Those fields of an optimizer's initialiser. */
#define COMMON_OPTIONS(o)                                                                          \
    .learning_rate = (o).learning_rate, .weight_decay = (o).weight_decay,                          \
    .schedule = (o).schedule, .no_decay = (o).no_decay, .name = (o).name

ct_function optimizer_new(ct_context *ct, optimizer o);

/* The gradient, plus the weight decay times the parameter. */
ct_tensor penalised_gradient(const update *u);
/* Each of these replaces the state, and returns the new value. */
ct_tensor update_average(ct_tensor *average, double beta, ct_tensor sample);
ct_tensor update_velocity(ct_tensor *velocity, double momentum, ct_tensor direction);
/* The parameter, less the learning rate times `direction`. */
ct_tensor descend(const update *u, ct_tensor direction);

#endif
