/* Losses and their options. The expected figures come from PyTorch, in float64. */
#include "support/digests.h"

BODY(on_labels) { return ct_cross_entropy(in[0], VECTOR(CT_I32, 1, -100, 3, 0, 3), user); }
BODY(on_probabilities) { return ct_cross_entropy(in[0], ct_softmax(in[1], -1), user); }

TEST(cross_entropy_ignores_weighs_and_smooths_as_pytorch_does) {
    DIGESTS(on_labels, NULL, "[5,4]", 0.820836434458427, 0.228266495785421);
    ct_cross_entropy_options o = CT_CROSS_ENTROPY_DEFAULTS;
    o.weights = ct_exp(wave(9, CT_DIMS(4)));
    DIGESTS(on_labels, &o, "[5,4]", 0.829262293135483, 0.321419876498503);
    o.smoothing = 0.2;
    DIGESTS(on_labels, &o, "[5,4]", 0.799556710383453, 0.29064268129128);
    DIGESTS(on_probabilities, &o, "[5,4][5,4]", 0.92792038783717, 0.256363563601807,
            -0.153750588033923);
    o.weights = CT_NONE;
    o.reduction = CT_REDUCE_NONE;
    DIGESTS(on_labels, &o, "[5,4]", 0.735902553436899, -0.100468973909492);
}

BODY(entropy) { return ct_cross_entropy(in[0], in[1], user); }

static ct_value loss_and_gradient(ct_tensor logits, ct_tensor labels, ct_cross_entropy_options o) {
    return CALL(ct_value_and_grad(function_of(2, entropy, &o), NULL), logits, labels);
}

TEST(an_ignored_sample_adds_nothing_whatever_its_logits) {
    ct_cross_entropy_options o = {sizeof o, .ignored_label = 1, .smoothing = 0.5};
    ct_tensor logits =
        tensor_of(CT_F32, CT_DIMS(3, 2), NUMBERS(NAN, 0, 1e30, 1e30, -INFINITY, -INFINITY));
    ct_value both = loss_and_gradient(logits, VECTOR(CT_U8, 1, 0, 1), o);
    EXPECT_NEAR(ct_at(both, 0), 1e-7, log(2));
    EXPECT_NEAR(ct_at(both, 1), 1e-7, 0, 0, -0.25, 0.25, 0, 0);
    both = loss_and_gradient(logits, VECTOR(CT_U8, 1, 1, 1), o);
    EXPECT(ct_at(both, 0), NAN);
    EXPECT(ct_at(both, 1), 0, 0, 0, 0, 0, 0);
}

TEST(a_class_that_is_ruled_out_and_has_no_probability_adds_nothing) {
    ct_cross_entropy_options o = CT_CROSS_ENTROPY_DEFAULTS;
    ct_value both = loss_and_gradient(VECTOR(CT_F64, 0, 0, -INFINITY), VECTOR(CT_F64, 1, 0, 0), o);
    EXPECT_NEAR(ct_at(both, 0), 1e-15, log(2));
    EXPECT_NEAR(ct_at(both, 1), 1e-15, -0.5, 0.5, 0);
}

TEST(long_rows_need_no_matrix_but_the_logits_and_their_gradient) {
    enum { ROWS = 4, CLASSES = 50257 };
    ct_tensor in[] = {ct_full(cx, CT_F32, CT_DIMS(ROWS, CLASSES), 3),
                      VECTOR(CT_I64, 0, 1, 2, 50256)};
    ct_function f = ct_value_and_grad(FUNCTION(2, entropy), NULL);
    /* One more matrix in the workspace would make that the largest block. */
    memory.largest = 0;
    ct_value both = ct_call(ct_jit(f), in, 2);
    assert_true(memory.largest < sizeof(float) * ROWS * CLASSES * 3 / 2);
    EXPECT_NEAR(ct_at(both, 0), 1e-6, log(CLASSES));
    EXPECT_NEAR(ct_sum(ct_abs(ct_at(both, 1)), CT_ALL_AXES, false), 1e-6, 2 - 2.0 / CLASSES);
    assert_int_equal(count_in_program(f, in, 2, "exp"), 2);
}

TEST(cross_entropy_refuses_what_does_not_fit) {
    ct_tensor logits = wave(1, CT_DIMS(2, 3)), labels = VECTOR(CT_I64, -100, -1);
    ct_cross_entropy(logits, labels, NULL);
    expect_error(CT_ERROR_INDEX, "cross_entropy: label -1 at position 1 is out of range for 3");
    CALL(derivative(FUNCTION(2, entropy), 1), logits, labels);
    expect_error(CT_ERROR_INDEX, "label -1 at position 1 is out of range for 3");
    ct_cross_entropy(wave(1, CT_DIMS(2, 0)), labels, NULL);
    expect_error(CT_ERROR_ARGUMENT, "the logits f64[2,0] are not floats [..., classes] with a");
    ct_cross_entropy_options o = {sizeof o, .weights = wave(1, CT_DIMS(2))};
    ct_cross_entropy(logits, labels, &o);
    expect_error(CT_ERROR_ARGUMENT, "cross_entropy: the weights are f64[2], not f64[3]");
    o = (ct_cross_entropy_options){sizeof o, .smoothing = 2};
    ct_cross_entropy(logits, logits, &o);
    expect_error(CT_ERROR_ARGUMENT, "cross_entropy: smoothing is 2, but must be from 0 to 1");
    o = (ct_cross_entropy_options){sizeof o, .reduction = 7};
    ct_cross_entropy(logits, logits, &o);
    expect_error(CT_ERROR_ARGUMENT, "cross_entropy: there is no such reduction");
}

