/* Activations that an attribute names: in recurrent layers, and after a fused product. */
#include "onnx/ops/neural.h"

#include <math.h>
#include <strings.h>

static ct_tensor affine(ct_tensor x, double alpha, double beta) {
    return ct_shift(ct_scale(x, alpha), beta);
}

static ct_tensor hard_sigmoid(ct_tensor x, double alpha, double beta) {
    return clipped(affine(x, alpha, beta), 0, 1);
}

static ct_tensor scaled_softplus(ct_tensor x, double alpha, double beta) {
    return ct_scale(ct_softplus(ct_scale(x, beta)), alpha);
}

static ct_tensor scaled_tanh(ct_tensor x, double alpha, double beta) {
    return ct_scale(ct_tanh(ct_scale(x, beta)), alpha);
}

static ct_tensor selu(ct_tensor x, double alpha, double gamma) {
    return ct_scale(ct_elu(x, alpha), gamma);
}

static ct_tensor softsign(ct_tensor x) { return ct_div(x, ct_shift(ct_abs(x), 1)); }

static ct_tensor thresholded_relu(ct_tensor x, double alpha) {
    return zero_unless(ct_greater(x, ct_scalar_like(x, alpha)), x);
}

/* The defaults are those of the operators with these names. */
static const named_activation activations[] = {
    {"Affine", .with_both = affine, .alpha = 1},
    {"Clip", .with_both = clipped, .alpha = -INFINITY, .beta = INFINITY},
    {"Elu", .with_alpha = ct_elu, .alpha = 1},
    {"HardSigmoid", .with_both = hard_sigmoid, .alpha = 0.2F, .beta = 0.5},
    {"HardSwish", .plain = ct_hard_swish},
    {"LeakyRelu", .with_alpha = ct_leaky_relu, .alpha = 0.01F},
    {"ParametricSoftplus", .with_both = scaled_softplus, .alpha = 1, .beta = 1},
    {"Relu", .plain = ct_relu},
    {"ScaledTanh", .with_both = scaled_tanh, .alpha = 1, .beta = 1},
    {"Selu", .with_both = selu, .alpha = 1.6732632F, .beta = 1.050701F},
    {"Sigmoid", .plain = ct_sigmoid},
    {"Softplus", .plain = ct_softplus},
    {"Softsign", .plain = softsign},
    {"Tanh", .plain = ct_tanh},
    {"ThresholdedRelu", .with_alpha = thresholded_relu, .alpha = 1},
};

named_activation find_activation(const onnx_call *c, const char *name) {
    for (size_t i = 0; i < ONNX_COUNT(activations); i++)
        if (strcasecmp(activations[i].name, name) == 0) return activations[i];
    unsupported(c, "the activation \"%s\" is not implemented", name);
    return activations[0];
}

ct_tensor activated(ct_tensor x, const named_activation *f) {
    if (f->plain) return f->plain(x);
    return f->with_alpha ? f->with_alpha(x, f->alpha) : f->with_both(x, f->alpha, f->beta);
}
