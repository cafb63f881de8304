/* Spelled-out layer and RMS norms. */
#include "support/spellings.h"

static ct_tensor mean(ct_tensor x) { return ct_mean(x, CT_DIMS(-1), true); }
static ct_tensor row_sum(ct_tensor x) { return ct_sum(x, CT_DIMS(-1), true); }
static ct_tensor centred(ct_tensor x) { return ct_sub(x, mean(x)); }
static ct_tensor padded(ct_tensor variance) { return ct_shift(variance, 0.01); }
static ct_tensor mean_square(ct_tensor x) { return padded(mean(ct_square(x))); }
static ct_tensor variance(ct_tensor x) { return mean_square(centred(x)); }
static ct_tensor by_root(ct_tensor d, ct_tensor v) { return ct_div(d, ct_sqrt(v)); }
static ct_tensor norm_of(ct_tensor d) { return by_root(d, mean_square(d)); }

static ct_tensor over_axes(ct_tensor x, ct_dims first, ct_dims second, bool keep) {
    ct_tensor d = ct_sub(x, ct_mean(x, first, keep));
    return by_root(d, padded(ct_mean(ct_square(d), second, keep)));
}

static ct_tensor with_variance(ct_tensor x, double correction) {
    return by_root(centred(x), padded(ct_variance(x, CT_DIMS(-1), correction, true)));
}

BODY(axes_dropped) {
    ct_tensor x = in[0], sum = ct_sum(x, CT_DIMS(-1), false);
    ct_tensor d = ct_sub(x, ct_unsqueeze(over_number(sum, 3), -1));
    return ct_mul(d, ct_unsqueeze(ct_rsqrt(padded(ct_mean(ct_mul(d, d), CT_DIMS(-1), false))), -1));
}

/* It subtracts after it multiplies, and so cancels. */
BODY(tensorflow) {
    ct_tensor x = in[0], r = ct_mul(ct_rsqrt(variance(x)), in[1]);
    return ct_add(ct_mul(x, r), ct_sub(in[1], ct_mul(mean(x), r)));
}

SPELLING(exported, ct_mul(by_root(centred(x), padded(mean(power_of(centred(x), 2)))), in[1]))
SPELLING(rsqrt, ct_mul(ct_rsqrt(variance(x)), centred(x)))
SPELLING(reciprocal, ct_mul(centred(x), ct_reciprocal(ct_sqrt(variance(x)))))
SPELLING(half_power, ct_div(centred(x), power_of(variance(x), 0.5)))
SPELLING(negative_power, ct_mul(centred(x), power_of(variance(x), -0.5)))
SPELLING(gain_first, by_root(ct_mul(in[1], centred(x)), variance(x)))
SPELLING(gain_on_inverse, ct_mul(centred(x), ct_mul(ct_rsqrt(variance(x)), in[1])))
SPELLING(scaled_sums, norm_of(ct_sub(x, ct_scale(row_sum(x), 1.0 / 3))))
SPELLING(reversed, by_root(centred(x), mean_square(ct_sub(mean(x), x))))
SPELLING(library_variance, with_variance(x, 0))
SPELLING(two_axes, over_axes(x, CT_DIMS(1, 2), CT_DIMS(1, 2), true))
SPELLING(first_axis, over_axes(x, CT_DIMS(0), CT_DIMS(0), false))
SPELLING(statistics_too, ct_concat(VALUES(norm_of(centred(x)), mean(x), variance(x)), -1))
SPELLING(statistics_first, ct_add(ct_exp(mean(ct_square(centred(x)))), exported(in, user)))
SPELLING(variance_part, variance(x))
SPELLING(last_part, by_root(x, in[1]))
SPELLING(into_call, by_root(centred(x), CALL_APART(variance_part, x)))
SPELLING(out_of_call, CALL_APART(last_part, centred(x), variance(x)))

