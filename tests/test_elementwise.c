/* The values and gradients of elementwise operators: ordinary ones, at kinks, and far out. */
#include "support/unary.h"

static ct_tensor leaky_relu(ct_tensor x) { return ct_leaky_relu(x, 0.25); }
static ct_tensor flat_relu(ct_tensor x) { return ct_leaky_relu(x, 0); }
static ct_tensor elu(ct_tensor x) { return ct_elu(x, 0.5); }
static ct_tensor celu(ct_tensor x) { return ct_celu(x, 0.5); }

/* From PyTorch in f64, but for hard_sigmoid's slope, which it keeps as an f32. */
static const struct {
    const char *name;
    unary f;
    double x, value, slope;
} figures[] = {
    {"rsqrt", ct_rsqrt, 0.7, 1.1952286093343936, -0.8537347209531382},
    {"reciprocal", ct_reciprocal, -0.7, -1.4285714285714286, -2.0408163265306123},
    {"expm1", ct_expm1, -0.7, -0.5034146962085905, 0.4965853037914095},
    {"log1p", ct_log1p, -0.7, -1.203972804325936, 3.333333333333333},
    {"erf", ct_erf, -0.7, -0.6778011938374184, 0.6912748604105386},
    {"erfc", ct_erfc, 0.7, 0.3221988061625816, -0.6912748604105386},
    {"tan", ct_tan, -0.7, -0.8422883804630794, 1.7094497158631172},
    {"asin", ct_asin, -0.7, -0.775397496610753, 1.4002800840280099},
    {"acos", ct_acos, -0.7, 2.34619382340565, -1.4002800840280099},
    {"atan", ct_atan, -0.7, -0.6107259643892086, 0.6711409395973155},
    {"sinh", ct_sinh, -0.7, -0.7585837018395334, 1.255169005630943},
    {"cosh", ct_cosh, -0.7, 1.255169005630943, -0.7585837018395334},
    {"asinh", ct_asinh, -0.7, -0.6526665660823557, 0.8192319205190405},
    {"acosh", ct_acosh, 1.7, 1.123230982587296, 0.7273929674533081},
    {"atanh", ct_atanh, -0.7, -0.8673005276940531, 1.9607843137254901},
    {"softplus", ct_softplus, -0.7, 0.4031860488854579, 0.33181222783183395},
    {"log_sigmoid", ct_log_sigmoid, -0.7, -1.103186048885458, 0.668187772168166},
    {"silu", ct_silu, -0.7, -0.2322685594822837, 0.17661321652665754},
    {"gelu", ct_gelu, -0.7, -0.1693745565561511, 0.023385898866340155},
    {"gelu_tanh", ct_gelu_tanh, -0.7, -0.16942986529488321, 0.023642781343896052},
    {"mish", ct_mish, -0.7, -0.2678702347955009, 0.1844160732567819},
    {"selu", ct_selu, -0.7, -0.8850530455772052, 0.8730462952701714},
    {"hard_sigmoid", ct_hard_sigmoid, -0.7, 0.3833333333333333, 1.0 / 6},
    {"hard_swish", ct_hard_swish, -0.7, -0.2683333333333333, 0.2666666666666667},
    {"leaky_relu", leaky_relu, -0.7, -0.175, 0.25},
    {"elu", elu, -0.7, -0.25170734810429524, 0.24829265189570476},
    {"celu", celu, -0.7, -0.37670151802919677, 0.2465969639416065},
};

TEST(values_and_slopes_match_pytorch) {
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        ct_tensor x = number(figures[i].x);
        expect_close(figures[i].f(x), number(figures[i].value), 1e-15, figures[i].name);
        expect_close(gradient(figures[i].f, x), number(figures[i].slope), 1e-15, figures[i].name);
    }
}

