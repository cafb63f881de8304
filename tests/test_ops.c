/* What operators mean, by values worked out by hand, and what they say to bad input. */
#include "support/support.h"

static ct_tensor matrix(void) {
    return tensor_of(CT_F32, CT_DIMS(2, 3), NUMBERS(1, 2, 3, 4, 5, 6));
}
static ct_tensor zeros(ct_dims dims) { return ct_full(cx, CT_F32, dims, 0); }

TEST(broadcasting_follows_numpy) {
    EXPECT(ct_add(matrix(), VECTOR(CT_F32, 10, 20, 30)), 11, 22, 33, 14, 25, 36);
    ct_tensor column = tensor_of(CT_F32, CT_DIMS(2, 1), NUMBERS(1, 10));
    EXPECT(ct_mul(column, VECTOR(CT_F32, 1, 2, 3)), 1, 2, 3, 10, 20, 30);
    expect_type(ct_add(zeros(CT_DIMS(0, 1)), zeros(CT_DIMS(5, 1, 4))), "f32[5,0,4]");
}

TEST(integers_wrap_and_never_trap) {
    EXPECT(ct_add(VECTOR(CT_U8, 200), VECTOR(CT_U8, 100)), 44);
    EXPECT(ct_add(VECTOR(CT_I32, INT32_MAX), VECTOR(CT_I32, 1)), INT32_MIN);
    EXPECT(ct_div(VECTOR(CT_I64, -7, 7, -0x1p63), VECTOR(CT_I64, 2, 0, -1)), -3, 0, -0x1p63);
    int64_t big = (1LL << 60) + 1, back;
    ct_tensor x = ct_tensor_new(cx, CT_I64, CT_DIMS(1), &big);
    ct_copy_to(total(ct_add(x, x)), &back, sizeof back);
    assert_int_equal(back, 2 * big);
}

TEST(casts_truncate_and_clamp) {
    ct_tensor x = VECTOR(CT_F32, -1.9, 1.9, 300, NAN, INFINITY, -INFINITY, 0);
    EXPECT(ct_cast(x, CT_I32), -1, 1, 300, 0, INT32_MAX, INT32_MIN, 0);
    EXPECT(ct_cast(x, CT_U8), 0, 1, 255, 0, 255, 0, 0);
    EXPECT(ct_cast(x, CT_BOOL), 1, 1, 1, 1, 1, 1, 0);
}

TEST(functions_give_known_values) {
    ct_tensor x = VECTOR(CT_F64, 0.5);
    EXPECT_NEAR(ct_exp(x), 1e-15, 1.6487212707001282);
    EXPECT_NEAR(ct_log(x), 1e-15, -0.6931471805599453);
    EXPECT_NEAR(ct_sqrt(x), 1e-15, 0.7071067811865476);
    EXPECT_NEAR(ct_sin(x), 1e-15, 0.479425538604203);
    EXPECT_NEAR(ct_cos(x), 1e-15, 0.8775825618903728);
    EXPECT_NEAR(ct_tanh(x), 1e-15, 0.46211715726000974);
    EXPECT_NEAR(ct_sigmoid(x), 1e-15, 0.6224593312018546);
    EXPECT(ct_pow(x, VECTOR(CT_F64, -3)), 8);
    EXPECT(ct_sigmoid(VECTOR(CT_F32, -1000, 1000)), 0, 1);
    EXPECT(ct_softmax(VECTOR(CT_F32, 1000, 1000, -INFINITY), 0), 0.5, 0.5, 0);
    EXPECT(ct_log_softmax(VECTOR(CT_F32, 0, -1000), 0), 0, -1000);
}

TEST(comparisons_and_selection) {
    ct_tensor a = VECTOR(CT_F32, 1, 2, 3, NAN), b = VECTOR(CT_F32, 2);
    EXPECT(ct_less(a, b), 1, 0, 0, 0);
    EXPECT(ct_less_equal(a, b), 1, 1, 0, 0);
    EXPECT(ct_greater(a, b), 0, 0, 1, 0);
    EXPECT(ct_greater_equal(a, b), 0, 1, 1, 0);
    EXPECT(ct_equal(a, b), 0, 1, 0, 0);
    EXPECT(ct_not_equal(a, b), 1, 0, 1, 1);
    EXPECT(ct_where(ct_less(a, b), a, ct_neg(b)), 1, -2, -2, -2);
}

