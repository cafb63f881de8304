/* Activations. An attribute is an f32, so it is compared with the usual value as one. */
#include "onnx/ops/numbers.h"

static ct_tensor relu(ct_tensor x) {
    return holds_floats(x) ? ct_relu(x) : ct_maximum(x, ct_scalar_like(x, 0));
}

static ct_tensor exceeds(ct_tensor x, double bound) {
    return ct_greater(x, ct_scalar_like(x, bound));
}

static ct_tensor prelu(ct_tensor x, ct_tensor slope) {
    return ct_where(exceeds(x, 0), x, ct_mul(x, slope));
}

static ct_tensor softsign(ct_tensor x) {
    ct_tensor real = as_reals(x);
    return converted(ct_div(real, ct_shift(ct_abs(real), 1)), ct_dtype_of(x));
}

static void run_leaky_relu(onnx_call *c) {
    c->out[0] = ct_leaky_relu(c->in[0], float_attribute(c, "alpha", 0.01F));
}

static void run_elu(onnx_call *c) { c->out[0] = ct_elu(c->in[0], float_attribute(c, "alpha", 1)); }

static void run_celu(onnx_call *c) {
    c->out[0] = ct_celu(c->in[0], float_attribute(c, "alpha", 1));
}

static void run_gelu(onnx_call *c) {
    bool approximate = choice_attribute(c, "approximate", "none tanh");
    c->out[0] = (approximate ? ct_gelu_tanh : ct_gelu)(c->in[0]);
}

/* The rest are formulas of several steps, on the input as f32 or f64. */

static void give(onnx_call *c, ct_tensor y) { c->out[0] = converted(y, ct_dtype_of(c->in[0])); }

static void run_selu(onnx_call *c) {
    const float usual_alpha = 1.67326319F, usual_gamma = 1.05070102F;
    double alpha = float_attribute(c, "alpha", usual_alpha);
    double gamma = float_attribute(c, "gamma", usual_gamma);
    ct_tensor x = as_reals(c->in[0]);
    bool is_usual = alpha == usual_alpha && gamma == usual_gamma;
    give(c, is_usual ? ct_selu(x) : scaled(ct_elu(x, alpha), gamma));
}

static void run_swish(onnx_call *c) {
    double alpha = float_attribute(c, "alpha", 1);
    ct_tensor x = as_reals(c->in[0]);
    give(c, alpha == 1 ? ct_silu(x) : ct_mul(x, ct_sigmoid(ct_scale(x, alpha))));
}

static void run_hard_sigmoid(onnx_call *c) {
    double alpha = float_attribute(c, "alpha", 0.2F), beta = float_attribute(c, "beta", 0.5);
    ct_tensor x = as_reals(c->in[0]);
    if (alpha == 1.0F / 6 && beta == 0.5) {
        give(c, ct_hard_sigmoid(x));
        return;
    }
    give(c, clipped(shifted(scaled(x, alpha), beta), 0, 1));
}

static void run_thresholded_relu(onnx_call *c) {
    ct_tensor x = as_reals(c->in[0]);
    give(c, ct_where(exceeds(x, float_attribute(c, "alpha", 1)), x, ct_scalar_like(x, 0)));
}

static void run_shrink(onnx_call *c) {
    double bound = float_attribute(c, "lambd", 0.5), bias = float_attribute(c, "bias", 0);
    ct_tensor x = as_reals(c->in[0]);
    ct_tensor upper = ct_where(exceeds(x, bound), shifted(x, -bias), ct_scalar_like(x, 0));
    give(c, ct_where(ct_less(x, ct_scalar_like(x, -bound)), shifted(x, bias), upper));
}

const onnx_op onnx_activation_ops[] = {
    {"Relu", "X", "", .unary = relu},
    {"LeakyRelu", "X", "alpha", .run = run_leaky_relu},
    {"PRelu", "XW", "", .binary = prelu},
    {"ThresholdedRelu", "X", "alpha", run_thresholded_relu, .since = 10},
    {"Shrink", "X", "bias lambd", run_shrink, .since = 9},
    {"Elu", "X", "alpha", .run = run_elu},
    {"Celu", "X", "alpha", run_celu, .since = 12},
    {"Selu", "X", "alpha gamma", .run = run_selu},
    {"Gelu", "X", "approximate", run_gelu, .since = 20},
    {"Swish", "X", "alpha", run_swish, .since = 24},
    {"Mish", "X", "", .unary = ct_mish, .since = 18},
    {"Sigmoid", "X", "", .unary = ct_sigmoid},
    {"HardSigmoid", "X", "alpha beta", .run = run_hard_sigmoid},
    {"HardSwish", "X", "", .unary = ct_hard_swish, .since = 14},
    {"Softplus", "X", "", .unary = ct_softplus},
    {"Softsign", "X", "", .unary = softsign},
    {0},
};
