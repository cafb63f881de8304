#include "support/support.h"

static ct_tensor element(ct_tensor x, int64_t i) { return ct_slice(x, 0, i, i + 1); }

static ct_value rosenbrock(const ct_value *p, void *user) {
    (void)user;
    ct_tensor x = element(*p, 0), y = element(*p, 1);
    return total(ct_add(ct_square(ct_sub(ct_scalar_like(x, 1), x)),
                        ct_scale(ct_square(ct_sub(y, ct_square(x))), 100)));
}

static ct_function lbfgs_on(ct_function loss, int64_t iterations) {
    ct_lbfgs_options o = {sizeof o, .history = 3, .iterations = iterations};
    return ct_lbfgs(loss, &o);
}

TEST(it_follows_pytorch_and_solves_rosenbrock) {
    ct_variable p = ct_parameter_new("p", VECTOR(CT_F64, -1.2, 1));
    ct_function step = lbfgs_on(function_of(1, rosenbrock, NULL), 4);
    EXPECT_NEAR(ct_call1(step, p), 1e-14, 24.2);
    ct_call1(step, p);
    EXPECT_NEAR(p, 1e-9, -0.8486792379609059, 0.6713056287187695);
    ct_call1(step, p);
    EXPECT_NEAR(p, 1e-9, -0.357461407885078, 0.0967352233340206);
    for (int i = 0; i < 10; i++) ct_call1(step, p);
    EXPECT_NEAR(p, 1e-10, 1, 1);
}

/* (layer, x, y) */
static ct_value squares(const ct_value *args, void *user) {
    (void)user;
    return ct_squared_error(ct_call1(args[0], args[1]), args[2], NULL);
}

TEST(it_solves_least_squares_in_f32_and_leaves_frozen_parameters) {
    ct_function line = ct_linear_layer("line", ct_key(cx, 0), 1, 1, NULL);
    ct_value args[] = {line, tensor_of(CT_F32, CT_DIMS(4, 1), NUMBERS(0, 1, 2, 3)),
                       tensor_of(CT_F32, CT_DIMS(4, 1), NUMBERS(1, 3, 4, 8))};
    ct_variable weight = ct_at(ct_bound(line), 0), bias = ct_at(ct_bound(line), 1);
    ct_function step = ct_lbfgs(function_of(3, squares, NULL), NULL);
    ct_call(step, args, 3);
    EXPECT_NEAR(weight, 1e-3, 2.2);
    EXPECT_NEAR(bias, 1e-3, 0.7);
    ct_assign(bias, VECTOR(CT_F32, 0));
    ct_freeze(line, "*.bias");
    ct_call(step, args, 3);
    EXPECT_NEAR(weight, 1e-3, 2.5);
    EXPECT(bias, 0);
}

/* 100 x - log x, which is NaN below 0 and least at 0.01. */
static ct_value barrier(const ct_value *x, void *user) {
    (void)user;
    return total(ct_sub(ct_scale(*x, 100), ct_log(*x)));
}

TEST(it_backs_away_from_nan) {
    ct_variable x = ct_parameter_new("x", VECTOR(CT_F64, 0.3));
    ct_function step = lbfgs_on(function_of(1, barrier, NULL), 30);
    ct_call1(step, x);
    EXPECT_NEAR(x, 1e-9, 0.01);
    ct_assign(x, VECTOR(CT_F64, -1));
    EXPECT(ct_call1(step, x), NAN);
    EXPECT(x, -1);
}

/* (x - 5)^2, but an index out of range once x reaches 2. */
static ct_value fails_on_the_way(const ct_value *x, void *user) {
    (void)user;
    ct_tensor five = ct_take(VECTOR(CT_F64, 5, 5), ct_cast(*x, CT_I64), 0);
    return total(ct_square(ct_sub(*x, five)));
}

TEST(a_step_that_fails_changes_nothing) {
    ct_variable x = ct_parameter_new("x", VECTOR(CT_F64, 0.5));
    ct_function step = ct_lbfgs(function_of(1, fails_on_the_way, NULL), NULL);
    ct_compile(step, &x, 1);
    ct_value before = ct_snapshot(step);
    ct_call1(step, x);
    expect_error(CT_ERROR_INDEX, "out of range");
    expect_close(ct_snapshot(step), before, 0, "the state");
}

TEST(mistakes_are_named) {
    lbfgs_on(function_of(1, barrier, NULL), 0);
    expect_error(CT_ERROR_ARGUMENT, "lbfgs: iterations is 0");
    ct_lbfgs(VECTOR(CT_F64, 1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "lbfgs: it takes a loss function");
    ct_call1(ct_lbfgs(function_of(1, barrier, NULL), NULL), VECTOR(CT_F64, 1));
    expect_error(CT_ERROR_ARGUMENT, "lbfgs: the loss reads no parameters");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(it_follows_pytorch_and_solves_rosenbrock),
        CASE(it_solves_least_squares_in_f32_and_leaves_frozen_parameters),
        CASE(it_backs_away_from_nan),
        CASE(a_step_that_fails_changes_nothing),
        CASE(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
