/* The larger and the smaller of two numbers, and clipping. A NaN wins in all of them. */
#include "ops/elementwise.h"

static double larger_real(const double *x) { return x[0] > x[1] || isnan(x[0]) ? x[0] : x[1]; }
static int64_t larger_integer(const int64_t *x) { return x[0] > x[1] ? x[0] : x[1]; }
static uint64_t larger_u64(const uint64_t *x) { return x[0] > x[1] ? x[0] : x[1]; }

static double smaller_real(const double *x) { return x[0] < x[1] || isnan(x[0]) ? x[0] : x[1]; }
static int64_t smaller_integer(const int64_t *x) { return x[0] < x[1] ? x[0] : x[1]; }
static uint64_t smaller_u64(const uint64_t *x) { return x[0] < x[1] ? x[0] : x[1]; }

#define BOUND(op, winner, more_flags)                                                              \
    {                                                                                              \
        .name = #op, .inputs = 2, .flags = OP_ELEMENTWISE | OP_TAKES_BOOLS | (more_flags),         \
        .infer = infer_elementwise, .real = winner##_real, .integer = winner##_integer,            \
        .u64 = winner##_u64, .grad = op##_grad, .grad_reads = READS_INPUTS                         \
    }

/* All of the gradient to the operand that wins, and half to each in a tie. */
static void share_gradient(const grad_args *g, ct_tensor first_loses, ct_tensor second_loses,
                           ct_tensor *dx) {
    ct_tensor dout = g->dout[0], zero = ct_scalar_like(dout, 0);
    ct_tensor share = ct_where(ct_equal(g->in[0], g->in[1]), ct_scale(dout, 0.5), dout);
    if (g->needs[0]) dx[0] = ct_where(first_loses, zero, share);
    if (g->needs[1]) dx[1] = ct_where(second_loses, zero, share);
}

static void maximum_grad(const grad_args *g, ct_tensor *dx) {
    share_gradient(g, ct_less(g->in[0], g->in[1]), ct_less(g->in[1], g->in[0]), dx);
}

static void minimum_grad(const grad_args *g, ct_tensor *dx) {
    share_gradient(g, ct_less(g->in[1], g->in[0]), ct_less(g->in[0], g->in[1]), dx);
}

const op_def op_maximum = BOUND(maximum, larger, OP_COMMUTATIVE);
const op_def op_minimum = BOUND(minimum, smaller, OP_COMMUTATIVE);

/* The two halves of clipping differ from those only in a tie, where the bound gets nothing. */
static void route_gradient(const grad_args *g, ct_tensor clipped, ct_tensor *dx) {
    ct_tensor zero = ct_scalar_like(g->dout[0], 0);
    if (g->needs[0]) dx[0] = ct_where(clipped, zero, g->dout[0]);
    if (g->needs[1]) dx[1] = ct_where(clipped, g->dout[0], zero);
}

static void at_least_grad(const grad_args *g, ct_tensor *dx) {
    route_gradient(g, ct_less(g->in[0], g->in[1]), dx);
}

static void at_most_grad(const grad_args *g, ct_tensor *dx) {
    route_gradient(g, ct_less(g->in[1], g->in[0]), dx);
}

static const op_def op_at_least = BOUND(at_least, larger, 0);
static const op_def op_at_most = BOUND(at_most, smaller, 0);

op_family bound_ops = {&op_maximum, &op_minimum, &op_at_least, &op_at_most, NULL};

ct_tensor ct_maximum(ct_tensor a, ct_tensor b) { return apply2(&op_maximum, a, b, NULL); }
ct_tensor ct_minimum(ct_tensor a, ct_tensor b) { return apply2(&op_minimum, a, b, NULL); }

ct_tensor ct_clip(ct_tensor x, ct_tensor low, ct_tensor high) {
    composite c = composite_begin(context_among((ct_tensor[]){x, low, high}, 3), "clip");
    if (!low.context && !high.context) return composite_end(c, ct_reshape(x, ct_shape(x)));
    if (low.context) x = apply2(&op_at_least, x, low, NULL);
    return composite_end(c, high.context ? apply2(&op_at_most, x, high, NULL) : x);
}
