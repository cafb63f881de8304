#include "support/samples.h"

static ct_tensor where(const ct_tensor *in) { return ct_where(in[0], in[1], in[2]); }
static ct_tensor to_f64(ct_tensor x) { return ct_cast(x, CT_F64); }
static ct_tensor to_i32(ct_tensor x) { return ct_cast(x, CT_I32); }
static ct_tensor to_bool(ct_tensor x) { return ct_cast(x, CT_BOOL); }
static ct_tensor to_f16(ct_tensor x) { return ct_cast(ct_round(ct_scale(x, 4)), CT_F16); }
static ct_tensor bit_cast(ct_tensor x) { return ct_bit_cast(ct_cast(x, CT_I32), CT_U32); }
static ct_tensor shift(ct_tensor x) { return ct_shift(x, 3); }
static ct_tensor clip(const ct_tensor *in) { return ct_clip(in[0], in[1], in[2]); }
static ct_tensor leaky_relu(ct_tensor x) { return ct_leaky_relu(x, 0.1); }
static ct_tensor elu(ct_tensor x) { return ct_elu(x, 0.7); }
static ct_tensor celu(ct_tensor x) { return ct_celu(x, 0.7); }
static ct_tensor hard_sigmoid(ct_tensor x) { return ct_hard_sigmoid(ct_scale(x, 2)); }
static ct_tensor hard_swish(ct_tensor x) { return ct_hard_swish(ct_scale(x, 2)); }

/* These keep x in the function's domain, and away from its poles. */
static ct_tensor tangent(ct_tensor x) { return ct_tan(ct_scale(x, 0.5)); }
static ct_tensor arc_sine(ct_tensor x) { return ct_asin(ct_scale(x, 0.375)); }
static ct_tensor arc_cosine(ct_tensor x) { return ct_acos(ct_scale(x, 0.375)); }
static ct_tensor area_cosine(ct_tensor p) { return ct_acosh(ct_shift(p, 1)); }
static ct_tensor area_tangent(ct_tensor x) { return ct_atanh(ct_scale(x, 0.375)); }

/* Floats become integers, and integers and bools stay as they are. */
static ct_tensor bits(ct_tensor x) {
    return ct_dtype_is_float(ct_dtype_of(x)) ? ct_cast(ct_scale(x, 8), CT_I32) : x;
}

static ct_tensor and_bits(ct_tensor a, ct_tensor b) { return ct_and(bits(a), bits(b)); }
static ct_tensor or_bits(ct_tensor a, ct_tensor b) { return ct_or(bits(a), bits(b)); }
static ct_tensor xor_bits(ct_tensor a, ct_tensor b) { return ct_xor(bits(a), bits(b)); }
static ct_tensor not_bits(ct_tensor x) { return ct_not(bits(x)); }

static ct_tensor shift_bits(ct_tensor a, ct_tensor b) {
    return ct_bit_shift_right(ct_bit_shift_left(bits(a), bits(b)), bits(b));
}

/* Enough for operators whose loops are made as those of the rows with UNARY and BINARY are. */
#define FEW(x) x "[];" x "[0,3];" x "[2,19]"
#define FEW_PAIRS(x, y) x "[]" y "[];" x "[0,3]" y "[1,3];" x "[2,19]" y "[19];" x "[21]" y "[]"
#define LOGIC FEW_PAIRS("x", "x") ";" FEW_PAIRS("b", "b")

