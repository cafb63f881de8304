/* Rearranging elements, against NumPy's results. */
#include "support/support.h"

static ct_tensor count_up(ct_dims dims) { return ct_cast(ct_iota(cx, dims), CT_F32); }
static ct_tensor matrix(void) { return count_up(CT_DIMS(2, 3)); }

TEST(axes_are_added_dropped_swapped_and_flipped) {
    expect_type(ct_unsqueeze(matrix(), -1), "f32[2,3,1]");
    expect_type(ct_unsqueeze(matrix(), 1), "f32[2,1,3]");
    expect_type(ct_squeeze(count_up(CT_DIMS(1, 2, 1)), -3), "f32[2,1]");
    EXPECT(ct_swap_axes(matrix(), -1, 0), 0, 3, 1, 4, 2, 5);
    EXPECT(ct_flip(matrix(), CT_DIMS(0)), 3, 4, 5, 0, 1, 2);
    EXPECT(ct_flip(matrix(), CT_ALL_AXES), 5, 4, 3, 2, 1, 0);
    EXPECT(ct_flip(matrix(), CT_NO_DIMS), 0, 1, 2, 3, 4, 5);
}

static ct_value stepped(const ct_value *in, void *user) {
    const int64_t *range = user;
    return total(ct_square(ct_slice_step(in[0], 0, range[0], range[1], range[2])));
}

static void expect_slice(int64_t start, int64_t stop, int64_t step) {
    ct_tensor x = VECTOR(CT_F32, 1, 2, 3, 4);
    double picked[4], slopes[4] = {0};
    size_t count = 0;
    for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) {
        picked[count++] = (double)i + 1;
        slopes[i] = 2 * ((double)i + 1);
    }
    expect_numbers(ct_slice_step(x, 0, start, stop, step), (numbers){picked, count}, 0);
    ct_function slope = grad_wrt(function_of(1, stepped, (int64_t[]){start, stop, step}), 0);
    expect_numbers(ct_call(slope, &x, 1), (numbers){slopes, 4}, 0);
}

TEST(every_range_and_step_picks_what_a_loop_does) {
    for (int64_t low = 0; low <= 4; low++) {
        for (int64_t high = low; high <= 4; high++) {
            for (int64_t step = 1; step <= 5; step++) {
                expect_slice(low, high, step);
                expect_slice(high - 1, low - 1, -step);
            }
        }
    }
    EXPECT(ct_slice_step(matrix(), 1, 1, 3, INT64_MAX), 1, 4);
    EXPECT(ct_slice_step(matrix(), 1, 2, -1, INT64_MIN), 2, 5);
}

TEST(split_and_stack) {
    ct_value parts = ct_split(count_up(CT_DIMS(11)), 0, CT_DIMS(1, 1, 1, 1, 1, 1, 1, 0, 4));
    assert_int_equal(ct_length(parts), 9);
    expect_type(ct_at(parts, 7), "f32[0]");
    EXPECT(ct_at(parts, 8), 7, 8, 9, 10);
    ct_tensor rows[] = {VECTOR(CT_I32, 1, 2), VECTOR(CT_I32, 3, 4), VECTOR(CT_I32, 5, 6)};
    EXPECT(ct_stack(rows, 3, 0), 1, 2, 3, 4, 5, 6);
    EXPECT(ct_stack(rows, 3, -1), 1, 3, 5, 2, 4, 6);
    expect_type(ct_stack(rows, 1, 1), "i32[2,1]");
}

TEST(tile_and_repeat) {
    EXPECT(ct_tile(matrix(), 1, 2), 0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5);
    EXPECT(ct_repeat(matrix(), 1, 2), 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5);
    EXPECT(ct_repeat(matrix(), 0, 2), 0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5);
    expect_type(ct_tile(matrix(), 0, 0), "f32[0,3]");
    expect_type(ct_tile(count_up(CT_DIMS(1, 1, 1, 1, 1, 1, 1, 2)), 3, 5), "f32[1,1,1,5,1,1,1,2]");
}

TEST(padding_goes_on_past_the_length_of_the_axis) {
    ct_tensor x = VECTOR(CT_U8, 1, 2, 3);
    EXPECT(ct_pad_border(x, 0, 5, 4, CT_BORDER_EDGE), 1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3);
    EXPECT(ct_pad_border(x, 0, 5, 4, CT_BORDER_REFLECT), 2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3);
    EXPECT(ct_pad_border(x, 0, 5, 4, CT_BORDER_WRAP), 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1);
    EXPECT(ct_pad_border(VECTOR(CT_F32, 7), 0, 1, 1, CT_BORDER_REFLECT), 7, 7, 7);
    expect_type(ct_pad_border(count_up(CT_DIMS(0)), 0, 0, 0, CT_BORDER_WRAP), "f32[0]");
    ct_tensor nine = ct_scalar_like(x, 9);
    EXPECT(ct_pad_fill(x, 0, 2, 1, nine), 9, 9, 1, 2, 3, 9);
    EXPECT(ct_pad_fill(x, 0, 1, 0, nine), 9, 1, 2, 3);
    EXPECT(ct_pad_fill(x, 0, 0, 0, nine), 1, 2, 3);
}

