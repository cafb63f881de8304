/* Softmax, the norms and dropout. The expected figures come from PyTorch, in float64. */
#include "support/digests.h"

#include "ops/neural.h"

BODY(softmax) { return ct_softmax(in[0], 1); }
BODY(log_softmax) { return ct_log_softmax(in[0], -2); }

TEST(softmax_matches_pytorch_and_is_one_kernel) {
    DIGESTS(softmax, NULL, "[2,3,4]", 1.48996042318619, 2.07378031488402);
    DIGESTS(log_softmax, NULL, "[2,3,4]", 11.101463193432, 10.1282740261275);
    ct_tensor rows = wave(1, CT_DIMS(3, 40));
    assert_int_equal(count_in_program(FUNCTION(1, softmax), &rows, 1, "fused_loop"), 1);
    EXPECT(ct_softmax(VECTOR(CT_F32, 1e30, -INFINITY, 1e30), 0), 0.5, 0, 0.5);
    EXPECT(ct_log_softmax(VECTOR(CT_F32, 1000, -1000), 0), 0, -2000);
    EXPECT(ct_softmax(VECTOR(CT_F32, -INFINITY), 0), NAN);
    ct_softmax(VECTOR(CT_I32, 1), 0);
    expect_error(CT_ERROR_ARGUMENT, "softmax: it takes floats, not i32[1]");
    ct_log_softmax(rows, 2);
    expect_error(CT_ERROR_ARGUMENT, "log_softmax: f64[3,40] has no axis 2");
}

BODY(layer_norm) { return ct_layer_norm(in[0], in[1], in[2], NULL); }
BODY(bare_layer_norm) { return ct_layer_norm(in[0], CT_NONE, CT_NONE, user); }
BODY(rms_norm) { return ct_rms_norm(in[0], in[1], NULL); }
BODY(group_norm) { return ct_group_norm(in[0], 2, in[1], in[2], NULL); }
BODY(batch_norm) { return ct_batch_norm(in[0], in[1], in[2], CT_NONE, CT_NONE, true, NULL); }
BODY(inference) {
    ct_tensor mean = wave(7, CT_DIMS(4)), variance = ct_exp(wave(8, CT_DIMS(4)));
    return ct_batch_norm(in[0], in[1], in[2], mean, variance, false, NULL);
}

TEST(the_norms_match_pytorch) {
    ct_norm_options two_axes = {sizeof two_axes, .epsilon = 0.1, .axis = 1};
    DIGESTS(layer_norm, NULL, "[2,3,5][5][5]", 2.08133141061359, -1.34566222294027,
            -0.610106573537004, 1.46133539467583);
    DIGESTS(bare_layer_norm, &two_axes, "[2,3,5]", 18.6188333552379, 7.04676344419224);
    DIGESTS(rms_norm, NULL, "[2,3,5][5]", 2.94358396695841, -0.496630487983943, 1.28212953785735);
    DIGESTS(group_norm, NULL, "[2,3,2,6][6][6]", 3.12927764880851, 0.489670179011215,
            5.75933214300916, -0.718115917599261);
    DIGESTS(batch_norm, NULL, "[2,3,2,4][4][4]", 2.48227177455247, 0.527625871810337,
            4.48668552637218, -1.04385913842453);
    DIGESTS(inference, NULL, "[2,3,4][4][4]", -2.58783428881597, -2.91635383151723,
            -0.396238463917623, -0.720803967494075);
}

TEST(the_variance_survives_a_large_mean_and_a_small_type) {
    ct_norm_options exact = {sizeof exact, .epsilon = 0};
    EXPECT_NEAR(ct_layer_norm(VECTOR(CT_F32, 1e6, 1e6 + 1), CT_NONE, CT_NONE, &exact), 1e-6, -1, 1);
    EXPECT(ct_layer_norm(VECTOR(CT_F32, 7, 7), CT_NONE, CT_NONE, NULL), 0, 0);
    EXPECT(ct_rms_norm(VECTOR(CT_F16, 3e4, -3e4), CT_NONE, NULL), 1, -1);
}

BODY(updated_statistics) {
    const ct_variable *running = user;
    ct_batch_norm(in[0], CT_NONE, CT_NONE, running[0], running[1], true, NULL);
    return total(ct_add(running[0], running[1]));
}

TEST(running_statistics_move_as_in_pytorch_and_pass_no_gradient) {
    ct_variable running[] = {ct_variable_new("mean", VECTOR(CT_F64, 0, 0)),
                             ct_variable_new("variance", VECTOR(CT_F64, 1, 1))};
    ct_function f = function_of(1, updated_statistics, running);
    ct_call1(f, wave(1, CT_DIMS(2, 3, 2)));
    EXPECT(total(ct_abs(ct_call1(ct_grad(f, NULL), wave(2, CT_DIMS(2, 3, 2))))), 0);
    EXPECT_NEAR(running[0], 1e-14, 0.00736304167792347, 0.0226571539261941);
    EXPECT_NEAR(running[1], 1e-14, 0.895517243721217, 0.885679049764844);
}

BODY(norm_loss) {
    const ct_variable *v = user;
    return total(ct_sin(ct_batch_norm(v[0], v[1], v[2], CT_NONE, CT_NONE, true, NULL)));
}

