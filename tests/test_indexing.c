/* Gathers, scatters and slices at run-time positions, against PyTorch's and ONNX's results. */
#include "support/support.h"

#include "ops/ops.h"

static ct_tensor count_up(ct_dims dims) { return ct_cast(ct_iota(cx, dims), CT_F32); }
static ct_tensor grid(void) { return count_up(CT_DIMS(3, 3)); }
static ct_tensor position(int value) { return ct_scalar(cx, CT_I32, value); }
#define INDICES(dims, ...) tensor_of(CT_I64, dims, NUMBERS(__VA_ARGS__))

TEST(a_gather_picks_one_element_for_each_index) {
    EXPECT(ct_gather(grid(), INDICES(CT_DIMS(2, 3), 1, 2, 0, 2, 0, 0), 0), 3, 7, 2, 6, 1, 2);
    EXPECT(ct_gather(grid(), INDICES(CT_DIMS(2, 1), 2, 1), -1), 2, 4);
    EXPECT(ct_gather(count_up(CT_DIMS(2, 2, 3)), INDICES(CT_DIMS(2, 1, 2), 1, 0, 0, 1), 1), 3, 1, 6,
           10);
}

TEST(points_pick_elements_or_slices) {
    ct_tensor cube = count_up(CT_DIMS(2, 2, 2)), points = INDICES(CT_DIMS(2, 2), 0, 1, 1, 0);
    EXPECT(ct_gather_nd(grid(), points, 0), 1, 3);
    EXPECT(ct_gather_nd(cube, points, 0), 2, 3, 4, 5);
    EXPECT(ct_gather_nd(cube, points, 1), 1, 6);
    EXPECT(ct_gather_nd(cube, INDICES(CT_DIMS(2, 1), 1, 0), 1), 2, 3, 4, 5);
    EXPECT(ct_scatter_nd(cube, points, VECTOR(CT_F32, -1, -2), CT_COMBINE_REPLACE), 0, 1, -1, -2,
           -1, -2, 6, 7);
    EXPECT(ct_scatter_nd(cube, INDICES(CT_DIMS(2, 1), 1, 1), VECTOR(CT_F32, 1, -2),
                         CT_COMBINE_MULTIPLY),
           0, 1, 2, 3, 4, 20, 6, 28);
}

static ct_tensor scattered(const ct_value *in, ct_combine how) {
    return ct_scatter_reduce(in[0], VECTOR(CT_U8, 0, 1, 0, 1, 2, 0), in[1], 0, how);
}

static ct_value scattered_total(const ct_value *in, void *how) {
    return total(scattered(in, *(ct_combine *)how));
}

static void expect_scatter(ct_combine how, numbers result, numbers dx, numbers dupdates) {
    ct_tensor in[] = {VECTOR(CT_F64, 2, 5, 0, 7), VECTOR(CT_F64, 3, 5, 0, 5, 4, -1)};
    expect_numbers(scattered(in, how), result, 0);
    expect_numbers(scattered((ct_tensor[]){ct_cast(in[0], CT_I32), ct_cast(in[1], CT_I32)}, how),
                   result, 0);
    ct_value slopes =
        ct_call(grad_wrt(function_of(2, scattered_total, &how), CT_WRT_ARGUMENTS), in, 2);
    expect_numbers(ct_at(slopes, 0), dx, 0);
    expect_numbers(ct_at(slopes, 1), dupdates, 0);
}

