/* Reductions, running sums and sorting. Figures with many digits are PyTorch's, in f64. */
#include "support/support.h"

#include <stdlib.h>

#define ROWS CT_DIMS(1)

static ct_tensor matrix(void) {
    return tensor_of(CT_F64, CT_DIMS(2, 3), NUMBERS(1, -2, 3, 0.5, 4, -6));
}
static ct_tensor empty(ct_dtype dtype) { return ct_full(cx, dtype, CT_DIMS(2, 0), 0); }

static ct_tensor gradient(ct_callback body, double parameter, ct_tensor x) {
    return ct_call(grad_wrt(function_of(1, body, &parameter), 0), &x, 1);
}

TEST(the_first_extremum_or_nan_is_found) {
    EXPECT(ct_argmin(matrix(), 1, false), 1, 2);
    EXPECT(ct_argmin(matrix(), 0, true), 1, 0, 1);
    EXPECT(ct_argmin(VECTOR(CT_F32, 0, -0.0, 0), 0, false), 0);
    EXPECT(ct_argmin(VECTOR(CT_F16, -INFINITY, NAN, NAN), 0, false), 1);
    EXPECT(ct_argmin(VECTOR(CT_I64, 5, -0x1p63, -0x1p63), 0, false), 1);
    ct_tensor large = VECTOR(CT_U64, 0x1p63, 0x1p64, 1);
    EXPECT(ct_argmax(large, 0, false), 1);
    EXPECT(ct_argmin(large, 0, false), 2);
}

TEST(halves_are_counted_and_summed_in_f32) {
    EXPECT(ct_mean(ct_full(cx, CT_F16, CT_DIMS(70000), 3), CT_ALL_AXES, false), 3);
    EXPECT(ct_variance(VECTOR(CT_F16, 200, -200, 200, -200), CT_ALL_AXES, 0, false), 40000);
}

TEST(any_and_all) {
    ct_tensor x = tensor_of(CT_BOOL, CT_DIMS(3, 2), NUMBERS(0, 0, 0, 1, 1, 1));
    EXPECT(ct_any(x, ROWS, false), 0, 1, 1);
    EXPECT(ct_all(x, ROWS, false), 0, 0, 1);
    expect_type(ct_all(x, CT_ALL_AXES, true), "bool[1,1]");
}

TEST(no_elements_reduce_to_the_identity) {
    EXPECT(ct_any(empty(CT_BOOL), ROWS, false), 0, 0);
    EXPECT(ct_all(empty(CT_BOOL), ROWS, false), 1, 1);
    EXPECT(ct_prod(empty(CT_I32), ROWS, false), 1, 1);
    EXPECT(ct_logsumexp(empty(CT_F32), ROWS, false), -INFINITY, -INFINITY);
    EXPECT(ct_norm(empty(CT_F32), ROWS, INFINITY, false), 0, 0);
    EXPECT(ct_variance(empty(CT_F32), ROWS, 0, false), NAN, NAN);
}

static ct_value product(const ct_value *in, void *user) {
    (void)user;
    return ct_prod(in[0], CT_ALL_AXES, false);
}

TEST(products_have_right_derivatives_at_zeros) {
    EXPECT(ct_prod(matrix(), ROWS, false), -6, -12);
    EXPECT(ct_prod(VECTOR(CT_U8, 16, 17), CT_ALL_AXES, false), 16);
    EXPECT(ct_prod(VECTOR(CT_F32, 0x1p99, 0x1p99, 0x1p-99, 0x1p-99), CT_ALL_AXES, false), 1);
    EXPECT(gradient(product, 0, VECTOR(CT_F32, 2, 0, 5)), 0, 10, 0);
    ct_tensor two_zeros = VECTOR(CT_F64, 0, 7, 0), zeros = VECTOR(CT_F64, 0, 0, 0);
    ct_function f = function_of(1, product, NULL);
    EXPECT(gradient(product, 0, two_zeros), 0, 0, 0);
    EXPECT(ct_call(ct_hessian(f, NULL), &two_zeros, 1), 0, 0, 7, 0, 0, 0, 7, 0, 0);
    expect_derivatives(f, &zeros, 3, "prod at zeros");
}

