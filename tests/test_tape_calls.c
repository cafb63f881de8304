/* What may stand on the tape besides operators: compiled functions, users' rules, hooks and
 * lookups, and the whole backward pass compiled. */
#include "support/failing.h"
#include "support/formulas.h"
#include "support/taped.h"

static const ct_backward_options compile = {sizeof compile, .compile = true},
                                 record = {sizeof record, .record = true};

static ct_function named(const char *name, size_t arity, ct_callback body, void *user) {
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.name = name;
    return ct_function_new(cx, arity, body, user, &options);
}

/* ---- Compiled functions ---- */

BODY(block) {
    ++*(int *)user;
    return ct_pair(ct_sin(ct_mul(ct_exp(in[0]), in[1])), ct_scale(in[1], 2));
}

TEST(a_compiled_function_is_one_node_with_a_compiled_backward_pass) {
    meter_start();
    int traces = 0;
    ct_function f = ct_jit(named("block", 2, block, &traces));
    ct_record(cx, true);
    for (int i = 1; i <= 3; i++) {
        ct_tensor x = ct_watch(VECTOR(CT_F64, 0, 0));
        ct_value y = CALL(f, x, VECTOR(CT_F64, i, 0));
        assert_string_equal(ct_recorded_by(ct_at(y, 0)), "block");
        assert_string_equal(ct_recorded_by(ct_at(y, 1)), "");
        meter before = metered;
        EXPECT_NEAR(ct_gradients(y, x, NULL), 1e-15, i * cos(i), 0);
        assert_int_equal(metered.launched - before.launched, 2); /* The ones, and one loop. */
        assert_true(i == 1 || metered.compiled == before.compiled);
    }
    ct_tensor scale = ct_watch(VECTOR(CT_F64, 0, 0));
    EXPECT(ct_gradients(CALL(f, VECTOR(CT_F64, 0, 0), scale), scale, NULL), 3, 3);
    assert_int_equal(traces, 1);
}

BODY(exp_of_sum) { return ct_exp(ct_add(ct_mul(in[0], in[1]), ct_sin(ct_scale(in[2], 2)))); }

static bool is_saved(ct_tensor x, ct_tensor y) {
    ct_value saved = ct_saved_by(y);
    for (size_t i = 0; i < ct_length(saved); i++)
        if (ct_elements(ct_at(saved, i)) == ct_elements(x)) return true;
    return false;
}

TEST(a_node_tells_what_its_backward_function_reads) {
    ct_record(cx, true);
    ct_tensor a = ct_watch(number(1)), b = number(2), c = ct_watch(number(3));
    ct_tensor y = CALL(ct_jit(FUNCTION(3, exp_of_sum)), a, b, c);
    assert_int_equal(ct_length(ct_saved_by(y)), 3); /* The third is the sine's operand. */
    assert_true(is_saved(b, y) && is_saved(y, y));
    assert_true(is_saved(b, ct_mul(a, b)) && !is_saved(a, ct_mul(a, b)));
    ct_backward(y, NULL);
    ct_tensor with_nothing[] = {a, b, y, ct_add(a, b)};
    for (int i = 0; i < 4; i++) assert_int_equal(ct_length(ct_saved_by(with_nothing[i])), 0);
}

BODY(times_captured) {
    return ct_mul(in[0], ct_reshape(ct_square(*(ct_tensor *)user), CT_NO_DIMS));
}

TEST(it_passes_gradients_to_the_recorded_tensors_that_it_captures) {
    ct_record(cx, true);
    ct_tensor w = ct_watch(number(3));
    ct_function f = ct_jit(ct_jit(function_of(1, times_captured, &w)));
    for (int i = 1; i <= 2; i++) EXPECT(ct_gradients(ct_call1(f, number(i)), w, NULL), 6 * i);
}

/* (state, weight, x) */
BODY(accumulate) {
    ct_assign(in[0], ct_add(ct_mul(in[0], in[1]), in[2]));
    return CT_NONE;
}