TEST(repeated_indices_combine_in_each_way) {
    const double third = 1.0 / 3;
    expect_scatter(CT_COMBINE_REPLACE, NUMBERS(-1, 5, 4, 7), NUMBERS(0, 0, 0, 1),
                   NUMBERS(0, 0, 0, 1, 1, 1));
    expect_scatter(CT_COMBINE_ADD, NUMBERS(4, 15, 4, 7), NUMBERS(1, 1, 1, 1),
                   NUMBERS(1, 1, 1, 1, 1, 1));
    expect_scatter(CT_COMBINE_MULTIPLY, NUMBERS(0, 125, 0, 7), NUMBERS(0, 25, 4, 1),
                   NUMBERS(0, 25, -6, 25, 0, 0));
    expect_scatter(CT_COMBINE_MAXIMUM, NUMBERS(3, 5, 4, 7), NUMBERS(0, third, 0, 1),
                   NUMBERS(1, third, 0, third, 1, 0));
    expect_scatter(CT_COMBINE_MINIMUM, NUMBERS(-1, 5, 0, 7), NUMBERS(0, third, 1, 1),
                   NUMBERS(0, third, 0, third, 0, 1));
}

TEST(a_scatter_leaves_its_input_alone) {
    ct_tensor x = grid(), at = INDICES(CT_DIMS(2, 2), 2, 2, 0, 1), nine = ct_scalar_like(x, 9);
    EXPECT(ct_scatter(x, at, nine, 1), 0, 1, 9, 9, 9, 5, 6, 7, 8);
    EXPECT(ct_scatter_add(x, at, nine, 1), 0, 1, 20, 12, 13, 5, 6, 7, 8);
    EXPECT(x, 0, 1, 2, 3, 4, 5, 6, 7, 8);
}

static ct_value rotate_onto_itself(const ct_value *in, void *user) {
    (void)user;
    ct_tensor x = ct_neg(in[0]);
    return ct_neg(ct_scatter(x, VECTOR(CT_I32, 1, 2, 0), x, 0));
}

TEST(a_scatter_does_not_overwrite_its_own_updates) {
    ct_tensor x = VECTOR(CT_F32, 1, 2, 3);
    EXPECT(ct_call(ct_jit(function_of(1, rotate_onto_itself, NULL)), &x, 1), 3, 1, 2);
}

static ct_value weighted_rows(const ct_value *in, void *user) {
    (void)user;
    return total(ct_mul(ct_take(in[0], in[1], 0), in[2]));
}

/* The gradient of a row that is taken with the weight `large`, and then `count` times with 1. */
static ct_tensor gradient_of_one_row(ct_dtype dtype, double large, int64_t count) {
    ct_tensor in[] = {VECTOR(dtype, 0), ct_full(cx, CT_U8, CT_DIMS(count + 1), 0),
                      ct_pad_fill(VECTOR(dtype, large), 0, 0, count, ct_scalar(cx, dtype, 1))};
    return ct_call(grad_wrt(function_of(3, weighted_rows, NULL), 0), in, 3);
}

TEST(the_gradient_of_a_repeated_index_keeps_its_small_terms) {
    EXPECT(gradient_of_one_row(CT_F32, 0x1p24, 5000), 0x1p24 + 5000);
    EXPECT(gradient_of_one_row(CT_BF16, 256, 256), 512);
    /* In f64 only those in the first block are lost. */
    EXPECT_NEAR(ct_shift(gradient_of_one_row(CT_F64, 0x1p53, 20000), -0x1p53), 0.007, 20000);
}

TEST(the_transpose_of_take_is_a_product_with_one_hot_rows) {
    uint64_t seed = 1;
    ct_tensor indices = random_tensor(cx, &seed, CT_I32, CT_DIMS(400), 0, 300);
    ct_tensor part = ct_round(random_tensor(cx, &seed, CT_F32, CT_DIMS(2, 400, 130), -9, 9));
    ct_tensor picks = ct_swap_axes(ct_cast(ct_one_hot(indices, 300), CT_F32), 0, 1);
    expect_close(untake(part, indices, 1, 300), ct_matmul(picks, part), 0, "sums");
}

TEST(slices_start_where_a_tensor_says) {
    EXPECT(ct_slice_at(grid(), 1, position(1), 2), 1, 2, 4, 5, 7, 8);
    expect_type(ct_slice_at(grid(), 0, position(3), 0), "f32[0,3]");
    EXPECT(ct_update_at(grid(), -1, position(2), count_up(CT_DIMS(3, 1))), 0, 1, 0, 3, 4, 1, 6, 7,
           2);
}

