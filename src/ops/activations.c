/* The activations that are operators of their own.
 *
 * SiLU, hard swish and the GELUs each have a second operator for their slope, so that a backward
 * pass is one vector loop over the input, and nothing else is stored. All have their limits at
 * infinity: where a factor has vanished, mul_zero keeps an infinite one from making a NaN. */
#include "base/gelu.h"
#include "ops/elementwise.h"
#include "ops/neural.h"

static double logistic(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

/* What mul_zero does. */
static double vanishing(double factor, double x) {
    return factor == 0 && !isfinite(x) ? 0 : factor * x;
}

/* The sigmoid's slope, with its digits in both tails. */
static ct_tensor bell(ct_tensor x) { return ct_mul(ct_sigmoid(x), ct_sigmoid(ct_neg(x))); }

static double sigmoid_real(const double *x) { return logistic(x[0]); }

static void sigmoid_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_mul(g->out[0], one_minus(g->out[0])));
}

static const op_def op_sigmoid = FLOAT_FUNCTION(sigmoid, 1, READS_OUTPUT);

static double softplus_real(const double *x) { return fmax(x[0], 0) + log1p(exp(-fabs(x[0]))); }

static void softplus_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_sigmoid(g->in[0]));
}

static const op_def op_softplus = FLOAT_FUNCTION(softplus, 1, READS_INPUTS);

/* where(x > 0, y, 0) in one pass, with no bools in between. It is relu's gradient. */
static double gate_real(const double *x) { return x[0] > 0 ? x[1] : 0; }

static void gate_grad(const grad_args *g, ct_tensor *dx) {
    dx[1] = apply2(&op_gate, g->in[0], g->dout[0], NULL);
}

const op_def op_gate = FLOAT_FUNCTION(gate, 2, READS_FIRST);

static double relu_real(const double *x) { return x[0] <= 0 ? 0 : x[0]; }

static void relu_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply2(&op_gate, g->out[0], g->dout[0], NULL);
}

const op_def op_relu = FLOAT_FUNCTION(relu, 1, READS_OUTPUT);

static double silu_slope_real(const double *x) {
    return vanishing(logistic(x[0]), 1 + vanishing(logistic(-x[0]), x[0]));
}

static void silu_slope_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor x = g->in[0], bend = ct_mul(x, ct_tanh(ct_scale(x, -0.5)));
    dx[0] = mul_zero(g->dout[0], mul_zero(bell(x), ct_shift(bend, 2)));
}

static const op_def op_silu_slope = FLOAT_FUNCTION(silu_slope, 1, READS_INPUTS);

static double silu_real(const double *x) { return vanishing(logistic(x[0]), x[0]); }

static void silu_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], apply1(&op_silu_slope, g->in[0], NULL));
}

const op_def op_silu = FLOAT_FUNCTION(silu, 1, READS_INPUTS);

static double hard_swish_slope_real(const double *x) {
    return x[0] <= -3 ? 0 : x[0] >= 3 ? 1 : (2 * x[0] + 3) / 6;
}

static void hard_swish_slope_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor room = ct_sub(ct_scalar_like(g->in[0], 3), ct_abs(g->in[0]));
    dx[0] = apply2(&op_gate, room, ct_scale(g->dout[0], 1.0 / 3), NULL);
}

static const op_def op_hard_swish_slope = FLOAT_FUNCTION(hard_swish_slope, 1, READS_INPUTS);

static double hard_swish_real(const double *x) {
    return x[0] <= -3 ? 0 : x[0] >= 3 ? x[0] : x[0] * (x[0] + 3) / 6;
}

static void hard_swish_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], apply1(&op_hard_swish_slope, g->in[0], NULL));
}

static const op_def op_hard_swish = FLOAT_FUNCTION(hard_swish, 1, READS_INPUTS);

/* The normal distribution. 1 + erf would lose its lower tail. */
static double normal_below(double x) { return erfc(-x * ROOT_OF_HALF) / 2; }

static double gelu_slope_real(const double *x) {
    return normal_below(x[0]) + vanishing(NORMAL_PEAK * exp(-x[0] * x[0] / 2), x[0]);
}

static void gelu_slope_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor square = ct_square(g->in[0]), density = ct_exp(ct_scale(square, -0.5));
    dx[0] = mul_zero(g->dout[0], mul_zero(ct_scale(density, -NORMAL_PEAK), ct_shift(square, -2)));
}

static const op_def op_gelu_slope = FLOAT_FUNCTION(gelu_slope, 1, READS_INPUTS);

static double gelu_real(const double *x) { return vanishing(normal_below(x[0]), x[0]); }

static void gelu_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], apply1(&op_gelu_slope, g->in[0], NULL));
}

const op_def op_gelu = FLOAT_FUNCTION(gelu, 1, READS_INPUTS);

static double gelu_logit(double x) { return x * (GELU_LINEAR + GELU_CUBIC * x * x); }

static double gelu_tanh_slope_real(const double *x) {
    double u = gelu_logit(x[0]), du = GELU_LINEAR + 3 * GELU_CUBIC * x[0] * x[0];
    return logistic(u) + vanishing(logistic(u) * logistic(-u), x[0] * du);
}

/* For the logit u, it is bell(u) (2 u' + x u'' - x u'² tanh(u / 2)). */
static void gelu_tanh_slope_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor x = g->in[0], cubic = ct_scale(ct_square(x), GELU_CUBIC);
    ct_tensor u = ct_mul(x, ct_shift(cubic, GELU_LINEAR));
    ct_tensor du = ct_shift(ct_scale(cubic, 3), GELU_LINEAR);
    ct_tensor rise = ct_shift(ct_scale(cubic, 12), 2 * GELU_LINEAR);
    ct_tensor fall = ct_mul(ct_mul(x, ct_square(du)), ct_tanh(ct_scale(u, 0.5)));
    dx[0] = mul_zero(g->dout[0], mul_zero(bell(u), ct_sub(rise, fall)));
}

static const op_def op_gelu_tanh_slope = FLOAT_FUNCTION(gelu_tanh_slope, 1, READS_INPUTS);

static double gelu_tanh_real(const double *x) {
    return vanishing(logistic(gelu_logit(x[0])), x[0]);
}

static void gelu_tanh_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], apply1(&op_gelu_tanh_slope, g->in[0], NULL));
}

const op_def op_gelu_tanh = FLOAT_FUNCTION(gelu_tanh, 1, READS_INPUTS);

op_family activation_ops = {
    &op_sigmoid,   &op_softplus,        &op_gate,       &op_relu,
    &op_silu,      &op_silu_slope,      &op_gelu,       &op_gelu_slope,
    &op_gelu_tanh, &op_gelu_tanh_slope, &op_hard_swish, &op_hard_swish_slope,
    NULL};

ct_tensor ct_sigmoid(ct_tensor x) { return apply1(&op_sigmoid, x, NULL); }
ct_tensor ct_softplus(ct_tensor x) { return apply1(&op_softplus, x, NULL); }
ct_tensor ct_relu(ct_tensor x) { return apply1(&op_relu, x, NULL); }
ct_tensor ct_silu(ct_tensor x) { return apply1(&op_silu, x, NULL); }
ct_tensor ct_hard_swish(ct_tensor x) { return apply1(&op_hard_swish, x, NULL); }
ct_tensor ct_gelu(ct_tensor x) { return apply1(&op_gelu, x, NULL); }
ct_tensor ct_gelu_tanh(ct_tensor x) { return apply1(&op_gelu_tanh, x, NULL); }