TEST(a_nan_wins) {
    ct_tensor x = VECTOR(CT_F32, 1, NAN, -3);
    EXPECT(ct_maximum(x, VECTOR(CT_F32, 2)), 2, NAN, 2);
    EXPECT(ct_minimum(VECTOR(CT_F32, 0), x), 0, NAN, -3);
    EXPECT(ct_relu(x), 1, NAN, 0);
    EXPECT(ct_max(x, CT_ALL_AXES, false), NAN);
    EXPECT(ct_argmax(x, 0, false), 1);
    EXPECT(ct_max_pool(ct_reshape(x, CT_DIMS(1, 3, 1)), CT_DIMS(3), NULL), NAN);
}

TEST(reductions) {
    EXPECT(ct_sum(matrix(), CT_DIMS(0), false), 5, 7, 9);
    EXPECT(ct_mean(matrix(), CT_DIMS(-1), false), 2, 5);
    EXPECT(ct_min(matrix(), CT_DIMS(1), false), 1, 4);
    EXPECT(ct_argmax(VECTOR(CT_I32, 3, 7, 7), 0, false), 1);
    expect_type(ct_max(matrix(), CT_ALL_AXES, true), "f32[1,1]");
    expect_type(ct_sum(matrix(), CT_NO_DIMS, false), "f32[2,3]");
    EXPECT(ct_mean(zeros(CT_DIMS(0)), CT_ALL_AXES, false), NAN);
}

static ct_value means_of_broadcast(const ct_value *x, void *user) {
    ct_tensor column = ct_broadcast(*x, CT_DIMS(*(int64_t *)user, 2));
    ct_value means[] = {ct_mean(column, CT_DIMS(0), false), ct_mean(column, CT_ALL_AXES, false)};
    return ct_tuple(cx, means, 2);
}

/* Added one by one, the f32 ones would stop at 2^24, and the f64 tenths would be off by 1e-10. */
TEST(long_sums_keep_their_digits_along_any_axis) {
    int64_t rows = 1 << 25;
    ct_value means = ct_call1(ct_jit(function_of(1, means_of_broadcast, &rows)), VECTOR(CT_F32, 1));
    EXPECT(ct_at(means, 0), 1, 1);
    EXPECT(ct_at(means, 1), 1);
    rows = 1 << 22;
    means = means_of_broadcast((ct_value[]){VECTOR(CT_F64, 0.1)}, &rows);
    EXPECT_NEAR(ct_at(means, 0), 1e-14, 0.1, 0.1);
    EXPECT_NEAR(ct_at(means, 1), 1e-14, 0.1);
}

TEST(shapes_and_indexing) {
    EXPECT(ct_transpose(matrix(), CT_DIMS(-1, 0)), 1, 4, 2, 5, 3, 6);
    EXPECT(ct_slice(matrix(), 1, 1, 3), 2, 3, 5, 6);
    EXPECT(ct_pad(matrix(), -1, 1, 0), 0, 1, 2, 3, 0, 4, 5, 6);
    EXPECT(ct_take(matrix(), VECTOR(CT_U8, 2, 0, 2), 1), 3, 1, 3, 6, 4, 6);
    EXPECT(ct_one_hot(VECTOR(CT_I32, 2, 0), 3), 0, 0, 1, 1, 0, 0);
    expect_type(ct_take(zeros(CT_DIMS(1LL << 40, 0)), ct_iota(cx, CT_DIMS(0)), 1),
                "f32[1099511627776,0]");
    EXPECT(ct_concat((ct_tensor[]){matrix(), ct_slice(matrix(), 1, 0, 1)}, 2, -1), 1, 2, 3, 1, 4, 5,
           6, 4);
    EXPECT(
        ct_solve(tensor_of(CT_F64, CT_DIMS(2, 2), NUMBERS(0, 2, 4, 1)), VECTOR(CT_F64, 6, 7), NULL),
        1, 3);
    EXPECT(ct_iota(cx, CT_DIMS(2, 2)), 0, 1, 2, 3);
    expect_type(ct_reshape(matrix(), CT_DIMS(3, -1, 1)), "f32[3,2,1]");
}

