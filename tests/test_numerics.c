/* The rules of docs/numerics.md that span many operators. Those on one operator are in its tests.
 */
#include "support/instances.h"
#include "support/unary.h"

#include "ops/ops.h"

#include <stdlib.h>
#include <string.h>

static ct_tensor clipped(ct_tensor x) { return ct_clip(x, number(-1), number(1)); }
static ct_tensor smallest(ct_tensor x) { return ct_min(x, CT_ALL_AXES, false); }

TEST(gradients_at_kinks_and_ties) {
    EXPECT(gradient(ct_relu, VECTOR(CT_F64, -0.0, 0)), 0, 0);
    EXPECT(gradient(ct_abs, VECTOR(CT_F64, -0.0, 0)), 0, 0);
    EXPECT(gradient(clipped, VECTOR(CT_F64, -1, 1)), 1, 1);
    EXPECT(gradient(smallest, VECTOR(CT_F64, 1, 1, 4, 1, 1)), 0.25, 0.25, 0, 0.25, 0.25);
}

static ct_value never_taken(const ct_value *in, void *user) {
    const op_def *op = user;
    ct_tensor y = apply(cx, op, in, NULL);
    return total(ct_where(ct_scalar(cx, CT_BOOL, 0), y, ct_scalar_like(y, 0)));
}

TEST(a_zero_cotangent_stays_zero_through_every_elementwise_operator) {
    const op_def *op;
    int checked = 0;
    for (size_t i = 0; (op = op_at(i)); i++) {
        if (!(op->flags & OP_ELEMENTWISE) || !op->grad || op->attrs || op->inputs > 2) continue;
        ct_tensor x = VECTOR(CT_F32, 0, 1, -1, -2, 1e-40, 1e30, INFINITY, -INFINITY, NAN);
        ct_tensor in[] = {x, ct_reshape(x, CT_DIMS(-1, 1))};
        ct_function f = function_of((size_t)op->inputs, never_taken, (void *)op);
        ct_value slopes = ct_call(grad_wrt(f, CT_WRT_ARGUMENTS), in, (size_t)op->inputs);
        for (int j = 0; j < op->inputs; j++)
            expect_close(ct_at(slopes, (size_t)j), ct_zeros_like(in[j]), 0, op->name);
        checked++;
    }
    assert_true(checked > 40);
}

BODY(times_zero) { return ct_scale(in[0], 0); }
BODY(minus_itself) { return ct_sub(in[0], in[0]); }
BODY(plus_zero) { return ct_reciprocal(ct_shift(in[0], 0)); }
BODY(absorbed) { return ct_shift(ct_shift(in[0], 1e10), -1e10); }
BODY(overflowed) { return ct_scale(ct_scale(in[0], 0x1p100), 0x1p-100); }
BODY(truncated) { return ct_cast(ct_cast(in[0], CT_I8), CT_F32); }
BODY(log_of_exp) { return ct_log(ct_exp(in[0])); }
BODY(cancelled) { return ct_add(ct_mul(in[0], in[1]), ct_mul(in[2], in[3])); }

static ct_tensor compiled(ct_callback body, ct_tensor x) {
    return CALL(ct_jit(FUNCTION(1, body)), x);
}

TEST(compiling_changes_no_nan_infinity_or_cancellation) {
    EXPECT(compiled(times_zero, VECTOR(CT_F32, 1, INFINITY, NAN)), 0, NAN, NAN);
    EXPECT(compiled(minus_itself, VECTOR(CT_F32, 1, INFINITY)), 0, NAN);
    EXPECT(compiled(plus_zero, VECTOR(CT_F32, -0.0)), INFINITY);
    EXPECT(compiled(absorbed, VECTOR(CT_F32, 1)), 0);
    EXPECT(compiled(overflowed, VECTOR(CT_F32, 0x1p100)), INFINITY);
    EXPECT(compiled(truncated, VECTOR(CT_F32, 1.5, 300)), 1, 127);
    EXPECT(compiled(log_of_exp, VECTOR(CT_F32, 200, -200)), INFINITY, -INFINITY);
    /* A fused multiply-add would leave the rounding error of one product. */
    ct_tensor a = VECTOR(CT_F32, 0.1, 0.7), b = VECTOR(CT_F32, 0.3, 1.1);
    EXPECT(CALL(ct_jit(FUNCTION(4, cancelled)), a, b, ct_neg(a), b), 0, 0);
}

TEST(softplus_is_stable_forward_and_backward) {
    ct_tensor x = VECTOR(CT_F32, -1000, 0, 1000);
    EXPECT_NEAR(ct_softplus(x), 1e-7, 0, log(2), 1000);
    EXPECT(gradient(ct_softplus, x), 0, 0.5, 1);
    EXPECT(CALL(derivative(summed(ct_softplus), 2), number(0)), 0.25);
}

/* Added one by one, they would stop at 2^24. These are in memory, and not a broadcast. */
TEST(an_f32_mean_of_2_to_the_25_ones_down_a_column_is_one) {
    ct_tensor ones = ct_full(cx, CT_F32, CT_DIMS(1 << 25, 2), 1);
    EXPECT(ct_mean(ones, CT_DIMS(0), false), 1, 1);
}

