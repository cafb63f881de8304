#include "workloads.h"

#include <stdio.h>

enum { WEIGHTS_KEY, INPUTS_KEY, TARGETS_KEY };
enum { MAX_DEPTH = 8, MAX_LAYERS = 64 };

static ct_tensor random_normal(ct_tensor key, int64_t use, ct_dims shape) {
    return ct_random_normal(ct_key_split(key, use), CT_F32, shape);
}

static ct_tensor random_labels(ct_tensor key, int64_t use, int64_t classes, ct_dims shape) {
    ct_tensor uniform = ct_random_uniform(ct_key_split(key, use), CT_F64, shape);
    return ct_cast(ct_scale(uniform, (double)classes), CT_I64);
}

/* A model's layers so far, and the name and key for the next. */
typedef struct layer_list {
    ct_tensor weights_key, key;
    char name[32];
    size_t count;
    ct_value variables[MAX_LAYERS];
} layer_list;

static void name_next(layer_list *all) {
    snprintf(all->name, sizeof all->name, "layer%zu", all->count);
    all->key = ct_key_split(all->weights_key, (int64_t)all->count);
}

static layer_list no_layers(ct_tensor key) {
    layer_list all = {.weights_key = ct_key_split(key, WEIGHTS_KEY)};
    name_next(&all);
    return all;
}

/* Adds a layer or a lone parameter to the list, and returns it. */
static ct_value listed(layer_list *all, ct_value layer) {
    all->variables[all->count++] = ct_kind_of(layer) == CT_KIND_FUNCTION ? ct_bound(layer) : layer;
    name_next(all);
    return layer;
}

static ct_value variables_of(const layer_list *all) {
    return ct_tuple(all->key.context, all->variables, all->count);
}

static ct_function linear_layer(layer_list *all, int64_t inputs, int64_t outputs) {
    return listed(all, ct_linear_layer(all->name, all->key, inputs, outputs, NULL));
}

/* A function of the batch, which has its own copy of the `size` bytes at `net`. */
static ct_function loss_function(ct_context *ct, ct_callback loss, void *net, size_t size) {
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.user_size = size;
    return ct_function_new(ct, BATCH_TENSORS, loss, net, &options);
}

/* ---- Multilayer perceptrons ---- */

typedef struct perceptron {
    ct_tensor (*activation)(ct_tensor x);
    size_t depth;
    ct_function layers[MAX_DEPTH];
} perceptron;

static ct_tensor predict(const perceptron *net, ct_tensor inputs) {
    ct_tensor x = ct_call1(net->layers[0], inputs);
    for (size_t i = 1; i < net->depth; i++) x = ct_call1(net->layers[i], net->activation(x));
    return x;
}

static model perceptron_model(ct_tensor key, ct_dims widths, ct_tensor (*activation)(ct_tensor x),
                              ct_callback loss, ct_tensor inputs, ct_tensor targets) {
    perceptron net = {.activation = activation, .depth = (size_t)widths.count - 1};
    layer_list all = no_layers(key);
    for (size_t i = 0; i < net.depth; i++)
        net.layers[i] = linear_layer(&all, widths.values[i], widths.values[i + 1]);
    return (model){
        .loss = loss_function(key.context, loss, &net, sizeof net),
        .variables = variables_of(&all),
        .batch = {inputs, targets},
    };
}

static ct_value regression_loss(const ct_value *batch, void *net) {
    return ct_squared_error(predict(net, batch[0]), batch[1], NULL);
}

static model tiny(ct_tensor key) {
    return perceptron_model(key, CT_DIMS(16, 64, 64, 4), ct_tanh, regression_loss,
                            random_normal(key, INPUTS_KEY, CT_DIMS(8, 16)),
                            random_normal(key, TARGETS_KEY, CT_DIMS(8, 4)));
}

static ct_value classification_loss(const ct_value *batch, void *net) {
    return ct_cross_entropy(predict(net, batch[0]), batch[1], NULL);
}

