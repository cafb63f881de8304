/* What a report says, against the plan and against what runs. */
#include "driver/driver.h"
#include "reports.h"

BODY(chain) { return ct_exp(ct_neg(ct_neg(ct_sin(ct_neg(ct_neg(in[0])))))); }

TEST(it_shows_rules_and_what_a_kernel_has_fused) {
    json_t *j = explained(ct_jit(FUNCTION(1, chain)), VALUES(ones(2, 3)));
    expect_json(field(j, "rules"), "{\"double-negation\":2}");
    assert_int_equal(json_array_size(field(j, "kernel_list")), 1);
    json_t *only = json_array_get(field(j, "kernel_list"), 0);
    expect_json(field(only, "fused"), "[\"sin\",\"exp\"]");
    expect_json(field(only, "inputs"), "[\"f64[2,3]\"]");
    expect_json(field(only, "outputs"), "[\"f64[2,3]\"]");
    json_t *nodes = field(json_array_get(field(j, "after"), 0), "nodes");
    assert_true(number_at(item_with(nodes, "op", "fused_loop"), "id") == number_at(only, "node"));
    assert_int_equal(json_array_size(field(json_array_get(field(j, "before"), 0), "nodes")), 6);
    assert_null(json_object_get(only, "ms"));
}

BODY(two_silus) { return ct_silu(ct_mul(in[0], ct_sigmoid(in[0]))); }

TEST(it_counts_fused_operators_whether_written_or_recognised) {
    json_t *j = explained(FUNCTION(1, two_silus), VALUES(ones(2, 3)));
    expect_json(field(j, "rules"), "{\"silu\":1}");
    expect_json(field(j, "fused_operators"), "{\"silu\":2}");
}

TEST(it_keeps_the_ir_of_the_passes_that_change_it) {
    json_t *j = explained(FUNCTION(1, chain), VALUES(ones(2, 3))), *each;
    assert_true(json_is_false(field(j, "compiled")));
    double ms = number_at(j, "plan_ms"), fired = 0;
    EACH(each, field(j, "passes")) {
        assert_int_equal(json_is_true(field(each, "changed")), !!json_object_get(each, "ir"));
        field(field(j, "known_passes"), each_index ? string_at(each, "name") : "simplify");
        fired += json_number_value(json_object_get(field(each, "rules"), "double-negation"));
        ms += number_at(each, "ms");
    }
    assert_true(fired == 2 && ms > 0 && ms <= number_at(j, "compile_ms") + 1e-3);
    assert_non_null(strstr(string_at(item_with(field(j, "passes"), "name", "trace"), "ir"), "neg"));
    each = item_with(field(j, "passes"), "name", "fuse_loops");
    assert_null(strstr(string_at(each, "ir"), "neg"));
    assert_true(number_at(each, "nodes") == 3);

    ct_explain_options brief = {sizeof brief, .ir = false};
    j = parsed(ct_explain(FUNCTION(1, chain), VALUES(ones(2, 3)), &brief), CT_REPORT_JSON);
    assert_null(json_object_get(j, "before"));
    EACH(each, field(j, "passes")) { assert_null(json_object_get(each, "ir")); }
}

TEST(every_name_that_it_lists_can_be_switched_off) {
    json_t *known = field(explained(FUNCTION(1, chain), VALUES(number(1))), "known_passes");
    json_t *rules, *rule;
    ct_jit_options options = CT_JIT_DEFAULTS;
    const char *pass_name;
    json_object_foreach(known, pass_name, rules) {
        options.disable = pass_name;
        ct_jit_with(FUNCTION(1, chain), &options);
        EACH(rule, rules) {
            options.disable = json_string_value(rule);
            ct_jit_with(FUNCTION(1, chain), &options);
        }
    }
    expect_ok(cx);
    assert_true(json_array_size(field(known, "simplify")) > 10);
    field(known, "fuse_loops");
}

TEST(it_takes_the_functions_own_options_but_dumps_nothing) {
    FILE *dump = tmpfile();
    ct_jit_options options = {sizeof options, true, "double-negation", "all", .dump_stream = dump};
    ct_function f = ct_jit_with(FUNCTION(1, chain), &options);
    ct_report report = ct_explain(BIND(f, ones(2, 3)), NULL, 0, NULL);
    ct_drop(f);
    json_t *j = parsed(report, CT_REPORT_JSON);
    assert_int_equal(json_array_size(field(json_array_get(field(j, "kernel_list"), 0), "fused")),
                     6);
    assert_string_equal(string_at(field(j, "options"), "disable"), "double-negation");
    assert_int_equal(ftell(dump), 0);
    fclose(dump);

    f = ct_jit_with(FUNCTION(1, chain), &(ct_jit_options){sizeof options, .optimize = false});
    assert_true(ct_report_figure(ct_explain(f, VALUES(ones(2, 3)), NULL), "kernels") == 6);
}

BODY(powers) {
    ct_tensor square = ct_matmul(in[0], in[0]);
    return ct_matmul(ct_matmul(square, square), square);
}

