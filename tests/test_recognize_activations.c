/* Spelled-out GELUs and SiLU. */
#include "support/spellings.h"

static const double k = 0.79788456080286536, c = 0.044715;

static ct_tensor half(ct_tensor x) { return ct_scale(x, 0.5); }
static ct_tensor one_plus(ct_tensor x) { return ct_shift(x, 1); }
static ct_tensor erf_part(ct_tensor x) { return ct_erf(over_number(x, sqrt(2))); }
static ct_tensor gated(ct_tensor x, ct_tensor f) { return half(ct_mul(x, one_plus(f))); }

SPELLING(exported, gated(x, erf_part(x)))
SPELLING(half_first, ct_mul(half(x), one_plus(ct_erf(ct_scale(x, sqrt(0.5))))))
SPELLING(over_two, ct_mul(over_number(one_plus(erf_part(x)), 2), x))
SPELLING(two_halves, ct_mul(x, ct_shift(half(erf_part(x)), 0.5)))
SPELLING(erf_body, erf_part(x))
SPELLING(erf_apart, gated(x, CALL_APART(erf_body, x)))
SPELLING(other_x, gated(in[1], erf_part(x)))
SPELLING(rough_root, gated(x, ct_erf(ct_scale(x, 0.7071))))
SPELLING(no_half, ct_scale(ct_mul(x, one_plus(erf_part(x))), 0.4))
SPELLING(stopped_gate, gated(x, erf_part(ct_stop_gradient(x))))
SPELLING(gate_too, ct_add(gated(x, erf_part(x)), one_plus(erf_part(x))))

TEST(gelus) {
    expect_spellings((spelling[]){{NAMED(exported), "gelu", .mends = true},
                                  {NAMED(half_first), "gelu", .mends = true},
                                  {NAMED(over_two), "gelu", .mends = true},
                                  {NAMED(two_halves), "gelu", .mends = true},
                                  {NAMED(erf_apart), "gelu", .mends = true},
                                  {NAMED(other_x), "!gelu", "5;5"},
                                  {NAMED(rough_root), "!gelu"},
                                  {NAMED(no_half), "!gelu"},
                                  {NAMED(stopped_gate), "!gelu"},
                                  {NAMED(gate_too), "!gelu"},
                                  {0}},
                     "2,5");
}

static ct_tensor with_cubic(ct_tensor x, ct_tensor cubic) {
    return gated(x, ct_tanh(ct_scale(ct_add(x, cubic), k)));
}
static ct_tensor factor(ct_tensor x) { return one_plus(ct_mul(ct_scale(x, c), x)); }

SPELLING(exported_tanh, with_cubic(x, ct_scale(ct_mul(x, ct_mul(x, x)), c)))
SPELLING(new_gelu, with_cubic(x, ct_scale(power_of(x, 3), c)))
SPELLING(left_to_right, with_cubic(x, ct_mul(ct_mul(ct_scale(x, c), x), x)))
SPELLING(times_square, with_cubic(x, ct_mul(ct_scale(x, c), ct_square(x))))
SPELLING(fast_gelu, ct_mul(half(x), one_plus(ct_tanh(ct_mul(ct_scale(x, k), factor(x))))))
SPELLING(k_last, gated(x, ct_tanh(ct_scale(ct_mul(x, factor(x)), k))))
SPELLING(k_inside, gated(x, ct_tanh(ct_mul(x, ct_scale(factor(x), k)))))
SPELLING(multiplied_out, gated(x, ct_tanh(ct_mul(x, ct_shift(ct_scale(ct_square(x), k *c), k)))))
SPELLING(wrong_cubic, with_cubic(x, ct_scale(power_of(x, 3), 0.0447)))
SPELLING(wrong_power, with_cubic(x, ct_scale(power_of(x, 2), c)))

TEST(tanh_gelus) {
    const char *rule = "gelu-tanh";
    expect_spellings((spelling[]){{NAMED(exported_tanh), rule, .mends = true},
                                  {NAMED(new_gelu), rule, .mends = true},
                                  {NAMED(left_to_right), rule, .mends = true},
                                  {NAMED(times_square), rule, .mends = true},
                                  {NAMED(fast_gelu), rule, .mends = true},
                                  {NAMED(k_last), rule, .mends = true},
                                  {NAMED(k_inside), rule, .mends = true},
                                  {NAMED(multiplied_out), rule, .mends = true},
                                  {NAMED(wrong_cubic), "!gelu"},
                                  {NAMED(wrong_power), "!gelu"},
                                  {0}},
                     "2,5");
}

SPELLING(swish, ct_mul(ct_sigmoid(x), x))
SPELLING(quotient, ct_div(x, one_plus(ct_exp(ct_neg(x)))))
SPELLING(reciprocal, ct_mul(x, ct_reciprocal(one_plus(ct_exp(ct_scale(x, -1))))))
SPELLING(glu, ct_mul(in[1], ct_sigmoid(x)))
SPELLING(quick_gelu, ct_mul(x, ct_sigmoid(ct_scale(x, 1.702))))

TEST(silus) {
    expect_spellings((spelling[]){{NAMED(swish), "silu", .mends = true},
                                  {NAMED(quotient), "silu", .mends = true},
                                  {NAMED(reciprocal), "silu", .mends = true},
                                  {NAMED(glu), "!silu", "5;5"},
                                  {NAMED(quick_gelu), "!silu"},
                                  {0}},
                     "2,5");
}

SPELLING(slopes, total(CALL(*(ct_function *)user, x)))

TEST(infinities_give_the_limits) {
    ct_callback bodies[] = {exported, new_gelu, swish};
    ct_tensor x = VECTOR(CT_F32, -INFINITY, INFINITY, NAN);
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        ct_function f = FUNCTION(1, bodies[i]);
        EXPECT(CALL(unoptimized(f), x), NAN, INFINITY, NAN);
        EXPECT(CALL(ct_jit(f), x), 0, INFINITY, NAN);
        EXPECT(CALL(ct_jit(derivative(function_of(1, slopes, &f), 1)), x), 0, 1, NAN);
    }
}

SPELLING(ten_digits, gated(x, ct_tanh(ct_mul(ct_scale(x, 0.7978845608), factor(x)))))

TEST(a_constant_needs_the_digits_of_its_type) {
    ct_function f = FUNCTION(1, ten_digits);
    assert_int_equal(count_firings(f, VALUES(VECTOR(CT_F32, 1, 2)), "gelu"), 1);
    assert_int_equal(count_firings(f, VALUES(VECTOR(CT_F64, 1, 2)), "gelu"), 0);
}

TEST(halves_keep_their_roundings) {
    ct_function f = FUNCTION(1, swish);
    ct_tensor x = random_tensor(cx, &(uint64_t){1}, CT_BF16, CT_DIMS(50), -4, 4);
    assert_int_equal(count_firings(f, &x, 1, "silu"), 0);
    expect_close(CALL(ct_jit(f), x), CALL(f, x), 0, "swish");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(gelus),
        CASE(tanh_gelus),
        CASE(silus),
        CASE(infinities_give_the_limits),
        CASE(a_constant_needs_the_digits_of_its_type),
        CASE(halves_keep_their_roundings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
