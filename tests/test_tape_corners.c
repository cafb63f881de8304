/* Where the tape and the compiler could part ways: control flow of higher orders, long tapes, and
 * hooks that do more than return a gradient. */
#include "support/formulas.h"
#include "support/taped.h"

static const ct_backward_options compile = {sizeof compile, .compile = true},
                                 record = {sizeof record, .record = true};

static void expect_two_orders(ct_function f, ct_tensor x, const char *what) {
    for (int order = 1; order <= 2; order++)
        expect_tape_agrees(f, &x, EVERY_MODE, order, 1e-11, what);
}

/* ---- Control flow ---- */

BODY(identity) { return in[0]; }
BODY(halve_and_recur) {
    return ct_mul(ct_sin(in[0]), ct_call1(*(ct_function *)user, ct_scale(in[0], 0.5)));
}
BODY(sines) {
    return ct_if(ct_less(in[0], number(0.5)), FUNCTION(1, identity),
                 function_of(1, halve_and_recur, user), in[0]);
}

TEST(recursion_has_second_derivatives) {
    ct_function f = ct_recursive(function_of(1, sines, &f), number(0));
    expect_two_orders(f, number(2.5), "recursion");
}

BODY(below_ten) { return ct_less(in[0], number(10)); }
BODY(grow) { return ct_mul(in[1], ct_add(ct_scale(ct_sin(in[1]), 0.1), in[0])); }
BODY(checkpointed) {
    return ct_while(FUNCTION(1, below_ten), BIND(FUNCTION(2, grow), in[0]), number(1),
                    &(ct_while_options){sizeof(ct_while_options), .checkpoint = true});
}

TEST(so_has_a_checkpointed_loop) {
    expect_two_orders(FUNCTION(1, checkpointed), number(1.3), "a checkpointed loop");
}

BODY(square_less) { return ct_sub(ct_square(in[0]), in[1]); }
BODY(square_root) { return ct_stop_gradient(ct_sqrt(in[1])); }

TEST(so_has_an_implicit_root) {
    ct_function root = ct_implicit_root(FUNCTION(2, square_less), FUNCTION(2, square_root));
    expect_two_orders(BIND(root, number(1)), number(2), "a root");
}

BODY(square_less_captured) { return ct_sub(ct_square(in[0]), *(ct_variable *)user); }

TEST(a_residual_that_captures_a_parameter_is_an_error_as_it_is_when_compiled) {
    ct_variable w = ct_parameter_new("w", number(4));
    ct_function root =
        ct_implicit_root(function_of(2, square_less_captured, &w), FUNCTION(2, identity));
    CALL(grad_wrt(root, CT_WRT_PARAMETERS), number(2), CT_NONE);
    expect_error(CT_ERROR_UNSUPPORTED, "the root has a rule of its own");
    ct_record(cx, true);
    ct_backward(ct_add(CALL(root, number(2), CT_NONE), w), NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "the root has a rule of its own");
}

/* ---- Hooks ---- */

/* (factor, log, gradient) */
BODY(scale_and_log) {
    ct_assign(in[1], ct_add(in[1], in[2]));
    return ct_mul(in[2], in[0]);
}
/* (hook, x) */
BODY(hooked) { return ct_scale(ct_hook(ct_sin(in[1]), in[0]), 5); }
BODY(hooked_through_c) { return hooked((ct_value[]){*(ct_function *)user, in[0]}, NULL); }

TEST(a_hook_may_read_and_assign_variables) {
    ct_variable factor = ct_variable_new("factor", number(0)),
                log = ct_variable_new("log", number(0));
    ct_function hook = BIND(FUNCTION(3, scale_and_log), factor, log);
    ct_function f = function_of(1, hooked_through_c, &hook), forms[] = {f, ct_jit(f)};
    ct_record(cx, true);
    for (int i = 0; i < 6; i++) {
        ct_tensor x = ct_watch(number(0)), y = ct_call1(forms[i % 2], x);
        ct_assign(factor, number(i));
        EXPECT(ct_gradients(y, x, i < 2 ? NULL : i < 4 ? &compile : &record), 5 * i);
        EXPECT(log, 5 * (i + 1));
    }
}

