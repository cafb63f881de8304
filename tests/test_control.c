/* Branches, loops, closures and recursion, and their derivatives. */
#include "support/formulas.h"

BODY(itself) { return in[0]; }
BODY(times) { return ct_mul(in[0], in[1]); }
BODY(plus) { return ct_add(in[0], in[1]); }
BODY(sine) { return ct_sin(in[0]); }

/* A loop's state is (steps left, value). */
BODY(has_steps) { return ct_greater(ct_at(in[0], 0), integer(0)); }
static ct_value after_step(ct_value state, ct_tensor value) {
    return ct_pair(ct_sub(ct_at(state, 0), integer(1)), value);
}

/* (x, state): multiplies by x if x > 1, and adds it otherwise. */
BODY(branching_step) {
    ct_function multiply = BIND(FUNCTION(2, times), in[0]), add = BIND(FUNCTION(2, plus), in[0]);
    return after_step(in[1], ct_if(ct_greater(in[0], number(1)), multiply, add, ct_at(in[1], 1)));
}

/* (x, n) */
BODY(power_by_loop) {
    return ct_at(ct_while(FUNCTION(1, has_steps), BIND(FUNCTION(2, branching_step), in[0]),
                          ct_pair(in[1], number(1)), user),
                 1);
}

TEST(a_loop_with_a_branch_has_derivatives_of_any_order) {
    ct_function f = FUNCTION(2, power_by_loop);
    const double cube_at_two[] = {8, 12, 12, 6, 0};
    for (int order = 0; order < 5; order++)
        EXPECT(call2(derivative(f, order), number(2), integer(3)), cube_at_two[order]);
    EXPECT(call2(ct_jit(f), number(0.5), integer(3)), 2.5);
    EXPECT(call2(derivative(f, 1), number(0.5), integer(3)), 3);
    assert_int_equal(count_in_program(derivative(f, 1), VALUES(number(2), integer(1000)), "while"),
                     2);
}

TEST(a_loop_may_run_no_times) {
    for (int order = 0; order < 3; order++)
        EXPECT(call2(derivative(FUNCTION(2, power_by_loop), order), number(2), integer(0)), !order);
}

BODY(not_converged) { return ct_greater(ct_abs(ct_sub(ct_square(in[1]), in[0])), number(1e-14)); }
BODY(newton_step) { return ct_scale(ct_add(in[1], ct_div(in[0], in[1])), 0.5); }
BODY(newton_root) {
    return ct_while(BIND(FUNCTION(2, not_converged), in[0]), BIND(FUNCTION(2, newton_step), in[0]),
                    number(1), NULL);
}

TEST(newtons_square_root_runs_until_it_converges) {
    const double root_at_four[] = {2, 1.0 / 4, -1.0 / 32, 3.0 / 256};
    for (int order = 0; order < 4; order++)
        EXPECT_NEAR(ct_call1(derivative(FUNCTION(1, newton_root), order), number(4)), 1e-10,
                    root_at_four[order]);
}

BODY(slow_step) {
    return after_step(
        in[1], ct_add(ct_at(in[1], 1), ct_scale(ct_sin(ct_mul(in[0], ct_at(in[1], 1))), 1e-6)));
}
BODY(slow_flow) {
    return ct_at(ct_while(FUNCTION(1, has_steps), BIND(FUNCTION(2, slow_step), in[0]),
                          ct_pair(in[1], number(1)), user),
                 1);
}

/* The same loop in plain C, in forward mode. */
static double slow_slope(double x, int steps) {
    double y = 1, dy = 0;
    for (int i = 0; i < steps; i++) {
        dy += 1e-6 * cos(x * y) * (y + x * dy);
        y += 1e-6 * sin(x * y);
    }
    return dy;
}

TEST(a_checkpointed_loop_keeps_the_square_root_of_its_steps) {
    ct_while_options o = {sizeof o, true};
    ct_function f = function_of(2, slow_flow, &o), slope = derivative(f, 1);
    for (int steps = 0; steps < 12; steps++)
        EXPECT_NEAR(call2(slope, number(0.7), integer(steps)), 1e-18, slow_slope(0.7, steps));
    /* A block for each step that is kept, so the calls of the allocator count them. */
    long calls = memory.calls;
    EXPECT_NEAR(call2(slope, number(0.7), integer(1000000)), 1e-11, slow_slope(0.7, 1000000));
    assert_in_range(memory.calls - calls, 1000, 3000);
    expect_derivatives(function_of(2, power_by_loop, &o), (ct_value[]){number(1.1), integer(11)}, 3,
                       "checkpointed");
}

