/* Layers, their modes, and recurrent networks. The expected figures come from PyTorch, in float64.
 */
#include "support/digests.h"

#include <stdio.h>
#include <string.h>

static ct_tensor key(void) { return ct_key(cx, 0); }
static ct_tensor mode(bool training) { return ct_scalar(cx, CT_BOOL, training); }
static ct_layer_options doubles(void) {
    return (ct_layer_options){sizeof(ct_layer_options), CT_F64, .bias = true};
}

/* Sets variable i to wave(10 + i). */
static ct_function with_waves(ct_function layer) {
    ct_value variables = ct_bound(layer);
    for (size_t i = 0; i < ct_length(variables); i++)
        ct_assign(ct_at(variables, i), wave(10 + (double)i, ct_shape(ct_at(variables, i))));
    return layer;
}

BODY(through) { return ct_call1(*(ct_function *)user, in[0]); }

static void expect_variables(ct_function layer, const char *expected) {
    char text[400] = "", type[40];
    ct_value variables = ct_bound(layer);
    for (size_t i = 0, used = 0; i < ct_length(variables); i++, used = strlen(text)) {
        ct_variable v = ct_at(variables, i);
        snprintf(text + used, sizeof text - used, "%s%s %s%s", i ? ", " : "", ct_variable_name(v),
                 ct_is_trainable(v) ? "" : "fixed ", ct_type_text(v, type, sizeof type));
    }
    expect_ok(cx);
    assert_string_equal(text, expected);
}

TEST(every_variable_has_a_name_of_its_own) {
    expect_variables(ct_batch_norm_layer("n", key(), 3, NULL),
                     "n.weight f32[3], n.bias f32[3], n.running_mean fixed f32[3], "
                     "n.running_var fixed f32[3]");
    expect_variables(ct_rms_norm_layer("n", key(), 3, NULL), "n.weight f32[3]");
    expect_variables(ct_dropout_layer("d", key(), 0.5), "d.key fixed i64[]");
    expect_variables(ct_gru_layer("g", key(), 3, 2, NULL),
                     "g.input_weight f32[3,6], g.hidden_weight f32[2,6], g.input_bias f32[6], "
                     "g.hidden_bias f32[6]");
    ct_attention_layer_options o = {sizeof o, .key_heads = 1, .dropout = 0.1};
    expect_variables(ct_attention_layer("a", key(), 8, 4, &o),
                     "a.qkv.weight f32[8,12], a.qkv.bias f32[12], a.out.weight f32[8,8], "
                     "a.out.bias f32[8], a.key fixed i64[]");
}

TEST(a_layer_takes_its_initialisers) {
    ct_layer_options o = CT_LAYER_DEFAULTS;
    o.weight_init = ct_init_constant(cx, 2);
    o.bias_init = ct_init_constant(cx, 100);
    EXPECT(ct_call1(ct_linear_layer("fc", key(), 2, 1, &o), VECTOR(CT_F32, 1, 3)), 108);
    o.bias_init = number(1);
    ct_linear_layer("fc", key(), 2, 1, &o);
    expect_error(CT_ERROR_ARGUMENT, "an initialiser such as");
}

TEST(an_embedding_picks_rows) {
    ct_layer_options o = doubles();
    for (int sparse = 0; sparse < 2; sparse++) {
        o.sparse = sparse;
        ct_function layer = ct_embedding_layer("e", key(), 3, 2, &o);
        ct_assign(ct_at(ct_bound(layer), 0), ct_cast(ct_iota(cx, CT_DIMS(3, 2)), CT_F64));
        EXPECT(ct_call1(layer, VECTOR(CT_U8, 2, 0, 2)), 4, 5, 0, 1, 4, 5);
        ct_call1(layer, VECTOR(CT_U8, 3));
        expect_error(CT_ERROR_INDEX, "index 3 at position 0 is out of range");
    }
}

TEST(norms_in_sequence_and_a_transposed_convolution_match_pytorch) {
    ct_layer_options o = doubles();
    o.norm = &(ct_norm_options){sizeof(ct_norm_options), .epsilon = 0.1, .axis = -1};
    ct_function f =
        ct_sequential(cx, VALUES(with_waves(ct_layer_norm_layer("a", key(), 4, &o)),
                                 with_waves(ct_rms_norm_layer("b", key(), 4, &o)),
                                 ct_activation_layer(cx, ct_tanh),
                                 with_waves(ct_group_norm_layer("c", key(), 4, 2, &o))));
    DIGESTS(through, &f, "[2,3,4]", 3.41888189849325, -0.999497195362775);

    ct_window_options window = CT_WINDOW_DEFAULTS;
    window.groups = window.stride[0] = 2;
    o.window = &window;
    f = with_waves(ct_conv_transpose_layer("up", key(), 4, 6, CT_DIMS(3), &o));
    DIGESTS(through, &f, "[2,5,4]", 5.08600998715692, -7.12959615802301);
}

