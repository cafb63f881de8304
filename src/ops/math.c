/* Elementwise functions of floats, and activations. */
#include "ops/ops.h"

#include <math.h>

static ct_tensor one_minus(ct_tensor x) { return ct_sub(ct_scalar_like(x, 1), x); }
static ct_tensor over(double numerator, ct_tensor x) {
    return ct_div(ct_scalar_like(x, numerator), x);
}

static double sqrt_real(const double *x) { return sqrt(x[0]); }

static void sqrt_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], over(0.5, g->out[0]));
}

static const op_def op_sqrt = {
    .name = "sqrt",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = sqrt_real,
    .grad = sqrt_grad,
    .grad_reads = READS_OUTPUT,
};

static double exp_real(const double *x) { return exp(x[0]); }

static void exp_grad(const grad_args *g, ct_tensor *dx) { dx[0] = mul_zero(g->dout[0], g->out[0]); }

static const op_def op_exp = {
    .name = "exp",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = exp_real,
    .grad = exp_grad,
    .grad_reads = READS_OUTPUT,
};

static double log_real(const double *x) { return log(x[0]); }

static void log_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], over(1, g->in[0]));
}

static const op_def op_log = {
    .name = "log",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = log_real,
    .grad = log_grad,
    .grad_reads = READS_INPUTS,
};

static double pow_real(const double *x) { return pow(x[0], x[1]); }

/* At a base of 0 both textbook formulas have 0 * inf where the derivative is 0. */
static void pow_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor base = g->in[0], exponent = g->in[1];
    ct_tensor zero = ct_scalar_like(base, 0), one = ct_scalar_like(base, 1);
    if (g->needs[0])
        dx[0] = mul_zero(g->dout[0], mul_zero(exponent, ct_pow(base, ct_sub(exponent, one))));
    if (g->needs[1]) {
        ct_tensor vanishes = ct_minimum(ct_equal(base, zero), ct_less_equal(zero, exponent));
        dx[1] = mul_zero(g->dout[0], ct_mul(g->out[0], ct_log(ct_where(vanishes, one, base))));
    }
}

static const op_def op_pow = {
    .name = "pow",
    .inputs = 2,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = pow_real,
    .grad = pow_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

static double sin_real(const double *x) { return sin(x[0]); }

static void sin_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_cos(g->in[0]));
}

static const op_def op_sin = {
    .name = "sin",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = sin_real,
    .grad = sin_grad,
    .grad_reads = READS_INPUTS,
};

static double cos_real(const double *x) { return cos(x[0]); }

static void cos_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_neg(ct_sin(g->in[0])));
}

static const op_def op_cos = {
    .name = "cos",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = cos_real,
    .grad = cos_grad,
    .grad_reads = READS_INPUTS,
};

static double tanh_real(const double *x) { return tanh(x[0]); }

static void tanh_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], one_minus(ct_square(g->out[0])));
}

const op_def op_tanh = {
    .name = "tanh",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = tanh_real,
    .grad = tanh_grad,
    .grad_reads = READS_OUTPUT,
};

static double sigmoid_real(const double *x) {
    double small = exp(-fabs(x[0]));
    return (x[0] < 0 ? small : 1) / (1 + small);
}

static void sigmoid_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_mul(g->out[0], one_minus(g->out[0])));
}

static const op_def op_sigmoid = {
    .name = "sigmoid",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = sigmoid_real,
    .grad = sigmoid_grad,
    .grad_reads = READS_OUTPUT,
};

/* where(x > 0, y, 0) in one pass, with no bools in between. It is relu's gradient. */
static const op_def op_gate;

static double gate_real(const double *x) { return x[0] > 0 ? x[1] : 0; }

static void gate_grad(const grad_args *g, ct_tensor *dx) {
    dx[1] = apply2(&op_gate, g->in[0], g->dout[0], NULL);
}

static const op_def op_gate = {
    .name = "gate",
    .inputs = 2,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = gate_real,
    .grad = gate_grad,
    .grad_reads = READS_FIRST,
};

static double relu_real(const double *x) { return x[0] < 0 ? 0 : x[0]; }

static void relu_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply2(&op_gate, g->out[0], g->dout[0], NULL);
}

const op_def op_relu = {
    .name = "relu",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = relu_real,
    .grad = relu_grad,
    .grad_reads = READS_OUTPUT,
};

op_family math_ops = {&op_sqrt, &op_exp,     &op_log,  &op_pow,  &op_sin, &op_cos,
                      &op_tanh, &op_sigmoid, &op_gate, &op_relu, NULL};

ct_tensor ct_sqrt(ct_tensor x) { return apply1(&op_sqrt, x, NULL); }
ct_tensor ct_exp(ct_tensor x) { return apply1(&op_exp, x, NULL); }
ct_tensor ct_log(ct_tensor x) { return apply1(&op_log, x, NULL); }
ct_tensor ct_pow(ct_tensor base, ct_tensor exponent) {
    return apply2(&op_pow, base, exponent, NULL);
}
ct_tensor ct_sin(ct_tensor x) { return apply1(&op_sin, x, NULL); }
ct_tensor ct_cos(ct_tensor x) { return apply1(&op_cos, x, NULL); }
ct_tensor ct_tanh(ct_tensor x) { return apply1(&op_tanh, x, NULL); }
ct_tensor ct_sigmoid(ct_tensor x) { return apply1(&op_sigmoid, x, NULL); }
ct_tensor ct_relu(ct_tensor x) { return apply1(&op_relu, x, NULL); }