TEST(its_figures_are_the_plans) {
    ct_tensor x = ones(32, 32);
    ct_function plain = FUNCTION(1, powers);
    tuple *args = tuple_of_handles(cx, &x, 1, "test");
    program *p = program_new(cx, handle_get_as(cx, plain, &function_class, "test"), args, NULL);
    const procedure *main = program_plan(p)->main;
    ct_report report = ct_explain(plain, &x, 1, NULL);
    json_t *j = parsed(report, CT_REPORT_JSON), *each;
    assert_int_equal(number_at(j, "arena_bytes"), main->workspace_bytes);
    assert_int_equal(ct_report_figure(report, "arena_bytes"), main->workspace_bytes);
    assert_int_equal(number_at(j, "kernels"), 3);
    /* The last product goes straight into the result. */
    static const size_t matrices[] = {1, 2, 2};
    EACH(each, field(j, "kernel_list")) {
        const kernel *k = &main->steps[each_index].kernel;
        assert_string_equal(string_at(each, "name"), k->name);
        assert_int_equal(number_at(each, "live_bytes"),
                         main->record_bytes + matrices[each_index] * 32 * 32 * sizeof(double) +
                             align_up(k->scratch_bytes, CACHE_LINE));
    }
    release(p);
    release(args);
}

BODY(tower) {
    ct_tensor x = in[0];
    for (int i = 0; i < 16; i++) x = ct_tanh(ct_matmul(x, in[1]));
    return total(x);
}

TEST(it_shows_the_kernels_that_a_budget_repeats) {
    ct_value args[] = {ones(512, 8), ones(8, 8)};
    ct_function gradient = ct_grad(FUNCTION(2, tower), NULL);
    ct_report stored = ct_explain(gradient, args, 2, NULL);
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.memory_budget = (int64_t)(0.7 * ct_report_figure(stored, "arena_bytes"));
    json_t *j = explained(ct_jit_with(gradient, &options), args, 2), *each;
    assert_true(number_at(j, "arena_bytes") <= (double)options.memory_budget);
    assert_true(number_at(j, "kernels") > ct_report_figure(stored, "kernels"));
    EACH(each, field(j, "kernel_list")) {
        assert_true(number_at(each, "node") >= 0);
        assert_true(number_at(each, "live_bytes") <= number_at(j, "arena_bytes"));
    }
}

BODY(explain_inside) { return ct_explain(FUNCTION(1, chain), in, 1, NULL); }
BODY(take_past_the_end) { return ct_take(in[0], in[1], 0); }

TEST(bad_requests_are_errors) {
    ct_function f = FUNCTION(1, chain);
    ct_tensor x = ones(2, 3);
    ct_explain(x, &x, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "explain");
    ct_explain(f, NULL, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "explain");
    ct_explain(f, NULL, 0, NULL);
    expect_error(CT_ERROR_ARGUMENT, "explain: the function takes 1 argument, but got 0");
    profiled(f, &x, 1, -1);
    expect_error(CT_ERROR_ARGUMENT, "negative");
    ct_explain(f, &x, 1, &(ct_explain_options){sizeof(ct_explain_options), false, 1, INT64_MAX});
    expect_error(CT_ERROR_ARGUMENT, "max_events");
    ct_call1(ct_jit(FUNCTION(1, explain_inside)), x);
    expect_error(CT_ERROR_ARGUMENT, "while tracing");
    profiled(FUNCTION(2, take_past_the_end), VALUES(x, integer(9)), 2);
    expect_error(CT_ERROR_INDEX, "9");

    ct_report report = ct_explain(f, &x, 1, NULL);
    assert_int_equal(ct_kind_of(report), CT_KIND_REPORT);
    assert_true(isnan(ct_report_figure(report, "run_ms")));
    expect_error(CT_ERROR_ARGUMENT, "there is no \"run_ms\"");
    assert_true(isnan(ct_report_figure(report, NULL)));
    expect_error(CT_ERROR_ARGUMENT, "only kernels, arena_bytes, compile_ms, trace_ms, passes_ms, "
                                    "plan_ms and, with a profile, run_ms");
    assert_string_equal(ct_report_text(report, (ct_report_format)4), "");
    expect_error(CT_ERROR_ARGUMENT, "no format 4");
    assert_string_equal(ct_report_text(x, CT_REPORT_TEXT), "");
    expect_error(CT_ERROR_ARGUMENT, "a report");
    ct_exp(report);
    expect_error(CT_ERROR_ARGUMENT, "a report");
    assert_string_equal(ct_report_text(CT_NONE, CT_REPORT_TEXT), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(it_shows_rules_and_what_a_kernel_has_fused),
        CASE(it_counts_fused_operators_whether_written_or_recognised),
        CASE(it_keeps_the_ir_of_the_passes_that_change_it),
        CASE(every_name_that_it_lists_can_be_switched_off),
        CASE(it_takes_the_functions_own_options_but_dumps_nothing),
        CASE(its_figures_are_the_plans),
        CASE(it_shows_the_kernels_that_a_budget_repeats),
        CASE(bad_requests_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