const sample elementwise_samples[] = {
    {"add", .binary = ct_add, .inputs = BINARY("x", "x"), .integers = true},
    {"sub", .binary = ct_sub, .inputs = BINARY("x", "x"), .integers = true},
    {"mul", .binary = ct_mul, .inputs = BINARY("x", "x"), .integers = true},
    {"div", .binary = ct_div, .inputs = BINARY("x", "p"), .integers = true},
    {"maximum", .binary = ct_maximum, .inputs = BINARY("x", "x"), .integers = true},
    {"minimum", .binary = ct_minimum, .inputs = BINARY("x", "x"), .integers = true},
    {"neg", ct_neg, .inputs = UNARY("x"), .integers = true},
    {"abs", ct_abs, .inputs = UNARY("x"), .integers = true},
    {"sign", ct_sign, .inputs = UNARY("x"), .integers = true},
    {"square", ct_square, .inputs = UNARY("x"), .integers = true},
    {"shift", shift, .inputs = FEW("x"), .integers = true},
    {"reciprocal", ct_reciprocal, .inputs = FEW("p"), .integers = true},
    {"clip", .general = clip, .inputs = "x[]x[]x[];x[0,3]x[]p[3];x[2,19]x[19]p[2,1];x[37]x[]p[]",
     .integers = true},
    {"floor", ct_floor, .inputs = FEW("x"), .integers = true},
    {"ceil", ct_ceil, .inputs = FEW("x"), .integers = true},
    {"round", ct_round, .inputs = FEW("x"), .integers = true},
    {"trunc", ct_trunc, .inputs = FEW("x"), .integers = true},
    {"mod", .binary = ct_mod, .inputs = FEW_PAIRS("x", "p"), .integers = true},
    {"fmod", .binary = ct_fmod, .inputs = FEW_PAIRS("x", "p"), .integers = true},

    {"rsqrt", ct_rsqrt, .inputs = FEW("p")},
    {"log1p", ct_log1p, .inputs = FEW("p")},
    {"expm1", ct_expm1, .inputs = FEW("x")},
    {"erf", ct_erf, .inputs = FEW("x")},
    {"erfc", ct_erfc, .inputs = FEW("x")},
    {"sqrt", ct_sqrt, .inputs = UNARY("p")},
    {"exp", ct_exp, .inputs = UNARY("x")},
    {"log", ct_log, .inputs = UNARY("p")},
    {"pow", .binary = ct_pow, .inputs = BINARY("p", "x"), .integers = true},
    {"sin", ct_sin, .inputs = UNARY("x")},
    {"cos", ct_cos, .inputs = UNARY("x")},
    {"tan", tangent, .inputs = FEW("x")},
    {"asin", arc_sine, .inputs = FEW("x")},
    {"acos", arc_cosine, .inputs = FEW("x")},
    {"atan", ct_atan, .inputs = FEW("x")},
    {"atan2", .binary = ct_atan2, .inputs = FEW_PAIRS("x", "x")},
    {"sinh", ct_sinh, .inputs = FEW("x")},
    {"cosh", ct_cosh, .inputs = FEW("x")},
    {"asinh", ct_asinh, .inputs = FEW("x")},
    {"acosh", area_cosine, .inputs = FEW("p")},
    {"atanh", area_tangent, .inputs = FEW("x")},
    {"tanh", ct_tanh, .inputs = UNARY("x")},
    {"sigmoid", ct_sigmoid, .inputs = UNARY("x")},
    {"relu", ct_relu, .inputs = UNARY("x")},
    {"softplus", ct_softplus, .inputs = FEW("x")},
    {"log_sigmoid", ct_log_sigmoid, .inputs = FEW("x")},
    {"silu", ct_silu, .inputs = FEW("x")},
    {"gelu", ct_gelu, .inputs = FEW("x")},
    {"gelu_tanh", ct_gelu_tanh, .inputs = FEW("x")},
    {"mish", ct_mish, .inputs = FEW("x")},
    {"selu", ct_selu, .inputs = FEW("x")},
    {"leaky_relu", leaky_relu, .inputs = FEW("x")},
    {"elu", elu, .inputs = FEW("x")},
    {"celu", celu, .inputs = FEW("x")},
    {"hard_sigmoid", hard_sigmoid, .inputs = FEW("x")},
    {"hard_swish", hard_swish, .inputs = FEW("x")},

    {"and", .binary = and_bits, .inputs = LOGIC, .integers = true},
    {"or", .binary = or_bits, .inputs = LOGIC, .integers = true},
    {"xor", .binary = xor_bits, .inputs = LOGIC, .integers = true},
    {"not", not_bits, .inputs = FEW("x") ";b[37]", .integers = true},
    {"bit shifts", .binary = shift_bits, .inputs = FEW_PAIRS("x", "x"), .integers = true},
    {"is_nan", ct_is_nan, .inputs = FEW("x"), .integers = true},
    {"is_inf", ct_is_inf, .inputs = FEW("x"), .integers = true},
    {"is_finite", ct_is_finite, .inputs = FEW("x"), .integers = true},

    {"equal", .binary = ct_equal, .inputs = BINARY("x", "x") ";b[5]b[5]", .integers = true},
    {"not_equal", .binary = ct_not_equal, .inputs = BINARY("x", "x"), .integers = true},
    {"less", .binary = ct_less, .inputs = BINARY("x", "x"), .integers = true},
    {"greater_equal", .binary = ct_greater_equal, .inputs = BINARY("x", "x"), .integers = true},
    {"where", .general = where, .inputs = "b[]x[]x[];b[37]x[37]x[];b[4,1]x[9]x[4,9];b[0]x[]x[]",
     .integers = true},
    {"cast to f64", to_f64, .inputs = UNARY("x") ";b[9]", .integers = true},
    {"cast to i32", to_i32, .inputs = UNARY("x"), .integers = true},
    {"cast to f16", to_f16, .inputs = FEW("x"), .integers = true},
    {"bit_cast", bit_cast, .inputs = UNARY("x"), .integers = true},
    {"cast to bool", to_bool, .inputs = "x[9]", .integers = true},
    {.name = NULL},
};