TEST(kinks_take_pytorchs_side) {
    EXPECT(gradient(leaky_relu, number(0)), 0.25);
    EXPECT(gradient(elu, number(0)), 0.5);
    EXPECT(gradient(celu, number(0)), 1);
    EXPECT_NEAR(gradient(ct_selu, number(0)), 1e-15, 1.7580993408473766);
    EXPECT(gradient(ct_hard_sigmoid, VECTOR(CT_F64, -3, 3)), 0, 0);
    EXPECT(gradient(ct_hard_swish, VECTOR(CT_F64, -3, 3)), 0, 1);
}

TEST(activations_have_their_limits_far_out) {
    const unary ramps[] = {ct_softplus, ct_silu,       ct_gelu,  ct_gelu_tanh,
                           ct_mish,     ct_hard_swish, flat_relu};
    for (ct_dtype dtype = CT_BF16; dtype <= CT_F64; dtype++) {
        ct_tensor x = VECTOR(dtype, -INFINITY, -0x1p127, 0x1p127, INFINITY);
        for (size_t i = 0; i < COUNT_OF(ramps); i++) {
            EXPECT(ramps[i](x), 0, 0, 0x1p127, INFINITY);
            EXPECT(ramps[i](VECTOR(dtype, NAN)), NAN);
            EXPECT(gradient(ramps[i], x), 0, 0, 1, 1);
        }
        EXPECT(elu(x), -0.5, -0.5, 0x1p127, INFINITY);
        EXPECT(gradient(elu, x), 0, 0, 1, 1);
        EXPECT(ct_log_sigmoid(x), -INFINITY, -0x1p127, 0, 0);
        EXPECT(gradient(ct_log_sigmoid, x), 1, 1, 0, 0);
    }
}

static ct_tensor silu_slope(ct_tensor x) { return gradient(ct_silu, x); }
static ct_tensor gelu_slope(ct_tensor x) { return gradient(ct_gelu, x); }
static ct_tensor gelu_tanh_slope(ct_tensor x) { return gradient(ct_gelu_tanh, x); }

TEST(so_do_the_slopes_of_bounded_functions) {
    const unary flat[] = {ct_erf,     ct_atan,    ct_hard_sigmoid,
                          silu_slope, gelu_slope, gelu_tanh_slope};
    for (size_t i = 0; i < COUNT_OF(flat); i++)
        EXPECT(gradient(flat[i], VECTOR(CT_F32, -INFINITY, -1e30, 1e30, INFINITY)), 0, 0, 0, 0);
}

/* For results so small that only a relative error means anything. */
static void expect_ratio(ct_tensor x, double expected, double tolerance) {
    EXPECT_NEAR(number(ct_item(x) / expected), tolerance, 1);
}

static ct_tensor single(double x) { return ct_scalar(cx, CT_F32, x); }

TEST(small_results_keep_their_digits) {
    expect_ratio(ct_gelu(single(-10)), -7.619853024160593e-23, 1e-6);
    /* The exponent is -25, and its own rounding counts that many times. */
    expect_ratio(ct_gelu_tanh(single(-6)), -8.43964670076231e-11, 1e-5);
    expect_ratio(ct_softplus(single(-50)), exp(-50), 1e-6);
    expect_ratio(gradient(ct_softplus, single(-50)), exp(-50), 1e-6);
    expect_ratio(gradient(ct_expm1, single(-50)), exp(-50), 1e-6);
    expect_ratio(ct_log1p(single(1e-20)), 1e-20, 1e-6);
    expect_ratio(ct_expm1(single(1e-20)), 1e-20, 1e-6);
    expect_ratio(gradient(ct_asinh, single(1e30)), 1e-30, 1e-6);
    expect_ratio(gradient(ct_acosh, single(1e30)), 1e-30, 1e-6);
}

BODY(angle) { return total(ct_atan2(in[0], in[1])); }