static ct_value logsumexp(const ct_value *in, void *user) {
    (void)user;
    return total(ct_logsumexp(in[0], CT_DIMS(-1), false));
}

TEST(logsumexp_is_stable_both_ways) {
    EXPECT_NEAR(ct_logsumexp(matrix(), ROWS, false), 1e-15, 3.1328452337275756, 4.029794486458149);
    ct_tensor x =
        tensor_of(CT_F32, CT_DIMS(4, 2),
                  NUMBERS(1e30, 1e30, -INFINITY, -INFINITY, INFINITY, 1e30, -INFINITY, -500));
    EXPECT_NEAR(ct_logsumexp(x, ROWS, false), 1e-7, 1e30, -INFINITY, INFINITY, -500);
    EXPECT(gradient(logsumexp, 0, x), 0.5, 0.5, 0, 0, 0, 0, 0, 1);
    EXPECT(ct_logsumexp(VECTOR(CT_F32, INFINITY, NAN), CT_ALL_AXES, false), NAN);
}

TEST(a_variance_survives_a_large_mean) {
    EXPECT_NEAR(ct_variance(matrix(), ROWS, 1, false), 1e-15, 6.333333333333333, 25.75);
    EXPECT(ct_variance(matrix(), ROWS, 4, false), INFINITY, INFINITY);

    enum { COUNT = 5000 };
    uint64_t seed = 1;
    ct_tensor x = random_tensor(cx, &seed, CT_F32, CT_DIMS(COUNT), 1e4 - 1e-2, 1e4 + 1e-2);
    double *values = elements_of(x), sum = 0, squares = 0;
    for (int i = 0; i < COUNT; i++) {
        sum += values[i] - 1e4;
        squares += (values[i] - 1e4) * (values[i] - 1e4);
    }
    free(values);
    double expected = (squares - sum * sum / COUNT) / COUNT;
    EXPECT_NEAR(ct_scale(ct_variance(x, CT_ALL_AXES, 0, false), 1 / expected), 1e-6, 1);
    /* The mean of these two is not an f32. */
    EXPECT(ct_variance(VECTOR(CT_F32, 1e4, 1e4 + 0x1p-10), CT_ALL_AXES, 0, false), 0x1p-22);
}

static ct_value norm(const ct_value *in, void *p) {
    return total(ct_norm(in[0], CT_DIMS(-1), *(double *)p, false));
}

TEST(norms_and_their_gradients) {
    EXPECT(ct_norm(matrix(), ROWS, 1, false), 6, 10.5);
    EXPECT(ct_norm(matrix(), ROWS, INFINITY, false), 3, 6);
    EXPECT_NEAR(ct_norm(matrix(), ROWS, 3, false), 1e-15, 3.3019272488946263, 6.5431060071822555);
    EXPECT_NEAR(ct_norm(matrix(), ROWS, 0.5, false), 1e-15, 17.191508225450303, 26.59048771101665);
    EXPECT_NEAR(gradient(norm, 0.5, VECTOR(CT_F64, 0, 1, -2)), 1e-15, 0, 2.414213562373095,
                -1.7071067811865472);
    const double orders[] = {0.5, 1, 1.5, 2, 3, INFINITY};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        EXPECT(ct_norm(VECTOR(CT_F32, 0, 0), CT_ALL_AXES, orders[i], false), 0);
        EXPECT(gradient(norm, orders[i], VECTOR(CT_F32, 0, 0)), 0, 0);
        EXPECT(ct_norm(VECTOR(CT_F32, 1, -INFINITY), CT_ALL_AXES, orders[i], false), INFINITY);
        EXPECT(ct_norm(VECTOR(CT_F32, NAN, INFINITY), CT_ALL_AXES, orders[i], false), NAN);
    }
}