static const ct_loss_options each = {sizeof each, CT_REDUCE_NONE},
                             sum = {sizeof sum, CT_REDUCE_SUM};

BODY(absolute) { return ct_absolute_error(in[0], in[1], NULL); }
BODY(huber) { return ct_huber_loss(in[0], in[1], 0.5, &each); }
BODY(binary) { return ct_binary_cross_entropy(in[0], ct_sigmoid(in[1]), &sum); }
BODY(log_loss) { return ct_log_loss(ct_sigmoid(in[0]), ct_sigmoid(in[1]), NULL); }
BODY(divergence) { return ct_kl_divergence(in[0], ct_softmax(in[1], -1), NULL); }

TEST(the_other_losses_match_pytorch) {
    DIGESTS(absolute, NULL, "[3,4][3,4]", 0.347852650676319, 0.283080141729953, -0.283080141729953);
    DIGESTS(huber, NULL, "[3,4][3,4]", 0.205836658498269, -0.153614531405498, 0.153614531405498);
    DIGESTS(binary, NULL, "[3,4][3,4]", 4.14090571698119, 0.743609114933894, -0.6265520518065);
    DIGESTS(log_loss, NULL, "[3,4][3,4]", 0.345075476415099, 0.0619674262444912,
            -0.052212670983875);
    DIGESTS(divergence, NULL, "[3,4][3,4]", -0.670545742192651, 0.0139728820142885,
            -0.20087683588512);
}

BODY(binary_total) { return ct_binary_cross_entropy(in[0], in[1], &sum); }
BODY(log_loss_total) { return ct_log_loss(in[0], in[1], &sum); }
BODY(divergence_total) { return ct_kl_divergence(in[0], in[1], &sum); }

TEST(losses_are_finite_at_the_extremes) {
    ct_tensor logits = VECTOR(CT_F32, 1000, -1000, 0), targets = VECTOR(CT_F32, 0, 0, 1);
    EXPECT_NEAR(ct_binary_cross_entropy(logits, targets, &each), 1e-7, 1000, 0, log(2));
    EXPECT(CALL(derivative(FUNCTION(2, binary_total), 1), logits, targets), 1, 0, -0.5);
    ct_tensor tail = ct_binary_cross_entropy(VECTOR(CT_F32, 30), VECTOR(CT_F32, 1), NULL);
    EXPECT_NEAR(ct_scale(tail, exp(30)), 1e-6, 1);

    ct_tensor certain = VECTOR(CT_F32, 0, 1, 1);
    EXPECT(ct_log_loss(certain, targets, &each), 0, 100, 0);
    EXPECT(CALL(derivative(FUNCTION(2, log_loss_total), 1), certain, targets), 1, 0, -1);

    ct_value both = CALL(ct_value_and_grad(FUNCTION(2, divergence_total), NULL),
                         VECTOR(CT_F32, -INFINITY, -1, -2), targets);
    EXPECT(ct_at(both, 0), 2);
    EXPECT(ct_at(both, 1), 0, 0, -1);
}

TEST(the_other_losses_refuse_what_does_not_fit) {
    ct_huber_loss(number(1), number(2), 0, NULL);
    expect_error(CT_ERROR_ARGUMENT, "huber_loss: delta is 0, but must be above 0");
    ct_absolute_error(integer(1), integer(2), NULL);
    expect_error(CT_ERROR_ARGUMENT, "absolute_error: the prediction i64[] and the target i64[]");
    ct_log_loss(CT_NONE, number(1), NULL);
    expect_error(CT_ERROR_HANDLE, "log_loss: expected a tensor as the prediction");
    ct_kl_divergence(number(0), number(1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "kl_divergence: a scalar is not a distribution");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(cross_entropy_ignores_weighs_and_smooths_as_pytorch_does),
        CASE(an_ignored_sample_adds_nothing_whatever_its_logits),
        CASE(a_class_that_is_ruled_out_and_has_no_probability_adds_nothing),
        CASE(long_rows_need_no_matrix_but_the_logits_and_their_gradient),
        CASE(cross_entropy_refuses_what_does_not_fit),
        CASE(the_other_losses_match_pytorch),
        CASE(losses_are_finite_at_the_extremes),
        CASE(the_other_losses_refuse_what_does_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
