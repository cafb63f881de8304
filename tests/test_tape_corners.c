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

/* ---- Recording turned off ---- */

BODY(both) { return ct_pair(in[0], CT_NONE); }
BODY(never) { return ct_less(in[0], in[0]); }
BODY(stash) {
    ct_assign(in[0], in[1]);
    return CT_NONE;
}
BODY(closure_of) { return BIND(FUNCTION(1, identity), in[0]); }

/* (variable, x): each way of handing x on with no operator. */
static ct_tensor handed_on(int way, const ct_value *in) {
    ct_function same = FUNCTION(1, identity), store = BIND(FUNCTION(2, stash), in[0]);
    ct_tensor x = in[1], yes = ct_equal(x, x);
    switch (way) {
    case 0: return ct_if(yes, same, same, x);
    case 1: return ct_if(ct_scalar(cx, CT_BOOL, true), same, same, x);
    case 2: return ct_while(FUNCTION(1, never), same, x, NULL);
    case 3: return ct_at(ct_scan(FUNCTION(2, both), x, VECTOR(CT_F64, 0), NULL), 0);
    case 4: return ct_hook(x, same);
    case 5:
        return ct_call(ct_if(yes, FUNCTION(1, closure_of), FUNCTION(1, closure_of), x), NULL, 0);
    case 6: ct_if(yes, store, store, x); return in[0];
    default:
        store = ct_jit(store);
        ct_record(cx, true);
        ct_call1(store, x);
        ct_record(cx, false);
        ct_call1(store, x);
        return in[0];
    }
}

BODY(times_itself_unrecorded) {
    bool was = ct_record(cx, false);
    ct_tensor constant = handed_on(*(int *)user, in);
    ct_record(cx, was);
    return ct_mul(constant, in[1]);
}

TEST(with_recording_off_no_gradient_slips_through_control_flow) {
    for (int way = 0; way < 8; way++) {
        ct_function f =
            BIND(function_of(2, times_itself_unrecorded, &way), ct_variable_new("v", number(0)));
        EXPECT(ct_call1(ct_grad(f, NULL), number(3)), 3);
        expect_tape_agrees(f, (ct_value[]){number(3)}, EVERY_MODE, 1, 0, "with recording off");
    }
}

BODY(slope_unrecorded) {
    ct_record(cx, false);
    return ct_call1(ct_grad(BIND(FUNCTION(2, grow), number(0)), NULL), in[0]);
}

TEST(but_ct_grad_still_works) {
    EXPECT_NEAR(ct_call1(ct_jit(FUNCTION(1, slope_unrecorded)), number(1)), 1e-15,
                0.1 * (sin(1) + cos(1)));
}

TEST(the_search_for_nans_hides_no_name) {
    ct_check_nans(cx, true);
    ct_record(cx, true);
    assert_string_equal(ct_recorded_by(ct_sin(ct_watch(number(1)))), "sin");
}

/* ---- What needs no gradient ---- */

/* (average, weight) */
BODY(with_extras) {
    ct_tensor y = ct_square(in[1]), seen = *(bool *)user ? ct_stop_gradient(y) : y;
    ct_assign(in[0], ct_scale(ct_add(in[0], seen), 0.5));
    return ct_pair(y, ct_matmul(ct_unsqueeze(seen, 0), VECTOR(CT_F64, INFINITY)));
}

TEST(a_compiled_function_may_keep_statistics_and_return_metrics_once_they_are_stopped) {
    bool stops = true;
    ct_variable w = ct_parameter_new("w", number(3));
    ct_function f =
        BIND(function_of(2, with_extras, &stops), ct_variable_new("average", number(0)), w);
    ct_function compiled = ct_jit(f);
    ct_record(cx, true);
    for (int i = 0; i < 3; i++)
        EXPECT(ct_gradients(ct_at(ct_call(compiled, NULL, 0), 0), w, NULL), 6);

    stops = false;
    EXPECT(ct_gradients(ct_at(ct_call(f, NULL, 0), 0), w, NULL), 6);
    ct_gradients(ct_at(ct_call(ct_jit(f), NULL, 0), 0), w, NULL);
    expect_error(CT_ERROR_ARGUMENT, "from step to step, assign that through ct_stop_gradient");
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
        CASE(with_recording_off_no_gradient_slips_through_control_flow),
        CASE(but_ct_grad_still_works),
        CASE(the_search_for_nans_hides_no_name),
        CASE(a_compiled_function_may_keep_statistics_and_return_metrics_once_they_are_stopped),
        CASE(a_hook_cannot_change_the_mode_of_the_pass),
        CASE(a_gradient_for_the_latest_step_does_not_visit_the_steps_before),
        CASE(the_row_sparse_gradients_of_many_lookups_are_joined_at_once),
        CASE(a_hook_may_clear_the_caches_and_drop_the_value),
        CASE(a_hook_may_read_and_assign_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