TEST(a_norm_neither_overflows_nor_underflows) {
    const double scales[] = {0x1p125, 0x1p-140};
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        ct_tensor x = VECTOR(CT_F32, 3 * scales[i], -4 * scales[i]);
        assert_true(ct_item(ct_norm(x, CT_ALL_AXES, 2, false)) == 5 * scales[i]);
        EXPECT_NEAR(gradient(norm, 2, x), 1e-7, 0.6, -0.8);
    }
}

TEST(running_sums_go_either_way) {
    ct_tensor x = VECTOR(CT_I32, 1, 2, 4);
    EXPECT(ct_cumsum(x, 0, false, false), 1, 3, 7);
    EXPECT(ct_cumsum(x, 0, false, true), 0, 1, 3);
    EXPECT(ct_cumsum(x, 0, true, false), 7, 6, 4);
    EXPECT(ct_cumsum(x, 0, true, true), 6, 4, 0);
    EXPECT(ct_cumsum(matrix(), 0, true, false), 1.5, 2, -3, 0.5, 4, -6);
    EXPECT(ct_cumsum(VECTOR(CT_F32, 1, INFINITY, 1), 0, false, true), 0, 1, INFINITY);
    ct_tensor wide = ct_cast(ct_iota(cx, CT_DIMS(2, 3, 150)), CT_F32);
    expect_close(ct_slice(ct_cumsum(wide, 1, false, false), 1, 2, 3), ct_sum(wide, ROWS, true), 0,
                 "last sums");
}

/* Added one by one to `large`, each 1 would be lost. */
static ct_tensor ones_after(ct_dtype dtype, double large, int64_t count) {
    return ct_pad_fill(VECTOR(dtype, large), 0, 0, count, ct_scalar(cx, dtype, 1));
}

TEST(long_running_sums_keep_their_small_terms) {
    ct_tensor sums = ct_cumsum(ones_after(CT_F32, 0x1p24, 5000), 0, false, false);
    EXPECT(ct_slice(sums, 0, 5000, 5001), 0x1p24 + 5000);
    /* In f64 only the terms in the first block are. */
    sums = ct_cumsum(ones_after(CT_F64, 0x1p53, 20000), 0, false, false);
    EXPECT_NEAR(ct_shift(ct_slice(sums, 0, 20000, 20001), -0x1p53), 0.06, 20000);
}

TEST(sorting_is_stable_with_nan_as_the_largest) {
    ct_tensor x = VECTOR(CT_F32, 0, NAN, -INFINITY, 2, -0.0, -NAN, 2, INFINITY);
    EXPECT(ct_argsort(x, 0, false), 2, 0, 4, 3, 6, 7, 1, 5);
    EXPECT(ct_argsort(x, 0, true), 1, 5, 7, 3, 6, 0, 4, 2);
    EXPECT(ct_sort(matrix(), 0, false), 0.5, -2, -6, 1, 4, 3);
    EXPECT(ct_sort(VECTOR(CT_U64, 0x1p63, 0, 5), 0, false), 0, 5, 0x1p63);
    ct_value least = ct_top_k(x, 0, 3, false);
    EXPECT(ct_at(least, 0), -INFINITY, 0, 0);
    EXPECT(ct_at(least, 1), 2, 0, 4);
    expect_type(ct_at(ct_top_k(matrix(), -1, 0, true), 1), "i64[2,0]");
}

/* An element's place is the number of those that come before it. */
static void expect_sorted(ct_tensor x, bool descending) {
    int64_t count = ct_count(x);
    double *values = elements_of(x), *order = elements_of(x);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = 0;
        for (int64_t j = 0; j < count; j++)
            place += values[j] == values[i] ? j < i : (values[j] > values[i]) == descending;
        order[place] = (double)i;
    }
    expect_numbers(ct_argsort(x, 0, descending), (numbers){order, (size_t)count}, 0);
    for (int64_t k = 1; k < count; k *= 8)
        expect_numbers(ct_at(ct_top_k(x, 0, k, descending), 1), (numbers){order, (size_t)k}, 0);
    free(values);
    free(order);
}

