/* Real models, trained on the tape in each of its ways, against the compiled training step. */
#include "support/formulas.h"
#include "support/taped.h"

enum { STEPS = 3 };

/* `build` gives the loss as a function of a batch, with its blocks passed through `wrap`. */
typedef struct recipe {
    ct_function (*build)(ct_dtype dtype, ct_function (*wrap)(ct_function));
    ct_value (*batch)(ct_tensor key, ct_dtype dtype);
} recipe;

static ct_function as_it_is(ct_function f) { return f; }
static ct_tensor key(int seed) { return ct_key(cx, (uint64_t)seed); }

static ct_tensor in_training(ct_function layer, ct_value x) {
    return ct_call_layer(layer, x, ct_scalar(cx, CT_BOOL, true));
}

static ct_layer_options layers_of(ct_dtype dtype) {
    ct_layer_options o = CT_LAYER_DEFAULTS;
    o.dtype = dtype;
    return o;
}

/* ---- A transformer with dropout, a frozen norm, and a table that is its head too ---- */

/* (embedding, attention, perceptron, ids) */
BODY(transformer_loss) {
    ct_tensor x = ct_call1(in[0], in[3]);
    for (int i = 1; i <= 2; i++) x = ct_add(x, in_training(in[i], x));
    ct_tensor table = ct_swap_axes(ct_at(ct_variables(in[0]), 0), 0, 1);
    return ct_cross_entropy(ct_matmul(x, table), ct_flip(in[3], CT_DIMS(1)), NULL);
}

static ct_function transformer(ct_dtype dtype, ct_function (*wrap)(ct_function)) {
    ct_layer_options o = layers_of(dtype);
    o.sparse = true;
    ct_rotary_options rotary = CT_ROTARY_DEFAULTS;
    ct_attention_layer_options heads = {sizeof heads, &o, 1, true, &rotary, 0.25};
    ct_function attention =
        ct_sequential(cx, VALUES(ct_layer_norm_layer("norm", key(1), 4, &o),
                                 ct_attention_layer("a", key(2), 4, 2, &heads)));
    ct_function perceptron = ct_sequential(cx, VALUES(ct_linear_layer("up", key(3), 4, 8, &o),
                                                      ct_activation_layer(cx, ct_gelu),
                                                      ct_dropout_layer("drop", key(4), 0.25),
                                                      ct_linear_layer("down", key(5), 8, 4, &o)));
    ct_freeze(attention, "norm.*");
    return BIND(FUNCTION(4, transformer_loss), wrap(ct_embedding_layer("e", key(6), 6, 4, &o)),
                wrap(attention), wrap(perceptron));
}

static ct_value tokens(ct_tensor seed, ct_dtype dtype) {
    (void)dtype;
    return ct_reshape(ct_random_permutation(seed, 6), CT_DIMS(2, 3));
}

/* ---- A residual network whose one block, with batch norm, is used twice ---- */

/* (block, head, images) */
BODY(convolutional_loss) {
    ct_tensor x = in[2];
    for (int i = 0; i < 2; i++) x = ct_add(x, in_training(in[0], x));
    x = ct_mean(ct_max_pool(x, CT_DIMS(2, 2), NULL), CT_DIMS(1, 2), false);
    return ct_cross_entropy(ct_call1(in[1], x), ct_iota(cx, CT_DIMS(3)), NULL);
}

static ct_function convolutional(ct_dtype dtype, ct_function (*wrap)(ct_function)) {
    ct_window_options same = CT_WINDOW_DEFAULTS;
    for (int i = 0; i < 2; i++) same.pad_before[i] = same.pad_after[i] = 1;
    ct_layer_options o = layers_of(dtype);
    o.window = &same;
    ct_function block = ct_sequential(
        cx, VALUES(ct_conv_layer("conv", key(1), 2, 2, CT_DIMS(3, 3), &o),
                   ct_batch_norm_layer("norm", key(2), 2, &o), ct_activation_layer(cx, ct_relu)));
    return BIND(FUNCTION(3, convolutional_loss), wrap(block),
                wrap(ct_linear_layer("head", key(3), 2, 3, &o)));
}

static ct_value images(ct_tensor seed, ct_dtype dtype) {
    return ct_random_normal(seed, dtype, CT_DIMS(3, 4, 4, 2));
}

/* ---- An LSTM on a sparse table, in two stretches, of which the second's state is not used ---- */

/* (embedding, lstm, ids) */
BODY(recurrent_loss) {
    ct_value first = ct_call1(in[1], ct_pair(ct_call1(in[0], in[2]), CT_NONE));
    ct_tensor backwards = ct_call1(in[0], ct_flip(in[2], CT_DIMS(0)));
    ct_value second = ct_call1(in[1], ct_pair(backwards, ct_at(first, 1)));
    return ct_cross_entropy(ct_at(second, 0), in[2], NULL);
}

static ct_function recurrent(ct_dtype dtype, ct_function (*wrap)(ct_function)) {
    ct_layer_options o = layers_of(dtype);
    o.sparse = true;
    return BIND(FUNCTION(3, recurrent_loss), ct_embedding_layer("e", key(1), 8, 2, &o),
                wrap(ct_lstm_layer("lstm", key(2), 2, 6, &o)));
}

