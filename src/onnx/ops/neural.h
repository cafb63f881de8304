/* What the operators of neural networks share. */
#ifndef COTAN_ONNX_OPS_NEURAL_H
#define COTAN_ONNX_OPS_NEURAL_H

#include "onnx/ops/shapes.h"

/* neural.c */

/* `bias` may be CT_NONE. */
ct_tensor with_bias(ct_tensor x, ct_tensor bias);
ct_tensor zero_unless(ct_tensor condition, ct_tensor x);

/* As has_shape, for whether `x` holds integers. */
bool has_integers(const onnx_call *c, ct_tensor x, const char *what);

/* named_activation.c */

typedef struct named_activation {
    const char *name;
    /* One of these three. */
    ct_tensor (*plain)(ct_tensor x);
    ct_tensor (*with_alpha)(ct_tensor x, double alpha);
    ct_tensor (*with_both)(ct_tensor x, double alpha, double beta);
    double alpha, beta;
} named_activation;

/* With its default numbers. The name's letter case does not count, and an unknown one is refused.
 */
named_activation find_activation(const onnx_call *c, const char *name);
ct_tensor activated(ct_tensor x, const named_activation *f);

#endif