/* (w, state, x) */
BODY(cell) {
    ct_tensor h = ct_tanh(ct_add(ct_matmul(in[1], in[0]), in[2]));
    return ct_pair(h, total(ct_square(h)));
}

BODY(scanned) {
    ct_value result = ct_scan(BIND(FUNCTION(3, cell), in[0]), in[1], in[2], user);
    return ct_add(total(ct_at(result, 0)), total(ct_sin(ct_at(result, 1))));
}

BODY(running_sum) { return ct_pair(ct_add(in[0], in[1]), in[0]); }
BODY(doubling) { return ct_pair(ct_add(in[0], in[0]), CT_NONE); }

TEST(a_scan_stacks_its_outputs_in_either_direction) {
    ct_scan_options o = CT_SCAN_DEFAULTS;
    ct_value result = ct_scan(FUNCTION(2, running_sum), number(0), VECTOR(CT_F64, 1, 2, 4), NULL);
    EXPECT(ct_at(result, 0), 7);
    EXPECT(ct_at(result, 1), 0, 1, 3);
    o.reverse = true;
    EXPECT(ct_at(ct_scan(FUNCTION(2, running_sum), number(0), VECTOR(CT_F64, 1, 2, 4), &o), 1), 6,
           4, 0);
    o.length = 10;
    EXPECT(ct_at(ct_scan(FUNCTION(2, doubling), number(1), CT_NONE, &o), 0), 1024);
}

TEST(a_scan_has_derivatives_for_its_captures_state_and_inputs) {
    uint64_t seed = 1;
    for (int steps = 0; steps < 4; steps++) {
        ct_scan_options o = {sizeof o, -1, steps == 2};
        ct_value args[] = {random_tensor(cx, &seed, CT_F64, CT_DIMS(3, 3), -1, 1),
                           random_tensor(cx, &seed, CT_F64, CT_DIMS(3), -1, 1),
                           random_tensor(cx, &seed, CT_F64, CT_DIMS(steps, 3), -1, 1)};
        expect_derivatives(function_of(3, scanned, &o), args, 3, "scan");
    }
}

BODY(one) { return number(1); }
/* (itself, x, n) */
BODY(power_step) { return ct_mul(in[1], call2(in[0], in[1], ct_sub(in[2], integer(1)))); }
BODY(recursive_power) {
    ct_function deeper = BIND(FUNCTION(3, power_step), *(ct_function *)user, in[0]);
    return ct_if(ct_greater(in[1], integer(0)), deeper, FUNCTION(1, one), in[1]);
}

TEST(a_recursive_power_needs_no_c_stack) {
    ct_function power = ct_recursive(function_of(2, recursive_power, &power), number(0));
    const double fifth_at_two[] = {32, 80, 160, 240};
    for (int order = 0; order < 4; order++)
        EXPECT(call2(derivative(power, order), number(2), integer(5)), fifth_at_two[order]);
    EXPECT(call2(derivative(power, 1), number(1), integer(200000)), 200000);
}

typedef struct tree_net {
    ct_function even, odd; /* They call each other, a level each. */
    ct_tensor w, leaves, children;
} tree_net;

static ct_tensor child(const tree_net *t, ct_tensor node, int side) {
    return ct_reshape(ct_slice(ct_take(t->children, node, 0), 0, side, side + 1), CT_NO_DIMS);
}

BODY(leaf) { return ct_take(((tree_net *)user)->leaves, in[0], 0); }
/* (the next level's function, node) */
BODY(inner_node) {
    const tree_net *t = user;
    ct_tensor left = ct_call1(in[0], child(t, in[1], 0));
    return ct_tanh(ct_add(ct_matmul(left, t->w), ct_call1(in[0], child(t, in[1], 1))));
}

static ct_value embed(tree_net *t, ct_function next, ct_tensor node) {
    return ct_if(ct_less(child(t, node, 0), integer(0)), function_of(1, leaf, t),
                 BIND(function_of(2, inner_node, t), next), node);
}

BODY(embed_even) { return embed(user, ((tree_net *)user)->odd, in[0]); }
BODY(embed_odd) { return ct_neg(embed(user, ((tree_net *)user)->even, in[0])); }

/* (w, leaves, children). The recursive functions capture all three through C. */
BODY(tree_loss) {
    tree_net t = {.w = in[0], in[1], in[2]};
    t.even = ct_recursive(function_of(1, embed_even, &t), VECTOR(CT_F64, 0, 0));
    t.odd = ct_recursive(function_of(1, embed_odd, &t), VECTOR(CT_F64, 0, 0));
    return total(ct_call1(t.even, integer(0)));
}

