#include "parallel_models.h"

#include <stdio.h>

enum { CLASSES = 10, FEATURES = 24, HIDDEN = 64 };
enum { VOCABULARY = 40, TOKENS = 8, MOST_TOKENS = 32, WIDTH = 32, HEADS = 4, BLOCKS = 2 };

static ct_layer_options options_for(ct_dtype dtype) {
    ct_layer_options o = CT_LAYER_DEFAULTS;
    o.dtype = dtype;
    return o;
}

static ct_tensor labels(ct_tensor key, int64_t classes, ct_dims shape) {
    return ct_cast(ct_scale(ct_random_uniform(key, CT_F64, shape), (double)classes), CT_I64);
}

static ct_value labelled(ct_tensor key, ct_dtype dtype, ct_dims shape) {
    return ct_pair(ct_random_normal(key, dtype, shape),
                   labels(ct_key_split(key, 1), CLASSES, CT_DIMS(shape.values[0])));
}

static ct_value classify(const ct_value *args, void *user) {
    (void)user;
    ct_tensor on = ct_scalar(args[0].context, CT_BOOL, true);
    return ct_cross_entropy(ct_call_layer(args[0], args[1], on), args[2], NULL);
}

static ct_function classifier(ct_context *ct, const ct_function *layers, size_t count) {
    ct_function net = ct_sequential(ct, layers, count);
    return ct_bind(ct_function_new(ct, 3, classify, NULL, NULL), &net, 1);
}

/* ---- A perceptron ---- */

static ct_function mlp_loss(ct_context *ct, ct_dtype dtype) {
    ct_layer_options o = options_for(dtype);
    ct_function layers[] = {ct_linear_layer("up", ct_key(ct, 1), FEATURES, HIDDEN, &o),
                            ct_activation_layer(ct, ct_relu),
                            ct_linear_layer("down", ct_key(ct, 2), HIDDEN, HIDDEN, &o),
                            ct_activation_layer(ct, ct_tanh),
                            ct_linear_layer("hidden", ct_key(ct, 3), HIDDEN, HIDDEN, &o),
                            ct_activation_layer(ct, ct_relu),
                            ct_linear_layer("out", ct_key(ct, 4), HIDDEN, CLASSES, &o)};
    return classifier(ct, layers, sizeof layers / sizeof *layers);
}

static ct_value mlp_batch(ct_tensor key, ct_dtype dtype, int64_t rows) {
    return labelled(key, dtype, CT_DIMS(rows, FEATURES));
}

static const ct_placement mlp_placements[] = {{"up.weight", "model", 1}};
const small_model small_mlp = {"mlp", mlp_loss, mlp_batch, mlp_placements, 1};

/* ---- A decoder ---- */

enum { ATTENTION_NORM, ATTENTION, FEED_NORM, UP, DOWN, DROPOUT, BLOCK_LAYERS };
enum { EMBEDDING, POSITIONS, STACK, FINAL_NORM, DECODER_PARTS };

static ct_value run_block(const ct_value *args, void *user) {
    (void)user;
    ct_value layers = args[0];
    ct_tensor x = args[1], on = ct_scalar(x.context, CT_BOOL, true);
    x = ct_add(
        x, ct_call_layer(ct_at(layers, ATTENTION), ct_call1(ct_at(layers, ATTENTION_NORM), x), on));
    ct_tensor hidden =
        ct_gelu_tanh(ct_call1(ct_at(layers, UP), ct_call1(ct_at(layers, FEED_NORM), x)));
    return ct_add(x,
                  ct_call_layer(ct_at(layers, DROPOUT), ct_call1(ct_at(layers, DOWN), hidden), on));
}

