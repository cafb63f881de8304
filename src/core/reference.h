/* Running an operator's plain kernel. Elementwise operators, reductions and views need none of
 * their own: theirs is made here from what their descriptors say.
 *
 * Floats are computed as doubles and rounded once, so f32 results are as right as they can be. */
#ifndef COTAN_CORE_REFERENCE_H
#define COTAN_CORE_REFERENCE_H

#include "core/op.h"

bool has_reference(const op_def *op);
void run_reference(const kernel_args *k);

/* Whether to compute a result from constants while compiling, and not at every run. */
bool worth_folding(const op_def *op, const ir_type *const *in, const ir_type *out);

typedef struct element {
    ct_dtype dtype;
    void *data;
    int64_t index;
} element;

/* An elementwise operator on one element of each input. */
void compute_element(const op_def *op, const element *in, element out);

#endif
