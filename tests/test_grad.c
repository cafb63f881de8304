/* ct_grad: what it differentiates with respect to, how it nests, and the rules at awkward points.
 */
#include "support/unary.h"

static ct_tensor cube(ct_tensor x) { return ct_mul(x, ct_mul(x, x)); }
static ct_tensor sin_squared(ct_tensor x) { return ct_square(ct_sin(x)); }

TEST(gradients_nest_to_any_order) {
    const double expected[] = {8, 12, 12, 6, 0, 0};
    ct_function f = summed(cube);
    for (size_t order = 0; order < COUNT_OF(expected); order++, f = ct_grad(f, NULL))
        EXPECT(ct_call1(order % 2 ? ct_jit(f) : f, number(2)), expected[order]);
}

TEST(a_zero_cotangent_does_not_cut_a_second_derivative) {
    EXPECT(ct_call1(ct_grad(ct_grad(summed(sin_squared), NULL), NULL), number(0)), 2);
}

static ct_value plus(const ct_value *args, void *user) {
    (void)user;
    return ct_add(args[0], args[1]);
}

/* x times the derivative of x + y in y, at y = x. Confusing the two levels would give 2x. */
static ct_tensor nested(ct_tensor x) {
    return ct_mul(x, ct_call1(ct_grad(ct_bind(function_of(2, plus, NULL), &x, 1), NULL), x));
}

TEST(nested_gradients_are_not_confused) { EXPECT(gradient(nested, number(3)), 1); }

static ct_tensor guarded_log(ct_tensor x) {
    return ct_where(ct_greater(x, number(1)), ct_log(x), ct_scale(x, 3));
}
static ct_tensor to_the_zero(ct_tensor x) { return ct_pow(x, number(0)); }
static ct_tensor zero_to_the(ct_tensor x) { return ct_pow(number(0), x); }
static ct_tensor root_of_relu(ct_tensor x) { return ct_sqrt(ct_relu(x)); }
static ct_tensor root_of_abs(ct_tensor x) { return ct_sqrt(ct_abs(x)); }

TEST(no_nan_where_the_derivative_is_finite) {
    EXPECT(gradient(guarded_log, VECTOR(CT_F64, 0, 2, -1)), 3, 0.5, 3);
    EXPECT(ct_call1(ct_grad(ct_grad(summed(guarded_log), NULL), NULL), number(0)), 0);
    EXPECT(gradient(to_the_zero, VECTOR(CT_F64, 0, 2)), 0, 0);
    EXPECT(gradient(zero_to_the, VECTOR(CT_F64, 0, 2)), 0, 0);
    EXPECT(gradient(root_of_relu, VECTOR(CT_F64, -1, 0, 4)), 0, 0, 0.25);
    EXPECT(gradient(root_of_abs, VECTOR(CT_F64, -4, 0)), -0.25, 0);
}

static ct_tensor largest(ct_tensor x) { return ct_max(x, CT_ALL_AXES, false); }
static ct_tensor at_least_one(ct_tensor x) { return ct_maximum(x, number(1)); }
static ct_tensor at_most_one(ct_tensor x) { return ct_minimum(number(1), x); }
static ct_tensor pooled(ct_tensor x) {
    return ct_max_pool(ct_reshape(x, CT_DIMS(1, 3, 1)), CT_DIMS(3), NULL);
}

TEST(ties_share_the_gradient_except_in_pooling) {
    EXPECT(gradient(largest, VECTOR(CT_F64, 4, 4, 1)), 0.5, 0.5, 0);
    EXPECT(gradient(at_least_one, VECTOR(CT_F64, 0, 1, 2)), 0, 0.5, 1);
    EXPECT(gradient(at_most_one, VECTOR(CT_F64, 0, 1, 2)), 1, 0.5, 0);
    EXPECT(gradient(pooled, VECTOR(CT_F64, 1, 4, 4)), 0, 1, 0);
}

static ct_tensor half_frozen(ct_tensor x) { return ct_mul(x, ct_stop_gradient(x)); }
static ct_tensor taken_twice(ct_tensor x) {
    return ct_mul(ct_take(x, VECTOR(CT_I64, 1, 1), 0), VECTOR(CT_F64, 2, 5));
}
static ct_tensor over_no_rows(ct_tensor x) {
    return ct_mul(ct_full(cx, CT_F64, CT_DIMS(0, 2), 1), x);
}
static ct_tensor through_f32(ct_tensor x) { return ct_square(ct_cast(x, CT_F32)); }

TEST(gradients_stop_accumulate_and_keep_their_type) {
    EXPECT(gradient(half_frozen, number(3)), 3);
    EXPECT(gradient(taken_twice, VECTOR(CT_F64, 1, 2, 3)), 0, 7, 0);
    EXPECT(gradient(over_no_rows, VECTOR(CT_F64, 1, 2)), 0, 0);
    expect_type(gradient(through_f32, number(3)), "f64[]");
}

static ct_tensor tenth(ct_tensor x) { return ct_mean(ct_scale(x, 0.1), CT_ALL_AXES, false); }

TEST(nothing_in_f64_passes_through_f32) {
    EXPECT_NEAR(gradient(tenth, VECTOR(CT_F64, 1, 1, 1)), 1e-17, 0.1 / 3, 0.1 / 3, 0.1 / 3);
}