static ct_function new_block(ct_context *ct, int number, const ct_layer_options *o) {
    static const char *const parts[] = {"norm1", "attention", "norm2", "up", "down", "dropout"};
    char names[BLOCK_LAYERS][32];
    ct_tensor keys[BLOCK_LAYERS];
    for (int i = 0; i < BLOCK_LAYERS; i++) {
        snprintf(names[i], sizeof names[i], "block%d.%s", number, parts[i]);
        keys[i] = ct_key_split(ct_key(ct, (uint64_t)number), i);
    }
    ct_attention_layer_options attention = CT_ATTENTION_LAYER_DEFAULTS;
    attention.causal = true;
    attention.dropout = number ? 0 : 0.1;
    attention.layer = o;
    ct_value layers[] = {
        ct_layer_norm_layer(names[ATTENTION_NORM], keys[ATTENTION_NORM], WIDTH, o),
        ct_attention_layer(names[ATTENTION], keys[ATTENTION], WIDTH, HEADS, &attention),
        ct_layer_norm_layer(names[FEED_NORM], keys[FEED_NORM], WIDTH, o),
        ct_linear_layer(names[UP], keys[UP], WIDTH, HIDDEN, o),
        ct_linear_layer(names[DOWN], keys[DOWN], HIDDEN, WIDTH, o),
        ct_dropout_layer(names[DROPOUT], keys[DROPOUT], 0.1)};
    ct_value all = ct_tuple(ct, layers, BLOCK_LAYERS);
    return ct_jit(ct_bind(ct_function_new(ct, 2, run_block, NULL, NULL), &all, 1));
}

static ct_value decode(const ct_value *args, void *user) {
    (void)user;
    ct_tensor at = ct_slice(args[POSITIONS], 0, 0, ct_dim(args[DECODER_PARTS], 1));
    ct_tensor x = ct_add(ct_call1(args[EMBEDDING], args[DECODER_PARTS]), at);
    x = ct_call1(args[FINAL_NORM], ct_call1(args[STACK], x));
    ct_variable table = ct_at(ct_bound(args[EMBEDDING]), 0);
    return ct_cross_entropy(ct_matmul(x, ct_transpose(table, CT_DIMS(1, 0))),
                            args[DECODER_PARTS + 1], NULL);
}

static ct_function gpt_loss(ct_context *ct, ct_dtype dtype) {
    ct_layer_options o = options_for(dtype), small = o;
    small.weight_init = ct_init_normal(ct, 0.2);
    ct_function blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) blocks[i] = new_block(ct, i, &o);
    ct_value parts[] = {ct_embedding_layer("embedding", ct_key(ct, 10), VOCABULARY, WIDTH, &small),
                        ct_parameter_init("positions", ct_key(ct, 11), dtype,
                                          CT_DIMS(MOST_TOKENS, WIDTH), small.weight_init),
                        ct_sequential(ct, blocks, BLOCKS),
                        ct_layer_norm_layer("norm", ct_key(ct, 12), WIDTH, &o)};
    return ct_bind(ct_function_new(ct, DECODER_PARTS + 2, decode, NULL, NULL), parts,
                   DECODER_PARTS);
}

static ct_value gpt_batch(ct_tensor key, ct_dtype dtype, int64_t rows) {
    (void)dtype;
    return ct_pair(labels(key, VOCABULARY, CT_DIMS(rows, TOKENS)),
                   labels(ct_key_split(key, 1), VOCABULARY, CT_DIMS(rows, TOKENS)));
}

static const ct_placement gpt_placements[] = {{"*.qkv.weight|*.up.weight", "model", 1},
                                              {"*.out.weight|*.down.weight", "model", 0}};
const small_model small_gpt = {"gpt", gpt_loss, gpt_batch, gpt_placements, 2};

/* ---- Images and sequences ---- */

static ct_tensor pool(ct_tensor x) { return ct_max_pool(x, CT_DIMS(2, 2), NULL); }
static ct_tensor average(ct_tensor x) { return ct_mean(x, CT_DIMS(1, 2), false); }

static ct_function cnn_loss(ct_context *ct, ct_dtype dtype) {
    ct_layer_options o = options_for(dtype), unbiased = o;
    unbiased.bias = false; /* Its gradient would be rounding errors, which Adam scales up. */
    ct_function layers[] = {ct_conv_layer("first", ct_key(ct, 1), 3, 8, CT_DIMS(3, 3), &unbiased),
                            ct_batch_norm_layer("norm", ct_key(ct, 2), 8, &o),
                            ct_activation_layer(ct, ct_relu),
                            ct_activation_layer(ct, pool),
                            ct_conv_layer("second", ct_key(ct, 3), 8, 16, CT_DIMS(3, 3), &o),
                            ct_activation_layer(ct, average),
                            ct_linear_layer("out", ct_key(ct, 4), 16, CLASSES, &o)};
    return classifier(ct, layers, sizeof layers / sizeof *layers);
}

static ct_value cnn_batch(ct_tensor key, ct_dtype dtype, int64_t rows) {
    return labelled(key, dtype, CT_DIMS(rows, 10, 10, 3));
}

