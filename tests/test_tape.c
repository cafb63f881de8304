/* The tape's engine: seeds, totals, modes, what it saves and frees, and how it scales. */
#include "support/formulas.h"
#include "support/taped.h"

static const ct_backward_options keep = {sizeof keep, .keep = true},
                                 record = {sizeof record, .record = true};

static ct_tensor watching(ct_tensor x) {
    ct_record(cx, true);
    return ct_watch(x);
}

TEST(gradients_follow_the_branches_and_loops_of_c) {
    for (int sign = -1; sign <= 1; sign += 2) {
        ct_tensor x = watching(number(1.5 * sign)), y = x;
        while (fabs(ct_item(y)) < 5) y = ct_item(y) > 0 ? ct_mul(y, x) : ct_scale(y, 3);
        ct_backward(y, NULL);
        EXPECT(ct_gradient_of(x), sign > 0 ? 4 * 1.5 * 1.5 * 1.5 : 9);
    }
}

TEST(a_value_used_twice_gets_both_parts) {
    ct_tensor x = watching(VECTOR(CT_F32, 1, 2));
    EXPECT(ct_gradients(ct_sub(x, x), x, NULL), 0, 0);
    EXPECT(ct_gradients(ct_mul(x, x), x, NULL), 2, 4);
    EXPECT(ct_gradients(ct_pair(x, x), x, NULL), 2, 2);
}

TEST(totals_add_up_over_passes_until_they_are_taken) {
    ct_variable w = ct_parameter_new("w", VECTOR(CT_F64, 1, 2)),
                b = ct_parameter_new("b", number(3));
    ct_variable unused = ct_parameter_new("unused", number(0));
    ct_record(cx, true);
    assert_int_equal(ct_kind_of(ct_gradient_of(w)), CT_KIND_NONE);
    ct_backward(ct_square(w), NULL);
    ct_backward(ct_mul(w, b), NULL);
    ct_neg(unused);
    EXPECT(ct_gradient_of(w), 5, 7);
    EXPECT(ct_gradients(ct_exp(ct_scale(b, 0)), b, NULL), 0);

    ct_value pairs = ct_take_gradients(cx);
    assert_int_equal(ct_length(pairs), 2);
    assert_true(ct_same(ct_at(ct_at(pairs, 0), 0), w) && ct_same(ct_at(ct_at(pairs, 1), 0), b));
    EXPECT(ct_at(ct_at(pairs, 1), 1), 3);
    assert_int_equal(ct_length(ct_take_gradients(cx)), 0);
}

TEST(values_seeds_and_subjects_may_be_nested) {
    ct_variable frozen = ct_variable_new("frozen", number(2));
    ct_value x = watching(TUPLE(number(3), ct_list(cx, VALUES(number(4), integer(1))), number(5)));
    ct_tensor a = ct_at(x, 0), b = ct_at(ct_at(x, 1), 0), product = ct_mul(ct_mul(a, b), frozen);
    ct_value y =
        ct_dict(cx, (const char *[]){"p", "q"}, VALUES(product, TUPLE(ct_square(a), ct_exp(b))));
    ct_backward_options options = CT_BACKWARD_DEFAULTS;
    options.cotangent =
        ct_dict(cx, (const char *[]){"p", "q"}, VALUES(number(10), TUPLE(number(1), CT_NONE)));
    ct_value g = ct_gradients(y, TUPLE(x, frozen, product), &options);
    EXPECT(ct_at(ct_at(g, 0), 0), 86);
    EXPECT(ct_at(ct_at(ct_at(g, 0), 1), 0), 60);
    assert_int_equal(ct_kind_of(ct_at(ct_at(ct_at(g, 0), 1), 1)), CT_KIND_NONE);
    EXPECT(ct_at(ct_at(g, 0), 2), 0);
    assert_int_equal(ct_kind_of(ct_at(g, 1)), CT_KIND_NONE);
    EXPECT(ct_at(g, 2), 10);

    options.cotangent = VECTOR(CT_F64, 1, 2);
    ct_backward(ct_neg(a), &options);
    expect_error(CT_ERROR_ARGUMENT, "the cotangent must be like the value: got f64[2] where f64[]");
}

