/* Transposed convolution, the options of pooling, and resizing. The figures are PyTorch's, unless a
 * test says otherwise. */
#include "support/ramp.h"

TEST(transposed_convolutions_match_pytorch) {
    ct_window_options o = CT_WINDOW_DEFAULTS;
    o.stride[0] = o.dilation[0] = o.groups = o.pad_after[0] = 2;
    o.pad_before[0] = o.output_padding[0] = 1;
    EXPECT_FIGURES(ct_conv_transpose(RAMP(1, 3, 4), RAMP(3, 1, 4), &o), "[1,7,2]", 0, 0, -100, -12,
                   0, 0, 80, 26, 0, 0, -30, -32, 0, 0);

    o = (ct_window_options)CT_WINDOW_DEFAULTS;
    o.stride[0] = 2;
    EXPECT_FIGURES(ct_conv_transpose(RAMP(1, 2, 1, 2, 1), RAMP(2, 2, 2, 1, 1), &o), "[1,4,2,3,1]",
                   25, -50, 25, 5, 0, -5, -25, 50, -25, -10, -10, 20, 5, 0, -5, 1, 2, 1, -5, 0, 5,
                   -2, -6, -4);
    o.stride[1] = 3;
    o.pad_before[0] = o.pad_after[0] = o.output_padding[0] = 1;
    EXPECT_FIGURES(ct_conv_transpose(RAMP(1, 2, 2, 2), RAMP(3, 2, 1, 2), &o), "[1,4,5,1]", -50, 10,
                   0, 0, -6, -35, -35, 0, 5, -3, 50, -10, 0, -10, 20, -15, 35, 0, 18, -16);

    /* More output padding than a stride. */
    o.stride[0] = 1;
    o.dilation[0] = 3;
    o.output_padding[0] = 2;
    EXPECT_FIGURES(ct_conv_transpose(RAMP(1, 3, 1), RAMP(2, 1, 1), &o), "[1,6,1]", -25, 5, -25, 25,
                   -5, 0);
}

TEST(bad_transposed_convolutions_are_refused) {
    ct_tensor x = RAMP(1, 3, 4), w = RAMP(2, 1, 4);
    ct_conv_transpose(x, RAMP(2, 4, 3), NULL);
    expect_error(CT_ERROR_ARGUMENT, "conv_transpose: the image has 4 channels, but the weights'");
    ct_conv_transpose(x, RAMP(2, 4), NULL);
    expect_error(CT_ERROR_ARGUMENT, "[window..., output channels, channels]");
    ct_conv_transpose(RAMP(1, 0, 4), w, NULL);
    expect_error(CT_ERROR_ARGUMENT, "conv_transpose: spatial axis 0 is empty");

    const ct_window_options usual = CT_WINDOW_DEFAULTS;
    ct_window_options o = usual;
    o.output_padding[0] = 1;
    ct_conv_transpose(x, w, &o);
    expect_error(CT_ERROR_ARGUMENT, "conv_transpose: the output padding 1 must be");
    o = usual;
    o.pad_before[0] = 4;
    ct_conv_transpose(x, w, &o);
    expect_error(CT_ERROR_ARGUMENT, "the padding leaves nothing");
    o = usual;
    o.groups = 3;
    ct_conv_transpose(x, w, &o);
    expect_error(CT_ERROR_ARGUMENT, "conv_transpose: cannot split 4 channels into 3 groups");
    o = usual;
    o.stride[0] = INT64_MAX;
    ct_conv_transpose(x, w, &o);
    expect_error(CT_ERROR_ARGUMENT, "conv_transpose: each entry of the stride");
    o.stride[0] = 1 << 30;
    ct_conv_transpose(ct_tensor_new(cx, CT_F64, CT_DIMS(0, INT64_C(1) << 40, 4), NULL), w, &o);
    expect_error(CT_ERROR_LIMIT, "conv_transpose: the result would have over 2^48 elements");
}

TEST(pooling_in_ceil_mode_matches_pytorch) {
    ct_window_options o = CT_WINDOW_DEFAULTS;
    o.ceil_mode = true;
    o.stride[0] = o.stride[1] = 2;
    EXPECT_FIGURES(ct_max_pool(RAMP(1, 2, 1), CT_DIMS(3), &o), "[1,1,1]", 5);
    o.pad_before[0] = o.pad_after[0] = o.pad_before[1] = o.pad_after[1] = 1;
    /* Along the second axis, a further window would start in the padding. */
    EXPECT_FIGURES(ct_max_pool(RAMP(1, 6, 5, 1), CT_DIMS(3, 2), &o), "[1,4,3,1]", -5, 5, 5, 5, 5, 4,
                   5, 5, 5, -1, 5, 4);
    EXPECT_FIGURES(ct_avg_pool(RAMP(1, 6, 1), CT_DIMS(3), &o), "[1,4,1]", 0, 1, -0.333333333333,
                   -5);
    o.count_padding = true;
    EXPECT_FIGURES(ct_avg_pool(RAMP(1, 6, 1), CT_DIMS(3), &o), "[1,4,1]", 0, 1, -0.333333333333,
                   -2.5);
}

