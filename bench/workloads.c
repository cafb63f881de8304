#include "workloads.h"

#include <stdio.h>

enum { WEIGHTS_KEY, INPUTS_KEY, TARGETS_KEY };
enum { MAX_LAYERS = 8 };

static ct_tensor random_normal(ct_tensor key, int64_t use, ct_dims shape) {
    return ct_random_normal(ct_key_split(key, use), CT_F32, shape);
}

static ct_tensor random_labels(ct_tensor key, int64_t classes, ct_dims shape) {
    ct_tensor uniform = ct_random_uniform(ct_key_split(key, TARGETS_KEY), CT_F64, shape);
    return ct_cast(ct_scale(uniform, (double)classes), CT_I64);
}

/* ---- Multilayer perceptrons ---- */

typedef struct perceptron {
    ct_tensor (*activation)(ct_tensor x);
    ct_tensor (*loss)(ct_tensor prediction, ct_tensor target, const ct_loss_options *options);
    size_t depth;
    ct_function layers[MAX_LAYERS];
} perceptron;

static ct_value perceptron_loss(const ct_value *batch, void *user) {
    const perceptron *net = user;
    ct_tensor x = ct_call1(net->layers[0], batch[0]);
    for (size_t i = 1; i < net->depth; i++) x = ct_call1(net->layers[i], net->activation(x));
    return net->loss(x, batch[1], NULL);
}

static model perceptron_model(perceptron net, ct_tensor key, ct_dims widths, ct_tensor inputs,
                              ct_tensor targets) {
    ct_value parameters[MAX_LAYERS];
    net.depth = (size_t)widths.count - 1;
    for (size_t i = 0; i < net.depth; i++) {
        char name[32];
        snprintf(name, sizeof name, "layer%zu", i);
        ct_tensor layer_key = ct_key_split(ct_key_split(key, WEIGHTS_KEY), (int64_t)i);
        net.layers[i] =
            ct_linear_layer(name, layer_key, widths.values[i], widths.values[i + 1], NULL);
        parameters[i] = ct_bound(net.layers[i]);
    }
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.user_size = sizeof net;
    return (model){
        .loss = ct_function_new(key.context, BATCH_TENSORS, perceptron_loss, &net, &options),
        .parameters = ct_tuple(key.context, parameters, net.depth),
        .batch = {inputs, targets},
    };
}

static model tiny(ct_tensor key) {
    perceptron net = {.activation = ct_tanh, .loss = ct_squared_error};
    return perceptron_model(net, key, CT_DIMS(16, 64, 64, 4),
                            random_normal(key, INPUTS_KEY, CT_DIMS(8, 16)),
                            random_normal(key, TARGETS_KEY, CT_DIMS(8, 4)));
}

static model mlp(ct_tensor key) {
    perceptron net = {.activation = ct_relu, .loss = ct_cross_entropy};
    return perceptron_model(net, key, CT_DIMS(784, 512, 512, 10),
                            random_normal(key, INPUTS_KEY, CT_DIMS(128, 784)),
                            random_labels(key, 10, CT_DIMS(128)));
}

const workload workloads[] = {{"tiny", tiny}, {"mlp", mlp}, {NULL, NULL}};
