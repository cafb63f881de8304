/* vjp, jvp, Jacobians and Hessians; users' rules and operators; implicit roots. */
#include "support/formulas.h"

/* (a, b) -> (a b, sin a, b^2) */
BODY(curve) {
    ct_tensor a = ct_slice(in[0], 0, 0, 1), b = ct_slice(in[0], 0, 1, 2);
    return ct_concat(VALUES(ct_mul(a, b), ct_sin(a), ct_square(b)), 0);
}

TEST(vjp_jvp_and_jacobian_agree_with_the_formula) {
    ct_function f = FUNCTION(1, curve);
    ct_tensor x = VECTOR(CT_F64, 0, 3);
    ct_value back = call2(ct_vjp(f, NULL), x, VECTOR(CT_F64, 1, 10, 100));
    EXPECT(ct_at(back, 0), 0, 0, 9);
    EXPECT(ct_at(back, 1), 13, 600);
    ct_value ahead = call2(ct_jvp(f, NULL), x, VECTOR(CT_F64, 1, 10));
    EXPECT(ct_at(ahead, 0), 0, 0, 9);
    EXPECT(ct_at(ahead, 1), 3, 1, 60);
    ct_tensor jacobian = ct_call1(ct_jacobian(f, NULL), x);
    expect_close(jacobian, tensor_of(CT_F64, CT_DIMS(3, 2), NUMBERS(3, 0, 1, 0, 0, 6)), 0,
                 "jacobian");
    EXPECT(ct_call1(ct_jacobian(ct_jacobian(f, NULL), NULL), x), 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0,
           2);

    call2(ct_vjp(f, NULL), x, x);
    expect_error(CT_ERROR_ARGUMENT,
                 "the cotangent must be like the value: got f64[2] where f64[3]");
    call2(ct_jvp(f, NULL), x, ct_pair(x, x));
    expect_error(CT_ERROR_ARGUMENT, "got a tuple of 2 where f64[2] is expected");
}

BODY(misfit) { return total(ct_square(ct_sub(curve(in, user), VECTOR(CT_F64, 0, 0, 9)))); }

/* There it is twice the Jacobian's transpose times the Jacobian. */
TEST(a_hessian_at_an_exactly_zero_residual) {
    ct_tensor x = VECTOR(CT_F64, 0, 3);
    EXPECT(ct_call1(ct_hessian(FUNCTION(1, misfit), NULL), x), 20, 0, 0, 72);
    EXPECT(call2(ct_hvp(FUNCTION(1, misfit), NULL), x, VECTOR(CT_F64, 1, 2)), 20, 144);
    EXPECT(
        ct_at(call2(ct_jvp(ct_grad(FUNCTION(1, misfit), NULL), NULL), x, VECTOR(CT_F64, 1, 2)), 1),
        20, 144);
}

BODY(is_small) { return ct_less(total(in[0]), number(50)); }
BODY(times) { return ct_mul(in[0], in[1]); }
/* At (2, 3) it stops at the fourth power. */
BODY(grow) { return ct_while(FUNCTION(1, is_small), BIND(FUNCTION(2, times), in[0]), in[0], NULL); }
BODY(tangent_sum) { return total(ct_at(call2(ct_jvp(FUNCTION(1, grow), NULL), in[0], in[0]), 1)); }
BODY(jacobian_norm) {
    return total(ct_square(ct_call1(ct_jacobian(FUNCTION(1, grow), NULL), in[0])));
}

TEST(transforms_nest_through_a_loop) {
    ct_tensor x = VECTOR(CT_F64, 2, 3);
    EXPECT(ct_at(call2(ct_jvp(FUNCTION(1, grow), NULL), x, VECTOR(CT_F64, 1, 1)), 1), 32, 108);
    EXPECT(ct_call1(ct_jacobian(FUNCTION(1, grow), NULL), x), 32, 0, 0, 108);
    EXPECT(ct_call1(ct_grad(FUNCTION(1, tangent_sum), NULL), x), 128, 432);
    EXPECT(ct_call1(ct_hessian(FUNCTION(1, tangent_sum), NULL), x), 192, 0, 0, 432);
    EXPECT(ct_call1(ct_grad(FUNCTION(1, jacobian_norm), NULL), x), 96 * 32, 96 * 243);
    EXPECT(ct_call1(ct_hessian(FUNCTION(1, jacobian_norm), NULL), x), 480 * 16, 0, 0, 480 * 81);
}

static ct_value settings(ct_value weight, ct_value rest) {
    return ct_dict(cx, (const char *[]){"weight", "rest"}, VALUES(weight, rest));
}

BODY(with_aux) {
    ct_tensor y = ct_mul(ct_get(in[0], "weight"), ct_at(ct_get(in[0], "rest"), 0));
    return ct_pair(y, settings(ct_square(y), CT_NONE));
}

