/* Dense linear algebra. The figures are PyTorch's. */
#include "support/ramp.h"

#define MATRIX(n, ...) tensor_of(CT_F64, CT_DIMS(n, n), NUMBERS(__VA_ARGS__))

static ct_tensor transposed(ct_tensor x) { return ct_swap_axes(x, -1, -2); }

TEST(solutions_and_determinants_match_pytorch) {
    ct_tensor a = tensor_of(CT_F64, CT_DIMS(2, 3, 3),
                            NUMBERS(0, 2, 1, 4, 1, -1, 2, -3, 5, 1, 2, 0, 3, 1, 4, 0, 5, 2));
    ct_tensor ok;
    EXPECT_FIGURES(ct_solve(a, RAMP(3, 2), &ok), "[2,3,2]", 0.206896551724, -0.655172413793,
                   -2.27586206897, 2.20689655172, -0.448275862069, 0.586206896552, -4.46666666667,
                   4.2, -0.266666666667, 0.4, 3.16666666667, -3.5);
    expect_type(ok, "bool[2]");
    EXPECT(ok, 1, 1);
    expect_type(ct_solve(a, RAMP(3), NULL), "f64[2,3]");
    expect_type(ct_solve(a, RAMP(4, 1, 3, 5), NULL), "f64[4,2,3,5]");
    EXPECT_FIGURES(ct_inverse(a, NULL), "[2,3,3]", -0.0344827586207, 0.224137931034, 0.051724137931,
                   0.379310344828, 0.0344827586207, -0.0689655172414, 0.241379310345,
                   -0.0689655172414, 0.137931034483, 0.6, 0.133333333333, -0.266666666667, 0.2,
                   -0.0666666666667, 0.133333333333, -0.5, 0.166666666667, 0.166666666667);
    EXPECT_FIGURES(ct_at(ct_log_det(a, NULL), 0), "[2]", -1, -1);
    EXPECT_FIGURES(ct_at(ct_log_det(a, NULL), 1), "[2]", 4.06044301055, 3.40119738166);
    EXPECT_FIGURES(ct_det(a), "[2]", -58, -30);
    EXPECT_FIGURES(ct_det(MATRIX(2, 0, -2, 3, 1)), "[]", 6);
    EXPECT_FIGURES(ct_det(RAMP(0, 0)), "[]", 1);
}

static ct_tensor lopsided(void) { return MATRIX(3, 2, 7, -1, 1, 4, 3, -2, 1, 5); }

TEST(every_kind_of_triangle_matches_pytorch) {
    ct_tensor x[8];
    for (int i = 0; i < 8; i++)
        x[i] = ct_solve_triangular(
            lopsided(), RAMP(3), NULL,
            &(ct_triangle_options){sizeof(ct_triangle_options), i & 1, i & 2, i & 4});
    EXPECT_FIGURES(ct_concat(x, 8, 0), "[24]", -2.5, 1.875, -1.575, -7.5, 1.4, -0.2, -3.35, 1.3,
                   -0.2, -2.5, 5.625, -4.075, -5, 10, -21, -62, 8, -1, -13, 6, -1, -5, 40, -126);
    /* What is not read, or not yet, spoils nothing. */
    EXPECT(ct_solve_triangular(MATRIX(2, 2, NAN, 1, 1), VECTOR(CT_F64, 4, NAN), NULL, NULL), 2,
           NAN);
}

static ct_value weighted_cholesky(const ct_value *args, void *user) {
    (void)user;
    return total(ct_mul(ct_cholesky(args[0], NULL), RAMP(3, 3)));
}

TEST(cholesky_reads_the_lower_triangle) {
    EXPECT_FIGURES(ct_cholesky(lopsided(), NULL), "[3,3]", 1.41421356237, 0, 0, 0.707106781187,
                   1.87082869339, 0, -1.41421356237, 1.06904496765, 1.36277028774);
    EXPECT_FIGURES(ct_call1(grad_wrt(function_of(1, weighted_cholesky, NULL), 0), lopsided()),
                   "[3,3]", -1.16506494587, 0, 0, 0.166441867179, 0.845227352245, 0, 1.28862494777,
                   1.71877600061, 0.366899692853);
    EXPECT(ct_cholesky(MATRIX(2, 4, NAN, 2, 10), NULL), 2, 0, 1, 3);
}