TEST(matmul_follows_numpy) {
    EXPECT(ct_matmul(matrix(), ct_transpose(matrix(), CT_DIMS(1, 0))), 14, 32, 32, 77);
    EXPECT(ct_matmul(matrix(), VECTOR(CT_F32, 1, 0, -1)), -2, -2);
    EXPECT(ct_matmul(VECTOR(CT_F32, 1, 1), matrix()), 5, 7, 9);
    EXPECT(ct_matmul(VECTOR(CT_F32, 1, 2), ct_reshape(matrix(), CT_DIMS(3, 2, 1))), 5, 11, 17);
    expect_type(ct_matmul(VECTOR(CT_F32, 1), VECTOR(CT_F32, 1)), "f32[]");
    expect_type(ct_matmul(zeros(CT_DIMS(2, 1, 3, 4)), zeros(CT_DIMS(5, 4, 6))), "f32[2,5,3,6]");
    EXPECT(ct_matmul(zeros(CT_DIMS(1, 0)), zeros(CT_DIMS(0, 2))), 0, 0);
}

TEST(windows) {
    ct_tensor image = ct_reshape(matrix(), CT_DIMS(1, 2, 3, 1));
    EXPECT(ct_conv(image, tensor_of(CT_F32, CT_DIMS(2, 2, 1, 1), NUMBERS(1, 10, 100, 1000)), NULL),
           5421, 6532);
    ct_window_options o = CT_WINDOW_DEFAULTS;
    o.pad_after[1] = 1;
    EXPECT(ct_avg_pool(image, CT_DIMS(2, 2), &o), 3, 4.5);
    EXPECT(ct_max_pool(ct_neg(image), CT_DIMS(2, 2), &o), -1, -3);
    o = (ct_window_options)CT_WINDOW_DEFAULTS;
    o.groups = 2;
    o.dilation[0] = 2;
    EXPECT(ct_conv(ct_reshape(matrix(), CT_DIMS(1, 3, 2)),
                   tensor_of(CT_F32, CT_DIMS(2, 1, 2), NUMBERS(1, 10, 100, 1000)), &o),
           501, 6020);
}

TEST(mismatches_name_the_operator_and_the_types) {
    ct_matmul(zeros(CT_DIMS(128, 784)), zeros(CT_DIMS(512, 10)));
    expect_error(
        CT_ERROR_ARGUMENT,
        "matmul: cannot multiply f32[128,784] by f32[512,10]: the inner sizes 784 and 512 differ");
    ct_matmul(zeros(CT_DIMS(2, 3, 4)), zeros(CT_DIMS(5)));
    expect_error(CT_ERROR_ARGUMENT, "f32[2,3,4] by f32[5]: the inner sizes 4 and 5 differ");
    ct_matmul(zeros(CT_DIMS(2, 1, 1)), zeros(CT_DIMS(3, 1, 1)));
    expect_error(CT_ERROR_ARGUMENT, "the leading axes do not broadcast");
    ct_add(matrix(), VECTOR(CT_F64, 1));
    expect_error(CT_ERROR_ARGUMENT, "add: f32[2,3] and f64[1] have different element types");
    ct_softmax(VECTOR(CT_I32, 1), 0);
    expect_error(CT_ERROR_ARGUMENT, "softmax: it takes floats, not i32[1]");
    ct_where(matrix(), matrix(), matrix());
    expect_error(CT_ERROR_ARGUMENT, "the condition is f32[2,3], not bools");
    total(VECTOR(CT_BOOL, 1));
    expect_error(CT_ERROR_ARGUMENT, "sum: it takes numbers, not bool[1]");
}

