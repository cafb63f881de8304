/* Logic on bools and on the bits of integers, and tests for the floats that are not finite. */
#include "ops/elementwise.h"

static bool infer_bits(const infer_args *a, ir_type *out) {
    if (!type_is_float(a->in[0])) return infer_elementwise(a, out);
    return infer_fail(a, "it takes %s, not %s; convert with ct_cast",
                      a->op->flags & OP_TAKES_BOOLS ? "bools or integers" : "integers",
                      type_name(a->in[0]).text);
}

static int64_t and_integer(const int64_t *x) { return x[0] & x[1]; }
static int64_t or_integer(const int64_t *x) { return x[0] | x[1]; }
static int64_t xor_integer(const int64_t *x) { return x[0] ^ x[1]; }

#define LOGIC(op)                                                                                  \
    {                                                                                              \
        .name = #op, .inputs = 2,                                                                  \
        .flags = OP_ELEMENTWISE | OP_COMMUTATIVE | OP_TAKES_BOOLS | OP_NO_GRADIENT,                \
        .infer = infer_bits, .integer = op##_integer                                               \
    }

static const op_def op_and = LOGIC(and), op_xor = LOGIC(xor);
const op_def op_or = LOGIC(or);

/* A negative count is a huge one when unsigned, so it too shifts everything out. */
static int64_t shift_left_integer(const int64_t *x) {
    return (uint64_t)x[1] < 64 ? (int64_t)((uint64_t)x[0] << x[1]) : 0;
}

static const op_def op_bit_shift_left = {
    .name = "bit_shift_left",
    .inputs = 2,
    .flags = OP_ELEMENTWISE | OP_NO_GRADIENT,
    .infer = infer_bits,
    .integer = shift_left_integer,
};

static int64_t shift_right_integer(const int64_t *x) {
    return x[0] >> ((uint64_t)x[1] < 64 ? x[1] : 63);
}

static uint64_t shift_right_u64(const uint64_t *x) { return x[1] < 64 ? x[0] >> x[1] : 0; }

static const op_def op_bit_shift_right = {
    .name = "bit_shift_right",
    .inputs = 2,
    .flags = OP_ELEMENTWISE | OP_NO_GRADIENT,
    .infer = infer_bits,
    .integer = shift_right_integer,
    .u64 = shift_right_u64,
};

op_family logic_ops = {&op_and, &op_or, &op_xor, &op_bit_shift_left, &op_bit_shift_right, NULL};

ct_tensor ct_and(ct_tensor a, ct_tensor b) { return apply2(&op_and, a, b, NULL); }
ct_tensor ct_or(ct_tensor a, ct_tensor b) { return apply2(&op_or, a, b, NULL); }
ct_tensor ct_xor(ct_tensor a, ct_tensor b) { return apply2(&op_xor, a, b, NULL); }

ct_tensor ct_not(ct_tensor x) {
    const ir_type *type = operand_type(x.context, x, "not");
    if (!type) return poison(x.context);
    composite c = composite_begin(x.context, "not");
    return composite_end(c, ct_xor(x, ct_cast(ct_scalar(x.context, CT_I64, -1), type->dtype)));
}

ct_tensor ct_bit_shift_left(ct_tensor x, ct_tensor count) {
    return apply2(&op_bit_shift_left, x, count, NULL);
}

ct_tensor ct_bit_shift_right(ct_tensor x, ct_tensor count) {
    return apply2(&op_bit_shift_right, x, count, NULL);
}

ct_tensor ct_is_nan(ct_tensor x) {
    composite c = composite_begin(x.context, "is_nan");
    return composite_end(c, ct_not_equal(x, x));
}

/* Compares |x| with infinity. An integer compares as any finite number does, so 0 stands for it. */
static ct_tensor against_infinity(const char *name, ct_tensor (*compare)(ct_tensor, ct_tensor),
                                  ct_tensor x) {
    composite c = composite_begin(x.context, name);
    ct_tensor size = ct_dtype_is_float(ct_dtype_of(x))
                         ? ct_abs(x)
                         : ct_broadcast(ct_scalar(x.context, CT_F32, 0), ct_shape(x));
    return composite_end(c, compare(size, ct_scalar_like(size, INFINITY)));
}

ct_tensor ct_is_inf(ct_tensor x) { return against_infinity("is_inf", ct_equal, x); }
ct_tensor ct_is_finite(ct_tensor x) { return against_infinity("is_finite", ct_less, x); }