static model mlp(ct_tensor key) {
    return perceptron_model(key, CT_DIMS(784, 512, 512, 10), ct_relu, classification_loss,
                            random_normal(key, INPUTS_KEY, CT_DIMS(128, 784)),
                            random_labels(key, TARGETS_KEY, 10, CT_DIMS(128)));
}

/* ---- A physics-informed network ---- */

enum { SPACE, TIME };

static ct_tensor column(ct_tensor x, int64_t index) { return ct_slice(x, 1, index, index + 1); }

/* Each row depends on its own point alone, so the gradient of a sum over the rows holds every
 * row's derivatives. */
static ct_tensor derivatives(ct_callback sum, void *net, ct_tensor points) {
    return ct_call1(ct_grad(ct_function_new(points.context, 1, sum, net, NULL), NULL), points);
}

static ct_value sum_of_u(const ct_value *points, void *net) {
    return ct_sum(predict(net, *points), CT_ALL_AXES, false);
}

static ct_value sum_of_u_x(const ct_value *points, void *net) {
    return ct_sum(column(derivatives(sum_of_u, net, *points), SPACE), CT_ALL_AXES, false);
}

/* The mean square of u_t + u u_x - 0.01 u_xx. */
static ct_value burgers_residual(const ct_value *batch, void *net) {
    ct_tensor u = predict(net, batch[0]);
    ct_tensor du = derivatives(sum_of_u, net, batch[0]);
    ct_tensor u_xx = column(derivatives(sum_of_u_x, net, batch[0]), SPACE);
    ct_tensor transport = ct_add(column(du, TIME), ct_mul(u, column(du, SPACE)));
    return ct_mean(ct_square(ct_sub(transport, ct_scale(u_xx, 0.01))), CT_ALL_AXES, false);
}

static model pinn(ct_tensor key) {
    ct_tensor points = ct_random_uniform(ct_key_split(key, INPUTS_KEY), CT_F32, CT_DIMS(2048, 2));
    ct_tensor no_targets = ct_full(key.context, CT_F32, CT_DIMS(0), 0);
    return perceptron_model(key, CT_DIMS(2, 32, 32, 32, 32, 1), ct_tanh, burgers_residual, points,
                            no_targets);
}

/* ---- A recurrent network ---- */

enum { FEATURES = 32, HIDDEN = 128, CLASSES = 10, SEQUENCES = 16 };
enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, GATES };

typedef struct lstm {
    ct_function gates, out;
} lstm;

static ct_tensor gate(ct_tensor gates, int64_t index) {
    return ct_slice(gates, 1, index * HIDDEN, (index + 1) * HIDDEN);
}

/* (h, c), x -> (h, c), no output */
static ct_value lstm_cell(const ct_value *args, void *user) {
    const lstm *net = user;
    ct_tensor h = ct_at(args[0], 0), c = ct_at(args[0], 1);
    ct_tensor z = ct_call1(net->gates, ct_concat((ct_tensor[]){args[1], h}, 2, 1));
    ct_tensor kept = ct_mul(ct_sigmoid(gate(z, FORGET_GATE)), c);
    c = ct_add(kept, ct_mul(ct_sigmoid(gate(z, INPUT_GATE)), ct_tanh(gate(z, CANDIDATE))));
    h = ct_mul(ct_sigmoid(gate(z, OUTPUT_GATE)), ct_tanh(c));
    return ct_pair(ct_pair(h, c), CT_NONE);
}

static ct_value lstm_loss(const ct_value *batch, void *user) {
    lstm *net = user;
    ct_context *ct = batch[0].context;
    ct_tensor zeros = ct_full(ct, CT_F32, CT_DIMS(ct_dim(batch[0], 1), HIDDEN), 0);
    ct_function cell = ct_function_new(ct, 2, lstm_cell, net, NULL);
    ct_value last = ct_at(ct_scan(cell, ct_pair(zeros, zeros), batch[0], NULL), 0);
    return ct_cross_entropy(ct_call1(net->out, ct_at(last, 0)), batch[1], NULL);
}