TEST(layer_norms) {
    const char *rule = "layer-norm";
    expect_spellings((spelling[]){{NAMED(exported), rule, "2,2,3;3"},
                                  {NAMED(exported), rule, "2,4;4"},
                                  {NAMED(rsqrt), rule},
                                  {NAMED(reciprocal), rule},
                                  {NAMED(half_power), rule},
                                  {NAMED(negative_power), rule},
                                  {NAMED(gain_first), rule, "2,3;3"},
                                  {NAMED(gain_on_inverse), rule, "2,3;2,1,3"},
                                  {NAMED(scaled_sums), rule},
                                  {NAMED(reversed), rule},
                                  {NAMED(library_variance), rule},
                                  {NAMED(axes_dropped), rule},
                                  {NAMED(two_axes), rule, "2,2,3"},
                                  {NAMED(first_axis), rule},
                                  {NAMED(statistics_too), rule},
                                  {NAMED(statistics_first), rule, "2,3;3"},
                                  {NAMED(into_call), rule},
                                  {NAMED(out_of_call), rule},
                                  {0}},
                     "3,3");
}

SPELLING(other_axes, over_axes(x, CT_DIMS(0), CT_DIMS(1), true))
SPELLING(across_rows, over_axes(x, CT_DIMS(1), CT_DIMS(1), false))
SPELLING(wrong_divisor, norm_of(ct_sub(x, over_number(row_sum(x), 2))))
SPELLING(unbiased, with_variance(x, 1))
SPELLING(other_mean, norm_of(ct_sub(x, mean(in[1]))))
SPELLING(other_variance, by_root(centred(x), variance(in[1])))
SPELLING(epsilon_outside, ct_div(centred(x), padded(ct_sqrt(mean(ct_square(centred(x)))))))
SPELLING(variable_epsilon, by_root(x, ct_add(mean(ct_square(x)), ct_exp(total(in[1])))))
SPELLING(stopped_mean, norm_of(ct_sub(x, ct_stop_gradient(mean(x)))))
SPELLING(stopped_variance, by_root(centred(x), ct_stop_gradient(variance(x))))
SPELLING(times_root, ct_mul(centred(x), ct_sqrt(variance(x))))
SPELLING(widened_mean, norm_of(ct_sub(x, ct_unsqueeze(mean(x), -1))))
SPELLING(variance_too, ct_add(with_variance(x, 0), ct_variance(x, CT_DIMS(-1), 0, true)))

TEST(near_misses) {
    const char *rule = "!layer-norm";
    expect_spellings((spelling[]){{NAMED(other_axes), rule},
                                  {NAMED(across_rows), rule},
                                  {NAMED(wrong_divisor), rule},
                                  {NAMED(unbiased), rule},
                                  {NAMED(other_mean), rule},
                                  {NAMED(other_variance), rule},
                                  {NAMED(epsilon_outside), rule},
                                  {NAMED(stopped_mean), rule},
                                  {NAMED(stopped_variance), rule},
                                  {NAMED(times_root), rule},
                                  {NAMED(widened_mean), rule},
                                  {NAMED(variance_too), rule},
                                  {NAMED(tensorflow), rule},
                                  {0}},
                     "3,3;3,3");
}

SPELLING(rms, norm_of(x))
SPELLING(t5, ct_mul(in[1], ct_mul(x, ct_reciprocal(ct_sqrt(padded(mean(power_of(x, 2))))))))
SPELLING(rms_gain_first, ct_mul(ct_mul(x, in[1]), ct_rsqrt(mean_square(x))))
SPELLING(rms_gain_on_inverse, ct_mul(x, ct_mul(ct_rsqrt(mean_square(x)), in[1])))
SPELLING(unit_length, by_root(x, padded(row_sum(ct_square(x)))))
SPELLING(other_square, by_root(x, mean_square(in[1])))

TEST(rms_norms) {
    expect_spellings((spelling[]){{NAMED(rms), "rms-norm", "2,3"},
                                  {NAMED(t5), "rms-norm"},
                                  {NAMED(rms_gain_on_inverse), "rms-norm"},
                                  {NAMED(rms_gain_first), "!rms-norm"},
                                  {NAMED(unit_length), "!rms-norm"},
                                  {NAMED(other_square), "!rms-norm"},
                                  {NAMED(variable_epsilon), "!rms-norm"},
                                  {NAMED(across_rows), "!rms-norm"},
                                  {0}},
                     "3,3;3,3");
}

