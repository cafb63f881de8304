/* Marked functions, whose inner values a backward pass computes again. */
#include "support/failing.h"
#include "support/formulas.h"
#include "support/passes.h"
#include "support/taped.h"
#include "support/workspace.h"

#include <stdio.h>
#include <string.h>

enum { LINKS = 8, BLOCKS = 8, ELEMENTS = 1024, TENSOR_BYTES = ELEMENTS * sizeof(double) };

static ct_tensor sample(ct_dims dims) {
    return random_tensor(cx, &(uint64_t){1}, CT_F64, dims, -1, 1);
}

static ct_function marked_if(const void *mark, ct_function f) { return mark ? ct_recompute(f) : f; }
/* A function whose body gets a pointer that is NULL unless it should mark something. */
#define UNMARKED(arity, body) function_of(arity, body, NULL)
#define MARKED(arity, body) function_of(arity, body, cx)

/* Its gradient needs every link. */
BODY(chain) {
    ct_tensor x = in[0];
    for (int i = 0; i < LINKS; i++) x = ct_sin(x);
    return x;
}

BODY(blocks) {
    ct_tensor x = in[0];
    for (int i = 0; i < BLOCKS; i++) x = ct_call1(marked_if(user, FUNCTION(1, chain)), x);
    return total(x);
}

TEST(only_the_inputs_of_blocks_and_the_inside_of_one_are_stored) {
    ct_tensor x = sample(CT_DIMS(ELEMENTS));
    ct_function plain = ct_grad(UNMARKED(1, blocks), NULL),
                marked = ct_grad(MARKED(1, blocks), NULL);
    expect_close(ct_call1(marked, x), ct_call1(plain, x), 1e-14, "gradient");
    assert_true(plan_size_of(plain, &x, 1, 0).bytes > (size_t)(BLOCKS - 1) * LINKS * TENSOR_BYTES);
    assert_true(plan_size_of(marked, &x, 1, 0).bytes < (size_t)(BLOCKS + LINKS + 1) * TENSOR_BYTES);
}

TEST(without_a_gradient_a_mark_leaves_no_trace) {
    ct_tensor x = sample(CT_DIMS(ELEMENTS));
    plan_size plain = plan_size_of(UNMARKED(1, blocks), &x, 1, 0),
              marked = plan_size_of(MARKED(1, blocks), &x, 1, 0);
    assert_int_equal(marked.steps, plain.steps);
    assert_int_equal(marked.bytes, plain.bytes);
    expect_close(ct_call1(MARKED(1, blocks), x), ct_call1(UNMARKED(1, blocks), x), 0, "eager");
}

TEST(the_second_computation_reads_barriers_and_loses_its_dead_end) {
    expect_optimized(
        "main(%t: token, %x: f32[4], %dy: f32[4]) {"
        "  %u: token, %y: f32[4], %dx: f32[4] = vjp(%t, %x, %dy) (%s: token, %a: f32[4]) {"
        "    %r: token, %b: f32[4] = recompute(%s) (%q: token) {"
        "      %c: f32[4] = exp(%a)  %d: f32[4] = add(%c, %a)  return %q, %d }"
        "    return %r, %b }"
        "  return %u, %y, %dx }",
        "main(%t: token, %x: f32[4], %dy: f32[4]) {"
        "  %c: f32[4] = exp(%x)  %y: f32[4] = add(%c, %x)"
        "  %same: f32[4] = barrier(%x)  %again: f32[4] = exp(%same)"
        "  %part: f32[4] = mul_zero(%dy, %again)  %dx: f32[4] = add(%dy, %part)"
        "  return %t, %y, %dx }");
}

BODY(square_of_sums) { return ct_square(ct_cumsum(in[0], 0, false, false)); }

BODY(product_after) {
    ct_tensor y = ct_call1(ct_recompute(FUNCTION(1, square_of_sums)), ct_sin(in[0]));
    return total(ct_sin(ct_matmul(y, y)));
}

/* The second running sum could take the place of its input as soon as the first has run. */
TEST(the_second_computation_waits_even_if_it_needs_no_new_memory) {
    ct_tensor x = sample(CT_DIMS(8, 8));
    ct_report report = ct_explain(ct_grad(FUNCTION(1, product_after), NULL), &x, 1, NULL);
    const char *first = strstr(ct_report_text(report, CT_REPORT_TEXT), "Procedure 0");
    assert_non_null(first = strstr(first, "  cumsum"));
    assert_true(strstr(first, "  matmul") < strstr(first + 1, "  cumsum"));
}

BODY(attend) {
    ct_attention_options o = CT_ATTENTION_DEFAULTS;
    o.causal = true;
    return ct_attention(in[0], ct_sin(in[0]), ct_cos(in[0]), &o);
}

BODY(attention_loss) {
    return total(ct_sin(ct_call1(marked_if(user, FUNCTION(1, attend)), in[0])));
}

