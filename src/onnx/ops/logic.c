/* Comparisons, logic, bits, selection and conversion. */
#include "onnx/ops/numbers.h"

#include <math.h>

static void run_bit_shift(onnx_call *c) {
    if (!require_attribute(c, "direction")) return;
    bool right = choice_attribute(c, "direction", "LEFT RIGHT");
    c->out[0] = (right ? ct_bit_shift_right : ct_bit_shift_left)(c->in[0], c->in[1]);
}

static void run_is_inf(onnx_call *c) {
    ct_tensor x = c->in[0];
    bool negative = int_attribute(c, "detect_negative", 1);
    bool positive = int_attribute(c, "detect_positive", 1);
    if (negative != positive)
        c->out[0] = ct_equal(x, ct_scalar_like(x, positive ? INFINITY : -INFINITY));
    else
        c->out[0] = positive ? ct_is_inf(x) : ct_full(c->ct, CT_BOOL, ct_shape(x), false);
}

static void run_where(onnx_call *c) { c->out[0] = ct_where(c->in[0], c->in[1], c->in[2]); }

/* `saturate` and `round_mode` concern only 8-bit floats. */
static void run_cast(onnx_call *c) {
    if (require_attribute(c, "to"))
        c->out[0] = converted(c->in[0], dtype_attribute(c, "to", CT_NO_DTYPE));
}

static void run_bit_cast(onnx_call *c) {
    if (!require_attribute(c, "to")) return;
    ct_dtype from = ct_dtype_of(c->in[0]), to = dtype_attribute(c, "to", CT_NO_DTYPE);
    if (c->model->options.floats && (ct_dtype_is_float(from) || ct_dtype_is_float(to)))
        unsupported(c, "the bits of floats are not the file's while the option `floats` is set");
    else if (from == to || (to == CT_BOOL && ct_dtype_size(from) == 1))
        c->out[0] = converted(c->in[0], to);
    else
        c->out[0] = ct_bit_cast(c->in[0], to);
}

const onnx_op onnx_logic_ops[] = {
    {"Equal", "SS", "", .binary = ct_equal},
    {"Less", "SS", "", .binary = ct_less},
    {"LessOrEqual", "SS", "", .binary = ct_less_equal, .since = 12},
    {"Greater", "SS", "", .binary = ct_greater},
    {"GreaterOrEqual", "SS", "", .binary = ct_greater_equal, .since = 12},
    {"IsNaN", "S", "", .unary = ct_is_nan, .since = 9},
    {"IsInf", "S", "detect_negative detect_positive", run_is_inf, .since = 10},

    {"And", "SS", "", .binary = ct_and},
    {"Or", "SS", "", .binary = ct_or},
    {"Xor", "SS", "", .binary = ct_xor},
    {"Not", "S", "", .unary = ct_not, .since = 1},
    {"BitwiseAnd", "XX", "", .binary = ct_and, .since = 18},
    {"BitwiseOr", "XX", "", .binary = ct_or, .since = 18},
    {"BitwiseXor", "XX", "", .binary = ct_xor, .since = 18},
    {"BitwiseNot", "X", "", .unary = ct_not, .since = 18},
    {"BitShift", "XX", "direction", run_bit_shift, .since = 11},

    {"Where", "SVV", "", run_where, .since = 9},
    {"Cast", "V", "round_mode saturate to", run_cast,
     .limits = "A float is clamped to an integer type's range, and NaN becomes 0"},
    {"CastLike", "VS", "round_mode saturate", .binary = cast_like, .since = 15},
    {"BitCast", "S", "to", run_bit_cast, .since = 26,
     .limits = "Not on floats while the option `floats` is set"},
    {0},
};
