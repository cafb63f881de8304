/* Elementwise arithmetic on floats and integers. Integers wrap, so they are computed unsigned. */
#include "ops/elementwise.h"

static double add_real(const double *x) { return x[0] + x[1]; }
static int64_t add_integer(const int64_t *x) { return (int64_t)((uint64_t)x[0] + (uint64_t)x[1]); }

static void add_grad(const grad_args *g, ct_tensor *dx) { dx[0] = dx[1] = g->dout[0]; }

static void split_sum_of_terms(const ir_node *node, split_rule *r) {
    split_everywhere(node, r);
    r->linear = true;
}

const op_def op_add = {
    .name = "add",
    .inputs = 2,
    .flags = OP_ELEMENTWISE | OP_COMMUTATIVE,
    .infer = infer_elementwise,
    .real = add_real,
    .integer = add_integer,
    .grad = add_grad,
    .split = split_sum_of_terms,
};

static double sub_real(const double *x) { return x[0] - x[1]; }
static int64_t sub_integer(const int64_t *x) { return (int64_t)((uint64_t)x[0] - (uint64_t)x[1]); }

static void sub_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = g->dout[0];
    if (g->needs[1]) dx[1] = ct_neg(g->dout[0]);
}

const op_def op_sub = {
    .name = "sub",
    .inputs = 2,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = sub_real,
    .integer = sub_integer,
    .grad = sub_grad,
};

static double mul_real(const double *x) { return x[0] * x[1]; }
static int64_t mul_integer(const int64_t *x) { return (int64_t)((uint64_t)x[0] * (uint64_t)x[1]); }

static void mul_grad(const grad_args *g, ct_tensor *dx) {
    if (g->needs[0]) dx[0] = mul_zero(g->dout[0], g->in[1]);
    if (g->needs[1]) dx[1] = mul_zero(g->dout[0], g->in[0]);
}

const op_def op_mul = {
    .name = "mul",
    .inputs = 2,
    .flags = OP_ELEMENTWISE | OP_COMMUTATIVE,
    .infer = infer_elementwise,
    .real = mul_real,
    .integer = mul_integer,
    .grad = mul_grad,
    .grad_reads = READS_INPUTS,
};

static double mul_zero_real(const double *x) { return x[0] == 0 ? 0 : x[0] * x[1]; }

const op_def op_mul_zero = {
    .name = "mul_zero",
    .inputs = 2,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = mul_zero_real,
    .grad = mul_grad,
    .grad_reads = READS_INPUTS,
};

static double neg_real(const double *x) { return -x[0]; }
static int64_t neg_integer(const int64_t *x) { return (int64_t)(0 - (uint64_t)x[0]); }

static void neg_grad(const grad_args *g, ct_tensor *dx) { dx[0] = ct_neg(g->dout[0]); }

const op_def op_neg = {
    .name = "neg",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = neg_real,
    .integer = neg_integer,
    .grad = neg_grad,
};

static double div_real(const double *x) { return x[0] / x[1]; }

/* The two divisions that would trap are by 0, and of the lowest value by -1. */
static int64_t div_integer(const int64_t *x) {
    if (x[1] == -1) return neg_integer(x);
    return x[1] ? x[0] / x[1] : 0;
}

static uint64_t div_u64(const uint64_t *x) { return x[1] ? x[0] / x[1] : 0; }

static void div_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor divisor = g->in[1];
    if (g->needs[0]) dx[0] = mul_zero(g->dout[0], over(1, divisor));
    if (g->needs[1]) dx[1] = mul_zero(g->dout[0], ct_neg(ct_div(g->out[0], divisor)));
}

const op_def op_div = {
    .name = "div",
    .inputs = 2,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = div_real,
    .integer = div_integer,
    .u64 = div_u64,
    .grad = div_grad,
    .grad_reads = READS_SECOND | READS_OUTPUT,
};