TEST(and_through_the_variables_that_it_reads_and_assigns) {
    ct_variable h = ct_variable_new("h", number(0)), w = ct_parameter_new("w", number(2));
    ct_function step = ct_jit(BIND(FUNCTION(3, accumulate), h, w));
    ct_record(cx, true);
    for (int i = 0; i < 3; i++) ct_call1(step, number(1));
    EXPECT(h, 7);
    ct_tensor slope = ct_gradients(h, w, &record);
    EXPECT(slope, 5);
    EXPECT(ct_gradients(slope, w, NULL), 2);
    EXPECT(h, 7);

    /* An update in place must not leave the old history on the new value. */
    ct_record(cx, false);
    ct_call1(step, number(1));
    ct_record(cx, true);
    assert_false(ct_needs_gradient(h));
    ct_call1(step, number(1));
}

BODY(squared_parameter) { return ct_square(in[0]); }

TEST(a_training_step_under_the_tape_leaves_no_history) {
    ct_sgd_options options = CT_SGD_DEFAULTS;
    options.learning_rate = 0.25;
    options.momentum = 0.5;
    ct_variable w = ct_parameter_new("w", number(4));
    ct_function step =
        ct_trainer(BIND(FUNCTION(1, squared_parameter), w), ct_sgd(cx, &options), NULL);
    ct_record(cx, true);
    EXPECT(ct_call(step, NULL, 0), 16);
    EXPECT(ct_gradients(ct_call(step, NULL, 0), w, NULL), 4);
    EXPECT(w, 0);
}

BODY(below_ten) { return ct_less(in[0], number(10)); }
BODY(grow) { return ct_mul(in[1], ct_add(ct_sin(in[1]), in[0])); }
BODY(looped) {
    return ct_while(FUNCTION(1, below_ten), BIND(FUNCTION(2, grow), in[1]), in[0], NULL);
}

TEST(its_residuals_may_be_boxes) {
    ct_value args[] = {number(0.5), number(2.5)};
    for (int order = 1; order <= 3; order++)
        expect_tape_agrees(FUNCTION(2, looped), args, EVERY_MODE, order, 1e-9, "a loop");

    ct_record(cx, true);
    ct_tensor x = ct_watch(args[0]), y = CALL(ct_jit(FUNCTION(2, looped)), x, args[1]);
    ct_value expected = ct_gradients(y, x, &(ct_backward_options){sizeof compile, .keep = true});
    ct_clear_caches(cx);
    expect_close(ct_gradients(y, x, &compile), expected, 1e-14, "a kept loop");
}

BODY(printing) {
    ct_print(user, "x", in[0]);
    return ct_sin(ct_exp(ct_sin(in[0])));
}

TEST(its_effects_happen_once) {
    FILE *log = tmpfile();
    ct_record(cx, true);
    ct_tensor x = ct_watch(number(0)), y = ct_call1(ct_jit(named("noisy", 1, printing, log)), x);
    ct_gradients(y, x, &record);
    expect_error(CT_ERROR_UNSUPPORTED, "a recorded pass runs noisy again, which prints");
    EXPECT_NEAR(ct_gradients(y, x, NULL), 1e-15, cos(1));
    assert_int_equal(ftell(log), sizeof "x: f64[]{0}");
    fclose(log);
}

/* ---- Users' rules and hooks ---- */

BODY(product) { return ct_mul(in[0], in[1]); }

/* It leaves the broadcasting to be undone, and works in another type. */
BODY(doubling_rule) {
    ct_value gradients[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        ((bool *)user)[i] = ct_needs_gradient(ct_at(in[0], i));
        if (((bool *)user)[i])
            gradients[i] = ct_cast(ct_scale(ct_mul(in[2], ct_at(in[0], 1 - i)), 2), CT_F32);
    }
    return ct_tuple(cx, gradients, 2);
}

BODY(summed_call) { return total(ct_call(in[0], in + 1, 2)); }

TEST(a_rule_knows_what_is_needed_and_its_results_are_fitted) {
    bool needs[2];
    ct_function f =
        ct_custom_gradient(named("mine", 2, product, NULL), function_of(3, doubling_rule, needs));
    ct_record(cx, true);
    ct_tensor a = ct_watch(number(3)), b = ct_watch(VECTOR(CT_F64, 1, 4));
    assert_string_equal(ct_recorded_by(CALL(f, a, b)), "mine");
    EXPECT(ct_gradients(CALL(f, a, b), a, NULL), 10);
    assert_true(needs[0] && !needs[1]);
    EXPECT(ct_gradients(CALL(f, a, b), b, &compile), 6, 6);
    assert_true(!needs[0] && needs[1]);
    EXPECT(ct_gradients(CALL(ct_jit(f), a, ct_stop_gradient(b)), a, NULL), 10);
    assert_true(needs[0] && !needs[1]);
    ct_record(cx, false);
    EXPECT(CALL(grad_wrt(BIND(FUNCTION(3, summed_call), f), 1), a, b), 6, 6);
    assert_true(!needs[0] && needs[1]);
}

