/* The table of samples, with gradients, against the plain kernels, for a target that is slow to
 * compile. Many samples go into one function, and unless $COTAN_EVERY_CASE is set, each takes one
 * of its shapes. f32 and f64 also get infinities, NaNs and huge numbers. */
#ifndef COTAN_TESTS_BATCHES_H
#define COTAN_TESTS_BATCHES_H

#include "support/support.h"

/* Gives f(argument), or any tree of its tensors in their order. `like` has their types. */
typedef ct_value batch_runner(ct_function f, ct_value argument, ct_value like);

bool takes_every_case(void);
/* The function and its argument are in the context `in`. */
void check_samples_in_batches(ct_context *in, ct_dtype dtype, batch_runner *run);

#endif