static double sign_real(const double *x) { return isnan(x[0]) ? x[0] : (x[0] > 0) - (x[0] < 0); }
static int64_t sign_integer(const int64_t *x) { return (x[0] > 0) - (x[0] < 0); }
static uint64_t sign_u64(const uint64_t *x) { return x[0] > 0; }

static const op_def op_sign = {
    .name = "sign",
    .inputs = 1,
    .flags = OP_ELEMENTWISE | OP_NO_GRADIENT,
    .infer = infer_elementwise,
    .real = sign_real,
    .integer = sign_integer,
    .u64 = sign_u64,
};

static double abs_real(const double *x) { return fabs(x[0]); }
static int64_t abs_integer(const int64_t *x) { return x[0] < 0 ? neg_integer(x) : x[0]; }
static uint64_t abs_u64(const uint64_t *x) { return x[0]; }

/* The gradient at 0 is 0 even if an infinity flows in, as from sqrt(abs(x)). */
static void abs_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor zero = ct_scalar_like(g->in[0], 0);
    dx[0] = ct_where(ct_equal(g->in[0], zero), zero, mul_zero(g->dout[0], ct_sign(g->in[0])));
}

static const op_def op_abs = {
    .name = "abs",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = abs_real,
    .integer = abs_integer,
    .u64 = abs_u64,
    .grad = abs_grad,
    .grad_reads = READS_INPUTS,
};

static double square_real(const double *x) { return x[0] * x[0]; }
static int64_t square_integer(const int64_t *x) { return mul_integer((int64_t[]){x[0], x[0]}); }

static void square_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = mul_zero(ct_scale(g->dout[0], 2), g->in[0]);
}

const op_def op_square = {
    .name = "square",
    .inputs = 1,
    .flags = OP_ELEMENTWISE,
    .infer = infer_elementwise,
    .real = square_real,
    .integer = square_integer,
    .grad = square_grad,
    .grad_reads = READS_INPUTS,
};

op_family arithmetic_ops = {&op_add, &op_sub,  &op_mul, &op_mul_zero, &op_neg,
                            &op_div, &op_sign, &op_abs, &op_square,   NULL};

ct_tensor ct_add(ct_tensor a, ct_tensor b) { return apply2(&op_add, a, b, NULL); }
ct_tensor ct_sub(ct_tensor a, ct_tensor b) { return apply2(&op_sub, a, b, NULL); }
ct_tensor ct_mul(ct_tensor a, ct_tensor b) { return apply2(&op_mul, a, b, NULL); }
ct_tensor ct_div(ct_tensor a, ct_tensor b) { return apply2(&op_div, a, b, NULL); }
ct_tensor ct_neg(ct_tensor x) { return apply1(&op_neg, x, NULL); }
ct_tensor ct_abs(ct_tensor x) { return apply1(&op_abs, x, NULL); }
ct_tensor ct_sign(ct_tensor x) { return apply1(&op_sign, x, NULL); }
ct_tensor ct_square(ct_tensor x) { return apply1(&op_square, x, NULL); }

ct_tensor mul_zero(ct_tensor dout, ct_tensor derivative) {
    return apply2(&op_mul_zero, dout, derivative, NULL);
}

/* The number is not rounded to a half first, where it might overflow or vanish. */
static ct_tensor with_number(const char *name, const op_def *op, ct_tensor x, double number) {
    const ir_type *type = operand_type(x.context, x, name);
    if (!type) return poison(x.context);
    composite c = composite_begin(x.context, name);
    ct_tensor wide = widened(x), result = apply2(op, wide, ct_scalar_like(wide, number), NULL);
    return composite_end(c, narrowed(result, type->dtype));
}

ct_tensor ct_scale(ct_tensor x, double factor) { return with_number("scale", &op_mul, x, factor); }
ct_tensor ct_shift(ct_tensor x, double offset) { return with_number("shift", &op_add, x, offset); }

ct_tensor ct_reciprocal(ct_tensor x) {
    composite c = composite_begin(x.context, "reciprocal");
    return composite_end(c, over(1, x));
}