BODY(both_exponentials) { return ct_pair(ct_exp(in[0]), ct_exp(ct_neg(in[0]))); }
BODY(both_rule) {
    return TUPLE(
        ct_sub(ct_mul(ct_at(in[2], 0), ct_at(in[1], 0)), ct_mul(ct_at(in[2], 1), ct_at(in[1], 1))));
}
BODY(first_exponential) {
    ct_function f = ct_custom_gradient(FUNCTION(1, both_exponentials), FUNCTION(3, both_rule));
    return ct_sin(ct_at(ct_call1(f, in[0]), 0));
}

TEST(a_rule_gets_zeros_for_unused_results_and_can_be_differentiated) {
    for (int order = 1; order <= 3; order++)
        expect_tape_agrees(FUNCTION(1, first_exponential), (ct_value[]){number(0.3)}, EVERY_MODE,
                           order, 1e-13, "a rule");
}

BODY(pass_on) { return TUPLE(in[2]); }
BODY(host_square) { return number(ct_item(in[0]) * ct_item(in[0])); }

TEST(a_gradient_that_cannot_flow_is_an_error_only_if_it_is_needed) {
    ct_record(cx, true);
    ct_tensor x = ct_watch(number(2)), w = ct_watch(number(3));
    ct_function leaky =
        ct_custom_gradient(named("leaky", 1, times_captured, &w), FUNCTION(3, pass_on));
    EXPECT(ct_gradients(ct_call1(leaky, x), x, NULL), 1);
    ct_backward(ct_call1(leaky, x), NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "leaky has a rule of its own");

    ct_function host = ct_host(named("solver", 1, host_square, NULL), number(0), NULL);
    EXPECT(ct_gradients(ct_mul(ct_call1(host, x), w), w, NULL), 4);
    ct_backward(ct_mul(ct_call1(host, x), w), NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "flows through solver, which has no rule");
    assert_int_equal(ct_kind_of(ct_gradient_of(w)), CT_KIND_NONE);
    EXPECT(ct_gradients(ct_call1(ct_custom_gradient(host, FUNCTION(3, pass_on)), x), x, NULL), 1);
}

BODY(at_most_one) { return ct_minimum(in[0], number(1)); }
BODY(peek) {
    *(double *)user = ct_item(in[0]);
    return CT_NONE;
}
BODY(misshapen) { return ct_reshape(in[0], CT_DIMS(1)); }
BODY(clipped_inside) { return ct_scale(ct_hook(ct_square(in[0]), FUNCTION(1, at_most_one)), 5); }
BODY(twice_used) { return ct_add(ct_scale(in[0], 0.75), ct_scale(in[0], 0.75)); }

TEST(hooks_see_and_change_gradients) {
    double seen = 0;
    ct_record(cx, true);
    ct_tensor x = ct_watch(number(3));
    EXPECT(ct_gradients(ct_scale(ct_hook(x, function_of(1, peek, &seen)), 7), x, NULL), 7);
    assert_true(seen == 7);
    EXPECT(ct_gradients(ct_call1(FUNCTION(1, clipped_inside), x), x, NULL), 6);
    ct_backward(ct_hook(x, FUNCTION(1, misshapen)), NULL);
    expect_error(CT_ERROR_ARGUMENT, "a hook must give a gradient like its own: got f64[1]");
    ct_record(cx, false);
    expect_tape_agrees(FUNCTION(1, clipped_inside), &x, EVERY_MODE, 1, 0, "a hook");
}