TEST(a_larger_system_is_solved_in_every_type) {
    /* Halves, which every type here holds exactly. */
    uint64_t seed = 3;
    ct_tensor a = ct_cast(random_tensor(cx, &seed, CT_F64, CT_DIMS(40, 40), -1, 1), CT_F16);
    ct_tensor b = ct_cast(random_tensor(cx, &seed, CT_F64, CT_DIMS(40, 3), -1, 1), CT_F16);
    ct_tensor x = ct_solve(ct_cast(a, CT_F64), ct_cast(b, CT_F64), NULL);
    expect_close(ct_matmul(ct_cast(a, CT_F64), x), ct_cast(b, CT_F64), 1e-12, "the residual");
    expect_close(ct_solve(ct_cast(a, CT_F32), ct_cast(b, CT_F32), NULL), ct_cast(x, CT_F32), 1e-3,
                 "f32");
    expect_close(ct_solve(a, b, NULL), ct_cast(x, CT_F16), 2e-3, "f16");
}

/* ---- Bad matrices ---- */

static bool is_good(ct_tensor a) {
    ct_tensor ok;
    ct_inverse(a, &ok);
    return ct_item(ok) == 1;
}

TEST(singular_means_cancellation_and_not_a_small_scale) {
    assert_false(is_good(MATRIX(3, 1, 2, 3, 4, 5, 6, 7, 8, 9)));
    assert_false(is_good(ct_cast(MATRIX(3, .1, .2, .3, .4, .5, .6, .7, .8, .9), CT_F32)));
    assert_false(is_good(MATRIX(2, INFINITY, 0, 0, 1)));
    assert_false(is_good(MATRIX(2, 1, NAN, 0, 1)));
    assert_true(is_good(MATRIX(2, 1e100, 1, 1e-100, 2e-200)));
    assert_true(is_good(MATRIX(2, 1, 1, 1, 1 + 1e-13)));
}

TEST(with_no_status_a_bad_matrix_gives_nans) {
    ct_tensor a = tensor_of(CT_F64, CT_DIMS(3, 1, 1), NUMBERS(0, 4, NAN)), b = VECTOR(CT_F64, 2);
    EXPECT(ct_solve(a, b, NULL), NAN, 0.5, NAN);
    EXPECT(ct_solve_triangular(a, b, NULL, NULL), NAN, 0.5, NAN);
    EXPECT(ct_inverse(a, NULL), NAN, 0.25, NAN);
    EXPECT(ct_cholesky(a, NULL), NAN, 2, NAN);
    EXPECT(ct_cholesky(MATRIX(2, 1, 2, 2, 1), NULL), NAN, NAN, NAN, NAN);
    EXPECT(ct_at(ct_log_det(a, NULL), 0), 0, 1, NAN);
    EXPECT_NEAR(ct_at(ct_log_det(a, NULL), 1), 1e-15, -INFINITY, log(4), NAN);
    EXPECT_NEAR(ct_det(a), 1e-15, 0, 4, NAN);
}

static ct_value summed_det(const ct_value *a, void *user) {
    (void)user;
    return total(ct_det(*a));
}