TEST(self_attention_matches_pytorch) {
    ct_layer_options projections = doubles();
    ct_attention_layer_options o = {sizeof o, .layer = &projections};
    ct_function f = with_waves(ct_attention_layer("a", key(), 8, 2, &o));
    DIGESTS(through, &f, "[2,3,8]", -7.62322597333809, -23.8627942948709);

    ct_rotary_options rotary = CT_ROTARY_DEFAULTS;
    projections.bias = false;
    o = (ct_attention_layer_options){sizeof o, &projections, 2, true, &rotary, 0};
    f = with_waves(ct_attention_layer("a", key(), 8, 4, &o));
    DIGESTS(through, &f, "[2,3,8]", -7.85710220096225, 3.59794266653617);

    o.causal = false;
    ct_function open = with_waves(ct_attention_layer("a", key(), 8, 4, &o));
    ct_tensor x = wave(1, CT_DIMS(3, 8)), mask = ct_tril(ct_full(cx, CT_BOOL, CT_DIMS(3, 3), 1), 0);
    expect_close(ct_call1(open, ct_pair(x, mask)), ct_call1(f, x), 1e-14, "a causal mask");
}

static bool differ(ct_tensor a, ct_tensor b) { return ct_item(total(ct_abs(ct_sub(a, b)))) > 0; }

static void expect_new_draws_that_can_be_replayed(ct_function layer, ct_tensor x) {
    ct_variable state = ct_at(ct_bound(layer), ct_length(ct_bound(layer)) - 1);
    ct_function compiled = ct_jit(layer);
    ct_tensor saved = ct_read(state), first = CALL(layer, x, mode(true));
    ct_tensor inferred = CALL(layer, x, mode(false)), second = CALL(layer, x, mode(true));
    assert_true(differ(first, second) && differ(first, inferred));
    ct_assign(state, saved);
    expect_close(CALL(compiled, x, mode(true)), first, 1e-6, "the first draw");
    expect_close(CALL(compiled, x, mode(false)), inferred, 1e-6, "inference");
    expect_close(CALL(compiled, x, mode(true)), second, 1e-6, "the second draw");
}

TEST(dropout_draws_anew_and_only_in_training) {
    ct_tensor x = ct_cast(wave(1, CT_DIMS(6, 8)), CT_F32);
    ct_function layer = ct_dropout_layer("d", key(), 0.5);
    expect_close(CALL(layer, x, mode(false)), x, 0, "inference");
    expect_new_draws_that_can_be_replayed(layer, x);
    ct_attention_layer_options o = {sizeof o, .dropout = 0.5};
    expect_new_draws_that_can_be_replayed(ct_attention_layer("a", key(), 8, 2, &o), x);
}

typedef struct moded {
    ct_function layer;
    ct_tensor mode;
} moded;

BODY(in_mode) { return ct_call_layer(((moded *)user)->layer, in[0], ((moded *)user)->mode); }

TEST(a_mode_in_a_variable_never_goes_stale_and_a_constant_one_costs_no_branch) {
    ct_layer_options o = doubles();
    o.norm = &(ct_norm_options){sizeof(ct_norm_options), .epsilon = 0, .momentum = 1};
    ct_function norm = ct_batch_norm_layer("n", key(), 1, &o);
    moded m = {ct_sequential(cx, VALUES(norm, ct_activation_layer(cx, ct_neg))),
               ct_variable_new("training", mode(false))};
    ct_function f = ct_jit(function_of(1, in_mode, &m));
    ct_tensor x = tensor_of(CT_F64, CT_DIMS(2, 1), NUMBERS(2, 4));
    EXPECT(ct_call1(f, x), -2, -4);
    ct_assign(m.mode, mode(true));
    EXPECT(ct_call1(f, x), 1, -1);
    ct_assign(m.mode, mode(false));
    EXPECT_NEAR(ct_call1(f, x), 1e-15, sqrt(0.5), -sqrt(0.5));
    m.mode = mode(true);
    assert_int_equal(count_in_program(function_of(1, in_mode, &m), &x, 1, "switch"), 0);
}