TEST(attention_computes_its_weights_once_more_and_its_result_not_at_all) {
    ct_tensor x = sample(CT_DIMS(2, 5, 3));
    ct_function plain = ct_grad(UNMARKED(1, attention_loss), NULL),
                marked = ct_grad(MARKED(1, attention_loss), NULL);
    expect_close(ct_call1(marked, x), ct_call1(plain, x), 1e-14, "gradient");
    assert_int_equal(count_in_program(marked, &x, 1, "matmul"),
                     count_in_program(plain, &x, 1, "matmul") + 1);
}

BODY(scaled_sine) { return ct_sin(ct_mul(in[0], in[1])); }
BODY(times_captured) { return ct_tanh(ct_mul(in[0], *(ct_tensor *)user)); }

BODY(inner_marks) {
    ct_tensor y = ct_call1(ct_recompute(BIND(FUNCTION(2, scaled_sine), in[1])), in[0]);
    y = ct_call1(ct_recompute(function_of(1, times_captured, (void *)&in[1])), y);
    return TUPLE(y, in[0], integer(3), ct_cos(y));
}

BODY(nested) {
    ct_value results = ct_call(ct_recompute(FUNCTION(2, inner_marks)), in, 2);
    return total(ct_mul(ct_at(results, 0), ct_at(results, 1)));
}

TEST(marks_nest_and_take_closures_and_captures_to_any_order) {
    ct_value args[] = {VECTOR(CT_F64, 0.3, -0.8), VECTOR(CT_F64, 1.1, 0.4)};
    expect_derivatives(FUNCTION(2, nested), args, 3, "nested");
    expect_tape_agrees(FUNCTION(2, nested), args, EVERY_MODE, 2, 1e-12, "nested");

    ct_jit_options plain = CT_JIT_DEFAULTS;
    plain.optimize = false;
    ct_function gradient = grad_wrt(FUNCTION(2, nested), CT_WRT_ARGUMENTS);
    expect_close(ct_call(ct_jit_with(gradient, &plain), args, 2), ct_call(gradient, args, 2), 1e-14,
                 "plain");
}

enum { STEPS = 16 };

BODY(scan_step) { return ct_pair(chain(in, NULL), CT_NONE); }

BODY(scanned) {
    ct_scan_options o = CT_SCAN_DEFAULTS;
    o.length = STEPS;
    return total(ct_at(ct_scan(marked_if(user, FUNCTION(2, scan_step)), in[0], CT_NONE, &o), 0));
}

TEST(a_scan_with_a_marked_body_stacks_only_its_states) {
    ct_tensor x = sample(CT_DIMS(ELEMENTS));
    ct_function plain = ct_grad(UNMARKED(1, scanned), NULL),
                marked = ct_grad(MARKED(1, scanned), NULL);
    expect_close(ct_call1(marked, x), ct_call1(plain, x), 1e-14, "gradient");
    assert_true(plan_size_of(plain, &x, 1, 0).bytes > (size_t)STEPS * LINKS * TENSOR_BYTES);
    assert_true(plan_size_of(marked, &x, 1, 0).bytes < (size_t)(STEPS + LINKS + 4) * TENSOR_BYTES);
}

BODY(two_sums) {
    ct_tensor y = blocks(in, user);
    return ct_stack((ct_tensor[]){y, ct_square(y)}, 2, 0);
}

/* Its backward pass is a scan, in which the second computation is the same at every step. */
TEST(a_jacobian_does_not_hoist_the_second_computation) {
    ct_tensor x = sample(CT_DIMS(ELEMENTS));
    ct_function marked = ct_jacobian(MARKED(1, two_sums), NULL);
    expect_close(ct_call1(marked, x), ct_call1(ct_jacobian(UNMARKED(1, two_sums), NULL), x), 1e-14,
                 "Jacobian");
    assert_true(plan_size_of(marked, &x, 1, 0).bytes < (size_t)(BLOCKS + LINKS + 4) * TENSOR_BYTES);
}

/* (model, x) */
BODY(training_loss) {
    return total(ct_square(ct_call_layer(in[0], in[1], ct_scalar(cx, CT_BOOL, true))));
}

static ct_value state_after_training(bool marks, bool on_tape) {
    ct_layer_options o = CT_LAYER_DEFAULTS;
    o.dtype = CT_F64;
    ct_tensor key = ct_key(cx, 3), x = sample(CT_DIMS(6, 4));
    ct_function layers[] = {
        ct_linear_layer("first", key, 4, 5, &o), ct_batch_norm_layer("norm", key, 5, &o),
        ct_dropout_layer("dropout", key, 0.5), ct_linear_layer("last", key, 5, 2, &o)};
    ct_function model = marked_if(marks ? cx : NULL, ct_sequential(cx, layers, COUNT_OF(layers)));
    ct_function loss = BIND(FUNCTION(2, training_loss), model), sgd = ct_sgd(cx, NULL);
    ct_function trainer = ct_trainer(loss, sgd, NULL);
    for (int i = 0; i < 3; i++) {
        ct_record(cx, on_tape);
        ct_tensor value = ct_call1(on_tape ? loss : trainer, x);
        ct_record(cx, false);
        if (!on_tape) continue;
        ct_backward(value, NULL);
        ct_call1(sgd, ct_take_gradients(cx));
    }
    assert_int_equal(ct_length(ct_variables(model)), 9);
    return ct_variables(model);
}

