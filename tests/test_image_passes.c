/* The rewrites of convolutions, pools and clips. */
#include "support/spellings.h"

static ct_tensor conv_with(ct_tensor x, ct_tensor w, int64_t stride, int64_t pad, int64_t groups) {
    ct_window_options options = CT_WINDOW_DEFAULTS;
    options.stride[0] = stride;
    options.pad_before[1] = pad;
    options.groups = groups;
    return ct_conv(x, w, &options);
}

static ct_tensor conv(ct_tensor x, ct_tensor w) { return ct_conv(x, w, NULL); }
static ct_tensor last(ct_tensor x) { return ct_transpose(x, CT_DIMS(0, 2, 3, 1)); }
static ct_tensor window_first(ct_tensor w) { return ct_transpose(w, CT_DIMS(2, 3, 1, 0)); }

static ct_tensor filled(ct_tensor x, double fill) {
    return ct_pad_fill(x, 1, 1, 2, ct_scalar_like(x, fill));
}

SPELLING(padded, conv_with(ct_pad(x, 2, 1, 2), in[1], 2, 1, 1))
SPELLING(padded_first, conv(last(ct_pad(x, 3, 0, 1)), in[1]))
SPELLING(filled_with_zero, conv(filled(x, 0), in[1]))
SPELLING(filled_with_one, conv(filled(x, 1), in[1]))
SPELLING(padded_batch, conv(ct_pad(x, 0, 1, 0), in[1]))
SPELLING(padded_channels, conv(ct_pad(x, 3, 0, 1), in[1]))

TEST(zeros_around_an_image_join_its_convolution) {
    expect_spellings((const spelling[]){{NAMED(padded), "padded-conv"},
                                        {NAMED(padded_first), "padded-conv", "2,2,4,3;2,2,2,3"},
                                        {NAMED(filled_with_zero), "padded-conv"},
                                        {NAMED(filled_with_one), "!padded-conv"},
                                        {NAMED(padded_batch), "!padded-conv"},
                                        {NAMED(padded_channels), "!padded-conv", "2,3,4,1;2,2,2,3"},
                                        {0}},
                     "2,3,4,2;2,2,2,3");
}

SPELLING(plain, conv(x, in[1]))
SPELLING(from_a_file, conv(x, window_first(in[1])))
SPELLING(turned_window, conv(x, ct_transpose(in[1], CT_DIMS(2, 3, 0, 1))))
SPELLING(strided, conv_with(x, in[1], 2, 0, 1))
SPELLING(bordered, conv_with(x, in[1], 1, 1, 1))
SPELLING(in_two_groups, conv_with(x, in[1], 1, 0, 2))

TEST(single_pixels_make_a_product) {
    expect_spellings(
        (const spelling[]){{NAMED(plain), "pointwise-conv"},
                           {NAMED(plain), "pointwise-conv", "2,5,2;1,2,3"},
                           {NAMED(from_a_file), "pointwise-conv", "2,3,4,2;3,2,1,1"},
                           {NAMED(turned_window), "pointwise-conv", "2,3,4,2;2,3,1,1"},
                           {NAMED(strided), "!pointwise-conv"},
                           {NAMED(bordered), "!pointwise-conv"},
                           {NAMED(in_two_groups), "!pointwise-conv", "2,3,4,2;1,1,1,2"},
                           {0}},
        "2,3,4,2;1,1,2,3");
}

TEST(a_channel_multiplier_becomes_depthwise) {
    expect_spellings((const spelling[]){{NAMED(in_two_groups), "channel-multiplier"},
                                        {NAMED(in_two_groups), "!channel", "2,3,4,4;1,1,2,6"},
                                        {0}},
                     "2,3,4,2;1,1,1,6");
}

static ct_tensor pool(ct_tensor x) { return ct_max_pool(x, CT_DIMS(2), NULL); }

SPELLING(pooled, pool(ct_relu(x)))
SPELLING(pooled_and_kept, ct_concat((ct_tensor[]){pool(ct_relu(x)), ct_relu(x)}, 2, 1))

TEST(a_relu_moves_behind_a_max_pool) {
    expect_spellings((const spelling[]){{NAMED(pooled), "pooled-relu"},
                                        {NAMED(pooled_and_kept), "!pooled"},
                                        {0}},
                     "2,8,3");
}

static ct_tensor relu6(ct_tensor x) {
    return ct_clip(x, ct_scalar_like(x, 0), ct_scalar_like(x, 6));
}

SPELLING(clipped_sum, total(ct_mul(relu6(x), in[1])))
SPELLING(pooled_sum, total(ct_square(pool(ct_add(x, in[1])))))

TEST(a_clip_keeps_a_mask_that_spares_its_bounds) {
    ct_value args[] = {VECTOR(CT_F32, -INFINITY, -1, -0.0, 0, 3, 6, 7, INFINITY, NAN),
                       VECTOR(CT_F32, 1, NAN, 3, 4, 5, 6, INFINITY, 8, 9)};
    ct_function gradient = grad_wrt(FUNCTION(2, clipped_sum), 0);
    assert_int_equal(count_firings(gradient, args, 2, "clip-mask"), 1);
    EXPECT(call2(ct_jit(gradient), args[0], args[1]), 0, 0, 3, 4, 5, 6, 0, 0, 9);
}

TEST(a_bias_is_summed_before_the_gradient_of_a_pool) {
    uint64_t seed = 1;
    ct_tensor x = random_tensor(cx, &seed, CT_F64, CT_DIMS(2, 6, 3), -1, 1);
    ct_dims biases[] = {CT_DIMS(3), CT_DIMS(6, 3), CT_DIMS(6, 1)};
    for (size_t i = 0; i < COUNT_OF(biases); i++) {
        ct_value args[] = {x, random_tensor(cx, &seed, CT_F64, biases[i], -1, 1)};
        ct_function gradient = grad_wrt(FUNCTION(2, pooled_sum), 1);
        assert_int_equal(count_firings(gradient, args, 2, "sum-of-unpooled"), i == 0);
        expect_close(call2(ct_jit(gradient), x, args[1]), call2(unoptimized(gradient), x, args[1]),
                     1e-14, "the gradient");
    }
}

TEST(a_large_transpose_is_copied_before_a_loop_reads_it) {
    expect_pass(&pass_fuse_loops,
                "main(%x: f32[256,128]) { %t: f32[128,256] = transpose(%x, order=[1,0])"
                "  %y: f32[128,256] = exp(%t)  return %y }",
                "main(%x: f32[256,128]) {"
                "  %t: f32[128,256] = fused_loop(%x) (%a: f32[256,128]) {"
                "    %b: f32[128,256] = transpose(%a, order=[1,0])  return %b }"
                "  %y: f32[128,256] = fused_loop(%t) (%c: f32[128,256]) {"
                "    %d: f32[128,256] = exp(%c)  return %d }"
                "  return %y }");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(zeros_around_an_image_join_its_convolution),
        CASE(single_pixels_make_a_product),
        CASE(a_channel_multiplier_becomes_depthwise),
        CASE(a_relu_moves_behind_a_max_pool),
        CASE(a_clip_keeps_a_mask_that_spares_its_bounds),
        CASE(a_bias_is_summed_before_the_gradient_of_a_pool),
        CASE(a_large_transpose_is_copied_before_a_loop_reads_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