TEST(a_recursive_network_runs_over_a_tree_whose_shape_is_data) {
    ct_function f = ct_jit(FUNCTION(3, tree_loss));
    ct_value args[] = {
        tensor_of(CT_F64, CT_DIMS(2, 2), NUMBERS(0.5, 0, 0, 2)),
        tensor_of(CT_F64, CT_DIMS(5, 2), NUMBERS(0, 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)),
        tensor_of(CT_I64, CT_DIMS(5, 2), NUMBERS(1, 2, -1, -1, 3, 4, -1, -1, -1, -1))};
    EXPECT_NEAR(ct_call(f, args, 3), 1e-15,
                tanh(-0.05 - tanh(0.25 + 0.7)) + tanh(-0.4 - tanh(1.2 + 0.8)));
    expect_derivatives(f, args, 2, "a tree");
    args[2] = tensor_of(CT_I64, CT_DIMS(5, 2), NUMBERS(4, 3, -1, -1, -1, -1, -1, -1, -1, -1));
    EXPECT_NEAR(ct_call(f, args, 3), 1e-15, tanh(-0.35 - 0.5) + tanh(-1.6 - 0.6));
}

BODY(make_scaler) { return BIND(FUNCTION(2, times), ct_square(in[0])); }
BODY(make_sine) { return FUNCTION(1, sine); }
/* x -> y -> x^2 y if x > 0, and otherwise sin y. */
BODY(choose_function) {
    return ct_if(ct_greater(in[0], number(0)), FUNCTION(1, make_scaler), FUNCTION(1, make_sine),
                 in[0]);
}
BODY(apply_chosen) {
    return ct_call1(ct_call1(ct_jit(FUNCTION(1, choose_function)), in[0]), in[0]);
}

TEST(closures_are_returned_and_picked_by_a_branch) {
    ct_function choose = ct_jit(FUNCTION(1, choose_function));
    EXPECT(ct_call1(ct_call1(choose, number(3)), number(2)), 18);
    EXPECT_NEAR(ct_call1(ct_call1(choose, number(-3)), number(2)), 1e-15, sin(2));
    EXPECT(ct_call1(derivative(FUNCTION(1, apply_chosen), 1), number(2)), 12);
    EXPECT(ct_call1(derivative(FUNCTION(1, apply_chosen), 2), number(2)), 12);
    EXPECT_NEAR(ct_call1(derivative(FUNCTION(1, apply_chosen), 1), number(-2)), 1e-15, cos(2));
}

BODY(call_at_three) { return ct_call1(in[0], number(3)); }

TEST(a_closure_is_differentiated_by_what_remains_or_by_what_is_bound) {
    ct_function f = BIND(FUNCTION(2, times), number(5));
    EXPECT(ct_call1(ct_grad(f, NULL), number(3)), 5);
    EXPECT(ct_at(ct_call1(grad_wrt(f, CT_WRT_BOUND), number(3)), 0), 3);
    EXPECT(ct_at(ct_bound(ct_call1(ct_grad(FUNCTION(1, call_at_three), NULL), f)), 0), 3);
    grad_wrt(FUNCTION(2, times), CT_WRT_BOUND);
    expect_error(CT_ERROR_ARGUMENT, "has no bound arguments");
}

BODY(picked) { return ct_square(ct_pick(in[0], in[1])); }

TEST(a_tuple_is_indexed_at_run_time) {
    ct_value items = TUPLE(number(1), number(2), number(3));
    ct_function slope = ct_grad(FUNCTION(2, picked), NULL);
    expect_close(call2(slope, items, integer(1)), TUPLE(number(0), number(4), number(0)), 0,
                 "pick");
    EXPECT(ct_pick(items, integer(2)), 3);
    call2(slope, items, integer(3));
    expect_error(CT_ERROR_INDEX, "index 3 is out of range for 3 choices");
    ct_pick(items, integer(-1));
    expect_error(CT_ERROR_INDEX, "index -1 is out of range");
}

BODY(long_function) {
    ++*(int *)user;
    ct_tensor x = ct_sin(in[0]);
    for (int i = 0; i < 30; i++) x = ct_tanh(x);
    return ct_add(in[0], x);
}

BODY(hundred_calls) {
    ct_tensor x = in[1];
    for (int i = 0; i < 100; i++) x = ct_call1(in[0], x);
    return x;
}

