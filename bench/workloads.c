#include "workloads.h"

#include "parts.h"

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
    all.dtype = ct_dtype_of(inputs);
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
                            random_normal(key, INPUTS_KEY, CT_F32, CT_DIMS(8, 16)),
                            random_normal(key, TARGETS_KEY, CT_F32, CT_DIMS(8, 4)));
}

static ct_value classification_loss(const ct_value *batch, void *net) {
    return ct_cross_entropy(predict(net, batch[0]), batch[1], NULL);
}

static model mlp_in(ct_tensor key, ct_dtype dtype, int64_t rows) {
    return perceptron_model(key, CT_DIMS(784, 512, 512, 10), ct_relu, classification_loss,
                            random_normal(key, INPUTS_KEY, dtype, CT_DIMS(rows, 784)),
                            random_labels(key, TARGETS_KEY, 10, CT_DIMS(rows)));
}

static model mlp(ct_tensor key) { return mlp_in(key, CT_F32, 128); }
static model small_mlp(ct_tensor key) { return mlp_in(key, CT_F32, 8); }
static model mlp_f64(ct_tensor key) { return mlp_in(key, CT_F64, 128); }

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

static model pinn_in(ct_tensor key, ct_dtype dtype, int64_t rows) {
    ct_tensor points = ct_random_uniform(ct_key_split(key, INPUTS_KEY), dtype, CT_DIMS(rows, 2));
    ct_tensor no_targets = ct_full(key.context, CT_F32, CT_DIMS(0), 0);
    return perceptron_model(key, CT_DIMS(2, 32, 32, 32, 32, 1), ct_tanh, burgers_residual, points,
                            no_targets);
}

static model pinn(ct_tensor key) { return pinn_in(key, CT_F32, 2048); }
static model small_pinn(ct_tensor key) { return pinn_in(key, CT_F32, 100); }
static model pinn_f64(ct_tensor key) { return pinn_in(key, CT_F64, 2048); }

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
        .batch = {random_normal(key, INPUTS_KEY, CT_F32, CT_DIMS(steps, SEQUENCES, FEATURES)),
                  random_labels(key, TARGETS_KEY, CLASSES, CT_DIMS(SEQUENCES))},
    };
}

static model rnn(ct_tensor key) { return rnn_of_length(key, 64); }
static model small_rnn(ct_tensor key) { return rnn_of_length(key, 5); }

const workload workloads[] = {
    {"tiny", tiny, .build_small = tiny},
    {"mlp", mlp, .build_small = small_mlp},
    {"rnn", rnn, small_rnn, rnn_of_length},
    {"pinn", pinn, .build_small = small_pinn},
    {"resnet", resnet, .build_small = small_resnet},
    {"gpt", gpt, .build_small = shallow_gpt},
    {"gpt82m", gpt82m, .build_small = shallow_gpt82m},
    {"mlp-f64", .build = mlp_f64},
    {"pinn-f64", .build = pinn_f64},
    {0},
};
