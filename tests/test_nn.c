/* Layers and losses. The expected figures come from PyTorch, in float64. */
#include "support/support.h"

static ct_tensor logits(void) {
    return tensor_of(CT_F64, CT_DIMS(2, 3), NUMBERS(1, 2, 3, 0.5, -1, 0));
}

static ct_value entropy(const ct_value *args, void *user) {
    return ct_cross_entropy(args[0], args[1], user);
}

TEST(cross_entropy_and_its_gradient) {
    ct_tensor labels = VECTOR(CT_U8, 2, 1);
    ct_cross_entropy_options o = CT_CROSS_ENTROPY_DEFAULTS;
    EXPECT_NEAR(ct_cross_entropy(logits(), labels, NULL), 1e-14, 1.2558682848905545);
    o.reduction = CT_REDUCE_SUM;
    EXPECT_NEAR(ct_cross_entropy(logits(), labels, &o), 1e-14, 2.511736569781109);
    o.reduction = CT_REDUCE_NONE;
    expect_close(ct_cross_entropy(logits(), labels, &o),
                 VECTOR(CT_F64, 0.4076059644443804, 2.1041306053367284), 1e-14, "each");
    EXPECT_NEAR(call2(ct_grad(function_of(2, entropy, NULL), NULL), logits(), labels), 1e-14,
                0.04501528658519022, 0.12236423552739882, -0.1673795221125891, 0.2732746936330898,
                -0.4390241738451356, 0.16574948021204575);
}

TEST(cross_entropy_is_stable_far_out_and_with_masked_classes) {
    ct_value both = call2(ct_value_and_grad(function_of(2, entropy, NULL), NULL),
                          VECTOR(CT_F32, 1000, -1000, -INFINITY), ct_scalar(cx, CT_I32, 1));
    EXPECT(ct_at(both, 0), 2000);
    EXPECT(ct_at(both, 1), 1, -1, 0);
}

TEST(losses_refuse_what_does_not_fit) {
    EXPECT(ct_squared_error(VECTOR(CT_F32, 1, 2), VECTOR(CT_F32, 3, 6), NULL), 10);
    ct_squared_error(ct_full(cx, CT_F32, CT_DIMS(2, 1), 0), VECTOR(CT_F32, 1, 2), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the prediction f32[2,1] and the target f32[2]");
    ct_cross_entropy(logits(), VECTOR(CT_I32, 0, 1, 2), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the logits f64[2,3] and the labels i32[3]");
    ct_cross_entropy(logits(), VECTOR(CT_F64, 0, 1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the labels are f64[2], not integers");
    ct_cross_entropy(logits(), VECTOR(CT_I64, 0, 3), NULL);
    expect_error(CT_ERROR_INDEX, "label 3 at position 1 is out of range for 3 classes");
}

TEST(a_layer_shows_its_parameters_and_uses_them) {
    ct_function layer = ct_linear_layer("fc", ct_key(cx, 0), 2, 1, NULL);
    ct_variable weight = ct_at(ct_bound(layer), 0), bias = ct_at(ct_bound(layer), 1);
    assert_string_equal(ct_variable_name(weight), "fc.weight");
    assert_string_equal(ct_variable_name(bias), "fc.bias");
    ct_assign(weight, tensor_of(CT_F32, CT_DIMS(2, 1), NUMBERS(10, 1)));
    ct_assign(bias, VECTOR(CT_F32, 100));
    EXPECT(ct_call1(layer, tensor_of(CT_F32, CT_DIMS(2, 1, 2), NUMBERS(1, 2, 3, 4))), 112, 134);
}

TEST(a_convolution_layer_takes_its_options) {
    ct_window_options window = CT_WINDOW_DEFAULTS;
    window.groups = window.stride[1] = 2;
    ct_layer_options o = {sizeof o, CT_F64, false, .window = &window};
    ct_function layer = ct_conv_layer("conv", ct_key(cx, 0), 8, 64, CT_DIMS(2, 2), &o);
    window.stride[1] = 0;
    ct_variable weight = ct_at(ct_bound(layer), 0);
    assert_int_equal(ct_length(ct_bound(layer)), 1);
    expect_type(weight, "f64[2,2,4,64]");
    EXPECT_NEAR(ct_max(weight, CT_ALL_AXES, false), 0.005, 0.245);
    EXPECT_NEAR(ct_min(weight, CT_ALL_AXES, false), 0.005, -0.245);
    expect_type(ct_call1(layer, ct_full(cx, CT_F64, CT_DIMS(1, 4, 4, 8), 0)), "f64[1,3,2,64]");
    ct_conv_layer("conv", ct_key(cx, 0), 7, 4, CT_DIMS(3), &o);
    expect_error(CT_ERROR_ARGUMENT, "cannot split 7 and 4 channels into 2 groups");
}

TEST(a_loss_refuses_a_handle_from_another_context) {
    ct_context *other = ct_context_new(NULL);
    ct_cross_entropy(logits(), ct_full(other, CT_I32, CT_DIMS(2), 9), NULL);
    expect_error(CT_ERROR_HANDLE, "cross_entropy: the handle belongs to another context");
    expect_ok(other);
    ct_context_free(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(cross_entropy_and_its_gradient),
        CASE(cross_entropy_is_stable_far_out_and_with_masked_classes),
        CASE(losses_refuse_what_does_not_fit),
        CASE(a_layer_shows_its_parameters_and_uses_them),
        CASE(a_convolution_layer_takes_its_options),
        CASE(a_loss_refuses_a_handle_from_another_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