TEST(a_frozen_scale_and_bias_cost_nothing_in_the_backward_pass) {
    ct_variable v[] = {ct_parameter_new("x", wave(1, CT_DIMS(50, 4))),
                       ct_parameter_new("scale", wave(2, CT_DIMS(4))),
                       ct_parameter_new("bias", wave(3, CT_DIMS(4)))};
    ct_function f = grad_wrt(function_of(0, norm_loss, v), CT_WRT_PARAMETERS);
    assert_int_equal(count_in_program(f, NULL, 0, "sum"), 6);
    ct_set_trainable(v[1], false);
    ct_set_trainable(v[2], false);
    /* The mean and the variance, and the input's gradient through each. */
    assert_int_equal(count_in_program(f, NULL, 0, "sum"), 4);
}

BODY(layer_norm_loss) { return total(ct_sin(bare_layer_norm(in, NULL))); }

TEST(layer_norm_and_its_gradient_are_one_loop) {
    ct_tensor x = wave(1, CT_DIMS(6, 40));
    assert_int_equal(count_in_program(FUNCTION(1, bare_layer_norm), &x, 1, "fused_loop"), 1);
    ct_function gradient = derivative(FUNCTION(1, layer_norm_loss), 1);
    assert_int_equal(count_in_program(gradient, &x, 1, "fused_loop"), 1);
}

BODY(statistics_alone) {
    ct_tensor out[3];
    apply_all(cx, &op_normalize, in, user, out);
    return total(ct_mul(ct_cos(out[1]), ct_sin(out[2])));
}

TEST(the_statistics_have_gradients_of_their_own) {
    ct_tensor x = wave(1, CT_DIMS(3, 2, 4));
    for (int centred = 0; centred < 2; centred++) {
        normalize_attrs attrs = {1U << 0 | 1U << 2, centred, 0.1};
        expect_derivatives(function_of(1, statistics_alone, &attrs), &x, 2, "statistics");
    }
}

TEST(norms_refuse_what_does_not_fit) {
    ct_tensor x = wave(1, CT_DIMS(2, 3)), three = wave(1, CT_DIMS(3));
    ct_layer_norm(x, wave(1, CT_DIMS(2)), CT_NONE, NULL);
    expect_error(CT_ERROR_ARGUMENT, "layer_norm: the scale f64[2] must have the element type of");
    ct_layer_norm(CT_NONE, three, CT_NONE, NULL);
    expect_error(CT_ERROR_HANDLE, "layer_norm");
    ct_rms_norm(number(1), CT_NONE, NULL);
    expect_error(CT_ERROR_ARGUMENT, "rms_norm: it takes floats with 1 or more axes, not f64[]");
    ct_rms_norm(x, CT_NONE, &(ct_norm_options){sizeof(ct_norm_options), .epsilon = NAN});
    expect_error(CT_ERROR_ARGUMENT, "rms_norm: epsilon is nan");
    ct_group_norm(x, 2, CT_NONE, CT_NONE, NULL);
    expect_error(CT_ERROR_ARGUMENT, "cannot split the channels of f64[2,3] into 2 groups");
    ct_batch_norm(x, CT_NONE, CT_NONE, CT_NONE, CT_NONE, false, NULL);
    expect_error(CT_ERROR_HANDLE, "batch_norm");
    ct_batch_norm(x, CT_NONE, CT_NONE, x, three, false, NULL);
    expect_error(CT_ERROR_ARGUMENT, "the mean f64[2,3] needs one float for each channel");

    ct_variable mean = ct_variable_new("mean", three);
    ct_batch_norm(x, CT_NONE, CT_NONE, mean, three, true, NULL);
    expect_error(CT_ERROR_ARGUMENT, "training updates the variance, so it must be a variable");
    ct_batch_norm(ct_slice(x, 0, 0, 1), CT_NONE, CT_NONE, mean, mean, true, NULL);
    expect_error(CT_ERROR_ARGUMENT, "two or more values for each channel, not f64[1,3]");
    expect_close(ct_read(mean), three, 0, "the mean after failures");
}

BODY(dropout_total) { return total(ct_dropout(in[0], in[1], 0.75)); }

TEST(dropout_keeps_the_mean_and_its_gradient_drops_the_same_elements) {
    ct_tensor ones = ct_full(cx, CT_F32, CT_DIMS(10000), 1), key = ct_key(cx, 1);
    ct_tensor y = ct_dropout(ones, key, 0.75);
    EXPECT(ct_max(y, CT_ALL_AXES, false), 4);
    /* Three deviations of the mean. */
    EXPECT_NEAR(ct_mean(y, CT_ALL_AXES, false), 0.052, 1);
    expect_close(CALL(derivative(FUNCTION(2, dropout_total), 1), ones, key), y, 0, "the gradient");
    EXPECT(ct_dropout(VECTOR(CT_F32, 1, NAN), key, 0), 1, NAN);
    EXPECT(ct_dropout(VECTOR(CT_F32, 1, INFINITY), key, 1), 0, 0);
    ct_dropout(ones, key, 1.5);
    expect_error(CT_ERROR_ARGUMENT, "dropout: the rate is 1.5, but must be from 0 to 1");
    ct_dropout(ones, ones, 0.5);
    expect_error(CT_ERROR_ARGUMENT, "f32[10000] is not a key");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(softmax_matches_pytorch_and_is_one_kernel),
        CASE(the_norms_match_pytorch),
        CASE(the_variance_survives_a_large_mean_and_a_small_type),
        CASE(running_statistics_move_as_in_pytorch_and_pass_no_gradient),
        CASE(a_frozen_scale_and_bias_cost_nothing_in_the_backward_pass),
        CASE(layer_norm_and_its_gradient_are_one_loop),
        CASE(the_statistics_have_gradients_of_their_own),
        CASE(norms_refuse_what_does_not_fit),
        CASE(dropout_keeps_the_mean_and_its_gradient_drops_the_same_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