BODY(two_gradients) {
    ct_function once = ct_grad(in[0], NULL),
                often = ct_grad(BIND(FUNCTION(2, hundred_calls), in[0]), NULL);
    return ct_pair(ct_call1(once, in[1]), ct_call1(often, in[1]));
}

TEST(a_function_is_traced_and_differentiated_once_for_all_its_callers) {
    int traces = 0;
    ct_function f = ct_jit(function_of(1, long_function, &traces));
    assert_int_equal(count_in_program(FUNCTION(2, two_gradients), VALUES(f, number(0.1)), "cos"),
                     1);
    assert_int_equal(traces, 1);
    expect_derivatives(BIND(FUNCTION(2, hundred_calls), f), (ct_value[]){number(0.1)}, 1, "calls");
}

/* (f, x, n), in the order that `user` gives. */
BODY(value_and_slope) {
    ct_value results[2];
    for (int i = 0; i < 2; i++) {
        int order = i ^ *(int *)user;
        results[order] = call2(derivative(in[0], order), in[1], in[2]);
    }
    return ct_tuple(cx, results, 2);
}

TEST(a_call_and_its_gradient_share_the_forward_pass) {
    ct_function power = ct_recursive(function_of(2, recursive_power, &power), number(0));
    ct_function loop = FUNCTION(2, power_by_loop), functions[] = {loop, ct_jit(loop), power};
    for (int i = 0; i < 6; i++) {
        int gradient_first = i % 2;
        ct_function both = function_of(3, value_and_slope, &gradient_first);
        ct_value args[] = {functions[i / 2], number(2), integer(3)};
        assert_int_equal(count_in_program(both, args, 3, "switch"), 2);
        expect_close(ct_call(ct_jit(both), args, 3), ct_pair(number(8), number(12)), 0, "both");
    }
}

BODY(always) { return ct_equal(in[0], in[0]); }
BODY(endless) { return ct_while(FUNCTION(1, always), FUNCTION(1, sine), in[0], NULL); }

TEST(loops_and_recursion_stop_at_their_limits) {
    ct_context *usual = cx;
    ct_context_options o = CT_CONTEXT_DEFAULTS;
    o.max_iterations = 100;
    o.max_recursion = 50;
    cx = ct_context_new(&o);
    for (int order = 0; order < 2; order++) {
        ct_call1(derivative(FUNCTION(1, endless), order), number(1));
        expect_error(CT_ERROR_LIMIT, "over 100 steps in one call");
    }
    ct_function power = ct_recursive(function_of(2, recursive_power, &power), number(0));
    EXPECT(call2(derivative(power, 1), number(1), integer(50)), 50);
    call2(derivative(power, 1), number(1), integer(51));
    expect_error(CT_ERROR_LIMIT, "the recursion is over 50 calls deep");
    ct_context_free(cx);
    cx = usual;
}

/* (f, x) */
BODY(twice) { return ct_call1(in[0], ct_call1(in[0], in[1])); }
BODY(doubled) { return BIND(*(ct_function *)user, in[0]); }
BODY(keep_going) { return ct_equal(*(ct_tensor *)user, *(ct_tensor *)user); }
BODY(loop_that_wraps) {
    ct_function again = FUNCTION(2, twice);
    return ct_while(function_of(1, keep_going, (void *)in), function_of(1, doubled, &again),
                    FUNCTION(1, sine), NULL);
}
/* (f, x) */
BODY(recursion_that_wraps) {
    return call2(*(ct_function *)user, BIND(FUNCTION(2, twice), ct_jit(in[0])), in[1]);
}
BODY(recursion_with_new_functions) { return call2(*(ct_function *)user, FUNCTION(1, sine), in[1]); }

TEST(a_function_that_changes_at_every_step_is_an_error) {
    ct_call1(ct_jit(FUNCTION(1, loop_that_wraps)), number(1));
    expect_error(CT_ERROR_ARGUMENT, "while: the body changes the state");
    ct_function f = ct_recursive(function_of(2, recursion_that_wraps, &f), number(0));
    call2(f, FUNCTION(1, sine), number(1));
    expect_error(CT_ERROR_LIMIT, "nest");
    f = ct_recursive(function_of(2, recursion_with_new_functions, &f), number(0));
    call2(f, FUNCTION(1, sine), number(1));
    expect_error(CT_ERROR_LIMIT, "arguments of the same structure each time");
}

