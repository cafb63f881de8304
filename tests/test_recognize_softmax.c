/* Spelled-out softmax, log-softmax and cross entropy. */
#include "support/spellings.h"

static ct_tensor row_sum(ct_tensor x) { return ct_sum(x, CT_DIMS(-1), true); }
static ct_tensor peak(ct_tensor x) { return ct_max(x, CT_DIMS(-1), true); }
static ct_tensor shifted(ct_tensor x) { return ct_sub(x, peak(x)); }
static ct_tensor shares(ct_tensor e) { return ct_div(e, row_sum(e)); }
static ct_tensor log_total(ct_tensor x) { return ct_log(row_sum(ct_exp(x))); }
static ct_tensor log_shares(ct_tensor x) { return ct_sub(x, log_total(x)); }

static ct_tensor along(ct_tensor x, ct_dims for_peak, ct_dims for_sum, bool keep) {
    ct_tensor e = ct_exp(ct_sub(x, ct_max(x, for_peak, keep)));
    return ct_div(e, ct_sum(e, for_sum, keep));
}

BODY(axes_dropped) {
    ct_tensor top = ct_stop_gradient(ct_max(in[0], CT_DIMS(-1), false));
    ct_tensor e = ct_exp(ct_sub(in[0], ct_unsqueeze(top, -1)));
    return ct_mul(e, ct_unsqueeze(ct_reciprocal(ct_sum(e, CT_DIMS(-1), false)), -1));
}

SPELLING(stable, shares(ct_exp(shifted(x))))
SPELLING(stopped_peak, shares(ct_exp(ct_sub(x, peak(ct_stop_gradient(x))))))
SPELLING(first_axis, along(x, CT_DIMS(0), CT_DIMS(0), false))
SPELLING(total_too, ct_add(shares(ct_exp(shifted(x))), row_sum(ct_exp(shifted(x)))))
SPELLING(shares_part, shares(x))
SPELLING(shares_apart, CALL_APART(shares_part, ct_exp(shifted(x))))
SPELLING(naive, shares(ct_exp(x)))
SPELLING(other_peak, along(x, CT_DIMS(0), CT_DIMS(1), true))
SPELLING(across_rows, along(x, CT_DIMS(1), CT_DIMS(1), false))
SPELLING(two_axes, along(x, CT_ALL_AXES, CT_ALL_AXES, true))
SPELLING(other_total, ct_div(ct_exp(x), row_sum(ct_exp(in[1]))))
SPELLING(stopped_total, ct_div(ct_exp(x), ct_stop_gradient(row_sum(ct_exp(x)))))
SPELLING(naive_total_too, ct_add(shares(ct_exp(x)), row_sum(ct_exp(x))))

TEST(softmaxes) {
    expect_spellings((spelling[]){{NAMED(stable), "softmax"},
                                  {NAMED(stopped_peak), "softmax"},
                                  {NAMED(axes_dropped), "softmax"},
                                  {NAMED(first_axis), "softmax"},
                                  {NAMED(total_too), "softmax"},
                                  {NAMED(shares_apart), "softmax"},
                                  {NAMED(naive), "softmax-naive"},
                                  {NAMED(other_peak), "softmax-naive"},
                                  {NAMED(across_rows), "!softmax"},
                                  {NAMED(two_axes), "!softmax"},
                                  {NAMED(other_total), "!softmax", "3,3;3,3"},
                                  {NAMED(stopped_total), "!softmax"},
                                  {NAMED(naive_total_too), "!softmax"},
                                  {0}},
                     "3,3");
}

static ct_tensor peak_added(ct_tensor x, ct_tensor added, ct_tensor taken) {
    return ct_sub(x, ct_add(added, log_total(ct_sub(x, taken))));
}