TEST(dictionaries_and_lists_keep_their_structure_and_aux_comes_along) {
    ct_grad_options o = CT_GRAD_DEFAULTS;
    o.aux = true;
    ct_value x = settings(number(2), ct_list(cx, VALUES(number(3), integer(1))));
    ct_value result = ct_call1(ct_value_and_grad(FUNCTION(1, with_aux), &o), x),
             gradient = ct_at(result, 1);
    EXPECT(ct_at(ct_at(result, 0), 0), 6);
    EXPECT(ct_get(ct_at(ct_at(result, 0), 1), "weight"), 36);
    assert_string_equal(ct_dict_key(gradient, 0), "rest");
    assert_int_equal(ct_kind_of(ct_get(gradient, "rest")), CT_KIND_LIST);
    EXPECT(ct_get(gradient, "weight"), 3);
    EXPECT(ct_at(ct_get(gradient, "rest"), 0), 2);
    EXPECT(ct_get(ct_at(ct_call1(ct_grad(FUNCTION(1, with_aux), &o), x), 1), "weight"), 36);
    EXPECT(ct_at(call2(ct_jvp(FUNCTION(1, with_aux), &o), x, settings(number(1), CT_NONE)), 1), 3);

    ct_get(x, "bias");
    expect_error(CT_ERROR_INDEX, "no key \"bias\"");
    ct_dict_key(x, 9);
    expect_error(CT_ERROR_INDEX, "dict_key: the dictionary has no key number 9");
    ct_dict(cx, (const char *[]){"a", "a"}, VALUES(x, x));
    expect_error(CT_ERROR_ARGUMENT, "the key \"a\" is there twice");
}

BODY(counted_square) {
    ++*(int *)user;
    return ct_square(in[0]);
}

TEST(derivatives_are_cached_until_the_caches_are_cleared) {
    int traces = 0;
    ct_function slope = ct_grad(function_of(1, counted_square, &traces), NULL);
    for (int i = 0; i < 3; i++) EXPECT(ct_call1(slope, number(i)), 2 * i);
    assert_int_equal(traces, 1);
    long blocks = memory.live;
    ct_clear_caches(cx);
    assert_true(memory.live < blocks);
    EXPECT(ct_call1(slope, number(4)), 8);
    assert_int_equal(traces, 2);
}

BODY(itself) { return in[0]; }
BODY(unit) { return ct_sign(in[0]); }
/* Clips the cotangent to 1, by a branch. */
BODY(clipping_rule) {
    return TUPLE(
        ct_if(ct_greater(ct_abs(in[2]), number(1)), FUNCTION(1, unit), FUNCTION(1, itself), in[2]));
}
BODY(clipped_square) {
    return ct_square(
        ct_call1(ct_custom_gradient(FUNCTION(1, itself), FUNCTION(3, clipping_rule)), in[0]));
}

TEST(a_rule_may_branch_on_a_value) {
    ct_function slope = ct_grad(FUNCTION(1, clipped_square), NULL);
    EXPECT(ct_call1(slope, number(0.25)), 0.5);
    EXPECT(ct_call1(slope, number(-4)), -1);
    EXPECT(ct_call1(FUNCTION(1, clipped_square), number(-4)), 16);
}

BODY(host_exp) { return number(exp(ct_item(in[0]))); }
BODY(exp_rule) { return TUPLE(ct_mul(in[2], ct_call1(*(ct_function *)user, ct_at(in[0], 0)))); }

static ct_function opaque_exp(void) {
    ct_function_options named = CT_FUNCTION_DEFAULTS;
    named.name = "libm's exp";
    ct_host_options pure = {sizeof pure, true};
    return ct_host(ct_function_new(cx, 1, host_exp, NULL, &named), FUNCTION(1, itself), &pure);
}

TEST(an_operator_of_ones_own_has_derivatives_of_any_order) {
    ct_function f = ct_custom_gradient(opaque_exp(), function_of(3, exp_rule, &f));
    for (int order = 0; order < 4; order++)
        EXPECT(ct_call1(derivative(f, order), number(1)), exp(1));
    EXPECT(ct_at(call2(ct_jvp(f, NULL), number(1), number(2)), 1), 2 * exp(1));
}

/* The state is (x, a record of exp x that nothing depends on). */
BODY(recording_step) {
    return ct_pair(ct_scale(ct_at(in[0], 0), 2), ct_call1(opaque_exp(), ct_at(in[0], 0)));
}
BODY(below_ten) { return ct_less(ct_at(in[0], 0), number(10)); }
BODY(recorded) {
    ct_value last = ct_while(FUNCTION(1, below_ten), ct_jit(FUNCTION(1, recording_step)),
                             ct_pair(in[0], in[0]), NULL);
    return ct_add(ct_at(last, *(size_t *)user), ct_call1(opaque_exp(), ct_stop_gradient(in[0])));
}

