/* Circular and hyperbolic functions, and their inverses. */
#include "ops/elementwise.h"

/* The length of (x, y), with no overflow or underflow on the way. Only gradients use it. */
static double hypot_real(const double *x) { return hypot(x[0], x[1]); }

/* 1 / length, or 0 at the origin, where there is no direction. */
static ct_tensor inverse_length(ct_tensor length) {
    ct_tensor at_origin = ct_equal(length, ct_scalar_like(length, 0));
    return over(1, ct_where(at_origin, ct_scalar_like(length, INFINITY), length));
}

static void hypot_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor inverse = inverse_length(g->out[0]);
    for (int i = 0; i < 2; i++)
        if (g->needs[i]) dx[i] = mul_zero(g->dout[0], mul_zero(inverse, g->in[i]));
}

static const op_def op_hypot = FLOAT_FUNCTION(hypot, 2, READS_INPUTS | READS_OUTPUT);

/* 1 - x², without the cancellation near 1. */
static ct_tensor one_minus_square(ct_tensor x) { return ct_mul(one_minus(x), ct_shift(x, 1)); }

static double sin_real(const double *x) { return sin(x[0]); }

static void sin_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_cos(g->in[0]));
}

static const op_def op_sin = FLOAT_FUNCTION(sin, 1, READS_INPUTS);

static double cos_real(const double *x) { return cos(x[0]); }

static void cos_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_neg(ct_sin(g->in[0])));
}

static const op_def op_cos = FLOAT_FUNCTION(cos, 1, READS_INPUTS);

static double tan_real(const double *x) { return tan(x[0]); }

static void tan_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_shift(ct_square(g->out[0]), 1));
}

static const op_def op_tan = FLOAT_FUNCTION(tan, 1, READS_OUTPUT);

static double asin_real(const double *x) { return asin(x[0]); }

static void asin_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_rsqrt(one_minus_square(g->in[0])));
}

static const op_def op_asin = FLOAT_FUNCTION(asin, 1, READS_INPUTS);

static double acos_real(const double *x) { return acos(x[0]); }

static void acos_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_neg(ct_rsqrt(one_minus_square(g->in[0]))));
}

static const op_def op_acos = FLOAT_FUNCTION(acos, 1, READS_INPUTS);

static double atan_real(const double *x) { return atan(x[0]); }

static void atan_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], over(1, ct_shift(ct_square(g->in[0]), 1)));
}

static const op_def op_atan = FLOAT_FUNCTION(atan, 1, READS_INPUTS);

static double atan2_real(const double *x) { return atan2(x[0], x[1]); }

static void atan2_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor y = g->in[0], x = g->in[1], inverse = inverse_length(apply2(&op_hypot, x, y, NULL));
    if (g->needs[0]) dx[0] = mul_zero(g->dout[0], ct_mul(mul_zero(inverse, x), inverse));
    if (g->needs[1]) dx[1] = mul_zero(g->dout[0], ct_mul(mul_zero(inverse, ct_neg(y)), inverse));
}

static const op_def op_atan2 = FLOAT_FUNCTION(atan2, 2, READS_INPUTS);

static double sinh_real(const double *x) { return sinh(x[0]); }

static void sinh_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_cosh(g->in[0]));
}

static const op_def op_sinh = FLOAT_FUNCTION(sinh, 1, READS_INPUTS);

static double cosh_real(const double *x) { return cosh(x[0]); }

static void cosh_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_sinh(g->in[0]));
}

static const op_def op_cosh = FLOAT_FUNCTION(cosh, 1, READS_INPUTS);

static double tanh_real(const double *x) { return tanh(x[0]); }

static void tanh_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], one_minus(ct_square(g->out[0])));
}

const op_def op_tanh = FLOAT_FUNCTION(tanh, 1, READS_OUTPUT);

static double asinh_real(const double *x) { return asinh(x[0]); }

static void asinh_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor length = apply2(&op_hypot, g->in[0], ct_scalar_like(g->in[0], 1), NULL);
    dx[0] = mul_zero(g->dout[0], over(1, length));
}

static const op_def op_asinh = FLOAT_FUNCTION(asinh, 1, READS_INPUTS);

static double acosh_real(const double *x) { return acosh(x[0]); }

static void acosh_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor x = g->in[0];
    dx[0] = mul_zero(g->dout[0], ct_mul(ct_rsqrt(ct_shift(x, -1)), ct_rsqrt(ct_shift(x, 1))));
}

static const op_def op_acosh = FLOAT_FUNCTION(acosh, 1, READS_INPUTS);

static double atanh_real(const double *x) { return atanh(x[0]); }

static void atanh_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], over(1, one_minus_square(g->in[0])));
}

static const op_def op_atanh = FLOAT_FUNCTION(atanh, 1, READS_INPUTS);

op_family trigonometry_ops = {&op_hypot, &op_sin,   &op_cos,   &op_tan,   &op_asin,
                              &op_acos,  &op_atan,  &op_atan2, &op_sinh,  &op_cosh,
                              &op_tanh,  &op_asinh, &op_acosh, &op_atanh, NULL};

ct_tensor ct_atan2(ct_tensor y, ct_tensor x) { return apply2(&op_atan2, y, x, NULL); }
ct_tensor ct_sin(ct_tensor x) { return apply1(&op_sin, x, NULL); }
ct_tensor ct_cos(ct_tensor x) { return apply1(&op_cos, x, NULL); }
ct_tensor ct_tan(ct_tensor x) { return apply1(&op_tan, x, NULL); }
ct_tensor ct_asin(ct_tensor x) { return apply1(&op_asin, x, NULL); }
ct_tensor ct_acos(ct_tensor x) { return apply1(&op_acos, x, NULL); }
ct_tensor ct_atan(ct_tensor x) { return apply1(&op_atan, x, NULL); }
ct_tensor ct_sinh(ct_tensor x) { return apply1(&op_sinh, x, NULL); }
ct_tensor ct_cosh(ct_tensor x) { return apply1(&op_cosh, x, NULL); }
ct_tensor ct_tanh(ct_tensor x) { return apply1(&op_tanh, x, NULL); }
ct_tensor ct_asinh(ct_tensor x) { return apply1(&op_asinh, x, NULL); }
ct_tensor ct_acosh(ct_tensor x) { return apply1(&op_acosh, x, NULL); }
ct_tensor ct_atanh(ct_tensor x) { return apply1(&op_atanh, x, NULL); }
