#include "support/support.h"

#include <stdlib.h>

static ct_variable make(ct_function initialiser, ct_dtype dtype, ct_dims shape) {
    return ct_parameter_init("w", ct_key(cx, 3), dtype, shape, initialiser);
}

/* 36,000 elements, with a fan in of 360 and a fan out of 900. The mean and the deviation get four
 * standard errors, and the furthest element must come within 2% of the `reach`. */
static void expect_spread(ct_function initialiser, double mean, double deviation, double reach) {
    ct_variable w = make(initialiser, CT_F32, CT_DIMS(3, 3, 40, 100));
    expect_type(w, "f32[3,3,40,100]");
    assert_true(ct_is_trainable(w));
    double *x = elements_of(w), n = (double)ct_count(w), sum = 0, squares = 0, furthest = 0;
    for (int64_t i = 0; i < ct_count(w); i++) {
        sum += x[i] - mean;
        squares += (x[i] - mean) * (x[i] - mean);
        furthest = fmax(furthest, fabs(x[i] - mean));
    }
    free(x);
    assert_true(fabs(sum / n) <= 4 * deviation / sqrt(n));
    assert_true(fabs(sqrt(squares / n) - deviation) <= 4 * deviation / sqrt(2 * n));
    if (isinf(reach))
        assert_true(furthest > 3.5 * deviation);
    else
        assert_true(furthest <= reach * (1 + 1e-6) && furthest >= 0.98 * reach);
}

TEST(each_has_its_distribution) {
    expect_spread(ct_init_constant(cx, 1.5), 1.5, 0, 0);
    expect_spread(ct_init_uniform(cx, 1, 4), 2.5, 3 / sqrt(12), 1.5);
    expect_spread(ct_init_normal(cx, 0.02), 0, 0.02, INFINITY);
    expect_spread(ct_init_truncated_normal(cx, 3), 0, 3 * 0.879626, 6);
    expect_spread(ct_init_glorot_uniform(cx), 0, sqrt(2.0 / 1260), sqrt(6.0 / 1260));
    expect_spread(ct_init_glorot_normal(cx), 0, sqrt(2.0 / 1260), INFINITY);
    expect_spread(ct_init_he_uniform(cx), 0, sqrt(2.0 / 360), sqrt(6.0 / 360));
    expect_spread(ct_init_he_normal(cx), 0, sqrt(2.0 / 360), INFINITY);
    EXPECT(make(ct_init_constant(cx, 0.1), CT_F64, CT_NO_DIMS), 0.1);
    expect_type(make(ct_init_he_normal(cx), CT_F64, CT_DIMS(0, 3)), "f64[0,3]");
}

TEST(orthogonal_weights_keep_lengths) {
    ct_function orthogonal = ct_init_orthogonal(cx);
    ct_tensor identity = ct_cast(ct_one_hot(ct_iota(cx, CT_DIMS(12)), 12), CT_F64);
    ct_tensor tall = ct_reshape(make(orthogonal, CT_F64, CT_DIMS(3, 5, 12)), CT_DIMS(15, 12));
    expect_close(ct_matmul(ct_transpose(tall, CT_DIMS(1, 0)), tall), identity, 1e-14, "columns");
    for (int64_t outputs = 12; outputs < 14; outputs++) {
        ct_tensor w = make(orthogonal, CT_F64, CT_DIMS(12, outputs));
        expect_close(ct_matmul(w, ct_transpose(w, CT_DIMS(1, 0))), identity, 1e-14, "rows");
    }
}

TEST(a_parameter_takes_only_its_own_memory) {
    enum { SIDE = 512 };
    ct_function kinds[] = {ct_init_constant(cx, 1), ct_init_he_uniform(cx),
                           ct_init_truncated_normal(cx, 1)};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        make(kinds[i], CT_F32, CT_DIMS(SIDE, SIDE));
    /* What a plan needs besides is one block, which the elements' i64 indices alone would double.
     */
    assert_true(memory.largest < 1.1 * sizeof(float) * SIDE * SIDE);
}

static ct_value returns_key(const ct_value *args, void *user) {
    (void)user;
    return args[0];
}

TEST(mistakes_are_named) {
    make(ct_init_he_normal(cx), CT_F32, CT_DIMS(3));
    expect_error(CT_ERROR_ARGUMENT, "init_he_normal: f32[3] has no fans");
    make(ct_init_normal(cx, 1), CT_I32, CT_DIMS(3));
    expect_error(CT_ERROR_ARGUMENT, "only floats can be trained");
    make(CT_NONE, CT_F32, CT_DIMS(3));
    expect_error(CT_ERROR_ARGUMENT, "an initialiser such as");
    make(function_of(2, returns_key, NULL), CT_F32, CT_DIMS(3));
    expect_error(CT_ERROR_ARGUMENT, "the initialiser of \"w\" must return f32[3]");
    ct_init_uniform(cx, 2, 1);
    expect_error(CT_ERROR_ARGUMENT, "2 to 1 is not a finite range");
    ct_init_normal(cx, NAN);
    expect_error(CT_ERROR_ARGUMENT, "the deviation is nan");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(each_has_its_distribution),
        CASE(orthogonal_weights_keep_lengths),
        CASE(a_parameter_takes_only_its_own_memory),
        CASE(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
