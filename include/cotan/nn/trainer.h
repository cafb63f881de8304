/* Training steps. A step takes the arguments of its loss, updates every trainable parameter that
 * the loss reads, and returns the loss from before the update. One that fails changes nothing. */
#ifndef COTAN_NN_TRAINER_H
#define COTAN_NN_TRAINER_H

#include <cotan/types.h>

typedef struct ct_trainer_options {
    size_t size;
    /* The optimizer runs once in this many calls, on the mean of their gradients. Above 1,
     * that makes row-sparse gradients dense, which is an error for a cached table. */
    int64_t accumulate;
    /* Unless 0, the optimizer's gradients first go through ct_clip_gradients. */
    double max_norm;
    /* Unless NULL, it takes the place of "trainer" in the names of the accumulated sums. Copied. */
    const char *name;
    /* As for ct_jit_with. Moments that decay end up subnormal, so a trainer flushes by default. */
    int64_t precision;
    bool flush_subnormals;
} ct_trainer_options;

#define CT_TRAINER_DEFAULTS                                                                        \
    { sizeof(ct_trainer_options), 1, 0, NULL, CT_PRECISION_FULL, true }

/* A compiled step: the loss, its gradient and the optimizer. */
CT_API ct_function ct_trainer(ct_function loss, ct_function optimizer,
                              const ct_trainer_options *options);

typedef struct ct_lbfgs_options {
    size_t size;
    /* How many of its moves it remembers. Each takes twice the parameters' memory. */
    int64_t history;
    /* A call stops after this many iterations, or once no element of the gradient is larger than
     * the first tolerance, or an iteration lowers the loss by no more than the second. */
    int64_t iterations;
    double gradient_tolerance, loss_tolerance;
    /* Unless NULL, it takes the place of "lbfgs" in the names of the state. Copied. */
    const char *name;
} ct_lbfgs_options;

#define CT_LBFGS_DEFAULTS                                                                          \
    { sizeof(ct_lbfgs_options), 10, 20, 1e-7, 1e-9, NULL }

/* A compiled step of L-BFGS, with a line search for the strong Wolfe conditions. The search backs
 * away from a loss or gradient that is not finite. It calls `loss` many times, each with its
 * effects, so the loss should not be random. The history carries over from call to call. It takes
 * dense gradients, so no table may be cached. */
CT_API ct_function ct_lbfgs(ct_function loss, const ct_lbfgs_options *options);

#endif