TEST(bad_axes_and_shapes_are_refused) {
    ct_sum(matrix(), CT_DIMS(2), false);
    expect_error(CT_ERROR_ARGUMENT, "sum: f32[2,3] has no axis 2");
    ct_sum(matrix(), CT_DIMS(1, -1), false);
    expect_error(CT_ERROR_ARGUMENT, "lists axis 1 twice");
    ct_max(zeros(CT_DIMS(2, 0)), CT_DIMS(1), false);
    expect_error(CT_ERROR_ARGUMENT, "max: axis 1 of f32[2,0] is empty");
    ct_reshape(matrix(), CT_DIMS(4, 2));
    expect_error(CT_ERROR_ARGUMENT, "f32[2,3] has 6 elements, but [4,2] has 8");
    ct_reshape(matrix(), CT_DIMS(4, -1));
    expect_error(CT_ERROR_ARGUMENT, "no one size in place of -1");
    ct_transpose(matrix(), CT_DIMS(0, 0));
    expect_error(CT_ERROR_ARGUMENT, "does not list each axis");
    ct_slice(matrix(), 0, 1, 3);
    expect_error(CT_ERROR_ARGUMENT, "1 to 3 is not a range on axis 0 of f32[2,3]");
    ct_pad(matrix(), 0, INT64_MAX, -1);
    expect_error(CT_ERROR_ARGUMENT, "cannot add");
    ct_broadcast(matrix(), CT_DIMS(1LL << 62, 2, 3));
    expect_error(CT_ERROR_LIMIT, "overflows");
    ct_add(zeros(CT_DIMS(0, 1LL << 30, 1)), zeros(CT_DIMS(0, 1, 1LL << 30)));
    expect_error(CT_ERROR_LIMIT, "add: the size of");
}

TEST(bad_windows_are_refused) {
    ct_tensor image = zeros(CT_DIMS(1, 4, 4, 3));
    ct_window_options o = CT_WINDOW_DEFAULTS;
    ct_conv(image, zeros(CT_DIMS(3, 3, 2, 8)), NULL);
    expect_error(CT_ERROR_ARGUMENT, "they must be [3,3,3,8]");
    ct_conv(image, zeros(CT_DIMS(5, 5, 3, 8)), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the window [5,5] does not fit in f32[1,4,4,3]");
    ct_conv(matrix(), matrix(), NULL);
    expect_error(CT_ERROR_ARGUMENT, "is not [batch, 1 to 3 spatial axes, channels]");
    ct_window_options vast = o;
    for (int i = 0; i < 2; i++)
        vast.dilation[i] = vast.pad_before[i] = vast.pad_after[i] = 800000000;
    ct_conv(image, zeros(CT_DIMS(3, 3, 3, 8)), &vast);
    expect_error(CT_ERROR_LIMIT, "conv, with its padding: the size of");
    o.groups = 2;
    ct_conv(image, zeros(CT_DIMS(1, 1, 1, 8)), &o);
    expect_error(CT_ERROR_ARGUMENT, "cannot split 3 and 8 channels into 2 groups");
    ct_max_pool(image, CT_DIMS(2), NULL);
    expect_error(CT_ERROR_ARGUMENT, "needs an entry for each of 2 spatial axes");
    o.pad_before[0] = 2;
    ct_max_pool(image, CT_DIMS(2, 2), &o);
    expect_error(CT_ERROR_ARGUMENT, "nothing but padding");
    o.stride[0] = -1;
    ct_avg_pool(image, CT_DIMS(2, 2), &o);
    expect_error(CT_ERROR_ARGUMENT, "the stride [-1,2] must be from 1");
}

TEST(an_index_out_of_range_is_named) {
    ct_take(matrix(), VECTOR(CT_I64, 0, 3), 1);
    expect_error(CT_ERROR_INDEX,
                 "take: index 3 at position 1 is out of range for axis 1 of f32[2,3]");
    ct_take(zeros(CT_DIMS(2, 0)), VECTOR(CT_I32, -1), 0);
    expect_error(CT_ERROR_INDEX, "index -1 at position 0");
    ct_take(matrix(), matrix(), 0);
    expect_error(CT_ERROR_ARGUMENT, "the indices are f32[2,3], not integers");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(broadcasting_follows_numpy),
        CASE(integers_wrap_and_never_trap),
        CASE(casts_truncate_and_clamp),
        CASE(functions_give_known_values),
        CASE(comparisons_and_selection),
        CASE(a_nan_wins),
        CASE(reductions),
        CASE(long_sums_keep_their_digits_along_any_axis),
        CASE(shapes_and_indexing),
        CASE(matmul_follows_numpy),
        CASE(windows),
        CASE(mismatches_name_the_operator_and_the_types),
        CASE(bad_axes_and_shapes_are_refused),
        CASE(bad_windows_are_refused),
        CASE(an_index_out_of_range_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