BODY(stop_recording) {
    ct_record(cx, false);
    return CT_NONE;
}

TEST(a_hook_cannot_change_the_mode_of_the_pass) {
    ct_record(cx, true);
    ct_tensor x = ct_watch(number(3)), y = ct_hook(ct_square(x), FUNCTION(1, stop_recording));
    EXPECT(ct_gradients(ct_gradients(y, x, &record), x, NULL), 2);
}

BODY(clear_everything) {
    ct_clear_caches(cx);
    ct_check_nans(cx, !ct_check_nans(cx, false));
    if (ct_kind_of(*(ct_value *)user) != CT_KIND_NONE) ct_drop(*(ct_value *)user);
    *(ct_value *)user = CT_NONE;
    return ct_scale(in[0], 2);
}

TEST(a_hook_may_clear_the_caches_and_drop_the_value) {
    ct_value y;
    ct_function hook = function_of(1, clear_everything, &y);
    ct_function hooks[] = {hook, ct_host(hook, number(0), NULL)};
    ct_record(cx, true);
    for (int i = 0; i < 8; i++) {
        ct_tensor x = ct_watch(number(0));
        ct_scope scope = ct_scope_open(cx);
        ct_function f = BIND(FUNCTION(2, hooked), hooks[i & 1]);
        y = CT_NONE;
        y = ct_scope_return(scope, ct_call1(i & 2 ? ct_jit(f) : f, x));
        EXPECT(ct_gradients(y, x, i & 4 ? &compile : NULL), 10);
    }
}

/* ---- Long tapes ---- */

TEST(a_gradient_for_the_latest_step_does_not_visit_the_steps_before) {
    meter_start();
    ct_record(cx, true);
    ct_tensor first = ct_watch(number(1)), x = first;
    for (int i = 0; i < 8; i++) {
        x = ct_scale(x, 2);
        long before = metered.compiled;
        EXPECT(ct_gradients(ct_pair(ct_square(x), first), x, &compile), 4 << i);
        assert_int_equal(metered.compiled > before, i == 0); /* It is the same pass each time. */
    }
    ct_variable unread = ct_parameter_new("unread", number(1));
    EXPECT(ct_gradients(x, unread, NULL), 0);
    EXPECT(ct_gradients(x, unread, &compile), 0);
    EXPECT(ct_gradients(unread, unread, NULL), 1);
    EXPECT(ct_gradients(x, first, NULL), 256);
}

TEST(the_row_sparse_gradients_of_many_lookups_are_joined_at_once) {
    enum { LOOKUPS = 256 };
    meter_start();
    ct_variable table = ct_parameter_new("table", VECTOR(CT_F64, 1, 2));
    ct_record(cx, true);
    ct_tensor sum = number(0);
    for (int i = 0; i < LOOKUPS; i++) sum = ct_add(sum, ct_lookup(table, integer(i < 6)));
    long before = metered.compiled;
    ct_value gradient = ct_gradients(sum, table, NULL);
    assert_in_range(metered.compiled - before, 1, LOOKUPS / 8);
    EXPECT(ct_dense_gradient(table, gradient), LOOKUPS - 6, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(recursion_has_second_derivatives),
        CASE(so_has_a_checkpointed_loop),
        CASE(so_has_an_implicit_root),
        CASE(a_residual_that_captures_a_parameter_is_an_error_as_it_is_when_compiled),
        CASE(a_hook_cannot_change_the_mode_of_the_pass),
        CASE(a_gradient_for_the_latest_step_does_not_visit_the_steps_before),
        CASE(the_row_sparse_gradients_of_many_lookups_are_joined_at_once),
        CASE(a_hook_may_clear_the_caches_and_drop_the_value),
        CASE(a_hook_may_read_and_assign_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
