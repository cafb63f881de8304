#include "support/samples.h"

static ct_tensor where(const ct_tensor *in) { return ct_where(in[0], in[1], in[2]); }
static ct_tensor to_f64(ct_tensor x) { return ct_cast(x, CT_F64); }
static ct_tensor to_i32(ct_tensor x) { return ct_cast(x, CT_I32); }
static ct_tensor to_bool(ct_tensor x) { return ct_cast(x, CT_BOOL); }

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

    {"sqrt", ct_sqrt, .inputs = UNARY("p")},
    {"exp", ct_exp, .inputs = UNARY("x")},
    {"log", ct_log, .inputs = UNARY("p")},
    {"pow", .binary = ct_pow, .inputs = BINARY("p", "x")},
    {"sin", ct_sin, .inputs = UNARY("x")},
    {"cos", ct_cos, .inputs = UNARY("x")},
    {"tanh", ct_tanh, .inputs = UNARY("x")},
    {"sigmoid", ct_sigmoid, .inputs = UNARY("x")},
    {"relu", ct_relu, .inputs = UNARY("x")},

    {"equal", .binary = ct_equal, .inputs = BINARY("x", "x") ";b[5]b[5]", .integers = true},
    {"not_equal", .binary = ct_not_equal, .inputs = BINARY("x", "x"), .integers = true},
    {"less", .binary = ct_less, .inputs = BINARY("x", "x"), .integers = true},
    {"greater_equal", .binary = ct_greater_equal, .inputs = BINARY("x", "x"), .integers = true},
    {"where", .general = where, .inputs = "b[]x[]x[];b[37]x[37]x[];b[4,1]x[9]x[4,9];b[0]x[]x[]",
     .integers = true},
    {"cast to f64", to_f64, .inputs = UNARY("x") ";b[9]", .integers = true},
    {"cast to i32", to_i32, .inputs = UNARY("x"), .integers = true},
    {"cast to bool", to_bool, .inputs = "x[9]", .integers = true},
    {.name = NULL},
};