/* One by one, an f32 sum of this many tenths is off by a hundredth of its size. */
TEST(long_sums_keep_their_digits_in_products_and_gradients) {
    enum { LENGTH = 1 << 20 };
    ct_tensor tenths = ct_full(cx, CT_F32, CT_DIMS(LENGTH, 2), 0.1);
    ct_tensor ones = ct_full(cx, CT_F32, CT_DIMS(1, LENGTH), 1);
    EXPECT_NEAR(ct_matmul(ones, tenths), 1e-4, 0.1 * LENGTH, 0.1 * LENGTH);
    ct_tensor bias = VECTOR(CT_F32, 0, 0);
    ct_value pulled = CALL(ct_vjp(FUNCTION(4, cancelled), NULL), bias, tenths, bias, bias,
                           ct_full(cx, CT_F32, ct_shape(tenths), 1));
    EXPECT_NEAR(ct_at(pulled, 1), 1e-6, 0.1 * LENGTH, 0.1 * LENGTH);
}

static void expect_same_bits(ct_value a, ct_value b, const char *what) {
    if (ct_kind_of(a) == CT_KIND_TUPLE) {
        for (size_t i = 0; i < ct_length(a); i++) expect_same_bits(ct_at(a, i), ct_at(b, i), what);
    } else if (ct_kind_of(a) == CT_KIND_TENSOR) {
        double *first = elements_of(a), *second = elements_of(b);
        int order = memcmp(first, second, (size_t)ct_count(a) * sizeof(double));
        free(first);
        free(second);
        if (order) fail_test("%s: two runs differ", what);
    }
}

static ct_context *other;

static ct_value value_and_gradients(const instance *x) {
    ct_grad_options options = CT_GRAD_DEFAULTS;
    options.wrt = CT_WRT_ARGUMENTS;
    return ct_call(ct_value_and_grad(function_for(x, objective), &options), x->in, x->count);
}

static void run_twice(const instance *x) {
    ct_scope scope = ct_scope_open(other);
    instance again = instance_in(other, x);
    expect_same_bits(value_and_gradients(x), value_and_gradients(&again), x->name);
    ct_scope_close(scope);
}

BODY(threaded) {
    ct_tensor product = ct_gelu(ct_matmul(in[0], in[1]));
    return total(ct_square(ct_sum(product, CT_DIMS(0), false)));
}

TEST(another_context_gives_the_same_bits) {
    other = counted_context(&memory, "avx512", 2);
    each_instance(cx, CT_F32, run_twice);
    ct_context_free(other);

    uint64_t seed = 1;
    ct_tensor x = random_tensor(cx, &seed, CT_F32, CT_DIMS(4000, 64), -1, 1);
    ct_tensor w = random_tensor(cx, &seed, CT_F32, CT_DIMS(64, 48), -1, 1);
    ct_value first = CALL(grad_wrt(FUNCTION(2, threaded), CT_WRT_ARGUMENTS), x, w);
    for (int run = 0; run < 3; run++)
        expect_same_bits(CALL(grad_wrt(FUNCTION(2, threaded), CT_WRT_ARGUMENTS), x, w), first,
                         "work for two threads");
}

BODY(with_constants) { return ct_div(ct_shift(ct_scale(in[0], 0.1), 1e-200), number(3)); }

/* tests/test_samples.c holds every f64 kernel to 1e-13. This is about constants and conversions. */
TEST(f64_constants_keep_all_their_digits_and_their_range) {
    EXPECT(compiled(with_constants, VECTOR(CT_F64, 0, 1, 1e300)), 1e-200 / 3, 0.1 / 3,
           1e300 * 0.1 / 3);
    EXPECT(ct_leaky_relu(number(-1), 0.1), -0.1);
    EXPECT(ct_cast(VECTOR(CT_I64, (1 << 24) + 1), CT_F64), (1 << 24) + 1);
    ct_tensor u = ct_random_uniform(ct_key(cx, 1), CT_F64, CT_DIMS(8));
    EXPECT(ct_equal(u, ct_cast(ct_cast(u, CT_F32), CT_F64)), 0, 0, 0, 0, 0, 0, 0, 0);
}

TEST(subnormal_numbers_are_kept) {
    EXPECT(ct_scale(VECTOR(CT_F32, 0x1p-126), 0x1p-23), 0x1p-149);
    EXPECT(ct_scale(VECTOR(CT_F16, 0x1p-14), 0x1p-10), 0x1p-24);
    EXPECT(total(VECTOR(CT_F64, 0x1p-1074, 0x1p-1074)), 0x1p-1073);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(gradients_at_kinks_and_ties),
        CASE(a_zero_cotangent_stays_zero_through_every_elementwise_operator),
        CASE(compiling_changes_no_nan_infinity_or_cancellation),
        CASE(softplus_is_stable_forward_and_backward),
        CASE(an_f32_mean_of_2_to_the_25_ones_down_a_column_is_one),
        CASE(long_sums_keep_their_digits_in_products_and_gradients),
        CASE(another_context_gives_the_same_bits),
        CASE(f64_constants_keep_all_their_digits_and_their_range),
        CASE(subnormal_numbers_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
