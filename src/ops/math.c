/* Roots, powers, exponentials and logarithms. */
#include "ops/elementwise.h"

static double sqrt_real(const double *x) { return sqrt(x[0]); }

static void sqrt_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], over(0.5, g->out[0]));
}

static const op_def op_sqrt = FLOAT_FUNCTION(sqrt, 1, READS_OUTPUT);

static double rsqrt_real(const double *x) { return 1 / sqrt(x[0]); }

static void rsqrt_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_mul(ct_scale(g->out[0], -0.5), ct_square(g->out[0])));
}

static const op_def op_rsqrt = FLOAT_FUNCTION(rsqrt, 1, READS_OUTPUT);

static double exp_real(const double *x) { return exp(x[0]); }

static void exp_grad(const grad_args *g, ct_tensor *dx) { dx[0] = mul_zero(g->dout[0], g->out[0]); }

static const op_def op_exp = FLOAT_FUNCTION(exp, 1, READS_OUTPUT);

static double expm1_real(const double *x) { return expm1(x[0]); }

/* Adding 1 to the result would lose the lower tail. */
static void expm1_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], ct_exp(g->in[0]));
}

static const op_def op_expm1 = FLOAT_FUNCTION(expm1, 1, READS_INPUTS);

static double log_real(const double *x) { return log(x[0]); }

static void log_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], over(1, g->in[0]));
}

static const op_def op_log = FLOAT_FUNCTION(log, 1, READS_INPUTS);

static double log1p_real(const double *x) { return log1p(x[0]); }

static void log1p_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(g->dout[0], over(1, ct_shift(g->in[0], 1)));
}

static const op_def op_log1p = FLOAT_FUNCTION(log1p, 1, READS_INPUTS);

static double erf_real(const double *x) { return erf(x[0]); }

static void erf_grad(const grad_args *g, ct_tensor *dx) {
    static const double slope_at_zero = 1.1283791670955126; /* 2 / sqrt(pi) */
    dx[0] = mul_zero(g->dout[0], ct_scale(ct_exp(ct_neg(ct_square(g->in[0]))), slope_at_zero));
}

static const op_def op_erf = FLOAT_FUNCTION(erf, 1, READS_INPUTS);

static double erfc_real(const double *x) { return erfc(x[0]); }

static void erfc_grad(const grad_args *g, ct_tensor *dx) {
    erf_grad(g, dx);
    dx[0] = ct_neg(dx[0]);
}

static const op_def op_erfc = FLOAT_FUNCTION(erfc, 1, READS_INPUTS);

static double pow_real(const double *x) { return pow(x[0], x[1]); }

static uint64_t pow_u64(const uint64_t *x) {
    uint64_t result = 1;
    for (uint64_t base = x[0], left = x[1]; left; left /= 2, base *= base)
        if (left % 2) result *= base;
    return result;
}

/* A negative power goes towards zero, as a quotient does. Only those of 1 and -1 are left. */
static int64_t pow_integer(const int64_t *x) {
    return x[1] < 0 && x[0] != 1 && x[0] != -1 ? 0 : (int64_t)pow_u64((const uint64_t *)x);
}

/* At a base of 0 both textbook formulas have 0 * inf where the derivative is 0. */
static void pow_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor base = g->in[0], exponent = g->in[1];
    ct_tensor zero = ct_scalar_like(base, 0), one = ct_scalar_like(base, 1);
    if (g->needs[0])
        dx[0] = mul_zero(g->dout[0], mul_zero(exponent, ct_pow(base, ct_sub(exponent, one))));
    if (g->needs[1]) {
        ct_tensor vanishes = ct_and(ct_equal(base, zero), ct_less_equal(zero, exponent));
        dx[1] = mul_zero(g->dout[0], ct_mul(g->out[0], ct_log(ct_where(vanishes, one, base))));
    }
}

static const op_def op_pow = {
    .name = "pow",
    .inputs = 2,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = pow_real,
    .integer = pow_integer,
    .u64 = pow_u64,
    .grad = pow_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

op_family math_ops = {&op_sqrt,  &op_rsqrt, &op_exp,  &op_expm1, &op_log,
                      &op_log1p, &op_erf,   &op_erfc, &op_pow,   NULL};

ct_tensor ct_sqrt(ct_tensor x) { return apply1(&op_sqrt, x, NULL); }
ct_tensor ct_rsqrt(ct_tensor x) { return apply1(&op_rsqrt, x, NULL); }
ct_tensor ct_exp(ct_tensor x) { return apply1(&op_exp, x, NULL); }
ct_tensor ct_expm1(ct_tensor x) { return apply1(&op_expm1, x, NULL); }
ct_tensor ct_log(ct_tensor x) { return apply1(&op_log, x, NULL); }
ct_tensor ct_log1p(ct_tensor x) { return apply1(&op_log1p, x, NULL); }
ct_tensor ct_erf(ct_tensor x) { return apply1(&op_erf, x, NULL); }
ct_tensor ct_erfc(ct_tensor x) { return apply1(&op_erfc, x, NULL); }
ct_tensor ct_pow(ct_tensor base, ct_tensor exponent) {
    return apply2(&op_pow, base, exponent, NULL);
}
