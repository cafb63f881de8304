/* ct_jit_with: switching passes off, and dumping their results. */
#include "support/formulas.h"
#include "support/taped.h"

#include <stdlib.h>
#include <string.h>

BODY(twice_negated) { return ct_exp(ct_neg(ct_neg(in[0]))); }
BODY(slope) { return ct_call1(ct_grad(FUNCTION(1, twice_negated), NULL), in[0]); }

/* The caller frees it. */
static char *dump_of(ct_callback body, ct_jit_options options) {
    char *chars;
    size_t size;
    options.dump_stream = open_memstream(&chars, &size);
    EXPECT(ct_call1(ct_jit_with(function_of(1, body, NULL), &options), number(0)), 1);
    fclose(options.dump_stream);
    return chars;
}

TEST(a_pass_or_a_rule_can_be_switched_off_and_a_result_dumped) {
    static const char *const disabled[] = {NULL, "simplify", "inline, double-negation"};
    for (size_t i = 0; i < COUNT_OF(disabled); i++) {
        ct_jit_options options = CT_JIT_DEFAULTS;
        options.disable = disabled[i];
        options.dump = "fuse_loops";
        char *dump = dump_of(twice_negated, options);
        assert_ptr_equal(strstr(dump, "# after fuse_loops\nmain("), dump);
        assert_null(strstr(dump + 1, "# after"));
        assert_int_equal(strstr(dump, "neg(") != NULL, i > 0);
        free(dump);
    }
}

TEST(all_passes_can_be_dumped) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.dump = "all";
    char *dump = dump_of(slope, options);
    const char *expanded = strstr(dump, "# after expand_vjp");
    assert_true(expanded && strstr(dump, " = vjp(") < expanded && !strstr(expanded, " = vjp("));
    free(dump);
}

TEST(without_optimizing_each_operator_is_a_kernel) {
    meter_start();
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.optimize = false;
    EXPECT(ct_call1(ct_jit_with(ct_jit(FUNCTION(1, twice_negated)), &options), number(0)), 1);
    assert_int_equal(metered.launched, 3);
}

TEST(a_pass_that_lowers_can_be_off_only_where_it_is_not_needed) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.disable = "expand_vjp";
    EXPECT(ct_call1(ct_jit_with(FUNCTION(1, twice_negated), &options), number(0)), 1);
    ct_call1(ct_jit_with(FUNCTION(1, slope), &options), number(0));
    expect_error(CT_ERROR_UNSUPPORTED, "cannot run with the pass expand_vjp switched off");
}

TEST(bad_options_are_errors) {
    ct_function f = FUNCTION(1, twice_negated);
    ct_jit_with(f, &(ct_jit_options){sizeof(ct_jit_options), .disable = "inline,inlin"});
    expect_error(CT_ERROR_ARGUMENT, "there is no pass or rule \"inlin\"");
    ct_jit_with(f, &(ct_jit_options){sizeof(ct_jit_options), .dump = "inline"});
    expect_error(CT_ERROR_ARGUMENT, "a dump needs a stream");
    ct_jit_with(f, &(ct_jit_options){sizeof(ct_jit_options), .memory_budget = -1});
    expect_error(CT_ERROR_ARGUMENT, "the memory budget is negative");
}

BODY(unhooked) { return ct_square(ct_hook(ct_stop_gradient(ct_add(in[0], in[1])), CT_NONE)); }

TEST(markers_and_second_reads_leave_no_trace) {
    ct_variable v = ct_variable_new("v", number(1));
    ct_function f = FUNCTION(2, unhooked);
    assert_int_equal(count_in_program(f, VALUES(v, v), "read"), 1);
    assert_int_equal(count_in_program(f, VALUES(v, v), "stop_gradient"), 0);
    EXPECT(CALL(ct_jit(f), v, v), 4);
}

TEST(one_call_frees_every_cache) {
    ct_function f = ct_jit(FUNCTION(1, slope));
    ct_clear_caches(cx);
    ct_scope scope = ct_scope_open(cx);
    long live = memory.live;
    ct_call1(f, number(0));
    ct_record(cx, true);
    ct_backward(ct_sin(ct_call1(f, ct_watch(number(0)))),
                &(ct_backward_options){sizeof(ct_backward_options), .compile = true});
    ct_scope_close(scope);
    assert_true(memory.live > live);
    ct_clear_caches(cx);
    assert_int_equal(memory.live, live);
}

/* (x, weights, bias, residual), with the activation and the residual's place in `user`. */
typedef struct layer_form {
    ct_tensor (*activation)(ct_tensor x);
    bool convolves, residual_last;
} layer_form;

BODY(residual_layer) {
    const layer_form *form = user;
    ct_tensor y = ct_add(form->convolves ? ct_conv(in[0], ct_unsqueeze(in[1], 0), NULL)
                                         : ct_matmul(in[0], in[1]),
                         in[2]);
    return form->residual_last ? ct_add(in[3], form->activation(y))
                               : form->activation(ct_add(y, in[3]));
}

TEST(a_product_with_its_bias_activation_and_residual_is_one_kernel) {
    static ct_tensor (*const activations[])(ct_tensor) = {ct_relu, ct_tanh, ct_gelu, ct_gelu_tanh,
                                                          ct_silu};
    meter_start();
    uint64_t seed = 1;
    ct_value args[] = {random_tensor(cx, &seed, CT_F32, CT_DIMS(3, 7, 5), -1, 1),
                       random_tensor(cx, &seed, CT_F32, CT_DIMS(5, 19), -1, 1),
                       random_tensor(cx, &seed, CT_F32, CT_DIMS(19), -1, 1),
                       random_tensor(cx, &seed, CT_F32, CT_DIMS(3, 7, 19), -1, 1)};
    for (size_t i = 0; i < 4 * COUNT_OF(activations); i++) {
        ct_function f =
            function_of(4, residual_layer, &(layer_form){activations[i / 4], i & 1, i & 2});
        ct_value expected = ct_call(f, args, 4);
        long before = metered.launched;
        ct_value actual = ct_call(ct_jit(f), args, 4);
        assert_int_equal(metered.launched - before, 1);
        expect_close(actual, expected, 1e-6, "a layer");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_pass_or_a_rule_can_be_switched_off_and_a_result_dumped),
        CASE(all_passes_can_be_dumped),
        CASE(without_optimizing_each_operator_is_a_kernel),
        CASE(a_pass_that_lowers_can_be_off_only_where_it_is_not_needed),
        CASE(bad_options_are_errors),
        CASE(markers_and_second_reads_leave_no_trace),
        CASE(one_call_frees_every_cache),
        CASE(a_product_with_its_bias_activation_and_residual_is_one_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
