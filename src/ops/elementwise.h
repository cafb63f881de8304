/* What the elementwise families share. */
#ifndef COTAN_OPS_ELEMENTWISE_INTERNAL_H
#define COTAN_OPS_ELEMENTWISE_INTERNAL_H

#include "ops/ops.h"

#include <math.h>

/* The descriptor of a function of floats `f`, from f_real and f_grad. */
#define FLOAT_FUNCTION(f, arity, reads)                                                            \
    {                                                                                              \
        .name = #f, .inputs = (arity), .flags = OP_ELEMENTWISE, .infer = infer_elementwise,        \
        .real = f##_real, .grad = f##_grad, .grad_reads = (reads)                                  \
    }

static inline ct_tensor one_minus(ct_tensor x) { return ct_sub(ct_scalar_like(x, 1), x); }

static inline ct_tensor over(double numerator, ct_tensor x) {
    return ct_div(ct_scalar_like(x, numerator), x);
}

#endif
