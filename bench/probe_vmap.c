/* Functions of one sample under ct_vmap, and as the loop over the samples that it stands for. */
#include "probes.h"

#include <stdio.h>

enum { CELLS = 1 << 16, IMAGES = 64 };

static ct_value call_on(const ct_value *in, void *user) {
    (void)user;
    return ct_call1(in[0], in[1]);
}

static ct_function function_of(ct_context *ct, size_t arity, ct_callback body) {
    return ct_function_new(ct, arity, body, NULL, NULL);
}

/* (network, x) */
static ct_value energy(const ct_value *in, void *user) {
    return ct_sum(ct_square(call_on(in, user)), CT_ALL_AXES, false);
}

static ct_value nothing(const ct_value *in, void *user) {
    (void)user;
    return ct_scalar_like(in[0], 0);
}

/* (network, x) */
static ct_value energy_if_positive(const ct_value *in, void *user) {
    (void)user;
    ct_context *ct = in[0].context;
    ct_tensor is_positive = ct_greater(ct_sum(in[1], CT_ALL_AXES, false), ct_scalar_like(in[1], 0));
    return ct_if(is_positive, ct_bind(function_of(ct, 2, energy), in, 1),
                 function_of(ct, 1, nothing), in[1]);
}

static ct_function two_layers(ct_function first, ct_function second) {
    ct_context *ct = first.context;
    return ct_sequential(ct, (ct_function[]){first, ct_activation_layer(ct, ct_tanh), second}, 3);
}

static ct_function perceptron(ct_tensor key, int64_t inputs, int64_t hidden, int64_t outputs) {
    return two_layers(ct_linear_layer("first", ct_key_split(key, 0), inputs, hidden, NULL),
                      ct_linear_layer("second", ct_key_split(key, 1), hidden, outputs, NULL));
}

static void call(const ct_value *in) { call_on(in, NULL); }

static void measure(const char *label, ct_callback body, ct_function network, int64_t wrt,
                    ct_dims dims, double seconds) {
    ct_context *ct = network.context;
    ct_grad_options by = CT_GRAD_DEFAULTS;
    by.wrt = wrt;
    ct_function f = ct_vmap(ct_grad(ct_bind(function_of(ct, 2, body), &network, 1), &by), NULL);
    ct_jit_options looping = CT_JIT_DEFAULTS;
    looping.disable = "vectorize";
    ct_tensor x = ct_random_normal(ct_key(ct, 1), CT_F32, dims);
    double mapped = best_seconds(ct, call, (ct_value[]){f, x}, seconds / 2);
    double looped = best_seconds(ct, call, (ct_value[]){ct_jit_with(f, &looping), x}, seconds / 2);
    printf("\"%s, ms\": %g, \"%s in a loop, ms\": %g", label, 1e3 * mapped, label, 1e3 * looped);
}

void probe_vmap(ct_context *ct, double seconds) {
    ct_tensor key = ct_key(ct, 0);
    ct_function closure = perceptron(key, 3, 32, 1);
    ct_function convolutions =
        two_layers(ct_conv_layer("first", key, 8, 32, CT_DIMS(3, 3), NULL),
                   ct_conv_layer("second", key, 32, 32, CT_DIMS(3, 3), NULL));
    measure("cell gradients", energy, closure, 0, CT_DIMS(CELLS, 3), seconds / 4);
    printf(", ");
    measure("cell gradients with a branch", energy_if_positive, closure, 0, CT_DIMS(CELLS, 3),
            seconds / 4);
    printf(", ");
    measure("MLP gradients per sample", energy, perceptron(key, 256, 128, 10), CT_WRT_PARAMETERS,
            CT_DIMS(IMAGES, 256), seconds / 4);
    printf(", ");
    measure("CNN gradients per sample", energy, convolutions, CT_WRT_PARAMETERS,
            CT_DIMS(IMAGES, 1, 16, 16, 8), seconds / 4);
}