TEST(atan2_has_a_gradient_at_any_distance) {
    ct_tensor y = VECTOR(CT_F32, 0, 0x1p100, 0x1p-100, 1), x = VECTOR(CT_F32, 0, 0, 0, -INFINITY);
    EXPECT_NEAR(ct_atan2(y, x), 2e-7, 0, acos(0), acos(0), acos(-1));
    ct_value slopes = CALL(grad_wrt(FUNCTION(2, angle), CT_WRT_ARGUMENTS), y, x);
    EXPECT(ct_at(slopes, 0), 0, 0, 0, 0);
    EXPECT(ct_at(slopes, 1), 0, -0x1p-100, -0x1p100, 0);
}

TEST(rounding) {
    ct_tensor x = VECTOR(CT_F32, -2.5, -0.25, 0.5, 1.5, 1.75, 1e30, -INFINITY, NAN);
    EXPECT(ct_floor(x), -3, -1, 0, 1, 1, 1e30F, -INFINITY, NAN);
    EXPECT(ct_ceil(x), -2, 0, 1, 2, 2, 1e30F, -INFINITY, NAN);
    EXPECT(ct_round(x), -2, 0, 0, 2, 2, 1e30F, -INFINITY, NAN);
    EXPECT(ct_trunc(x), -2, 0, 0, 1, 1, 1e30F, -INFINITY, NAN);
    EXPECT(ct_ceil(VECTOR(CT_I8, -128, 7)), -128, 7);
}

static ct_tensor one_mod(ct_tensor x) { return ct_mod(number(1), x); }

TEST(remainders) {
    const ct_dtype dtypes[] = {CT_I16, CT_F32};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        ct_tensor a = VECTOR(dtypes[i], 7, -7, 7, -7, 6), b = VECTOR(dtypes[i], 3, 3, -3, -3, -3);
        EXPECT(ct_mod(a, b), 1, 2, -2, -1, 0);
        EXPECT(ct_fmod(a, b), 1, -1, 1, -1, 0);
    }
    EXPECT(ct_mod(VECTOR(CT_I64, 5, -0x1p63), VECTOR(CT_I64, 0, -1)), 0, 0);
    EXPECT(ct_mod(VECTOR(CT_F64, 5, -5), VECTOR(CT_F64, 0, INFINITY)), NAN, INFINITY);
    /* The double 0.1 goes into 1 only nine times, though their quotient rounds to 10. */
    EXPECT(gradient(one_mod, number(0.1)), -9);
}

TEST(integer_powers) {
    EXPECT(ct_pow(VECTOR(CT_I32, 3, -2, 0, 2, 2, -1, 1), VECTOR(CT_I32, 19, 3, 0, 32, -1, -3, -4)),
           1162261467, -8, 1, 0, 0, -1, 1);
}

BODY(clipped) { return total(ct_clip(in[0], in[1], in[2])); }

TEST(clipping) {
    ct_tensor x = VECTOR(CT_F64, -2, -1, 0, 1, 2, 3), low = number(-1), high = number(1);
    EXPECT(ct_clip(x, low, high), -1, -1, 0, 1, 1, 1);
    EXPECT(ct_clip(x, low, CT_NONE), -1, -1, 0, 1, 2, 3);
    EXPECT(ct_clip(x, CT_NONE, CT_NONE), -2, -1, 0, 1, 2, 3);
    EXPECT(ct_clip(VECTOR(CT_F64, 0, NAN), high, low), -1, NAN);
    EXPECT(ct_clip(number(0), number(NAN), high), NAN);
    ct_value slopes = CALL(grad_wrt(FUNCTION(3, clipped), CT_WRT_ARGUMENTS), x, low, high);
    EXPECT(ct_at(slopes, 0), 0, 1, 1, 1, 0, 0);
    EXPECT(ct_at(slopes, 1), 1);
    EXPECT(ct_at(slopes, 2), 2);
}