/* ---- Training ---- */

static ct_function optimizer(void) {
    return ct_sgd(cx, &(ct_sgd_options){sizeof(ct_sgd_options), 0.25, 0.5, .weight_decay = 0.125});
}

static ct_tensor step_on_the_tape(ct_function loss, ct_function update, ct_value batch,
                                  tape_mode mode) {
    ct_record(cx, true);
    ct_tensor value = ct_call1(loss, batch);
    ct_backward(
        value, &(ct_backward_options){sizeof(ct_backward_options), .compile = mode == AS_ONE_PLAN});
    ct_call1(update, ct_clip_gradients(ct_take_gradients(cx), 1));
    ct_record(cx, false);
    return value;
}

static void expect_same_training(recipe r, ct_dtype dtype, unsigned modes, double tolerance) {
    ct_function model = r.build(dtype, as_it_is);
    ct_function step = ct_trainer(
        model, optimizer(), &(ct_trainer_options){sizeof(ct_trainer_options), 1, .max_norm = 1});
    ct_tensor losses[STEPS];
    for (int i = 0; i < STEPS; i++) losses[i] = ct_call1(step, r.batch(key(i), dtype));

    for (tape_mode mode = BY_OPERATOR; mode <= AS_ONE_NODE; mode *= 2) {
        if (!(modes & mode)) continue;
        ct_function loss = r.build(dtype, mode == AS_ONE_NODE ? ct_jit : as_it_is);
        ct_function update = optimizer();
        for (int i = 0; i < STEPS; i++)
            expect_close(step_on_the_tape(loss, update, r.batch(key(i), dtype), mode), losses[i],
                         tolerance, "the loss");
        expect_close(ct_snapshot(loss), ct_snapshot(model), tolerance, "the variables");
    }
}

TEST(a_transformer_trains_alike) {
    expect_same_training((recipe){transformer, tokens}, CT_F64, EVERY_MODE, 1e-12);
}

TEST(a_convolutional_network_trains_alike) {
    expect_same_training((recipe){convolutional, images}, CT_F64, EVERY_MODE, 1e-12);
}

TEST(an_lstm_trains_alike) {
    expect_same_training((recipe){recurrent, tokens}, CT_F64, EVERY_MODE, 1e-12);
}

/* Within two roundings, since gradients that meet may be added in another order. */
TEST(halves_train_alike) {
    expect_same_training((recipe){transformer, tokens}, CT_BF16, EVERY_MODE, 0x1p-6);
    expect_same_training((recipe){recurrent, tokens}, CT_F16, EVERY_MODE, 0x1p-9);
}

TEST(the_search_for_nans_changes_no_number) {
    ct_check_nans(cx, true);
    expect_same_training((recipe){transformer, tokens}, CT_F64, EVERY_MODE, 1e-12);
    expect_same_training((recipe){recurrent, tokens}, CT_F64, EVERY_MODE, 1e-12);
    expect_same_training((recipe){convolutional, images}, CT_F64, EVERY_MODE, 1e-12);
}

TEST(a_snapshot_taken_while_recording_restores_the_same_steps) {
    ct_function loss = transformer(CT_F64, as_it_is), update = optimizer();
    ct_value batch = tokens(key(0), CT_F64), everything = ct_pair(loss, update);
    step_on_the_tape(loss, update, batch, BY_OPERATOR);
    ct_record(cx, true);
    ct_value saved = ct_snapshot(everything), ends[2];
    for (int run = 0; run < 2; run++) {
        for (int i = 0; i < 2; i++) step_on_the_tape(loss, update, batch, BY_OPERATOR);
        ct_record(cx, true);
        ends[run] = ct_snapshot(everything);
        ct_restore(everything, saved, NULL);
        expect_ok(cx);
    }
    expect_close(ends[1], ends[0], 0, "the second run");
}

TEST(a_trainer_that_accumulates_while_recording_keeps_no_tape) {
    meter_start();
    ct_function step =
        ct_trainer(convolutional(CT_F32, as_it_is), optimizer(),
                   &(ct_trainer_options){sizeof(ct_trainer_options), .accumulate = 2});
    ct_record(cx, true);
    size_t bytes[3];
    for (int round = 0; round < 3; round++) {
        ct_scope scope = ct_scope_open(cx);
        for (int i = 0; i < 2; i++) ct_call1(step, images(key(i), CT_F32));
        ct_scope_close(scope);
        bytes[round] = metered.bytes;
    }
    assert_int_equal(bytes[2], bytes[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_transformer_trains_alike),
        CASE(a_convolutional_network_trains_alike),
        CASE(an_lstm_trains_alike),
        CASE(halves_train_alike),
        CASE(the_search_for_nans_changes_no_number),
        CASE(a_snapshot_taken_while_recording_restores_the_same_steps),
        CASE(a_trainer_that_accumulates_while_recording_keeps_no_tape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