BODY(partly_unrecorded) {
    bool was = ct_record(cx, false);
    ct_tensor constant = ct_square(in[0]);
    ct_record(cx, was);
    return ct_mul(constant, in[0]);
}

TEST(with_recording_off_nothing_has_a_gradient_eager_or_traced) {
    assert_false(ct_record(cx, true));
    ct_tensor x = ct_watch(number(3));
    ct_function f = FUNCTION(1, partly_unrecorded);
    EXPECT(ct_gradients(ct_call1(f, x), x, NULL), 9);
    EXPECT(ct_gradients(ct_call1(ct_jit(f), x), x, NULL), 9);
    assert_true(ct_record(cx, false));
    EXPECT(ct_call1(ct_grad(f, NULL), x), 9);

    assert_false(ct_needs_gradient(ct_neg(x)));
    ct_backward(ct_neg(x), NULL);
    expect_error(CT_ERROR_ARGUMENT, "backward: the value is not on the tape");
}

TEST(a_node_has_its_name) {
    ct_variable w = ct_parameter_new("layer.weight", number(1));
    ct_tensor x = watching(number(1));
    assert_string_equal(ct_recorded_by(x), "watch");
    assert_string_equal(ct_recorded_by(ct_read(w)), "layer.weight");
    assert_string_equal(ct_recorded_by(ct_tanh(x)), "tanh");
    assert_string_equal(ct_recorded_by(ct_stop_gradient(x)), "");
    assert_string_equal(ct_recorded_by(ct_less(x, x)), "");
}

TEST(a_freed_tape_is_an_error_and_a_kept_one_is_not) {
    ct_tensor x = watching(number(2)), z = ct_watch(number(5)), y = ct_square(x);
    ct_backward(y, &keep);
    ct_backward(y, NULL);
    ct_tensor further = ct_mul(y, z);
    ct_backward(further, NULL);
    expect_error(CT_ERROR_ARGUMENT, "an earlier pass has freed what square saved; set `keep`");
    EXPECT(ct_gradient_of(x), 8);
    EXPECT(ct_gradients(further, z, NULL), 4);
}

TEST(a_recorded_pass_can_be_differentiated_to_any_order) {
    ct_tensor x = watching(number(2)), y = ct_mul(x, ct_square(x));
    static const double derivatives[] = {12, 12, 6, 0, 0};
    for (size_t i = 0; i < COUNT_OF(derivatives); i++) {
        y = ct_gradients(y, x, &record);
        EXPECT(y, derivatives[i]);
    }

    /* The total then holds the tape that holds the parameter's leaf, and must still be freed. */
    ct_variable w = ct_parameter_new("w", number(0.5));
    ct_backward(ct_exp(ct_square(w)), &record);
    EXPECT_NEAR(ct_gradients(ct_gradient_of(w), w, NULL), 1e-14, 3 * exp(0.25));
}

TEST(a_gradient_flows_through_an_assignment) {
    ct_variable sum = ct_variable_new("sum", number(0)), w = ct_parameter_new("w", number(3));
    ct_record(cx, true);
    for (int i = 1; i <= 3; i++) ct_assign(sum, ct_add(sum, ct_scale(ct_square(w), i)));
    EXPECT(ct_gradients(sum, w, NULL), 36);

    ct_assign(w, ct_scale(w, 2));
    expect_error(CT_ERROR_ARGUMENT, "the parameter \"w\" cannot take a value that is on the tape");
    ct_tensor y = ct_square(w), doubled = ct_scale(w, 2);
    ct_record(cx, false);
    ct_assign(w, doubled);
    EXPECT(ct_gradients(y, w, NULL), 6);
}

BODY(calls_backward) {
    ct_backward(in[0], NULL);
    return in[0];
}