TEST(logic_on_bools_and_bits) {
    ct_tensor a = VECTOR(CT_BOOL, 0, 0, 1, 1), b = VECTOR(CT_BOOL, 0, 1, 0, 1);
    EXPECT(ct_and(a, b), 0, 0, 0, 1);
    EXPECT(ct_or(a, b), 0, 1, 1, 1);
    EXPECT(ct_xor(a, b), 0, 1, 1, 0);
    EXPECT(ct_not(a), 1, 1, 0, 0);
    EXPECT(ct_and(VECTOR(CT_I8, 12, -1), VECTOR(CT_I8, 10)), 8, 10);
    EXPECT(ct_not(VECTOR(CT_U16, 0, 5)), 65535, 65530);
    EXPECT(ct_not(VECTOR(CT_I32, 0, -5)), -1, 4);
    ct_tensor counts = VECTOR(CT_I8, 1, 7, 8, 100, -1);
    EXPECT(ct_bit_shift_left(VECTOR(CT_I8, 3), counts), 6, -128, 0, 0, 0);
    EXPECT(ct_bit_shift_right(VECTOR(CT_I8, -7), counts), -4, -1, -1, -1, -1);
    EXPECT(ct_bit_shift_right(VECTOR(CT_I8, 127), counts), 63, 0, 0, 0, 0);
}

TEST(numbers_that_are_not_finite_are_found) {
    for (ct_dtype dtype = CT_F16; dtype <= CT_F64; dtype++) {
        ct_tensor x = VECTOR(dtype, 60000, -INFINITY, INFINITY, NAN);
        EXPECT(ct_is_nan(x), 0, 0, 0, 1);
        EXPECT(ct_is_inf(x), 0, 1, 1, 0);
        EXPECT(ct_is_finite(x), 1, 0, 0, 0);
    }
    EXPECT(ct_is_finite(VECTOR(CT_BOOL, 0, 1)), 1, 1);
    EXPECT(ct_is_inf(VECTOR(CT_I32, INT32_MIN, 1)), 0, 0);
}

TEST(bad_input_names_the_call) {
    ct_tensor x = VECTOR(CT_F32, 1, 2), n = VECTOR(CT_I32, 1), b = VECTOR(CT_BOOL, 1);
    ct_not(x);
    expect_error(CT_ERROR_ARGUMENT, "not: xor: it takes bools or integers, not f32[2]");
    ct_bit_shift_left(b, b);
    expect_error(CT_ERROR_ARGUMENT, "bit_shift_left: it takes numbers, not bool[1]");
    ct_gelu(n);
    expect_error(CT_ERROR_ARGUMENT, "gelu: it takes floats, not i32[1]");
    ct_leaky_relu(n, 2);
    expect_error(CT_ERROR_ARGUMENT, "leaky_relu: it takes floats, not i32[1]");
    ct_celu(x, 0);
    expect_error(CT_ERROR_ARGUMENT, "celu: alpha must not be 0");
    ct_shift(n, 0.5);
    expect_error(CT_ERROR_ARGUMENT, "shift: scalar: i32 cannot hold 0.5");
    ct_clip(x, CT_NONE, n);
    expect_error(CT_ERROR_ARGUMENT,
                 "clip: at_most: f32[2] and i32[1] have different element types");
    ct_clip(CT_NONE, x, x);
    expect_error(CT_ERROR_HANDLE, "clip: ");
    const unary composed[] = {ct_not, ct_is_nan, ct_is_inf, ct_reciprocal, ct_mish, celu};
    for (size_t i = 0; i < COUNT_OF(composed); i++) assert_null(composed[i](CT_NONE).context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(values_and_slopes_match_pytorch),
        CASE(kinks_take_pytorchs_side),
        CASE(activations_have_their_limits_far_out),
        CASE(so_do_the_slopes_of_bounded_functions),
        CASE(small_results_keep_their_digits),
        CASE(atan2_has_a_gradient_at_any_distance),
        CASE(rounding),
        CASE(remainders),
        CASE(integer_powers),
        CASE(clipping),
        CASE(logic_on_bools_and_bits),
        CASE(numbers_that_are_not_finite_are_found),
        CASE(bad_input_names_the_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