SPELLING(stable_log, log_shares(shifted(x)))
SPELLING(own_logsumexp, peak_added(x, peak(x), peak(x)))
SPELLING(logsumexp, ct_sub(x, ct_logsumexp(x, CT_DIMS(-1), true)))
SPELLING(logsumexp_dropped, ct_sub(x, ct_logsumexp(x, CT_DIMS(0), false)))
SPELLING(naive_log, log_shares(x))
SPELLING(log_of_softmax, ct_log(ct_softmax(x, 0)))
SPELLING(log_of_naive, ct_log(shares(ct_exp(x))))
SPELLING(stopped_once, peak_added(x, ct_stop_gradient(peak(x)), peak(x)))
SPELLING(logsumexp_across, ct_sub(x, ct_logsumexp(x, CT_DIMS(1), false)))
SPELLING(shift_forgotten, ct_sub(x, log_total(shifted(x))))

TEST(log_softmaxes) {
    expect_spellings((spelling[]){{NAMED(stable_log), "log-softmax"},
                                  {NAMED(own_logsumexp), "log-softmax"},
                                  {NAMED(logsumexp), "log-softmax-logsumexp"},
                                  {NAMED(logsumexp_dropped), "log-softmax-logsumexp"},
                                  {NAMED(naive_log), "log-softmax-naive", .mends = true},
                                  {NAMED(log_of_softmax), "log-softmax-of-softmax", .mends = true},
                                  {NAMED(log_of_naive), "log-softmax-of-softmax", .mends = true},
                                  {NAMED(stopped_once), "!log-softmax"},
                                  {NAMED(logsumexp_across), "!log-softmax"},
                                  {NAMED(shift_forgotten), "!log-softmax"},
                                  {0}},
                     "3,3");
}

static ct_tensor compiled(ct_callback body, ct_tensor x) {
    return CALL(ct_jit(FUNCTION(1, body)), x);
}

TEST(overflows_and_underflows_are_mended) {
    EXPECT(compiled(naive, VECTOR(CT_F32, 1000, 1000)), 0.5, 0.5);
    EXPECT(compiled(naive, VECTOR(CT_F32, -1000, -1000)), 0.5, 0.5);
    EXPECT(compiled(naive_log, VECTOR(CT_F32, 1000, 0)), 0, -1000);
    EXPECT(compiled(log_of_softmax, VECTOR(CT_F32, 0, -1000)), 0, -1000);
}

TEST(the_axis_is_kept) {
    expect_passes(PASSES(&pass_recognize, &pass_dead_code),
                  "main(%x: f32[4,2]) {"
                  "  %e: f32[4,2] = exp(%x)"
                  "  %total: f32[1,2] = sum(%e, axes=[0])"
                  "  %y: f32[4,2] = div(%e, %total)"
                  "  return %y }",
                  "main(%x: f32[4,2]) {"
                  "  %y: f32[4,2] = softmax(%x, axis=0, zero_if_masked=false, spares_finite=true)"
                  "  return %y }");
}

TEST(shared_exponentials_are_computed_once) {
    ct_tensor x = VECTOR(CT_F32, 1, 2, 3);
    assert_int_equal(count_in_program(FUNCTION(1, total_too), &x, 1, "exp"), 1);
}

/* The labels are not constants, but have no gradient. */
static ct_tensor labels(const ct_value *in, bool keep) { return ct_argmax(in[1], -1, keep); }
static ct_tensor log_p(const ct_value *in) { return ct_log_softmax(in[0], -1); }
static ct_tensor picked(ct_tensor x, const ct_value *in) {
    return ct_gather(x, labels(in, true), -1);
}
static ct_tensor is_label(const ct_value *in) {
    return ct_one_hot(labels(in, false), ct_dim(in[0], -1));
}
static ct_tensor one_hot(const ct_value *in) { return ct_cast(is_label(in), ct_dtype_of(in[0])); }

