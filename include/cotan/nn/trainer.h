/* The training step. */
#ifndef COTAN_NN_TRAINER_H
#define COTAN_NN_TRAINER_H

#include <cotan/types.h>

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
