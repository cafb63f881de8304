/* Layers, losses and optimizers. The expected figures come from PyTorch, in float64. */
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

static ct_value quartic(const ct_value *args, void *parameter) {
    (void)args;
    return total(ct_square(ct_square(*(ct_variable *)parameter)));
}

/* Five steps on the sum of p^4, from p = (1, -0.5, 0). */
static ct_tensor descend(ct_function optimizer) {
    ct_variable p = ct_parameter_new("p", VECTOR(CT_F64, 1, -0.5, 0));
    ct_function step = ct_trainer(function_of(0, quartic, &p), optimizer, NULL);
    EXPECT(ct_call(step, NULL, 0), 1.0625);
    for (int i = 1; i < 5; i++) ct_call(step, NULL, 0);
    return ct_read(p);
}

static ct_value harmonic(const ct_value *steps, void *user) {
    (void)user;
    ct_tensor one = ct_scalar_like(*steps, 1);
    return ct_div(one, ct_add(*steps, one));
}

TEST(sgd_matches_pytorch) {
    ct_sgd_options o = CT_SGD_DEFAULTS;
    EXPECT_NEAR(descend(ct_sgd(cx, NULL)), 1e-14, 0.838663794966141, -0.4764149481182924, 0.0);
    o.momentum = 0.9;
    o.weight_decay = 0.1;
    EXPECT_NEAR(descend(ct_sgd(cx, &o)), 1e-14, 0.5769740445391537, -0.432585123963551, 0.0);
}

TEST(adamw_matches_pytorch) {
    ct_adamw_options o = CT_ADAMW_DEFAULTS;
    EXPECT_NEAR(descend(ct_adamw(cx, NULL)), 1e-14, 0.9949514348408474, -0.4949777967510665, 0.0);
    o = (ct_adamw_options){sizeof o, 0.1, 0.8, 0.9, 1e-3, 0.2, function_of(1, harmonic, NULL)};
    EXPECT_NEAR(descend(ct_adamw(cx, &o)), 1e-14, 0.7372957982077057, -0.272253810749919, 0.0);
}

TEST(an_optimizer_alone_updates_all_or_nothing_and_keeps_state_by_parameter) {
    ct_sgd_options o = {sizeof o, 1, 0.5, 0, CT_NONE};
    ct_function sgd = ct_sgd(cx, &o);
    ct_tensor one = VECTOR(CT_F32, 1), ten = VECTOR(CT_F32, 10);
    ct_variable a = ct_parameter_new("a", one), b = ct_parameter_new("b", one);
    ct_call1(sgd, ct_pair(ct_pair(a, one), ct_pair(b, VECTOR(CT_F32, 1, 2))));
    expect_error(CT_ERROR_ARGUMENT, "sgd: \"b\" holds f32[1], but its gradient is f32[2]");
    ct_call1(sgd, ct_pair(ct_pair(a, one), one));
    expect_error(CT_ERROR_ARGUMENT, "item 1 is not a (parameter, gradient) pair");
    EXPECT(a, 1);
    ct_call1(sgd, ct_pair(ct_pair(a, one), ct_pair(b, ten)));
    ct_call1(sgd, ct_pair(ct_pair(b, ten), ct_pair(a, one)));
    EXPECT(a, 1 - 1 - 1.5);
    EXPECT(b, 1 - 10 - 15);
}

/* With a constant gradient, each of Adam's steps has the size of the learning rate. */
TEST(adamw_corrects_the_bias_of_a_parameter_that_it_meets_late) {
    ct_adamw_options o = {sizeof o, 0.5, 0.9, 0.999, 0, 0, CT_NONE};
    ct_function adamw = ct_adamw(cx, &o);
    ct_tensor zero = VECTOR(CT_F64, 0), three = VECTOR(CT_F64, 3);
    ct_variable early = ct_parameter_new("early", zero), late = ct_parameter_new("late", zero);
    for (int i = 0; i < 50; i++)
        ct_call1(adamw, ct_tuple(cx, (ct_value[]){ct_pair(early, three)}, 1));
    for (int i = 0; i < 2; i++)
        ct_call1(adamw, ct_pair(ct_pair(early, three), ct_pair(late, three)));
    EXPECT_NEAR(early, 1e-13, -26);
    EXPECT_NEAR(late, 1e-13, -1);
}

TEST(a_loss_refuses_a_handle_from_another_context) {
    ct_context *other = ct_context_new(NULL);
    ct_cross_entropy(logits(), ct_full(other, CT_I32, CT_DIMS(2), 9), NULL);
    expect_error(CT_ERROR_HANDLE, "cross_entropy: the handle belongs to another context");
    expect_ok(other);
    ct_context_free(other);
}

TEST(bad_settings_are_refused) {
    ct_adamw_options o = CT_ADAMW_DEFAULTS;
    o.beta2 = 1;
    ct_adamw(cx, &o);
    expect_error(CT_ERROR_ARGUMENT, "adamw: beta2 is 1, but must be at least 0 and below 1");
    ct_sgd(cx, &(ct_sgd_options){sizeof(ct_sgd_options), .learning_rate = NAN});
    expect_error(CT_ERROR_ARGUMENT, "learning_rate is nan");
    ct_variable frozen = ct_variable_new("frozen", VECTOR(CT_F32, 1));
    ct_call(ct_trainer(function_of(0, quartic, &frozen), ct_sgd(cx, NULL), NULL), NULL, 0);
    expect_error(CT_ERROR_ARGUMENT, "the loss reads no parameters");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(cross_entropy_and_its_gradient),
        CASE(cross_entropy_is_stable_far_out_and_with_masked_classes),
        CASE(losses_refuse_what_does_not_fit),
        CASE(a_layer_shows_its_parameters_and_uses_them),
        CASE(a_convolution_layer_takes_its_options),
        CASE(sgd_matches_pytorch),
        CASE(adamw_matches_pytorch),
        CASE(an_optimizer_alone_updates_all_or_nothing_and_keeps_state_by_parameter),
        CASE(adamw_corrects_the_bias_of_a_parameter_that_it_meets_late),
        CASE(a_loss_refuses_a_handle_from_another_context),
        CASE(bad_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