TEST(a_missing_rule_is_an_error_only_where_a_gradient_flows) {
    size_t used = 0;
    EXPECT(ct_call1(ct_grad(function_of(1, recorded, &used), NULL), number(1)), 16);
    used = 1;
    ct_call1(ct_grad(function_of(1, recorded, &used), NULL), number(1));
    expect_error(CT_ERROR_UNSUPPORTED, "flows through libm's exp, which has no rule");
}

BODY(uses_capture) { return ct_mul(in[0], *(ct_tensor *)user); }
BODY(hides_capture) {
    ct_tensor captured = in[0];
    return ct_call1(
        ct_custom_gradient(function_of(1, uses_capture, &captured), FUNCTION(3, clipping_rule)),
        number(2));
}
BODY(wrong_rule) { return TUPLE(VECTOR(CT_F64, 1, 2)); }

TEST(a_rule_never_cuts_a_gradient_silently) {
    ct_call1(ct_grad(FUNCTION(1, hides_capture), NULL), number(1));
    expect_error(CT_ERROR_UNSUPPORTED, "cannot give the gradient of a value that it captures");
    ct_call1(ct_grad(ct_custom_gradient(FUNCTION(1, itself), FUNCTION(3, wrong_rule)), NULL),
             number(1));
    expect_error(CT_ERROR_ARGUMENT, "got f64[2] where f64[] is expected");
}

BODY(square_residual) { return ct_sub(ct_square(in[0]), in[1]); }
/* A solver that is handed the answer, and so takes no step. */
BODY(keep_guess) { return in[0]; }
BODY(root_from_answer) {
    return call2(ct_implicit_root(FUNCTION(2, square_residual), FUNCTION(2, keep_guess)), number(2),
                 in[0]);
}

TEST(a_root_from_a_converged_guess_has_the_right_derivatives) {
    const double root_at_four[] = {2, 1.0 / 4, -1.0 / 32, 3.0 / 256};
    for (int order = 0; order < 4; order++)
        EXPECT_NEAR(ct_call1(derivative(FUNCTION(1, root_from_answer), order), number(4)), 1e-15,
                    root_at_four[order]);
}

/* (w, x, b) */
BODY(contraction) { return ct_tanh(ct_add(ct_matmul(in[0], in[1]), in[2])); }
/* (map, b, x, nothing) */
BODY(iterate_once) { return ct_pair(call2(in[0], in[2], in[1]), CT_NONE); }
/* (map, guess, b) */
BODY(iterate) {
    ct_scan_options o = {sizeof o, 100, false};
    return ct_at(ct_scan(BIND(FUNCTION(4, iterate_once), in[0], in[2]), in[1], CT_NONE, &o), 0);
}

BODY(equilibrium) {
    ct_function step = BIND(FUNCTION(3, contraction), in[0]);
    return total(call2(ct_implicit_fixed_point(step, BIND(FUNCTION(3, iterate), step)),
                       ct_zeros_like(in[1]), in[1]));
}

TEST(a_fixed_point_has_derivatives_for_its_parameters_and_what_its_map_holds) {
    uint64_t seed = 1;
    ct_value args[] = {random_tensor(cx, &seed, CT_F64, CT_DIMS(3, 3), -0.3, 0.3),
                       random_tensor(cx, &seed, CT_F64, CT_DIMS(3), -1, 1)};
    expect_derivatives(FUNCTION(2, equilibrium), args, 2, "a fixed point");
}

BODY(residual_with_capture) { return ct_sub(ct_square(in[0]), *(ct_tensor *)user); }
BODY(root_of_capture) {
    ct_tensor captured = in[0];
    return call2(
        ct_implicit_root(function_of(2, residual_with_capture, &captured), FUNCTION(2, keep_guess)),
        number(2), CT_NONE);
}

TEST(a_root_refuses_to_lose_the_gradient_of_a_capture) {
    ct_call1(ct_grad(FUNCTION(1, root_of_capture), NULL), number(4));
    expect_error(CT_ERROR_UNSUPPORTED, "the root has a rule of its own");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(vjp_jvp_and_jacobian_agree_with_the_formula),
        CASE(a_hessian_at_an_exactly_zero_residual),
        CASE(transforms_nest_through_a_loop),
        CASE(dictionaries_and_lists_keep_their_structure_and_aux_comes_along),
        CASE(derivatives_are_cached_until_the_caches_are_cleared),
        CASE(a_rule_may_branch_on_a_value),
        CASE(an_operator_of_ones_own_has_derivatives_of_any_order),
        CASE(a_missing_rule_is_an_error_only_where_a_gradient_flows),
        CASE(a_rule_never_cuts_a_gradient_silently),
        CASE(a_root_from_a_converged_guess_has_the_right_derivatives),
        CASE(a_fixed_point_has_derivatives_for_its_parameters_and_what_its_map_holds),
        CASE(a_root_refuses_to_lose_the_gradient_of_a_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