TEST(misuse_is_an_error_that_says_what_to_do) {
    ct_tensor x = watching(number(1)), y = ct_sin(x);
    ct_gradients(y, number(1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the f64[] to differentiate by is not on the tape");
    ct_gradient_of(y);
    expect_error(CT_ERROR_ARGUMENT, "only parameters and watched tensors have totals");
    ct_call1(ct_jit(FUNCTION(1, calls_backward)), x);
    expect_error(CT_ERROR_UNSUPPORTED, "a traced function has no tape; use ct_grad");
    ct_backward(CT_NONE, NULL);
    ct_gradients(CT_NONE, x, NULL);
    expect_error(CT_ERROR_ARGUMENT, "gradients: the value is not on the tape");
    EXPECT(ct_gradients(y, x, NULL), cos(1));
}

TEST(sixty_stacked_diamonds_take_linear_work) {
    meter_start();
    ct_tensor x = watching(number(1)), y = x;
    for (int i = 0; i < 60; i++) y = ct_add(ct_neg(y), ct_scale(y, 3));
    long before = metered.launched;
    EXPECT(ct_gradients(y, x, NULL), ldexp(1, 60));
    assert_in_range(metered.launched - before, 60, 4 * 60);
}

static ct_tensor long_chain(ct_tensor x, int length) {
    ct_tensor y = ct_neg(x), one = number(1);
    for (int i = 1; i < length; i++) {
        ct_tensor next = i % 2 ? ct_neg(y) : ct_mul(y, ct_watch(one));
        ct_drop(y);
        y = next;
    }
    return y;
}

TEST(a_million_nodes_need_no_stack) {
    ct_tensor x = watching(number(2));
    ct_scope scope = ct_scope_open(cx);
    /* The second chain is freed with all that it has saved. */
    EXPECT(ct_gradients(long_chain(x, 1000000), x, NULL), -1);
    ct_scope_close(scope);
    ct_drop(long_chain(x, 200000));
}

static long launches_of_backward(ct_tensor y) {
    ct_backward_options options = CT_BACKWARD_DEFAULTS;
    options.cotangent = ct_stop_gradient(y);
    long before = metered.launched;
    ct_backward(y, &options);
    ct_take_gradients(cx);
    expect_ok(cx);
    return metered.launched - before;
}

TEST(a_frozen_operand_costs_no_kernel) {
    meter_start();
    uint64_t seed = 1;
    ct_variable x = ct_parameter_new("x", random_tensor(cx, &seed, CT_F32, CT_DIMS(8, 8), -1, 1));
    ct_variable w = ct_parameter_new("w", x);
    ct_record(cx, true);
    assert_int_equal(launches_of_backward(ct_matmul(x, w)), 2);
    ct_set_trainable(w, false);
    assert_int_equal(launches_of_backward(ct_matmul(x, w)), 1);
    assert_int_equal(launches_of_backward(ct_add(x, ct_sum(w, CT_DIMS(0), false))), 0);

    /* What is not asked for costs none either. */
    ct_set_trainable(w, true);
    ct_tensor y = ct_matmul(x, ct_tanh(w));
    long before = metered.launched;
    ct_gradients(y, x, NULL);
    assert_int_equal(metered.launched - before, 2); /* The ones, and one product. */
}

TEST(batch_norm_with_frozen_scale_and_bias_computes_only_the_inputs_gradient) {
    meter_start();
    uint64_t seed = 1;
    ct_tensor x = watching(random_tensor(cx, &seed, CT_F32, CT_DIMS(6, 5, 4), -1, 1));
    ct_variable scale = ct_parameter_new("scale", VECTOR(CT_F32, 1, 2, 3, 4));
    ct_variable bias = ct_parameter_new("bias", scale);
    long launches[2];
    ct_value gradients[2];
    for (int frozen = 0; frozen < 2; frozen++) {
        ct_set_trainable(scale, !frozen);
        ct_set_trainable(bias, !frozen);
        ct_tensor own = ct_watch(ct_stop_gradient(x));
        launches[frozen] =
            launches_of_backward(ct_batch_norm(own, scale, bias, CT_NONE, CT_NONE, true, NULL));
        gradients[frozen] = ct_gradient_of(own);
    }
    expect_close(gradients[1], gradients[0], 1e-6, "the input's gradient");
    /* The one loop more than a norm with no scale or bias has is the product with the scale. */
    ct_tensor bare = ct_batch_norm(x, CT_NONE, CT_NONE, CT_NONE, CT_NONE, true, NULL);
    assert_int_equal(launches[1], launches_of_backward(bare) + 1);
    assert_true(launches[0] > launches[1]);
}

TEST(a_backward_function_is_compiled_once_and_fused) {
    meter_start();
    ct_tensor x = watching(VECTOR(CT_F32, 1, 2, 3));
    assert_int_equal(launches_of_backward(ct_sigmoid(x)), 1);
    long compiled = metered.compiled;
    assert_int_equal(launches_of_backward(ct_sigmoid(ct_watch(VECTOR(CT_F32, 4, 5, 6)))), 1);
    assert_int_equal(metered.compiled, compiled);
}

enum { LARGE = 1 << 16 };

static size_t larges_alive(void) { return metered.bytes / (LARGE * sizeof(float)); }

static ct_tensor replaced(ct_tensor old, ct_tensor next) {
    ct_drop(old);
    return next;
}

BODY(note_larges) {
    *(size_t *)user = larges_alive();
    return CT_NONE;
}

TEST(only_what_a_rule_reads_is_saved_and_it_goes_as_the_pass_does) {
    meter_start();
    ct_tensor x = watching(ct_full(cx, CT_F32, CT_DIMS(LARGE), 0.5)), two = ct_scalar_like(x, 2);
    size_t at_the_end = 0;
    ct_tensor y = ct_hook(x, function_of(1, note_larges, &at_the_end));
    for (int i = 0; i < 10; i++) {
        y = replaced(y, ct_mul(y, two));
        y = replaced(y, ct_add(y, two));
    }
    assert_int_equal(larges_alive(), 2);
    for (int i = 0; i < 10; i++) y = replaced(y, ct_tanh(y));
    assert_int_equal(larges_alive(), 11);
    ct_backward(y, NULL);
    assert_int_equal(at_the_end, 3); /* x, y and the gradient. */
}

BODY(where_it_is_safe) {
    return total(ct_where(ct_greater(in[0], number(1)), ct_log(in[0]), in[0]));
}
BODY(root_of_difference) { return total(ct_tanh(ct_sqrt(ct_sub(in[0], number(1))))); }
BODY(root_of_zero_times) { return total(ct_sqrt(ct_mul(in[0], number(0)))); }

static ct_value gradient_in_mode(ct_callback body, ct_tensor at, int mode) {
    ct_function f = function_of(1, body, NULL);
    ct_record(cx, mode < 3);
    if (mode == 3) return ct_call1(ct_grad(f, NULL), at);
    ct_tensor x = ct_watch(at);
    ct_backward_options options = CT_BACKWARD_DEFAULTS;
    options.compile = mode == 1;
    return ct_gradients(ct_call1(mode == 2 ? ct_jit(f) : f, x), x, &options);
}

TEST(the_first_operator_to_give_a_nan_is_named) {
    ct_tensor x = VECTOR(CT_F64, 2, 0);
    assert_false(ct_check_nans(cx, true));
    for (int mode = 0; mode < 4; mode++) {
        gradient_in_mode(root_of_difference, x, mode);
        expect_error(CT_ERROR_NAN, "sqrt gives a NaN, at element 1 of f64[2]");
        gradient_in_mode(root_of_zero_times, x, mode);
        expect_error(CT_ERROR_NAN, "the gradient of mul gives a NaN, at element 0");
        EXPECT(gradient_in_mode(where_it_is_safe, x, mode), 0.5, 1);
    }
    assert_true(ct_check_nans(cx, false));
    EXPECT(gradient_in_mode(root_of_zero_times, x, 0), NAN, NAN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(gradients_follow_the_branches_and_loops_of_c),
        CASE(a_value_used_twice_gets_both_parts),
        CASE(totals_add_up_over_passes_until_they_are_taken),
        CASE(values_seeds_and_subjects_may_be_nested),
        CASE(with_recording_off_nothing_has_a_gradient_eager_or_traced),
        CASE(a_node_has_its_name),
        CASE(a_freed_tape_is_an_error_and_a_kept_one_is_not),
        CASE(a_recorded_pass_can_be_differentiated_to_any_order),
        CASE(a_gradient_flows_through_an_assignment),
        CASE(misuse_is_an_error_that_says_what_to_do),
        CASE(sixty_stacked_diamonds_take_linear_work),
        CASE(a_million_nodes_need_no_stack),
        CASE(a_frozen_operand_costs_no_kernel),
        CASE(batch_norm_with_frozen_scale_and_bias_computes_only_the_inputs_gradient),
        CASE(a_backward_function_is_compiled_once_and_fused),
        CASE(only_what_a_rule_reads_is_saved_and_it_goes_as_the_pass_does),
        CASE(the_first_operator_to_give_a_nan_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