TEST(nearest_resizing_matches_pytorch) {
    ct_resize_options o = CT_RESIZE_DEFAULTS;
    o.rounding = CT_ROUND_HALF_UP;
    EXPECT_FIGURES(ct_resize(RAMP(1, 6, 1), CT_DIMS(9), CT_RESIZE_NEAREST, &o), "[1,9,1]", -5, 5, 5,
                   -1, -1, -1, 5, -5, -5);
    o.grid = CT_GRID_ASYMMETRIC;
    o.rounding = CT_ROUND_DOWN;
    EXPECT_FIGURES(ct_resize(RAMP(1, 5, 1), CT_DIMS(8), CT_RESIZE_NEAREST, &o), "[1,8,1]", -5, -5,
                   5, 5, -1, -1, -1, 5);
}

/* Each pixel holds its own position, so the result shows where a new one was read. */
TEST(grids_and_roundings_follow_their_formulas) {
    ct_tensor positions = ct_iota(cx, CT_DIMS(1, 3, 1));
    ct_resize_options o = CT_RESIZE_DEFAULTS;
    o.grid = CT_GRID_ALIGN_CORNERS;
    EXPECT(ct_resize(positions, CT_DIMS(9), CT_RESIZE_NEAREST, &o), 0, 0, 0, 1, 1, 1, 1, 2, 2);
    o.rounding = CT_ROUND_UP;
    EXPECT(ct_resize(positions, CT_DIMS(9), CT_RESIZE_NEAREST, &o), 0, 1, 1, 1, 1, 2, 2, 2, 2);
    o.grid = CT_GRID_CENTERED;
    o.scales[0] = 0.8;
    EXPECT_FIGURES(ct_resize(ct_cast(positions, CT_F64), CT_NO_DIMS, CT_RESIZE_LINEAR, &o),
                   "[1,2,1]", 0.375, 1.625);
    o.positions[0] = (const double[]){1.25, -INFINITY, 7};
    EXPECT(ct_resize(ct_cast(positions, CT_F64), CT_DIMS(3), CT_RESIZE_LINEAR, &o), 1.25, 0, 2);
    ct_resize(positions, CT_NO_DIMS, CT_RESIZE_NEAREST, &o);
    expect_error(CT_ERROR_ARGUMENT, "a size");
}

TEST(linear_and_cubic_resizing_match_pytorch) {
    EXPECT_FIGURES(ct_resize(RAMP(1, 3, 4, 1), CT_DIMS(5, 3), CT_RESIZE_LINEAR, NULL), "[1,5,3,1]",
                   -3.33333333333, 2, -1, -0.666666666667, 0.6, 0.866666666667, 3.33333333333, -1.5,
                   3.66666666667, 2.23333333333, 1.2, -0.833333333333, 1.5, 3, -3.83333333333);
    EXPECT_FIGURES(ct_resize(RAMP(1, 2, 3, 2, 1), CT_DIMS(3, 2, 1), CT_RESIZE_LINEAR, NULL),
                   "[1,3,2,1,1]", -0.25, -0.25, 1.3125, -0.375, 2.875, -0.5);
    EXPECT_FIGURES(ct_resize(RAMP(1, 3, 5, 1), CT_DIMS(4, 3), CT_RESIZE_CUBIC, NULL), "[1,4,3,1]",
                   -1.41882776331, -1.35888671875, 3.12706163194, -2.64292173032, 2.08837890625,
                   3.43283420139, -2.28590675637, 4.90966796875, 1.34299045139, -0.605070891204,
                   5.07177734375, -1.63639322917);
    ct_resize_options o = CT_RESIZE_DEFAULTS;
    o.scales[0] = 1.7;
    EXPECT_FIGURES(ct_resize(RAMP(1, 5, 1), CT_NO_DIMS, CT_RESIZE_LINEAR, &o), "[1,8,1]", -5,
                   -1.17647058824, 4.70588235294, 1.64705882353, -1, -1, 0.941176470588,
                   4.47058823529);
    o.scales[0] = 0;
    o.grid = CT_GRID_ALIGN_CORNERS;
    EXPECT_FIGURES(ct_resize(RAMP(1, 3, 2), CT_DIMS(4), CT_RESIZE_LINEAR, &o), "[1,4,2]", -5, 5,
                   -2.33333333333, 1, 1, -2.33333333333, 5, -5);
    EXPECT_FIGURES(ct_resize(RAMP(1, 2, 4, 1), CT_DIMS(1, 6), CT_RESIZE_CUBIC, &o), "[1,1,6,1]", -5,
                   1.768, 4.904, 0.296, -1.648, -1);
}

