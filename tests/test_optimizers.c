/* Optimizers, schedules and clipping. The expected figures come from PyTorch, in float64. */
#include "support/support.h"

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
    o.nesterov = true;
    EXPECT_NEAR(descend(ct_sgd(cx, &o)), 1e-14, 0.5313718342098305, -0.41770826668371575, 0.0);
}

TEST(adamw_matches_pytorch) {
    ct_adamw_options o = CT_ADAMW_DEFAULTS;
    EXPECT_NEAR(descend(ct_adamw(cx, NULL)), 1e-14, 0.9949514348408474, -0.4949777967510665, 0.0);
    o = (ct_adamw_options){
        sizeof o, 0.1, 0.8, 0.9, 1e-3, 0.2, .schedule = function_of(1, harmonic, NULL)};
    EXPECT_NEAR(descend(ct_adamw(cx, &o)), 1e-14, 0.7372957982077057, -0.272253810749919, 0.0);
}

TEST(an_optimizer_alone_updates_all_or_nothing_and_keeps_state_by_parameter) {
    ct_sgd_options o = {sizeof o, .learning_rate = 1, .momentum = 0.5};
    ct_function sgd = ct_sgd(cx, &o);
    ct_tensor one = VECTOR(CT_F32, 1), ten = VECTOR(CT_F32, 10);
    ct_variable a = ct_parameter_new("a", one), b = ct_parameter_new("b", one);
    ct_call1(sgd, ct_pair(ct_pair(a, one), ct_pair(b, VECTOR(CT_F32, 1, 2))));
    expect_error(CT_ERROR_ARGUMENT, "sgd: \"b\" holds f32[1], but its gradient is f32[2]");
    ct_call1(sgd, ct_pair(ct_pair(a, one), one));
    expect_error(CT_ERROR_ARGUMENT, "item 1 is not a (parameter, gradient) pair");
    ct_call1(sgd, ct_pair(ct_pair(a, one), ct_pair(a, one)));
    expect_error(CT_ERROR_ARGUMENT, "sgd: \"a\" has two gradients");
    EXPECT(a, 1);
    ct_call1(sgd, ct_pair(ct_pair(a, one), ct_pair(b, ten)));
    ct_call1(sgd, ct_pair(ct_pair(b, ten), ct_pair(a, one)));
    EXPECT(a, 1 - 1 - 1.5);
    EXPECT(b, 1 - 10 - 15);
}

