/* What optimizers share: the walk over (parameter, gradient) pairs, the step count, the schedule,
 * and the state that goes with each parameter. */
#ifndef COTAN_NN_OPTIMIZER_H
#define COTAN_NN_OPTIMIZER_H

#include "nn/check.h"

enum { MAX_SLOTS = 2 };

/* One parameter's step. */
typedef struct update {
    ct_variable parameter;
    ct_tensor gradient;
    const ct_variable *slots;
    /* f64 scalars, so that what is derived from them loses no digits before it is cast. */
    ct_tensor learning_rate, step; /* The first step is 1. */
} update;

typedef union optimizer_settings {
    ct_sgd_options sgd;
    ct_adamw_options adamw;
} optimizer_settings;

typedef struct optimizer_kind {
    const char *name;
    const char *slots[MAX_SLOTS]; /* The names of its variables for each parameter, or NULL. */
    void (*apply)(const update *u, const optimizer_settings *settings);
} optimizer_kind;

ct_function optimizer_new(ct_context *ct, const optimizer_kind *kind,
                          const optimizer_settings *settings, double learning_rate,
                          ct_function schedule);

#endif