BODY(to_f32) { return ct_cast(in[0], CT_F32); }
BODY(uneven_branches) {
    return ct_if(ct_less(in[0], in[0]), FUNCTION(1, itself), FUNCTION(1, to_f32), in[0]);
}
BODY(changing_state) { return ct_while(FUNCTION(1, always), FUNCTION(1, to_f32), in[0], NULL); }
BODY(own_gradient) { return ct_call1(ct_grad(*(ct_function *)user, NULL), in[0]); }

TEST(ill_formed_control_flow_is_refused) {
    ct_call1(ct_jit(FUNCTION(1, uneven_branches)), number(1));
    expect_error(CT_ERROR_ARGUMENT,
                 "the branches' results differ: got f64[] where f32[] is expected");
    ct_call1(ct_jit(FUNCTION(1, changing_state)), number(1));
    expect_error(CT_ERROR_ARGUMENT,
                 "the body changes the state: got f32[] where f64[] is expected");
    ct_if(number(1), FUNCTION(1, itself), FUNCTION(1, itself), CT_NONE);
    expect_error(CT_ERROR_ARGUMENT, "the condition is f64[], not one bool");
    ct_while(FUNCTION(1, itself), FUNCTION(1, itself), number(1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the condition gives f64[], not one bool");
    ct_scan(FUNCTION(2, running_sum), number(0), ct_pair(VECTOR(CT_F64, 1), VECTOR(CT_F64, 1, 2)),
            NULL);
    expect_error(CT_ERROR_ARGUMENT, "the input f64[2] does not have the 1 steps");
    ct_scan(FUNCTION(2, plus), number(0), VECTOR(CT_F64, 1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "must return the pair");

    ct_function f = ct_jit(function_of(2, recursive_power, &f));
    call2(f, number(1), integer(1));
    expect_error(CT_ERROR_ARGUMENT, "calls itself, so it needs ct_recursive");
    f = ct_recursive(FUNCTION(1, to_f32), number(0));
    ct_call1(f, number(1));
    expect_error(CT_ERROR_ARGUMENT,
                 "differs from its declaration: got f32[] where f64[] is expected");
    f = ct_recursive(function_of(1, own_gradient, &f), number(0));
    ct_call1(f, number(1));
    expect_error(CT_ERROR_UNSUPPORTED, "takes the derivative of a call to itself");
}

/* (power, x) */
BODY(mixture) {
    ct_while_options o = {sizeof o, true};
    ct_tensor y = call2(function_of(2, power_by_loop, &o), in[1], integer(3));
    return ct_add(call2(in[0], y, integer(2)), ct_call1(FUNCTION(1, apply_chosen), in[1]));
}

TEST(any_allocation_may_fail_in_control_flow) {
    ct_context *usual = cx;
    for (long n = 1, done = 0; !done; n++) {
        counter c = {.fail_at = n};
        cx = counted_context(&c, NULL, 1);
        ct_function power = ct_recursive(function_of(2, recursive_power, &power), number(0));
        double second =
            ct_item(ct_call1(derivative(BIND(FUNCTION(2, mixture), power), 2), number(2)));
        done = c.calls < n;
        assert_int_equal(ct_error_code(cx), done ? CT_OK : CT_ERROR_MEMORY);
        assert_true(done ? second == 30 * 16 + 12 : isnan(second));
        ct_context_free(cx);
        assert_int_equal(c.live, 0);
    }
    cx = usual;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_loop_with_a_branch_has_derivatives_of_any_order),
        CASE(a_loop_may_run_no_times),
        CASE(newtons_square_root_runs_until_it_converges),
        CASE(a_checkpointed_loop_keeps_the_square_root_of_its_steps),
        CASE(a_scan_stacks_its_outputs_in_either_direction),
        CASE(a_scan_has_derivatives_for_its_captures_state_and_inputs),
        CASE(a_recursive_power_needs_no_c_stack),
        CASE(a_recursive_network_runs_over_a_tree_whose_shape_is_data),
        CASE(closures_are_returned_and_picked_by_a_branch),
        CASE(a_closure_is_differentiated_by_what_remains_or_by_what_is_bound),
        CASE(a_tuple_is_indexed_at_run_time),
        CASE(a_function_is_traced_and_differentiated_once_for_all_its_callers),
        CASE(a_call_and_its_gradient_share_the_forward_pass),
        CASE(loops_and_recursion_stop_at_their_limits),
        CASE(a_function_that_changes_at_every_step_is_an_error),
        CASE(ill_formed_control_flow_is_refused),
        CASE(any_allocation_may_fail_in_control_flow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