TEST(the_gradient_of_a_determinant_is_the_cofactors_whatever_the_rank) {
    ct_function f = function_of(1, summed_det, NULL), gradient = ct_grad(f, NULL);
    EXPECT(ct_call1(gradient, MATRIX(1, 0)), 1);
    EXPECT(ct_call1(gradient, MATRIX(2, 1, 2, 3, 6)), 6, -3, -2, 1);
    EXPECT_NEAR(ct_call1(gradient, MATRIX(3, 1, 2, 3, 4, 5, 6, 7, 8, 9)), 1e-14, -3, 6, -3, 6, -12,
                6, -3, 6, -3);
    /* All of its pivots are 0, though its rank is 2. */
    EXPECT(ct_call1(gradient, MATRIX(3, 0, 2, 0, 0, 0, 3, 0, 0, 0)), 0, 0, 0, 0, 0, 0, 6, 0, 0);
    EXPECT(ct_call1(gradient, MATRIX(3, 1, 2, 3, 2, 4, 6, 4, 8, 12)), 0, 0, 0, 0, 0, 0, 0, 0, 0);
    EXPECT(ct_call1(gradient, MATRIX(2, 1, NAN, 0, 1)), NAN, NAN, NAN, NAN);
    ct_tensor underflows = ct_cast(MATRIX(2, 0x1p-100, 0, 0, 0x1p-100), CT_F32);
    EXPECT(ct_call1(gradient, underflows), 0x1p-100, 0, 0, 0x1p-100);

    ct_value args[] = {MATRIX(2, 1, 2, 3, 6), MATRIX(2, 1, 1, 1, 1)};
    EXPECT(ct_call(ct_hvp(f, NULL), args, 2), NAN, NAN, NAN, NAN);
}

typedef ct_tensor (*method)(ct_tensor a, ct_tensor *status);

static ct_tensor solve(ct_tensor a, ct_tensor *status) { return ct_solve(a, RAMP(2, 2), status); }

static ct_tensor solve_triangular(ct_tensor a, ct_tensor *status) {
    return ct_solve_triangular(a, RAMP(2, 2), status, NULL);
}

static ct_tensor log_det(ct_tensor a, ct_tensor *status) {
    return ct_mul(ct_reshape(ct_at(ct_log_det(a, status), 1), CT_DIMS(-1, 1, 1)), RAMP(2, 2));
}

static method methods[] = {solve, solve_triangular, log_det, ct_inverse, ct_cholesky};

/* (a, weights) -> a loss for each matrix. The product would carry any NaN to the weights' gradient.
 */
static ct_tensor losses(const ct_value *args, method m, ct_tensor *status) {
    return ct_sum(ct_sin(ct_matmul(m(args[0], status), args[1])), CT_DIMS(1, 2), false);
}

static ct_value unguarded(const ct_value *args, void *user) {
    return total(losses(args, *(method *)user, NULL));
}

static ct_value guarded(const ct_value *args, void *user) {
    ct_tensor ok, loss = losses(args, *(method *)user, &ok);
    return total(ct_where(ok, loss, total(args[1])));
}

static ct_value gradient_norm(const ct_value *args, void *user) {
    return total(ct_square(ct_call(*(ct_function *)user, args, 2)));
}

TEST(a_fallback_chosen_by_the_status_has_the_right_gradient) {
    ct_tensor a =
        tensor_of(CT_F64, CT_DIMS(3, 2, 2), NUMBERS(1, 0, 2, 0, 3, 1, 1, 2, 1, 0, NAN, 1));
    ct_tensor good = ct_slice(a, 0, 1, 2), w = RAMP(2, 3);
    for (method *m = methods; m < methods + COUNT_OF(methods); m++) {
        ct_tensor ok, result = (*m)(a, &ok);
        EXPECT(ok, 0, 1, 0);
        expect_close(ct_slice(result, 0, 2, 3), (*m)(ct_unsqueeze(MATRIX(2, 1, 0, 0, 1), 0), NULL),
                     0, "as the identity");

        ct_function f = function_of(2, guarded, m), plain = function_of(2, unguarded, m);
        ct_function df = grad_wrt(f, 0), dplain = grad_wrt(plain, 0);
        expect_close(call2(df, a, w), ct_pad(call2(dplain, good, w), 0, 1, 1), 1e-13, "for a");
        expect_close(call2(grad_wrt(f, 1), a, w),
                     ct_add(call2(grad_wrt(plain, 1), good, w), ct_scalar_like(w, 2)), 1e-13,
                     "for the weights");
        expect_close(
            call2(grad_wrt(function_of(2, gradient_norm, &df), 0), a, w),
            ct_pad(call2(grad_wrt(function_of(2, gradient_norm, &dplain), 0), good, w), 0, 1, 1),
            1e-12, "second order");

        /* With no status, the bad matrices show in their own gradients only. */
        EXPECT(ct_is_nan(ct_sum(call2(dplain, a, w), CT_DIMS(1, 2), false)), 1, 0, 1);
    }
}

