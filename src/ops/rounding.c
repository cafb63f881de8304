/* Rounding to whole numbers, and remainders. */
#include "ops/elementwise.h"

static int64_t whole_already(const int64_t *x) { return x[0]; }

#define ROUNDING(op)                                                                               \
    {                                                                                              \
        .name = #op, .inputs = 1, .flags = OP_ELEMENTWISE | OP_NO_GRADIENT,                        \
        .infer = infer_elementwise, .real = op##_real, .integer = whole_already                    \
    }

static double floor_real(const double *x) { return floor(x[0]); }
static double ceil_real(const double *x) { return ceil(x[0]); }
static double round_real(const double *x) { return nearbyint(x[0]); }
static double trunc_real(const double *x) { return trunc(x[0]); }

static const op_def op_floor = ROUNDING(floor), op_ceil = ROUNDING(ceil);
static const op_def op_round = ROUNDING(round), op_trunc = ROUNDING(trunc);

static double fmod_real(const double *x) { return fmod(x[0], x[1]); }
/* A remainder by -1 is 0, and would trap for the lowest value. */
static int64_t fmod_integer(const int64_t *x) { return x[1] && x[1] != -1 ? x[0] % x[1] : 0; }
static uint64_t remainder_u64(const uint64_t *x) { return x[1] ? x[0] % x[1] : 0; }

static double mod_real(const double *x) {
    double rest = fmod_real(x);
    if (rest == 0) return copysign(0, x[1]);
    return (rest < 0) != (x[1] < 0) ? rest + x[1] : rest;
}

static int64_t mod_integer(const int64_t *x) {
    int64_t rest = fmod_integer(x);
    return rest && (rest < 0) != (x[1] < 0) ? rest + x[1] : rest;
}

/* The quotient comes from the remainder, since a / b may round up to the next whole number. */
static void remainder_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = g->dout[0];
    if (g->needs[1])
        dx[1] = mul_zero(g->dout[0], ct_round(ct_div(ct_sub(g->out[0], g->in[0]), g->in[1])));
}

#define REMAINDER(op)                                                                              \
    {                                                                                              \
        .name = #op, .inputs = 2, .flags = OP_ELEMENTWISE, .infer = infer_elementwise,             \
        .real = op##_real, .integer = op##_integer, .u64 = remainder_u64, .grad = remainder_grad,  \
        .grad_reads = READS_INPUTS | READS_OUTPUT                                                  \
    }

static const op_def op_fmod = REMAINDER(fmod), op_mod = REMAINDER(mod);

op_family rounding_ops = {&op_floor, &op_ceil, &op_round, &op_trunc, &op_fmod, &op_mod, NULL};

ct_tensor ct_floor(ct_tensor x) { return apply1(&op_floor, x, NULL); }
ct_tensor ct_ceil(ct_tensor x) { return apply1(&op_ceil, x, NULL); }
ct_tensor ct_round(ct_tensor x) { return apply1(&op_round, x, NULL); }
ct_tensor ct_trunc(ct_tensor x) { return apply1(&op_trunc, x, NULL); }
ct_tensor ct_fmod(ct_tensor a, ct_tensor b) { return apply2(&op_fmod, a, b, NULL); }
ct_tensor ct_mod(ct_tensor a, ct_tensor b) { return apply2(&op_mod, a, b, NULL); }