static ct_value remember(const ct_value *in, void *user) {
    ct_variable cache = *(ct_variable *)user;
    ct_assign(cache, ct_update_at(cache, 0, in[0], in[1]));
    return total(cache);
}

TEST(a_compiled_step_fills_a_cache_in_place_or_not_at_all) {
    enum { LENGTH = 1 << 18 };
    ct_variable cache = ct_variable_like("cache", CT_F32, ct_full(cx, CT_F32, CT_DIMS(LENGTH), 0));
    ct_function step = ct_jit(function_of(2, remember, &cache));
    EXPECT(total(cache), 0);
    memory.largest = 0;
    EXPECT(call2(step, position(0), VECTOR(CT_F32, 1, 2)), 3);
    EXPECT(call2(step, position(1), VECTOR(CT_F32, 10, 20)), 31);
    assert_true(memory.largest < LENGTH * sizeof(float));
    call2(step, position(LENGTH - 1), VECTOR(CT_F32, 5, 5));
    expect_error(CT_ERROR_INDEX, "start 262143 is out of range for a slice of length 2");
    EXPECT(total(cache), 31);
}

TEST(an_index_out_of_range_is_named) {
    ct_tensor one = ct_scalar(cx, CT_F32, 1);
    ct_gather(grid(), INDICES(CT_DIMS(1, 2), 0, 3), 1);
    expect_error(CT_ERROR_INDEX,
                 "gather: index 3 at position 1 is out of range for axis 1 of the shape [3,3]");
    ct_scatter(grid(), INDICES(CT_DIMS(1, 1), -1), one, 0);
    expect_error(CT_ERROR_INDEX, "scatter: index -1 at position 0");
    ct_scatter_nd(grid(), INDICES(CT_DIMS(2), 0, 4), one, CT_COMBINE_ADD);
    expect_error(CT_ERROR_INDEX, "scatter_nd: index 4 at position 1 is out of range for axis 1");
    ct_gather(count_up(CT_DIMS(0)), VECTOR(CT_U64, 0x1p63), 0);
    expect_error(CT_ERROR_INDEX, "gather: index 9223372036854775807");
    ct_slice_at(grid(), 0, position(-1), 1);
    expect_error(CT_ERROR_INDEX, "slice_at: start -1 is out of range");
    ct_slice_at(grid(), 0, position(4), 0);
    expect_error(CT_ERROR_INDEX,
                 "start 4 is out of range for a slice of length 0 on an axis of size 3");
}

static ct_value look_up_twice(const ct_value *in, void *user) {
    (void)user;
    char label[] = "first look-up";
    ct_label(cx, label);
    label[0] = 0;
    ct_tensor first = ct_gather(in[0], in[1], 0);
    ct_label(cx, NULL);
    return ct_add(first, ct_take(in[0], in[2], 0));
}

TEST(a_plan_names_the_call_and_the_label_of_what_fails) {
    ct_function f = ct_jit(function_of(3, look_up_twice, NULL));
    ct_tensor x = count_up(CT_DIMS(3)), good = VECTOR(CT_I64, 2), bad = VECTOR(CT_I64, 3);
    ct_call(f, (ct_value[]){x, bad, good}, 3);
    assert_string_equal(ct_error_message(cx), "first look-up: gather: index 3 at position 0 is out "
                                              "of range for axis 0 of the shape [3]");
    ct_clear_error(cx);
    ct_call(f, (ct_value[]){x, good, bad}, 3);
    assert_string_equal(ct_error_message(cx),
                        "take: index 3 at position 0 is out of range for axis 0 of f32[3]");
    ct_clear_error(cx);
}