/* With a constant gradient, each of Adam's steps has the size of the learning rate. */
TEST(adamw_corrects_the_bias_of_a_parameter_that_it_meets_late) {
    ct_adamw_options o = {sizeof o, 0.5, 0.9, 0.999, .epsilon = 0};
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

TEST(adam_matches_pytorch) {
    EXPECT_NEAR(descend(ct_adam(cx, NULL)), 1e-14, 0.9950013204526545, -0.4950026824718168, 0.0);
    ct_adam_options o = {sizeof o, 0.1, 0.8, 0.9, 1e-3, .weight_decay = 0.2};
    EXPECT_NEAR(descend(ct_adam(cx, &o)), 1e-14, 0.5349076590543983, -0.08014539209149932, 0.0);
}

TEST(adagrad_matches_pytorch) {
    EXPECT_NEAR(descend(ct_adagrad(cx, NULL)), 1e-14, 0.9682523113470886, -0.4688265100462776, 0.0);
    ct_adagrad_options o = {sizeof o, 0.1, 0.5, 0.25, 1e-3, .weight_decay = 0.2};
    EXPECT_NEAR(descend(ct_adagrad(cx, &o)), 1e-14, 0.8109169248474944, -0.3556835110812266, 0.0);
}

TEST(rmsprop_matches_pytorch) {
    EXPECT_NEAR(descend(ct_rmsprop(cx, NULL)), 1e-14, 0.7329259658411951, -0.283001062704303, 0.0);
    ct_rmsprop_options o = {sizeof o, 0.05, 0.9, 1e-3, 0.5, true, .weight_decay = 0.1};
    EXPECT_NEAR(descend(ct_rmsprop(cx, &o)), 1e-14, 0.3665440477249275, -0.03453526412655828, 0.0);
}

static ct_value product_error(const ct_value *args, void *user) {
    (void)user;
    return total(ct_square(ct_sub(ct_mul(args[0], args[1]), ct_scalar_like(args[0], 1))));
}

TEST(a_parameter_that_was_frozen_for_a_while_has_its_own_steps) {
    ct_variable p[] = {ct_parameter_new("a", VECTOR(CT_F64, 1)),
                       ct_parameter_new("b", VECTOR(CT_F64, -0.5))};
    ct_adamw_options o = CT_ADAMW_DEFAULTS;
    o.learning_rate = 0.1;
    ct_function step = ct_trainer(function_of(2, product_error, NULL), ct_adamw(cx, &o), NULL);
    for (int i = 0; i < 8; i++) {
        ct_set_trainable(p[0], i < 2 || i >= 5);
        ct_call(step, p, 2);
    }
    EXPECT_NEAR(p[0], 1e-14, 0.6249770484474708);
    EXPECT_NEAR(p[1], 1e-14, 0.2644190917875964);
}

static ct_value one_pair(ct_variable parameter, ct_tensor gradient) {
    return ct_tuple(cx, (ct_value[]){ct_pair(parameter, gradient)}, 1);
}

TEST(a_pattern_exempts_parameters_from_decay) {
    char pattern[] = "*.bias|*norm*";
    ct_adamw_options o = {sizeof o, 0.5, .epsilon = 1, .weight_decay = 1, .no_decay = pattern};
    ct_function adamw = ct_adamw(cx, &o);
    pattern[0] = 0;
    const char *names[] = {"fc.weight", "fc.bias", "fc.bias.x", "a.norm.scale", "norm", "nor"};
    const double after[] = {4, 8, 4, 8, 8, 4};
    for (int i = 0; i < 6; i++) {
        ct_variable p = ct_parameter_new(names[i], VECTOR(CT_F32, 8));
        ct_call1(adamw, one_pair(p, VECTOR(CT_F32, 0)));
        EXPECT(p, after[i]);
    }
}

/* Each step is far below the type's precision, and the gradient's square underflows in f16. */
TEST(small_steps_add_up_in_16_bits) {
    const ct_dtype types[] = {CT_F16, CT_BF16};
    for (int i = 0; i < 2; i++) {
        ct_adam_options o = {sizeof o, 0x1p-13, 0.9, 0.999, .epsilon = 0};
        ct_function adam = ct_adam(cx, &o);
        ct_variable p = ct_parameter_new("p", ct_full(cx, types[i], CT_DIMS(2), 1));
        ct_value pairs = one_pair(p, ct_full(cx, types[i], CT_DIMS(2), 0x1p-14));
        for (int step = 0; step < 128; step++) ct_call1(adam, pairs);
        EXPECT(p, 1 - 0x1p-6, 1 - 0x1p-6);
        expect_type(ct_get(ct_snapshot(adam), "p/adam.square"), "f32[2]");
    }
}

TEST(an_infinity_in_16_bits_stays_until_it_is_assigned) {
    const ct_dtype types[] = {CT_F16, CT_BF16};
    for (int i = 0; i < 2; i++) {
        ct_function sgd = ct_sgd(cx, NULL);
        ct_variable p = ct_parameter_new("p", ct_full(cx, types[i], CT_DIMS(1), -INFINITY));
        ct_value pairs = one_pair(p, ct_full(cx, types[i], CT_DIMS(1), 0));
        for (int step = 0; step < 2; step++) ct_call1(sgd, pairs);
        EXPECT(p, -INFINITY);
        ct_assign(p, ct_full(cx, types[i], CT_DIMS(1), 1));
        ct_call1(sgd, pairs);
        EXPECT(p, 1);
    }
}

static void expect_factors(ct_function schedule, numbers expected) {
    for (size_t i = 0; i < expected.count; i++)
        EXPECT_NEAR(ct_call1(schedule, ct_scalar(cx, CT_F64, (double)i)), 1e-15,
                    expected.values[i]);
}

TEST(schedules_give_their_factors) {
    expect_factors(ct_schedule_linear(cx, 4, 0.2), NUMBERS(1, 0.8, 0.6, 0.4, 0.2, 0.2));
    expect_factors(ct_schedule_cosine(cx, 3, 0.2), NUMBERS(1, 0.8, 0.4, 0.2, 0.2));
    expect_factors(ct_schedule_step(cx, 3, 0.5), NUMBERS(1, 1, 1, 0.5, 0.5, 0.5, 0.25));
    expect_factors(ct_schedule_exponential(cx, 2, 0.25), NUMBERS(1, 0.5, 0.25, 0.125));
    expect_factors(ct_schedule_warmup(cx, 4, CT_NONE), NUMBERS(0.25, 0.5, 0.75, 1, 1, 1));
    ct_function decay = ct_schedule_linear(cx, 2, 0);
    expect_factors(ct_schedule_warmup(cx, 2, decay), NUMBERS(0.5, 1, 1, 0.5, 0, 0));
    expect_factors(ct_schedule_warmup(cx, 0, decay), NUMBERS(1, 0.5, 0));
}

/* The gradients (3, 0) and -4, times `scale`. */
static ct_value three_and_four(ct_dtype dtype, double scale) {
    ct_tensor a = VECTOR(dtype, 3 * scale, 0), b = ct_scalar(cx, dtype, -4 * scale);
    ct_tensor empty = ct_full(cx, dtype, CT_DIMS(0), 0);
    ct_value pairs[] = {ct_pair(ct_parameter_new("a", a), a), ct_pair(ct_parameter_new("b", b), b),
                        ct_pair(ct_parameter_new("empty", empty), empty)};
    return ct_tuple(cx, pairs, 3);
}

static void expect_clipped(ct_dtype dtype, double scale, double after, double tolerance) {
    ct_value clipped = ct_clip_gradients(three_and_four(dtype, scale), 10);
    EXPECT_NEAR(ct_at(ct_at(clipped, 0), 1), tolerance, 3 * after, 0);
    EXPECT_NEAR(ct_at(ct_at(clipped, 1), 1), tolerance, -4 * after);
}

TEST(clipping_goes_by_the_global_norm_and_does_not_overflow) {
    EXPECT(ct_gradient_norm(three_and_four(CT_F32, 0)), 0);
    EXPECT(ct_gradient_norm(three_and_four(CT_F32, 0x1p125)), 5 * 0x1p125);
    EXPECT(ct_scale(ct_gradient_norm(three_and_four(CT_F32, 0x1p-100)), 0x1p100), 5);
    EXPECT(ct_gradient_norm(three_and_four(CT_F64, 0x1p-900)), 5 * 0x1p-900);
    EXPECT(ct_gradient_norm(three_and_four(CT_F32, INFINITY)), NAN);
    EXPECT(ct_gradient_norm(three_and_four(CT_F64, INFINITY)), NAN);
    expect_clipped(CT_F64, 0, 0, 0);
    expect_clipped(CT_F64, 0.7, 0.7, 0);
    expect_clipped(CT_F64, 7, 2, 1e-15);
    expect_clipped(CT_F64, 4e307, 2, 1e-15);
    expect_clipped(CT_F32, 8e37, 2, 1e-6);
    expect_clipped(CT_F16, 16000, 2, 1e-6);
}

TEST(bad_settings_are_refused) {
    ct_adamw_options o = CT_ADAMW_DEFAULTS;
    o.beta2 = 1;
    ct_adamw(cx, &o);
    expect_error(CT_ERROR_ARGUMENT, "adamw: beta2 is 1, but must be at least 0 and below 1");
    ct_sgd(cx, &(ct_sgd_options){sizeof(ct_sgd_options), .learning_rate = NAN});
    expect_error(CT_ERROR_ARGUMENT, "learning_rate is nan");
    ct_sgd(cx, &(ct_sgd_options){sizeof(ct_sgd_options), .nesterov = true});
    expect_error(CT_ERROR_ARGUMENT, "nesterov needs a momentum");
    ct_rmsprop(cx, &(ct_rmsprop_options){sizeof(ct_rmsprop_options), .alpha = 1});
    expect_error(CT_ERROR_ARGUMENT, "rmsprop: alpha is 1");
    ct_adagrad(cx, &(ct_adagrad_options){sizeof(ct_adagrad_options), .initial_sum = -1});
    expect_error(CT_ERROR_ARGUMENT, "adagrad: initial_sum is -1");
    ct_schedule_cosine(cx, 0, 0);
    expect_error(CT_ERROR_ARGUMENT, "schedule_cosine: steps is 0");
    ct_schedule_warmup(cx, 1, VECTOR(CT_F32, 1));
    expect_error(CT_ERROR_ARGUMENT, "must be a schedule");
    ct_clip_gradients(VECTOR(CT_F32, 1), 1);
    expect_error(CT_ERROR_ARGUMENT, "clip_gradients: it takes a tuple of");
    ct_variable frozen = ct_variable_new("frozen", VECTOR(CT_F32, 1));
    ct_call(ct_trainer(function_of(0, quartic, &frozen), ct_sgd(cx, NULL), NULL), NULL, 0);
    expect_error(CT_ERROR_ARGUMENT, "the loss reads no parameters");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(sgd_matches_pytorch),
        CASE(adamw_matches_pytorch),
        CASE(an_optimizer_alone_updates_all_or_nothing_and_keeps_state_by_parameter),
        CASE(adamw_corrects_the_bias_of_a_parameter_that_it_meets_late),
        CASE(adam_matches_pytorch),
        CASE(adagrad_matches_pytorch),
        CASE(rmsprop_matches_pytorch),
        CASE(a_parameter_that_was_frozen_for_a_while_has_its_own_steps),
        CASE(a_pattern_exempts_parameters_from_decay),
        CASE(small_steps_add_up_in_16_bits),
        CASE(an_infinity_in_16_bits_stays_until_it_is_assigned),
        CASE(schedules_give_their_factors),
        CASE(clipping_goes_by_the_global_norm_and_does_not_overflow),
        CASE(bad_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
