/* An objective is the value and gradient of a loss, as a function that also remembers which
 * variables the loss reads. So ct_variables finds those that the loss reaches only through C. */
#ifndef COTAN_NN_OBJECTIVE_H
#define COTAN_NN_OBJECTIVE_H

#include "nn/gradients.h"

ct_function objective_new(ct_function loss);

/* Gives the loss and the gradients of its trainable parameters, of which there
 * must be one at least. */
gradients objective_evaluate(ct_function objective, const char *who, const ct_value *args,
                             ct_tensor *loss);

#endif