TEST(triangles_and_diagonals) {
    ct_tensor nans = ct_full(cx, CT_F32, CT_DIMS(2, 2, 2), NAN);
    EXPECT(ct_tril(nans, 0), NAN, 0, NAN, NAN, NAN, 0, NAN, NAN);
    EXPECT(ct_tril(matrix(), -1), 0, 0, 0, 3, 0, 0);
    EXPECT(ct_triu(matrix(), 1), 0, 1, 2, 0, 0, 5);
    EXPECT(ct_tril(matrix(), INT64_MAX), 0, 1, 2, 3, 4, 5);
    EXPECT(ct_triu(matrix(), INT64_MIN), 0, 1, 2, 3, 4, 5);
    EXPECT(ct_eye(cx, CT_I32, 2, 3, 1), 0, 1, 0, 0, 0, 1);
    EXPECT(ct_diagonal(count_up(CT_DIMS(2, 3, 2)), 0), 0, 3, 6, 9);
    EXPECT(ct_diagonal(matrix(), 1), 1, 5);
    EXPECT(ct_diagonal(matrix(), -1), 3);
    expect_type(ct_diagonal(matrix(), INT64_MIN), "f32[0]");
}

TEST(bad_axes_and_ranges_are_refused) {
    ct_squeeze(matrix(), 0);
    expect_error(CT_ERROR_ARGUMENT, "squeeze: axis 0 of f32[2,3] does not have size 1");
    ct_unsqueeze(matrix(), -4);
    expect_error(CT_ERROR_ARGUMENT, "unsqueeze: f32[2,3] has no place for a new axis -4");
    ct_unsqueeze(count_up(CT_DIMS(1, 1, 1, 1, 1, 1, 1, 1)), 0);
    expect_error(CT_ERROR_LIMIT, "unsqueeze: the result would have over 8 axes");
    ct_swap_axes(matrix(), 0, 2);
    expect_error(CT_ERROR_ARGUMENT, "swap_axes: f32[2,3] has no axis 2");
    ct_slice_step(matrix(), 1, 0, 3, 0);
    expect_error(CT_ERROR_ARGUMENT, "slice_step: 0 to 3 in steps of 0 is not a range");
    ct_slice_step(matrix(), 1, 3, 0, -1);
    expect_error(CT_ERROR_ARGUMENT, "3 to 0 in steps of -1 is not a range on axis 1 of f32[2,3]");
    ct_tril(VECTOR(CT_F32, 1), 0);
    expect_error(CT_ERROR_ARGUMENT, "tril: it takes matrices, not f32[1]");
}

TEST(bad_sizes_are_refused) {
    ct_split(matrix(), 1, CT_DIMS(INT64_MAX, INT64_MAX, 5));
    expect_error(CT_ERROR_ARGUMENT,
                 "split: it takes one or more sizes, none negative, that add up to 3");
    ct_split(matrix(), 1, CT_ALL_AXES);
    expect_error(CT_ERROR_ARGUMENT, "split: it takes");
    ct_stack((ct_tensor[]){matrix(), count_up(CT_DIMS(3, 3))}, 2, 0);
    expect_error(CT_ERROR_ARGUMENT, "stack: part 1 is f32[3,3], but part 0 is f32[2,3]");
    ct_stack((ct_tensor[]){matrix(), CT_NONE}, 2, 0);
    expect_error(CT_ERROR_HANDLE, "stack");
    ct_tile(matrix(), 0, -1);
    expect_error(CT_ERROR_ARGUMENT, "tile: cannot repeat axis 0 of f32[2,3]");
    ct_eye(cx, CT_F32, 1LL << 40, 1LL << 40, 0);
    expect_error(CT_ERROR_LIMIT, "eye: the size of");
    ct_pad_fill(matrix(), 0, -1, 0, ct_scalar(cx, CT_F32, 0));
    expect_error(CT_ERROR_ARGUMENT, "pad_fill: broadcast: the shape [-1,3] has a negative size");
    ct_pad_fill(matrix(), 0, 1, 0, ct_scalar(cx, CT_F64, 0));
    expect_error(CT_ERROR_ARGUMENT, "different element types");
    ct_pad_border(count_up(CT_DIMS(0)), 0, 1, 0, CT_BORDER_EDGE);
    expect_error(CT_ERROR_ARGUMENT, "pad_border: cannot add 1 and 0 elements to axis 0 of f32[0]");
    ct_pad_border(matrix(), 0, 1, 0, (ct_border)3);
    expect_error(CT_ERROR_ARGUMENT, "3 is not a ct_border");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(axes_are_added_dropped_swapped_and_flipped),
        CASE(every_range_and_step_picks_what_a_loop_does),
        CASE(split_and_stack),
        CASE(tile_and_repeat),
        CASE(padding_goes_on_past_the_length_of_the_axis),
        CASE(triangles_and_diagonals),
        CASE(bad_axes_and_ranges_are_refused),
        CASE(bad_sizes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