static ct_value first_of(const ct_value *args, void *user) {
    (void)user;
    return ct_at(args[0], 0);
}

static ct_value with_jitter(const ct_value *args, void *user) {
    (void)user;
    return ct_cholesky(ct_add(ct_at(args[0], 1), MATRIX(2, 3, 0, 0, 3)), NULL);
}

static ct_value cholesky_or_retry(const ct_value *args, void *user) {
    (void)user;
    ct_tensor ok, l = ct_cholesky(args[0], &ok);
    return total(ct_if(ok, function_of(1, first_of, NULL), function_of(1, with_jitter, NULL),
                       ct_pair(l, args[0])));
}

TEST(compiled_code_can_branch_on_the_status) {
    ct_function f = ct_jit(function_of(1, cholesky_or_retry, NULL));
    ct_tensor indefinite = MATRIX(2, 1, 4, 4, 10);
    EXPECT(ct_call1(f, MATRIX(2, 1, 2, 2, 5)), 4);
    EXPECT(ct_call1(f, indefinite), 7);
    expect_derivatives(f, &indefinite, 2, "the retry");
}

/* ---- A Kalman filter that observes its state through noise of variance 0.5 ---- */

/* ((mean, covariance, transition, process noise), observation) */
static ct_value filter_step(const ct_value *args, void *user) {
    (void)user;
    ct_tensor f = ct_at(args[0], 2), q = ct_at(args[0], 3), mean = ct_matmul(f, ct_at(args[0], 0));
    ct_tensor p = ct_add(ct_einsum("ij,jk,lk", (ct_tensor[]){f, ct_at(args[0], 1), f}, 3), q);
    ct_tensor s = ct_add(p, MATRIX(2, 0.5, 0, 0, 0.5)), surprise = ct_sub(args[1], mean);
    ct_tensor white = ct_solve_triangular(ct_cholesky(s, NULL), surprise, NULL, NULL);
    ct_tensor misfit = ct_add(total(ct_square(white)), ct_at(ct_log_det(s, NULL), 1));
    ct_tensor gain = transposed(ct_solve(s, p, NULL));
    ct_value next[] = {ct_add(mean, ct_matmul(gain, surprise)), ct_sub(p, ct_matmul(gain, p)), f,
                       q};
    return ct_pair(ct_tuple(cx, next, COUNT_OF(next)), ct_scale(misfit, -0.5));
}

/* (transition, a root of the process noise), without the constant term. */
static ct_value log_likelihood(const ct_value *args, void *user) {
    (void)user;
    ct_value start[] = {VECTOR(CT_F64, 0, 0), MATRIX(2, 1, 0, 0, 1), args[0],
                        ct_matmul(args[1], transposed(args[1]))};
    return total(
        ct_at(ct_scan(function_of(2, filter_step, NULL), ct_tuple(cx, start, COUNT_OF(start)),
                      ct_scale(RAMP(5, 2), 0.25), NULL),
              1));
}