SPELLING(gathered, ct_neg(picked(log_p(in), in)))
SPELLING(all_spelled, ct_neg(ct_mean(picked(log_shares(shifted(x)), in), CT_ALL_AXES, false)))
SPELLING(flattened, picked(ct_reshape(ct_neg(log_p(in)), CT_DIMS(-1, 3)), in))
SPELLING(log_p_part, log_p(in))
SPELLING(log_p_apart, picked(CALL_APART(log_p_part, x), in))
SPELLING(weighted, ct_neg(row_sum(ct_mul(one_hot(in), log_p(in)))))
SPELLING(negated_first, total(ct_mul(log_p(in), ct_neg(one_hot(in)))))
SPELLING(selected, row_sum(ct_neg(ct_where(is_label(in), log_p(in), ct_scalar_like(x, 0)))))
SPELLING(other_axis, picked(ct_log_softmax(x, 0), in))
SPELLING(two_each, ct_gather(log_p(in), ct_tile(labels(in, true), 1, 2), -1))
SPELLING(down_columns, ct_gather(log_p(in), labels(in, true), 0))
SPELLING(column_sums, ct_sum(ct_mul(one_hot(in), log_p(in)), CT_DIMS(0), true))
SPELLING(smoothed, ct_add(picked(log_p(in), in), row_sum(log_p(in))))

TEST(cross_entropies) {
    const char *hot = "cross-entropy-one-hot", *miss = "!cross-entropy";
    expect_spellings((spelling[]){{NAMED(gathered), "cross-entropy"},
                                  {NAMED(gathered), "cross-entropy", "4;4"},
                                  {NAMED(all_spelled), "cross-entropy"},
                                  {NAMED(flattened), "cross-entropy", "2,2,3;4,3"},
                                  {NAMED(log_p_apart), "cross-entropy"},
                                  {NAMED(weighted), hot, .mends = true},
                                  {NAMED(negated_first), hot, "2,2,3;2,2,3", .mends = true},
                                  {NAMED(selected), hot},
                                  {NAMED(other_axis), miss},
                                  {NAMED(two_each), miss},
                                  {NAMED(down_columns), miss},
                                  {NAMED(column_sums), miss},
                                  {NAMED(smoothed), miss},
                                  {NAMED(gathered), miss, "3,3;2,3"},
                                  {NAMED(weighted), miss, "3,3;1,3"},
                                  {0}},
                     "3,3;3,3");
}

TEST(a_class_that_is_ruled_out_costs_nothing) {
    ct_function f = ct_jit(FUNCTION(2, weighted));
    EXPECT(CALL(f, VECTOR(CT_F32, 5, -INFINITY), VECTOR(CT_F32, 1, 0)), 0);
    EXPECT(CALL(f, VECTOR(CT_F32, 5, -INFINITY), VECTOR(CT_F32, 0, 1)), INFINITY);
}

TEST(many_classes_are_an_iota) {
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(2, 2000), 1);
    assert_int_equal(count_firings(FUNCTION(2, weighted), VALUES(x, x), "cross-entropy"), 1);
}

SPELLING(given_labels, ct_gather(log_p(in), in[1], -1))

TEST(no_label_is_ignored) {
    ct_function f = ct_jit(FUNCTION(2, given_labels));
    ct_tensor x = VECTOR(CT_F32, 1, 2, 3);
    CALL(f, x, VECTOR(CT_I32, -1));
    expect_error(CT_ERROR_INDEX, "label -1 at position 0 is out of range");
    CALL(f, x, VECTOR(CT_I64, -100));
    expect_error(CT_ERROR_INDEX, "label -100 at position 0 is out of range");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(softmaxes),
        CASE(log_softmaxes),
        CASE(overflows_and_underflows_are_mended),
        CASE(shared_exponentials_are_computed_once),
        CASE(the_axis_is_kept),
        CASE(cross_entropies),
        CASE(a_class_that_is_ruled_out_costs_nothing),
        CASE(many_classes_are_an_iota),
        CASE(no_label_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