TEST(long_lines_of_every_type_are_sorted) {
    uint64_t seed = 1;
    for (ct_dtype dtype = CT_BOOL; ct_dtype_size(dtype); dtype++) {
        ct_tensor x = ct_cast(random_tensor(cx, &seed, CT_F64, CT_DIMS(600), -300, 300), dtype);
        expect_sorted(x, false);
        expect_sorted(x, true);
    }
    expect_sorted(ct_iota(cx, CT_DIMS(600)), true); /* Each element beats the bar. */
}

static ct_value weighted_top(const ct_value *in, void *user) {
    (void)user;
    return total(ct_mul(ct_at(ct_top_k(in[0], 0, 2, true), 0), VECTOR(CT_F32, 10, 20)));
}

TEST(the_gradient_goes_to_the_elements_that_were_picked) {
    EXPECT(gradient(weighted_top, 0, VECTOR(CT_F32, 3, 1, 3, 7)), 20, 0, 0, 10);
}

TEST(bad_reductions_are_refused) {
    ct_any(matrix(), ROWS, false);
    expect_error(CT_ERROR_ARGUMENT, "any: it takes bools, not f64[2,3]");
    ct_prod(empty(CT_BOOL), ROWS, false);
    expect_error(CT_ERROR_ARGUMENT, "prod: it takes numbers, not bool[2,0]");
    ct_cumsum(empty(CT_BOOL), 0, false, false);
    expect_error(CT_ERROR_ARGUMENT, "cumsum: it takes numbers, not bool[2,0]");
    ct_logsumexp(empty(CT_I32), ROWS, false);
    expect_error(CT_ERROR_ARGUMENT, "logsumexp: it takes floats, not i32[2,0]");
    ct_variance(matrix(), CT_DIMS(2), 0, false);
    expect_error(CT_ERROR_ARGUMENT, "variance: f64[2,3] has no axis 2");
    ct_variance(matrix(), ROWS, NAN, false);
    expect_error(CT_ERROR_ARGUMENT, "variance: the correction is nan");
    ct_norm(matrix(), ROWS, 0, false);
    expect_error(CT_ERROR_ARGUMENT, "norm: p is 0, but must be above 0");
    ct_argmin(empty(CT_F32), 1, false);
    expect_error(CT_ERROR_ARGUMENT, "argmin: axis 1 of f32[2,0] is empty");
    ct_sort(total(matrix()), 0, false);
    expect_error(CT_ERROR_ARGUMENT, "sort: f64[] has no axis 0");
    ct_top_k(matrix(), 1, 4, true);
    expect_error(CT_ERROR_ARGUMENT, "cannot pick 4 elements along axis 1 of f64[2,3]");
    ct_top_k(matrix(), 1, -1, true);
    expect_error(CT_ERROR_ARGUMENT, "top_k: argsort: cannot pick -1");
    assert_null(ct_top_k(CT_NONE, 0, 1, true).context);
    assert_null(ct_norm(CT_NONE, ROWS, 2, false).context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_first_extremum_or_nan_is_found),
        CASE(halves_are_counted_and_summed_in_f32),
        CASE(any_and_all),
        CASE(no_elements_reduce_to_the_identity),
        CASE(products_have_right_derivatives_at_zeros),
        CASE(logsumexp_is_stable_both_ways),
        CASE(a_variance_survives_a_large_mean),
        CASE(norms_and_their_gradients),
        CASE(a_norm_neither_overflows_nor_underflows),
        CASE(running_sums_go_either_way),
        CASE(long_running_sums_keep_their_small_terms),
        CASE(sorting_is_stable_with_nan_as_the_largest),
        CASE(long_lines_of_every_type_are_sorted),
        CASE(the_gradient_goes_to_the_elements_that_were_picked),
        CASE(bad_reductions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