TEST(a_kalman_filters_likelihood_has_pytorchs_gradient) {
    ct_tensor args[] = {MATRIX(2, 0.9, 0.2, -0.1, 0.8), MATRIX(2, 0.5, 0.1, -0.2, 0.3)};
    ct_function f = function_of(2, log_likelihood, NULL);
    EXPECT_FIGURES(ct_call(f, args, 2), "[]", -5.79732739708);
    ct_value gradients = ct_call(grad_wrt(f, CT_WRT_ARGUMENTS), args, 2);
    EXPECT_FIGURES(ct_at(gradients, 0), "[2,2]", -1.99224094944, 0.295219251189, 1.99179311007,
                   -1.96199886141);
    EXPECT_FIGURES(ct_at(gradients, 1), "[2,2]", -0.514888105179, -0.972600911966, -1.68621497465,
                   0.355264234652);
}

TEST(bad_arguments_are_refused) {
    ct_tensor a = RAMP(2, 3, 3), ok = a;
    ct_inverse(RAMP(2, 3), &ok);
    expect_error(CT_ERROR_ARGUMENT, "inverse: f64[2,3] is not [..., n, n]");
    assert_int_equal(ct_kind_of(ok), CT_KIND_NONE);
    ct_clear_error(cx);
    ct_log_det(ramp(CT_NO_DIMS), &ok);
    expect_error(CT_ERROR_ARGUMENT, "log_det: f64[] is not [..., n, n]");
    ct_cholesky(ct_cast(a, CT_I32), NULL);
    expect_error(CT_ERROR_ARGUMENT, "cholesky: it takes floats");
    ct_solve(a, ct_cast(RAMP(3), CT_F32), NULL);
    expect_error(CT_ERROR_ARGUMENT, "solve: f64[2,3,3] and f32[3] have different element types");
    ct_tensor misfits[] = {ramp(CT_NO_DIMS), RAMP(2), RAMP(2, 3), RAMP(3, 3, 1)};
    for (size_t i = 0; i < COUNT_OF(misfits); i++) {
        ct_solve_triangular(a, misfits[i], &ok, NULL);
        expect_error(CT_ERROR_ARGUMENT, "are not [..., n, n] and either [n] or [..., n, k]");
    }
    ct_solve(CT_NONE, a, &ok);
    assert_true(ct_failed(cx));
    ct_clear_error(cx);
    assert_null(ct_det(CT_NONE).context);
    assert_null(ct_solve_triangular(CT_NONE, CT_NONE, &ok, NULL).context);
}

/* These are the composed functions that take memory of their own, or return two values. */
static double composed_functions(ct_context *in) {
    uint64_t seed = 5;
    ct_tensor ok, x = random_tensor(in, &seed, CT_F64, CT_DIMS(2, 2, 2), 1, 2);
    x = ct_einsum("bii,bjk,bk...->jk...", (ct_tensor[]){x, x, x}, 3);
    x = ct_solve_triangular(x, ct_solve(x, x, &ok), &ok, NULL);
    return ct_item(total(ct_resize(x, CT_DIMS(3), CT_RESIZE_CUBIC, NULL)));
}

TEST(any_allocation_may_fail) {
    for (long n = 1, calls = 1; n <= calls; n++) {
        counter c = {.fail_at = n};
        ct_context *in = counted_context(&c, NULL, 1);
        bool failed = isnan(composed_functions(in));
        assert_int_equal(failed, c.calls >= n);
        assert_int_equal(ct_error_code(in), failed ? CT_ERROR_MEMORY : CT_OK);
        calls += failed;
        ct_context_free(in);
        assert_int_equal(c.live, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(solutions_and_determinants_match_pytorch),
        CASE(every_kind_of_triangle_matches_pytorch),
        CASE(cholesky_reads_the_lower_triangle),
        CASE(a_larger_system_is_solved_in_every_type),
        CASE(singular_means_cancellation_and_not_a_small_scale),
        CASE(with_no_status_a_bad_matrix_gives_nans),
        CASE(the_gradient_of_a_determinant_is_the_cofactors_whatever_the_rank),
        CASE(a_fallback_chosen_by_the_status_has_the_right_gradient),
        CASE(compiled_code_can_branch_on_the_status),
        CASE(a_kalman_filters_likelihood_has_pytorchs_gradient),
        CASE(bad_arguments_are_refused),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