TEST(dropout_draws_the_same_and_statistics_move_once) {
    ct_value expected = state_after_training(false, false);
    expect_close(state_after_training(true, false), expected, 1e-12, "compiled");
    expect_close(state_after_training(true, true), expected, 1e-12, "on the tape");
}

BODY(count_call) {
    ++*(int *)user;
    return number(2);
}

static ct_function counting_host(int *calls, bool pure) {
    ct_function_options named = CT_FUNCTION_DEFAULTS;
    named.name = "counter";
    ct_host_options o = CT_HOST_DEFAULTS;
    o.pure = pure;
    return ct_host(ct_function_new(cx, 0, count_call, calls, &named), number(0), &o);
}

BODY(print_sine) {
    ct_print(user, "x", in[0]);
    return ct_sin(in[0]);
}

/* (host, printer, x) */
BODY(plus_host) { return ct_add(ct_sin(ct_call1(in[1], in[2])), ct_call(in[0], NULL, 0)); }
/* (host, x) */
BODY(times_host) { return ct_mul(in[1], ct_call(in[0], NULL, 0)); }

TEST(prints_and_host_calls_happen_once) {
    char printed[64] = "";
    FILE *stream = fmemopen(printed, sizeof printed, "w");
    int calls = 0;
    ct_function printer = ct_jit(function_of(1, print_sine, stream));
    ct_function f =
        ct_recompute(BIND(FUNCTION(3, plus_host), counting_host(&calls, false), printer));
    EXPECT_NEAR(ct_call1(ct_grad(f, NULL), number(1)), 1e-15, cos(sin(1)) * cos(1));
    ct_record(cx, true);
    ct_tensor x = ct_watch(number(2));
    EXPECT_NEAR(ct_gradients(ct_call1(f, x), x, NULL), 1e-15, cos(sin(2)) * cos(2));
    fclose(stream);
    assert_int_equal(calls, 2);
    assert_string_equal(printed, "x: f64[]{1}\nx: f64[]{2}\n");
}

TEST(only_a_pure_host_call_can_give_its_result_again) {
    int calls = 0;
    ct_function f = FUNCTION(2, times_host);
    EXPECT(ct_call1(ct_grad(ct_recompute(BIND(f, counting_host(&calls, true))), NULL), number(1)),
           2);
    calls = 0;
    ct_call1(ct_grad(ct_recompute(BIND(f, counting_host(&calls, false))), NULL), number(1));
    expect_error(CT_ERROR_UNSUPPORTED, "needs the result of the host call counter");
    assert_int_equal(calls, 0);
}

TEST(the_tape_saves_only_the_inputs) {
    meter_start();
    ct_function f = ct_recompute(FUNCTION(1, chain));
    ct_record(cx, true);
    ct_tensor x = ct_watch(sample(CT_DIMS(ELEMENTS))), y = ct_call1(f, x);
    size_t before = metered.bytes;
    y = ct_call1(f, y);
    assert_int_equal(metered.bytes - before, TENSOR_BYTES);
    ct_tensor expected = ct_call1(FUNCTION(1, chain), ct_call1(FUNCTION(1, chain), x));
    expect_close(ct_gradients(y, x, NULL), ct_gradients(expected, x, NULL), 1e-14, "gradient");
}

BODY(misfit) { return ct_matmul(in[0], in[0]); }

TEST(bad_uses_are_errors) {
    ct_recompute(number(1));
    expect_error(CT_ERROR_ARGUMENT, "recompute");
    ct_call1(ct_grad(ct_recompute(FUNCTION(1, misfit)), NULL), sample(CT_DIMS(2, 3)));
    expect_error(CT_ERROR_ARGUMENT, "matmul");
}

static double nested_marks_with_effects(void) {
    int calls = 0;
    ct_function host = counting_host(&calls, false), inner = ct_recompute(FUNCTION(1, chain));
    ct_function outer = ct_recompute(ct_jit(BIND(FUNCTION(3, plus_host), host, inner)));
    return ct_item(ct_call1(ct_grad(outer, NULL), number(1)));
}

TEST(any_allocation_may_fail) { fail_each_allocation(nested_marks_with_effects); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(only_the_inputs_of_blocks_and_the_inside_of_one_are_stored),
        CASE(without_a_gradient_a_mark_leaves_no_trace),
        CASE(the_second_computation_reads_barriers_and_loses_its_dead_end),
        CASE(the_second_computation_waits_even_if_it_needs_no_new_memory),
        CASE(attention_computes_its_weights_once_more_and_its_result_not_at_all),
        CASE(marks_nest_and_take_closures_and_captures_to_any_order),
        CASE(a_scan_with_a_marked_body_stacks_only_its_states),
        CASE(a_jacobian_does_not_hoist_the_second_computation),
        CASE(dropout_draws_the_same_and_statistics_move_once),
        CASE(prints_and_host_calls_happen_once),
        CASE(only_a_pure_host_call_can_give_its_result_again),
        CASE(the_tape_saves_only_the_inputs),
        CASE(bad_uses_are_errors),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