TEST(indices_and_updates_must_fit) {
    ct_tensor column = INDICES(CT_DIMS(2, 1), 0, 1);
    ct_gather(grid(), grid(), 0);
    expect_error(CT_ERROR_ARGUMENT, "the indices are f32[3,3], not integers");
    ct_gather(grid(), position(0), 0);
    expect_error(CT_ERROR_ARGUMENT, "the indices i32[] must have the rank of [3,3]");
    ct_gather(grid(), ct_full(cx, CT_I32, CT_DIMS(4, 1), 0), 1);
    expect_error(CT_ERROR_ARGUMENT, "be no larger on any axis but 1");
    ct_gather_nd(grid(), VECTOR(CT_I32, 0, 0, 0), 0);
    expect_error(CT_ERROR_ARGUMENT, "need a last axis of 1 to 2 coordinates");
    ct_gather_nd(grid(), column, 1);
    expect_error(CT_ERROR_ARGUMENT, "differ on batch axis 0");
    ct_gather_nd(grid(), column, INT64_MAX);
    expect_error(CT_ERROR_ARGUMENT, "cannot index the shape [3,3] from axis");
    ct_scatter_add(grid(), column, grid(), 0);
    expect_error(CT_ERROR_ARGUMENT,
                 "scatter_add: the updates are f32[3,3], but must be f32 and broadcast to [2,1]");
    ct_scatter_reduce(column, column, column, 0, (ct_combine)5);
    expect_error(CT_ERROR_ARGUMENT, "scatter_reduce: 5 is not a ct_combine");
    ct_scatter(CT_NONE, CT_NONE, grid(), 0);
    expect_error(CT_ERROR_HANDLE, "scatter");
    ct_slice_at(grid(), 0, column, 1);
    expect_error(CT_ERROR_ARGUMENT, "the start is i64[2,1], not one integer");
    ct_slice_at(grid(), 0, position(0), 4);
    expect_error(CT_ERROR_ARGUMENT, "4 positions do not fit an axis of size 3");
    ct_update_at(grid(), 0, position(0), count_up(CT_DIMS(1, 2)));
    expect_error(CT_ERROR_ARGUMENT,
                 "f32[1,2] does not fit that part of f32[3,3], which is f32[1,3]");
}

static double use_several(ct_context *in) {
    ct_tensor x = ct_cast(ct_iota(in, CT_DIMS(4)), CT_F32);
    ct_value halves = ct_split(x, 0, CT_DIMS(2, 2)), top = ct_top_k(x, 0, 2, true);
    x = ct_scatter_reduce(x, ct_at(top, 1), ct_at(halves, 1), 0, CT_COMBINE_MULTIPLY);
    return ct_item(ct_norm(ct_stack(&x, 1, 0), CT_ALL_AXES, INFINITY, false));
}

TEST(any_allocation_may_fail) {
    for (long n = 1;; n++) {
        counter c = {.fail_at = n};
        ct_context *in = counted_context(&c, NULL, 1);
        double result = use_several(in);
        ct_status code = ct_error_code(in);
        ct_context_free(in);
        assert_int_equal(c.live, 0);
        assert_true(code == CT_OK ? result == 6 : code == CT_ERROR_MEMORY);
        if (c.calls < n) break;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_gather_picks_one_element_for_each_index),
        CASE(points_pick_elements_or_slices),
        CASE(repeated_indices_combine_in_each_way),
        CASE(a_scatter_leaves_its_input_alone),
        CASE(a_scatter_does_not_overwrite_its_own_updates),
        CASE(the_gradient_of_a_repeated_index_keeps_its_small_terms),
        CASE(the_transpose_of_take_is_a_product_with_one_hot_rows),
        CASE(slices_start_where_a_tensor_says),
        CASE(a_compiled_step_fills_a_cache_in_place_or_not_at_all),
        CASE(an_index_out_of_range_is_named),
        CASE(a_plan_names_the_call_and_the_label_of_what_fails),
        CASE(indices_and_updates_must_fit),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