/* (a, (b, count, unused, nothing)) -> a * b * count */
static ct_value structured(const ct_value *args, void *user) {
    (void)user;
    return ct_mul(ct_mul(args[0], ct_at(args[1], 0)), ct_cast(ct_at(args[1], 1), CT_F64));
}

TEST(a_gradient_has_the_structure_of_its_argument) {
    ct_value items[] = {ct_variable_new("b", number(3)), ct_scalar(cx, CT_I32, 5),
                        VECTOR(CT_F32, 1, 2), CT_NONE};
    ct_value a = number(2), rest = ct_tuple(cx, items, 4);
    ct_function f = function_of(2, structured, NULL);
    ct_value both = call2(ct_value_and_grad(f, NULL), a, rest);
    EXPECT(ct_at(both, 0), 30);
    EXPECT(ct_at(both, 1), 15);

    ct_value g = call2(grad_wrt(f, 1), a, rest);
    EXPECT(ct_at(g, 0), 10);
    expect_close(ct_at(g, 1), ct_scalar(cx, CT_I32, 0), 0, "an integer");
    expect_close(ct_at(g, 2), VECTOR(CT_F32, 0, 0), 0, "an unused leaf");
    assert_int_equal(ct_kind_of(ct_at(g, 3)), CT_KIND_NONE);
    EXPECT(ct_at(ct_at(call2(grad_wrt(f, CT_WRT_ARGUMENTS), a, rest), 1), 0), 10);
}

static ct_value uses_variables(const ct_value *args, void *user) {
    (void)args;
    const ct_variable *v = user;
    ct_tensor second = ct_read(v[1]);
    return ct_mul(ct_mul(second, v[0]), ct_mul(v[2], v[1]));
}

TEST(parameters_are_found_once_each_in_order) {
    ct_variable v[] = {ct_parameter_new("a", number(2)), ct_parameter_new("b", number(3)),
                       ct_variable_new("not trained", number(5)),
                       ct_parameter_new("not read", number(7))};
    ct_value pairs =
        ct_call(grad_wrt(function_of(0, uses_variables, v), CT_WRT_PARAMETERS), NULL, 0);
    assert_int_equal(ct_length(pairs), 2);
    assert_true(ct_same(ct_at(ct_at(pairs, 0), 0), v[1]));
    EXPECT(ct_at(ct_at(pairs, 0), 1), 60);
    assert_true(ct_same(ct_at(ct_at(pairs, 1), 0), v[0]));
    EXPECT(ct_at(ct_at(pairs, 1), 1), 45);
}

/* (x, v): v is multiplied by x twice, and then cleared. The result is v x^2. */
static ct_value accumulates(const ct_value *args, void *user) {
    (void)user;
    for (int i = 0; i < 2; i++) ct_assign(args[1], ct_mul(args[1], args[0]));
    ct_tensor result = ct_read(args[1]);
    ct_assign(args[1], number(0));
    return result;
}

TEST(a_gradient_flows_through_assignments_which_happen_once) {
    ct_variable v = ct_variable_new("v", number(5));
    ct_value g = call2(grad_wrt(function_of(2, accumulates, NULL), CT_WRT_ARGUMENTS), number(3), v);
    EXPECT(ct_at(g, 0), 30);
    EXPECT(ct_at(g, 1), 9);
    EXPECT(v, 0);
    ct_assign(v, number(5));
    EXPECT(call2(ct_grad(ct_grad(function_of(2, accumulates, NULL), NULL), NULL), number(3), v),
           10);
}

static ct_tensor diamonds(ct_tensor x) {
    for (int i = 0; i < 2000; i++) x = ct_scale(ct_add(x, ct_abs(x)), 0.5);
    return x;
}

TEST(shared_values_are_differentiated_once) { EXPECT(gradient(diamonds, number(1)), 1); }

static ct_value itself(const ct_value *args, void *user) {
    (void)user;
    return args[0];
}

TEST(only_one_float_has_a_gradient) {
    ct_function f = ct_grad(function_of(1, itself, NULL), NULL);
    ct_call1(f, VECTOR(CT_F32, 1, 2));
    expect_error(CT_ERROR_ARGUMENT, "must return one float, such as a sum, but gives f32[2]");
    ct_call1(f, ct_tuple(cx, NULL, 0));
    expect_error(CT_ERROR_ARGUMENT, "but gives a tuple");
    grad_wrt(f, 1);
    expect_error(CT_ERROR_ARGUMENT, "has no argument 1");
    EXPECT(ct_call1(f, ct_variable_new("v", VECTOR(CT_F32, 7))), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(gradients_nest_to_any_order),
        CASE(a_zero_cotangent_does_not_cut_a_second_derivative),
        CASE(nested_gradients_are_not_confused),
        CASE(no_nan_where_the_derivative_is_finite),
        CASE(ties_share_the_gradient_except_in_pooling),
        CASE(gradients_stop_accumulate_and_keep_their_type),
        CASE(nothing_in_f64_passes_through_f32),
        CASE(a_gradient_has_the_structure_of_its_argument),
        CASE(parameters_are_found_once_each_in_order),
        CASE(a_gradient_flows_through_assignments_which_happen_once),
        CASE(shared_values_are_differentiated_once),
        CASE(only_one_float_has_a_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