BODY(lstm) { return ct_lstm(in[0], in[1], in[2], user); }
BODY(gru) { return ct_gru(in[0], in[1], in[2], user); }
BODY(full_lstm) {
    ct_recurrent_options o = {sizeof o, in[3], in[4], ct_pair(in[5], in[6]), true};
    return lstm(in, &o);
}
BODY(full_gru) {
    ct_recurrent_options o = {sizeof o, in[3], in[4], in[5], true};
    return gru(in, &o);
}

TEST(lstm_and_gru_match_pytorch) {
    DIGESTS(lstm, NULL, "[4,2,3][3,8][2,8]", -3.25506101822261, -2.15707622500657,
            0.949958350027167, -0.122092543773254);
    DIGESTS(full_lstm, NULL, "[4,2,3][3,8][2,8][8][8][2,2][2,2]", 1.99607350748434,
            0.237428786274533, -1.15448790340831, 1.31179436589648, -2.61475796302931,
            -2.61475796302931, 0.208973594863327, 1.90202368227464);
    DIGESTS(gru, NULL, "[4,2,3][3,6][2,6]", -0.344940054424768, -0.204753919231633,
            -1.15888700519442, -0.101611968424275);
    DIGESTS(full_gru, NULL, "[4,2,3][3,6][2,6][6][6][2,2]", 1.86187440715876, 0.507313588287875,
            -2.43442780562191, -0.119104082431674, 0.986946876808421, 0.750600377041744,
            0.537792792657569);
}

TEST(recurrent_layers_match_pytorch_and_carry_their_state_on) {
    ct_layer_options o = doubles();
    ct_function f = with_waves(ct_lstm_layer("l", key(), 3, 2, &o));
    DIGESTS(through, &f, "[4,2,3]", 1.01653980846233, -0.0360308189540631);
    ct_tensor x = wave(1, CT_DIMS(4, 2, 3));
    ct_value so_far = ct_call1(f, ct_pair(ct_slice(x, 0, 0, 3), CT_NONE));
    so_far = ct_call1(f, ct_pair(ct_slice(x, 0, 0, 0), ct_at(so_far, 1)));
    ct_value rest = ct_call1(f, ct_pair(ct_slice(x, 0, 3, 4), ct_at(so_far, 1)));
    expect_close(ct_at(rest, 0), ct_slice(ct_call1(f, x), 0, 3, 4), 1e-14, "the last step");

    o.reverse = true;
    f = with_waves(ct_gru_layer("g", key(), 3, 2, &o));
    DIGESTS(through, &f, "[4,2,3]", 5.0702689829054, 1.11209385761763);
}

TEST(layers_refuse_bad_settings) {
    ct_embedding_layer(NULL, key(), 3, 2, NULL);
    expect_error(CT_ERROR_ARGUMENT, "embedding_layer: the name is NULL");
    ct_layer_norm_layer("n", number(1), 3, NULL);
    expect_error(CT_ERROR_ARGUMENT, "layer_norm_layer: f64[] is not a key");
    ct_lstm_layer("l", key(), 3, INT64_MAX, NULL);
    expect_error(CT_ERROR_LIMIT, "lstm_layer: hidden is 9223372036854775807, but must be");
    ct_group_norm_layer("n", key(), 4, 0, NULL);
    expect_error(CT_ERROR_ARGUMENT, "cannot split 4 channels into 0 groups");
    ct_attention_layer("a", key(), 8, 3, NULL);
    expect_error(CT_ERROR_ARGUMENT, "attention_layer: cannot split a width of 8 into 3 heads");
    ct_attention_layer_options o = {sizeof o, .key_heads = 3};
    ct_attention_layer("a", key(), 8, 4, &o);
    expect_error(CT_ERROR_ARGUMENT, "4 heads cannot share 3 key heads equally");
    ct_dropout_layer("d", key(), -1);
    expect_error(CT_ERROR_ARGUMENT, "dropout_layer: the rate is -1");
    ct_sequential(cx, VALUES(ct_activation_layer(cx, ct_relu), number(1)));
    expect_error(CT_ERROR_ARGUMENT, "sequential: item 1 is not a function");
}

