/* A report's profile: what it counts, and what it leaves as it was. */
#include "reports.h"

BODY(sine_step) { return ct_pair(ct_sin(in[0]), CT_NONE); }
BODY(seven_sines) {
    ct_scan_options options = {sizeof options, .length = 7};
    return ct_at(ct_scan(FUNCTION(2, sine_step), in[0], CT_NONE, &options), 0);
}

TEST(a_profile_sums_over_a_loops_steps) {
    ct_report report = profiled(ct_jit(FUNCTION(1, seven_sines)), VALUES(ones(2, 3)), 3);
    json_t *j = parsed(report, CT_REPORT_JSON), *sine = json_array_get(field(j, "kernel_list"), 0);
    expect_json(field(item_with(field(j, "controls"), "name", "scan"), "runs"), "[1]");
    assert_true(number_at(j, "kernels") == 1 && number_at(j, "timed_runs") == 2);
    assert_true(number_at(sine, "procedure") == 1 && number_at(sine, "calls") == 7);
    assert_true(number_at(sine, "ms") <= number_at(j, "run_ms"));
}

TEST(a_trace_has_spans_in_order_and_no_more_than_asked) {
    ct_explain_options options = {sizeof options, .profile_runs = 1, .max_events = 5};
    ct_report report = ct_explain(FUNCTION(1, seven_sines), VALUES(ones(2, 3)), &options);
    json_t *j = parsed(report, CT_REPORT_TRACE), *each;
    double end = 0;
    int kernels = 0;
    EACH(each, field(j, "traceEvents")) {
        assert_true(json_is_integer(field(each, "pid")) && json_is_integer(field(each, "tid")));
        if (!strcmp(string_at(each, "ph"), "M")) continue;
        assert_string_equal(string_at(each, "ph"), "X");
        assert_true(number_at(each, "ts") >= end - 1e-2 && number_at(each, "dur") >= 0);
        end = number_at(each, "ts") + number_at(each, "dur");
        kernels += !strcmp(string_at(each, "cat"), "kernel");
    }
    item_with(field(j, "traceEvents"), "name", "loop (sin)");
    assert_true(kernels == 5 && number_at(field(j, "otherData"), "dropped_events") == 2);
    j = parsed(report, CT_REPORT_JSON);
    assert_true(number_at(json_array_get(field(j, "kernel_list"), 0), "calls") == 7);
}

BODY(same) { return in[0]; }
BODY(go_down) { return ct_sin(ct_call1(*(ct_function *)user, ct_sub(in[0], number(1)))); }
BODY(descend) {
    return ct_if(ct_less(number(0), in[0]), function_of(1, go_down, user), FUNCTION(1, same),
                 in[0]);
}

TEST(a_recursion_has_one_body) {
    ct_function f = ct_recursive(named("descend", 1, descend, &f), number(0));
    json_t *j = parsed(profiled(f, VALUES(number(4)), 1), CT_REPORT_JSON), *each;
    item_with(field(j, "procedures"), "name", "descend");
    int sines = 0;
    EACH(each, field(j, "kernel_list")) {
        const char *first = json_string_value(json_array_get(field(each, "fused"), 0));
        if (!first || strcmp(first, "sin") != 0) continue;
        assert_true(number_at(each, "calls") == 4);
        sines++;
    }
    assert_int_equal(sines, 1);
}

BODY(count_call) {
    ++*(int *)user;
    return in[0];
}

static int host_calls;

BODY(with_effects) {
    ct_assign(in[0], ct_add(in[0], number(1)));
    return ct_call1(ct_host(function_of(1, count_call, &host_calls), number(0), NULL), in[0]);
}

TEST(only_a_profile_calls_the_host_and_nothing_changes_a_variable) {
    ct_variable v = ct_variable_new("v", number(5));
    ct_function f = ct_jit(FUNCTION(1, with_effects));
    json_t *j = explained(f, &v, 1);
    expect_json(field(j, "variables"),
                "[{\"name\":\"v\",\"type\":\"f64[]\",\"value\":1,\"assigned\":true}]");
    assert_int_equal(host_calls, 0);
    profiled(f, &v, 1, 3);
    assert_int_equal(host_calls, 3);
    EXPECT(v, 5);
    EXPECT(ct_call1(f, v), 6);
}

BODY(squared_output) { return total(ct_square(ct_call1(in[0], in[1]))); }

static ct_function trainer(int64_t accumulate) {
    ct_function layer = ct_linear_layer("layer", ct_key(cx, 1), 3, 2, NULL);
    ct_trainer_options options = CT_TRAINER_DEFAULTS;
    options.accumulate = accumulate;
    return ct_trainer(BIND(FUNCTION(2, squared_output), layer), ct_adamw(cx, NULL), &options);
}

TEST(training_goes_on_as_if_there_had_been_no_profile) {
    ct_tensor x = ct_cast(ones(4, 3), CT_F32);
    for (int accumulate = 1; accumulate <= 2; accumulate++) {
        ct_function watched = trainer(accumulate), alone = trainer(accumulate);
        ct_function update = accumulate == 1 ? watched : ct_at(ct_bound(watched), 1);
        for (int i = 0; i < 4; i++) {
            json_t *j = parsed(profiled(update, &x, 1, 2), CT_REPORT_JSON);
            assert_true(json_is_true(field(j, "compiled")));
            item_with(field(j, "variables"), "name", "layer.weight");
            expect_close(ct_call1(watched, x), ct_call1(alone, x), 0, "the loss");
        }
        expect_close(ct_snapshot(watched), ct_snapshot(alone), 0, "the state");
    }
}

TEST(any_allocation_may_fail) {
    ct_tensor x = ct_cast(ones(4, 3), CT_F32);
    ct_function step = trainer(1);
    ct_call1(step, x);
    ct_value before = ct_snapshot(step);
    for (long n = 1, reached = true; reached; n++) {
        ct_clear_caches(cx);
        ct_scope scope = ct_scope_open(cx);
        memory.fail_at = memory.calls + n;
        ct_report report = profiled(step, &x, 1, 2);
        const char *last = "";
        for (int format = 0; format <= CT_REPORT_TRACE; format++)
            last = ct_report_text(report, (ct_report_format)format);
        reached = memory.calls >= memory.fail_at;
        memory.fail_at = 0;
        assert_int_equal(!*last, reached);
        if (reached) expect_error(CT_ERROR_MEMORY, "");
        expect_close(ct_snapshot(step), before, 0, "the state");
        ct_scope_close(scope);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_profile_sums_over_a_loops_steps),
        CASE(a_trace_has_spans_in_order_and_no_more_than_asked),
        CASE(a_recursion_has_one_body),
        CASE(only_a_profile_calls_the_host_and_nothing_changes_a_variable),
        CASE(training_goes_on_as_if_there_had_been_no_profile),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