static model rnn_of_length(ct_tensor key, int64_t steps) {
    layer_list all = no_layers(key);
    lstm net;
    net.gates = linear_layer(&all, FEATURES + HIDDEN, (int64_t)GATES * HIDDEN);
    net.out = linear_layer(&all, HIDDEN, CLASSES);
    return (model){
        .loss = loss_function(key.context, lstm_loss, &net, sizeof net),
        .variables = variables_of(&all),
        .batch = {random_normal(key, INPUTS_KEY, CT_DIMS(steps, SEQUENCES, FEATURES)),
                  random_labels(key, TARGETS_KEY, CLASSES, CT_DIMS(SEQUENCES))},
    };
}

static model rnn(ct_tensor key) { return rnn_of_length(key, 64); }

/* ---- ResNet-20 ---- */

enum { RESIDUAL_BLOCKS = 9 };

typedef struct residual_network {
    ct_function stem;
    struct {
        ct_function first, second, skip; /* The last is CT_NONE where the size stays. */
    } blocks[RESIDUAL_BLOCKS];
    ct_function out;
} residual_network;

static ct_function conv_norm(layer_list *all, int64_t inputs, int64_t outputs, int64_t size,
                             int64_t stride) {
    ct_window_options window = CT_WINDOW_DEFAULTS;
    for (int i = 0; i < 2; i++) {
        window.stride[i] = stride;
        window.pad_before[i] = window.pad_after[i] = size / 2;
    }
    ct_layer_options o = CT_LAYER_DEFAULTS;
    o.bias = false;
    o.window = &window;
    ct_function both[2];
    both[0] =
        listed(all, ct_conv_layer(all->name, all->key, inputs, outputs, CT_DIMS(size, size), &o));
    both[1] = listed(all, ct_batch_norm_layer(all->name, all->key, outputs, NULL));
    return ct_sequential(all->key.context, both, 2);
}

static ct_value resnet_loss(const ct_value *batch, void *user) {
    const residual_network *net = user;
    ct_tensor training = ct_scalar(batch[0].context, CT_BOOL, true);
    ct_tensor x = ct_relu(ct_call_layer(net->stem, batch[0], training));
    for (int i = 0; i < RESIDUAL_BLOCKS; i++) {
        ct_tensor y = ct_relu(ct_call_layer(net->blocks[i].first, x, training));
        y = ct_call_layer(net->blocks[i].second, y, training);
        if (net->blocks[i].skip.context) x = ct_call_layer(net->blocks[i].skip, x, training);
        x = ct_relu(ct_add(y, x));
    }
    return ct_cross_entropy(ct_call1(net->out, ct_mean(x, CT_DIMS(1, 2), false)), batch[1], NULL);
}

static model resnet(ct_tensor key) {
    static const int64_t widths[RESIDUAL_BLOCKS + 1] = {16, 16, 16, 16, 32, 32, 32, 64, 64, 64};
    layer_list all = no_layers(key);
    residual_network net = {.stem = conv_norm(&all, 3, widths[0], 3, 1)};
    for (int i = 0; i < RESIDUAL_BLOCKS; i++) {
        int64_t inputs = widths[i], outputs = widths[i + 1], stride = outputs / inputs;
        net.blocks[i].first = conv_norm(&all, inputs, outputs, 3, stride);
        net.blocks[i].second = conv_norm(&all, outputs, outputs, 3, 1);
        if (stride > 1) net.blocks[i].skip = conv_norm(&all, inputs, outputs, 1, stride);
    }
    net.out = linear_layer(&all, widths[RESIDUAL_BLOCKS], 10);
    return (model){
        .loss = loss_function(key.context, resnet_loss, &net, sizeof net),
        .variables = variables_of(&all),
        .batch = {random_normal(key, INPUTS_KEY, CT_DIMS(64, 32, 32, 3)),
                  random_labels(key, TARGETS_KEY, 10, CT_DIMS(64))},
    };
}