TEST(a_variables_hook_gets_its_whole_gradient) {
    ct_variable w = ct_parameter_new("w", number(1));
    ct_function loss = BIND(FUNCTION(1, twice_used), w),
                gradient = grad_wrt(loss, CT_WRT_PARAMETERS);
    for (int hooked = 0; hooked < 3; hooked++) {
        ct_set_hook(w, hooked == 1 ? FUNCTION(1, at_most_one) : CT_NONE);
        double expected = hooked == 1 ? 1 : 1.5;
        EXPECT(ct_at(ct_at(ct_call(gradient, NULL, 0), 0), 1), expected);
        ct_record(cx, true);
        ct_backward(ct_call(loss, NULL, 0), NULL);
        ct_backward(ct_call(loss, NULL, 0), &compile);
        ct_record(cx, false);
        EXPECT(ct_at(ct_at(ct_take_gradients(cx), 0), 1), 2 * expected);
    }
    ct_set_hook(w, BIND(FUNCTION(2, product), w)); /* A cycle, which the context must free. */
}

BODY(inner_pass) {
    ct_record(cx, true);
    ct_tensor x = ct_watch(in[0]), slope = ct_gradients(ct_square(x), x, NULL);
    ct_record(cx, false);
    return slope;
}

TEST(a_hook_may_run_a_pass_of_its_own) {
    ct_record(cx, true);
    ct_tensor x = ct_watch(number(3)), y = ct_hook(ct_square(x), FUNCTION(1, inner_pass));
    EXPECT(ct_gradients(ct_add(ct_scale(y, 5), x), x, NULL), 61);
}

/* ---- The whole pass compiled ---- */

BODY(scan_step) { return ct_pair(ct_tanh(ct_add(in[0], in[1])), in[0]); }

static ct_tensor mixed_tape(const ct_function *parts, ct_tensor x, int rounds) {
    ct_tensor y = ct_at(ct_scan(parts[0], number(0), x, NULL), 1);
    for (int i = 0; i < rounds; i++) y = ct_hook(ct_mul(ct_sin(y), x), parts[1]);
    return CALL(parts[2], ct_exp(total(y)), number(2.5));
}

TEST(a_compiled_pass_serves_again_when_the_same_tape_comes) {
    meter_start();
    ct_function parts[] = {FUNCTION(2, scan_step), FUNCTION(1, at_most_one),
                           ct_jit(FUNCTION(2, looped))};
    ct_record(cx, true);
    for (int i = 0; i < 6; i++) {
        ct_tensor x = ct_watch(VECTOR(CT_F64, 0.1 * i, 1, -0.5));
        ct_tensor first = mixed_tape(parts, x, 5 + i % 2), second = mixed_tape(parts, x, 5 + i % 2);
        meter start = metered;
        ct_value expected = ct_gradients(first, x, NULL);
        meter between = metered;
        expect_close(ct_gradients(second, x, &compile), expected, 1e-13, "the compiled pass");
        assert_true(metered.launched - between.launched < between.launched - start.launched);
        assert_int_equal(metered.compiled > between.compiled, i < 2);
        ct_backward(second, NULL);
        expect_error(CT_ERROR_ARGUMENT, "an earlier pass has freed");
    }
}

TEST(tapes_that_differ_only_in_their_connections_get_plans_of_their_own) {
    ct_record(cx, true);
    ct_tensor a = ct_watch(number(2)), b = ct_watch(number(3));
    EXPECT(ct_gradients(ct_sub(a, b), a, &compile), 1);
    EXPECT(ct_gradients(ct_sub(b, a), a, &compile), -1);
    EXPECT(ct_gradients(ct_sub(b, a), b, &compile), 1);
}

/* ---- Row-sparse gradients ---- */

/* (table, whether it is used whole too) */
BODY(two_lookups) {
    ct_tensor some = ct_lookup(in[0], tensor_of(CT_I32, CT_DIMS(1, 2), NUMBERS(2, 0)));
    ct_tensor sum = ct_add(total(ct_square(some)), total(ct_lookup(in[0], integer(2))));
    return ct_item(in[1]) ? ct_add(sum, total(in[0])) : sum;
}

TEST(a_table_that_is_only_looked_up_gets_a_row_sparse_gradient) {
    ct_variable table = ct_parameter_new(
        "table", tensor_of(CT_F64, CT_DIMS(4, 2), NUMBERS(1, 2, 3, 4, 5, 6, 7, 8)));
    for (int whole = 0; whole < 2; whole++) {
        ct_function loss = BIND(FUNCTION(2, two_lookups), table, number(whole));
        for (int mode = 0; mode < 3; mode++) {
            ct_record(cx, mode);
            if (mode) ct_backward(ct_call(loss, NULL, 0), mode == 1 ? NULL : &compile);
            ct_value pairs =
                mode ? ct_take_gradients(cx) : ct_call(grad_wrt(loss, CT_WRT_PARAMETERS), NULL, 0);
            ct_value gradient = ct_at(ct_at(pairs, 0), 1);
            assert_int_equal(ct_kind_of(gradient), whole ? CT_KIND_TENSOR : CT_KIND_DICT);
            if (!whole) expect_type(ct_get(gradient, "rows"), "f64[3,2]");
            EXPECT(ct_shift(ct_dense_gradient(table, gradient), -whole), 2, 4, 0, 0, 11, 13, 0, 0);
        }
    }
}