TEST(layers_refuse_bad_inputs) {
    ct_tensor x = wave(1, CT_DIMS(4, 2, 3)), w = wave(1, CT_DIMS(2, 8));
    ct_call_layer(ct_dropout_layer("d", key(), 0.5), x, CT_NONE);
    expect_error(CT_ERROR_ARGUMENT, "dropout_layer: its second argument must be a bool scalar");
    ct_call1(ct_attention_layer("a", key(), 8, 2, NULL), x);
    expect_error(CT_ERROR_ARGUMENT, "attention_layer: it takes [..., tokens, 8]");
    ct_lstm(x, w, w, NULL);
    expect_error(CT_ERROR_ARGUMENT, "lstm: the input weight is f64[2,8], but must be f64[3,8]");
    ct_gru(w, w, w, NULL);
    expect_error(CT_ERROR_ARGUMENT, "gru: it takes floats [steps, batch, inputs]");
    ct_recurrent_options o = {sizeof o, .state = w};
    ct_lstm(x, wave(1, CT_DIMS(3, 8)), w, &o);
    expect_error(CT_ERROR_ARGUMENT, "lstm: the state must be the pair (h, c)");
}

static ct_value model_loss(const ct_value *ids, void *model) {
    ct_tensor training = ct_scalar(ids->context, CT_BOOL, true);
    return ct_cross_entropy(ct_call_layer(*(ct_function *)model, *ids, training), *ids, NULL);
}

static ct_function mixed_model(ct_context *in) {
    ct_tensor seed = ct_key(in, 0);
    ct_attention_layer_options o = {sizeof o, .causal = true, .dropout = 0.25};
    return ct_sequential(in, VALUES(ct_embedding_layer("e", seed, 4, 2, NULL),
                                    ct_attention_layer("a", seed, 2, 1, &o),
                                    ct_batch_norm_layer("n", seed, 2, NULL),
                                    ct_gru_layer("g", seed, 2, 4, NULL)));
}

TEST(steps_on_the_tape_match_compiled_ones) {
    ct_function eager = mixed_model(cx), traced = mixed_model(cx), sgd = ct_sgd(cx, NULL);
    ct_function step = ct_trainer(function_of(1, model_loss, &traced), ct_sgd(cx, NULL), NULL);
    ct_tensor ids = ct_iota(cx, CT_DIMS(2, 2));
    for (int i = 0; i < 3; i++) {
        ct_record(cx, true);
        ct_tensor loss = model_loss(&ids, &eager);
        ct_backward(loss, NULL);
        ct_record(cx, false);
        ct_call1(sgd, ct_take_gradients(cx));
        expect_close(loss, ct_call1(step, ids), 1e-5, "the loss");
    }
    for (size_t i = 0; i < ct_length(ct_bound(eager)); i++) {
        ct_value ours = ct_bound(ct_at(ct_bound(eager), i));
        ct_value theirs = ct_bound(ct_at(ct_bound(traced), i));
        for (size_t j = 0; j < ct_length(ours); j++)
            expect_close(ct_read(ct_at(ours, j)), ct_read(ct_at(theirs, j)), 1e-5, "a variable");
    }
}

static void build_and_differentiate(ct_context *in) {
    ct_function model = mixed_model(in), loss = ct_function_new(in, 1, model_loss, &model, NULL);
    ct_call1(grad_wrt(loss, CT_WRT_PARAMETERS), ct_iota(in, CT_DIMS(2, 2)));
}

TEST(any_allocation_may_fail) {
    counter c = {0};
    for (long n = 1; c.calls >= c.fail_at; n++) {
        c = (counter){.fail_at = n};
        ct_context *in = counted_context(&c, NULL, 1);
        build_and_differentiate(in);
        assert_int_equal(ct_error_code(in), c.calls < n ? CT_OK : CT_ERROR_MEMORY);
        ct_context_free(in);
        assert_int_equal(c.live, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_variable_has_a_name_of_its_own),
        CASE(a_layer_takes_its_initialisers),
        CASE(an_embedding_picks_rows),
        CASE(norms_in_sequence_and_a_transposed_convolution_match_pytorch),
        CASE(self_attention_matches_pytorch),
        CASE(dropout_draws_anew_and_only_in_training),
        CASE(a_mode_in_a_variable_never_goes_stale_and_a_constant_one_costs_no_branch),
        CASE(lstm_and_gru_match_pytorch),
        CASE(recurrent_layers_match_pytorch_and_carry_their_state_on),
        CASE(layers_refuse_bad_settings),
        CASE(layers_refuse_bad_inputs),
        CASE(steps_on_the_tape_match_compiled_ones),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