static const ct_placement cnn_placements[] = {{"first.weight", "model", -1}};
const small_model small_cnn = {"cnn", cnn_loss, cnn_batch, cnn_placements, 1};

static ct_tensor time_first(ct_tensor x) { return ct_swap_axes(x, 0, 1); }
static ct_tensor mean_over_time(ct_tensor x) { return ct_mean(x, CT_DIMS(0), false); }

static ct_function rnn_loss(ct_context *ct, ct_dtype dtype) {
    ct_layer_options o = options_for(dtype);
    ct_function layers[] = {ct_activation_layer(ct, time_first),
                            ct_lstm_layer("lstm", ct_key(ct, 1), 6, 16, &o),
                            ct_activation_layer(ct, mean_over_time),
                            ct_linear_layer("out", ct_key(ct, 2), 16, CLASSES, &o)};
    return classifier(ct, layers, sizeof layers / sizeof *layers);
}

static ct_value rnn_batch(ct_tensor key, ct_dtype dtype, int64_t rows) {
    return labelled(key, dtype, CT_DIMS(rows, 5, 6));
}

static const ct_placement rnn_placements[] = {{"lstm.*weight*", "model", -1}};
const small_model small_rnn = {"rnn", rnn_loss, rnn_batch, rnn_placements, 1};

/* ---- Training ---- */

static ct_function new_optimizer(ct_context *ct, bool sgd) {
    ct_sgd_options plain = CT_SGD_DEFAULTS;
    plain.learning_rate = 0.1;
    plain.momentum = 0.9;
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = 0.01;
    adamw.epsilon = 1e-4; /* A key's bias has no gradient but rounding errors. */
    return sgd ? ct_sgd(ct, &plain) : ct_adamw(ct, &adamw);
}

ct_function training_step(ct_context *ct, const ct_mesh *mesh, const training *t) {
    ct_function step = ct_trainer(t->model->loss(ct, t->dtype), new_optimizer(ct, t->sgd),
                                  t->trainer.size ? &t->trainer : NULL);
    ct_parallel_options o = t->options;
    if (t->places) {
        o.placements = t->model->placements;
        o.placement_count = t->model->placement_count;
    }
    return mesh ? ct_parallel(step, mesh, &o) : step;
}

ct_value training_batch(ct_context *ct, const training *t, int step) {
    return t->model->batch(ct_key(ct, 100 + (uint64_t)step % 3), t->dtype, t->rows);
}

static ct_tensor lopsided_share(ct_tensor x, const ct_mesh *mesh) {
    int64_t rank = ct_mesh_rank(mesh, "data"), last = ct_mesh_size(mesh, "data") - 1;
    if (!last) return x;
    int64_t rows = ct_dim(x, 0), before = rank ? rank - 1 : 0;
    return ct_slice(x, 0, rows * before * before / (last * last),
                    rows * rank * rank / (last * last));
}

double take_step(ct_function step, const ct_mesh *mesh, const training *t, int number) {
    ct_scope scope = ct_scope_open(step.context);
    ct_value batch = training_batch(step.context, t, number);
    ct_tensor args[] = {ct_at(batch, 0), ct_at(batch, 1)};
    for (int i = 0; mesh && t->options.shares && i < 2; i++)
        args[i] = lopsided_share(args[i], mesh);
    double loss = ct_item(ct_call(step, args, 2));
    ct_scope_close(scope);
    return loss;
}

/* The weights differ, so parts that are put together in the wrong order show. */
static double weighted_sum(ct_value variables) {
    double sum = 0;
    for (size_t i = 0; i < ct_length(variables); i++) {
        ct_variable v = ct_at(variables, i);
        if (!ct_dtype_is_float(ct_dtype_of(v))) continue;
        ct_tensor weights = ct_random_uniform(ct_key(v.context, i), CT_F64, ct_shape(v));
        sum += ct_item(ct_sum(ct_mul(ct_cast(v, CT_F64), weights), CT_ALL_AXES, false));
    }
    return sum;
}

void train_model(ct_context *ct, const ct_mesh *mesh, const training *t,
                 double losses[TRAINING_STEPS + 1]) {
    ct_scope scope = ct_scope_open(ct);
    ct_function step = training_step(ct, mesh, t);
    for (int i = 0; i < TRAINING_STEPS; i++) losses[i] = take_step(step, mesh, t, i);
    ct_value variables = ct_variables(step);
    ct_unshard(variables);
    losses[TRAINING_STEPS] = weighted_sum(variables);
    ct_scope_close(scope);
}