/* ---- GPT ---- */

enum { TOKENS = 128 };

typedef struct transformer_block {
    ct_function attention_norm, attention, feed_norm, up, down;
} transformer_block;

typedef struct transformer {
    ct_variable positions;
    ct_function embedding, norm;
    int depth;
    transformer_block blocks[MAX_DEPTH];
} transformer;

static ct_function norm_layer(layer_list *all, int64_t width) {
    return listed(all, ct_layer_norm_layer(all->name, all->key, width, NULL));
}

static transformer_block new_block(layer_list *all, int64_t width, int64_t heads) {
    ct_attention_layer_options o = CT_ATTENTION_LAYER_DEFAULTS;
    o.causal = true;
    transformer_block b;
    b.attention_norm = norm_layer(all, width);
    b.attention = listed(all, ct_attention_layer(all->name, all->key, width, heads, &o));
    b.feed_norm = norm_layer(all, width);
    b.up = linear_layer(all, width, 4 * width);
    b.down = linear_layer(all, 4 * width, width);
    return b;
}

static ct_value gpt_loss(const ct_value *batch, void *user) {
    const transformer *net = user;
    ct_tensor x = ct_add(ct_call1(net->embedding, batch[0]), net->positions);
    for (const transformer_block *b = net->blocks; b < net->blocks + net->depth; b++) {
        x = ct_add(x, ct_call1(b->attention, ct_call1(b->attention_norm, x)));
        ct_tensor hidden = ct_gelu_tanh(ct_call1(b->up, ct_call1(b->feed_norm, x)));
        x = ct_add(x, ct_call1(b->down, hidden));
    }
    ct_variable table = ct_at(ct_bound(net->embedding), 0);
    ct_tensor logits = ct_matmul(ct_call1(net->norm, x), ct_transpose(table, CT_DIMS(1, 0)));
    return ct_cross_entropy(logits, batch[1], NULL);
}

static model language_model(ct_tensor key, int64_t vocabulary, int64_t width, int64_t heads,
                            int depth, int64_t batch) {
    ct_context *ct = key.context;
    ct_layer_options small = CT_LAYER_DEFAULTS;
    small.weight_initialiser = ct_init_normal(ct, 0.02);
    layer_list all = no_layers(key);
    transformer net = {.depth = depth};
    net.positions =
        listed(&all, ct_parameter_init(all.name, all.key, CT_F32, CT_DIMS(TOKENS, width),
                                       small.weight_initialiser));
    net.embedding = listed(&all, ct_embedding_layer(all.name, all.key, vocabulary, width, &small));
    for (int i = 0; i < depth; i++) net.blocks[i] = new_block(&all, width, heads);
    net.norm = norm_layer(&all, width);
    return (model){
        .loss = loss_function(ct, gpt_loss, &net, sizeof net),
        .variables = variables_of(&all),
        .batch = {random_labels(key, INPUTS_KEY, vocabulary, CT_DIMS(batch, TOKENS)),
                  random_labels(key, TARGETS_KEY, vocabulary, CT_DIMS(batch, TOKENS))},
    };
}

static model gpt(ct_tensor key) { return language_model(key, 256, 256, 4, 4, 8); }
static model gpt82m(ct_tensor key) { return language_model(key, 50257, 768, 12, 6, 4); }

const workload workloads[] = {
    {"tiny", tiny, NULL},     {"mlp", mlp, NULL}, {"rnn", rnn, rnn_of_length}, {"pinn", pinn, NULL},
    {"resnet", resnet, NULL}, {"gpt", gpt, NULL}, {"gpt82m", gpt82m, NULL},    {NULL, NULL, NULL},
};