BODY(row_squared) { return total(ct_square(ct_lookup(in[0], in[1]))); }

TEST(a_row_sparse_gradient_takes_no_room_for_the_other_rows) {
    ct_variable table = ct_parameter_new("table", ct_full(cx, CT_F32, CT_DIMS(100000, 4), 3));
    ct_function loss = BIND(FUNCTION(2, row_squared), table);
    memory.largest = 0;
    ct_value gradient = ct_at(ct_at(ct_call1(grad_wrt(loss, CT_WRT_PARAMETERS), integer(7)), 0), 1);
    EXPECT(ct_get(gradient, "ids"), 7);
    EXPECT(ct_get(gradient, "rows"), 6, 6, 6, 6);
    ct_record(cx, true);
    expect_close(ct_gradients(ct_call1(loss, integer(7)), table, NULL), gradient, 0, "on the tape");
    assert_in_range(memory.largest, 1, 100000);
}

TEST(an_optimizer_takes_a_row_sparse_gradient) {
    ct_variable table = ct_parameter_new("table", VECTOR(CT_F64, 1, 2, 3));
    ct_sgd_options options = CT_SGD_DEFAULTS;
    options.learning_rate = 0.125;
    ct_function step =
        ct_trainer(BIND(FUNCTION(2, row_squared), table), ct_sgd(cx, &options), NULL);
    ct_call1(step, VECTOR(CT_I32, 2, 0, 2));
    EXPECT(table, 0.75, 2, 1.5);
}

/* ---- Running out of memory ---- */

static double every_kind_of_node(void) {
    bool needs[2];
    ct_function parts[] = {FUNCTION(2, scan_step), FUNCTION(1, at_most_one),
                           ct_jit(FUNCTION(2, looped))};
    ct_function mine =
        ct_custom_gradient(FUNCTION(2, product), function_of(3, doubling_rule, needs));
    ct_variable w = ct_parameter_new("w", ct_full(cx, CT_F64, CT_DIMS(2), 0.5));
    ct_record(cx, true);
    ct_tensor y = CALL(mine, mixed_tape(parts, w, 1), ct_lookup(w, integer(1)));
    ct_backward(total(ct_gradients(ct_sin(w), w, &record)), NULL);
    ct_backward(y, &compile);
    return ct_item(total(ct_at(ct_at(ct_take_gradients(cx), 0), 1)));
}

TEST(any_allocation_may_fail) { fail_each_allocation(every_kind_of_node); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_compiled_function_is_one_node_with_a_compiled_backward_pass),
        CASE(a_node_tells_what_its_backward_function_reads),
        CASE(it_passes_gradients_to_the_recorded_tensors_that_it_captures),
        CASE(and_through_the_variables_that_it_reads_and_assigns),
        CASE(a_training_step_under_the_tape_leaves_no_history),
        CASE(its_residuals_may_be_boxes),
        CASE(its_effects_happen_once),
        CASE(a_rule_knows_what_is_needed_and_its_results_are_fitted),
        CASE(a_rule_gets_zeros_for_unused_results_and_can_be_differentiated),
        CASE(a_gradient_that_cannot_flow_is_an_error_only_if_it_is_needed),
        CASE(hooks_see_and_change_gradients),
        CASE(a_variables_hook_gets_its_whole_gradient),
        CASE(a_hook_may_run_a_pass_of_its_own),
        CASE(a_compiled_pass_serves_again_when_the_same_tape_comes),
        CASE(tapes_that_differ_only_in_their_connections_get_plans_of_their_own),
        CASE(a_table_that_is_only_looked_up_gets_a_row_sparse_gradient),
        CASE(a_row_sparse_gradient_takes_no_room_for_the_other_rows),
        CASE(an_optimizer_takes_a_row_sparse_gradient),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