BODY(llama) {
    ct_tensor wide = ct_cast(in[0], CT_F32);
    return ct_cast(ct_mul(wide, ct_rsqrt(mean_square(wide))), ct_dtype_of(in[0]));
}

TEST(casts_stay_around_a_norm) {
    ct_function f = FUNCTION(1, llama);
    ct_tensor x = VECTOR(CT_F16, 300, -400, 1200);
    assert_int_equal(count_firings(f, &x, 1, "rms-norm"), 1);
    expect_close(CALL(ct_jit(f), x), CALL(f, x), 0, "llama");
}

TEST(shared_statistics_are_computed_once) {
    ct_tensor x = tensor_of(CT_F32, CT_DIMS(2, 3), NUMBERS(1, 2, 4, 8, 16, 32));
    assert_int_equal(count_in_program(FUNCTION(1, statistics_too), &x, 1, "sum"), 2);
}

/* No rule fits integers, which have no root. A cast to them inside a norm stops it too. */
SPELLING(truncated, ct_div(x, ct_cast(ct_cast(ct_sqrt(mean_square(x)), CT_I32), ct_dtype_of(x))))

TEST(integers_are_left_alone) {
    ct_function f = FUNCTION(1, truncated);
    ct_tensor x = VECTOR(CT_F32, 3, 6);
    assert_int_equal(count_firings(f, &x, 1, "rms-norm"), 0);
    EXPECT(CALL(ct_jit(f), x), 0.75, 1.5);
}

/* The statistics are assigned before the norm is complete, so they cannot wait for it. */
BODY(with_running_mean) {
    ct_variable *running = user;
    ct_assign(*running, ct_add(*running, mean(in[0])));
    return total(ct_mul(ct_sin(norm_of(centred(in[0]))), *running));
}

TEST(effects_keep_their_order) {
    ct_tensor x = VECTOR(CT_F64, 1, 2, 6);
    ct_variable running = ct_variable_new("running", VECTOR(CT_F64, 1));
    ct_function f = derivative(function_of(1, with_running_mean, &running), 1);
    assert_int_equal(count_firings(f, &x, 1, "layer-norm"), 1);
    ct_tensor expected = CALL(unoptimized(f), x);
    ct_assign(running, VECTOR(CT_F64, 1));
    expect_close(CALL(ct_jit(f), x), expected, 1e-13, "gradient");
    EXPECT(running, 4);
}

TEST(axes_and_epsilon_are_kept) {
    expect_passes(PASSES(&pass_recognize, &pass_dead_code),
                  "main(%x: f64[5,2]) {"
                  "  %five: f64[] = constant(value=f64[]{5})"
                  "  %epsilon: f64[] = constant(value=f64[]{0.125})"
                  "  %a: f64[5,2] = square(%x)"
                  "  %b: f64[1,2] = sum(%a, axes=[0])"
                  "  %c: f64[1,2] = div(%b, %five)"
                  "  %d: f64[1,2] = add(%epsilon, %c)"
                  "  %e: f64[1,2] = rsqrt(%d)"
                  "  %y: f64[5,2] = mul(%e, %x)"
                  "  return %y, %c }",
                  "main(%x: f64[5,2]) {"
                  "  %y: f64[5,2], %mean: f64[1,2], %c: f64[1,2] ="
                  "      normalize(%x, axes=[0], centred=false, epsilon=0.125)"
                  "  return %y, %c }");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(layer_norms),
        CASE(near_misses),
        CASE(rms_norms),
        CASE(casts_stay_around_a_norm),
        CASE(shared_statistics_are_computed_once),
        CASE(integers_are_left_alone),
        CASE(effects_keep_their_order),
        CASE(axes_and_epsilon_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