TEST(antialiasing_and_adaptive_pooling_match_pytorch) {
    ct_resize_options o = CT_RESIZE_DEFAULTS;
    o.antialias = o.exclude_outside = true;
    o.cubic_coefficient = -0.5;
    EXPECT_FIGURES(ct_resize(RAMP(1, 7, 2, 1), CT_DIMS(3, 3), CT_RESIZE_LINEAR, &o), "[1,3,3,1]",
                   -1.14285714286, -0.428571428571, 0.285714285714, 2.29411764706, 1.67647058824,
                   1.05882352941, 2.85714285714, 0.607142857143, -1.64285714286);
    EXPECT_FIGURES(ct_resize(RAMP(1, 9, 3, 1), CT_DIMS(2, 4), CT_RESIZE_CUBIC, &o), "[1,2,4,1]",
                   1.11248713527, 2.65904616671, 1.15972414708, -2.44553460252, 3.53509140464,
                   -0.51106784477, -0.644068573193, 3.21946909224);
    EXPECT_FIGURES(ct_resize(RAMP(1, 7, 2, 1), CT_DIMS(3, 3), CT_RESIZE_AREA, NULL), "[1,3,3,1]",
                   -0.333333333333, -0.333333333333, -0.333333333333, 2.66666666667, 1.83333333333,
                   1, 2.66666666667, 1, -0.666666666667);
}

TEST(a_nan_reaches_only_the_pixels_that_weigh_it) {
    ct_resize_options o = CT_RESIZE_DEFAULTS;
    o.grid = CT_GRID_ALIGN_CORNERS;
    ct_tensor x = tensor_of(CT_F32, CT_DIMS(1, 3, 1), NUMBERS(1, 3, NAN));
    EXPECT(ct_resize(x, CT_DIMS(5), CT_RESIZE_LINEAR, &o), 1, 2, 3, NAN, NAN);
}

TEST(resizing_takes_memory_in_proportion_to_its_result) {
    const int64_t from = 3000, to = 5000;
    ct_tensor x = ct_full(cx, CT_F64, CT_DIMS(1, from, 1), 1);
    memory.largest = 0;
    EXPECT_NEAR(total(ct_resize(x, CT_DIMS(to), CT_RESIZE_CUBIC, NULL)), 1e-12, (double)to);
    assert_true(memory.largest < 16 * to * sizeof(double));
    expect_type(ct_resize(x, CT_DIMS(0), CT_RESIZE_AREA, NULL), "f64[1,0,1]");
}

TEST(bad_resizing_is_refused) {
    ct_tensor x = RAMP(1, 2, 3, 1);
    ct_resize(RAMP(2, 3), CT_NO_DIMS, CT_RESIZE_LINEAR, NULL);
    expect_error(CT_ERROR_ARGUMENT, "resize: f64[2,3] is not [batch, 1 to 3 spatial axes");
    ct_resize(x, CT_DIMS(4), CT_RESIZE_LINEAR, NULL);
    expect_error(CT_ERROR_ARGUMENT, "needs either a size or a scale above 0 for each spatial axis");
    ct_resize(x, CT_DIMS(4, -1), CT_RESIZE_LINEAR, NULL);
    expect_error(CT_ERROR_ARGUMENT, "resize: axis 2 of f64[1,2,3,1] cannot get the size -1");
    ct_resize(RAMP(1, 0, 1), CT_DIMS(4), CT_RESIZE_LINEAR, NULL);
    expect_error(CT_ERROR_ARGUMENT, "cannot get the size 4");
    ct_resize(x, CT_DIMS(1 << 30, 1 << 30), CT_RESIZE_LINEAR, NULL);
    expect_error(CT_ERROR_LIMIT, "resize: ");
    ct_resize(ct_cast(x, CT_U8), CT_DIMS(4, 4), CT_RESIZE_CUBIC, NULL);
    expect_error(CT_ERROR_ARGUMENT, "resize: it takes floats");
    ct_resize(x, CT_DIMS(4, 4), (ct_resize_filter)4, NULL);
    expect_error(CT_ERROR_ARGUMENT, "no such filter");

    ct_resize_options o = CT_RESIZE_DEFAULTS;
    o.scales[0] = 2;
    o.scales[1] = NAN;
    ct_resize(x, CT_NO_DIMS, CT_RESIZE_LINEAR, &o);
    expect_error(CT_ERROR_ARGUMENT, "a scale above 0");
    o.scales[1] = INFINITY;
    ct_resize(x, CT_NO_DIMS, CT_RESIZE_LINEAR, &o);
    expect_error(CT_ERROR_LIMIT, "cannot get the size inf");
    ct_resize(x, CT_DIMS(4, 4), CT_RESIZE_LINEAR, &o);
    expect_error(CT_ERROR_ARGUMENT, "either a size or a scale");
    o.cubic_coefficient = 1;
    ct_resize(x, CT_NO_DIMS, CT_RESIZE_CUBIC, &o);
    expect_error(CT_ERROR_ARGUMENT, "the cubic coefficient 1 is not from -3 to 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(transposed_convolutions_match_pytorch),
        CASE(bad_transposed_convolutions_are_refused),
        CASE(pooling_in_ceil_mode_matches_pytorch),
        CASE(nearest_resizing_matches_pytorch),
        CASE(grids_and_roundings_follow_their_formulas),
        CASE(linear_and_cubic_resizing_match_pytorch),
        CASE(antialiasing_and_adaptive_pooling_match_pytorch),
        CASE(a_nan_reaches_only_the_pixels_that_weigh_it),
        CASE(resizing_takes_memory_in_proportion_to_its_result),
        CASE(bad_resizing_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
