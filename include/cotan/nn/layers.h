/* Layers: functions with their variables bound in.
 *
 * A layer is a function of one tensor. One that differs between training and inference takes a
 * second argument, a bool scalar that is true in training. The mode is thus a value like any other:
 * as a constant it costs nothing, and as an argument or a variable it may change between the calls
 * of one compiled function.
 *
 * ct_bound gives a layer's variables, in the order listed here. Each is named "NAME.SUFFIX".
 * Weights and biases start as PyTorch's do, most of them uniform within 1 / sqrt(an output's
 * inputs). */
#ifndef COTAN_NN_LAYERS_H
#define COTAN_NN_LAYERS_H

#include <cotan/ops.h>

/* Calls any layer, with `training` if it takes a mode. */
CT_API ct_value ct_call_layer(ct_function layer, ct_value x, ct_tensor training);

/* The layers one after another. It takes a mode if any of them does. ct_bound gives the layers. */
CT_API ct_function ct_sequential(ct_context *ct, const ct_function *layers, size_t count);
/* A layer with no variables, such as ct_activation_layer(ct, ct_relu). */
CT_API ct_function ct_activation_layer(ct_context *ct, ct_tensor (*activation)(ct_tensor x));

/* What these point to is copied. */
typedef struct ct_layer_options {
    size_t size;
    int64_t dtype; /* A ct_dtype. */
    bool bias;
    /* From cotan/nn/init.h, or CT_NONE for the layer's own. */
    ct_function weight_init, bias_init;
    /* Convolutions only. */
    const ct_window_options *window;
    /* Norms only. */
    const ct_norm_options *norm;
    /* Embeddings only: ask for row-sparse gradients, as ct_lookup does. */
    bool sparse;
    /* LSTM and GRU only: go from the last step to the first. */
    bool reverse;
} ct_layer_options;

#define CT_LAYER_DEFAULTS                                                                          \
    { sizeof(ct_layer_options), CT_F32, true, {NULL, 0, 0}, {NULL, 0, 0}, NULL, NULL, false, false }

/* x [..., inputs] times "weight" [inputs, outputs], plus "bias". */
CT_API ct_function ct_linear_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                                   const ct_layer_options *options);
/* ct_conv from `inputs` channels to `outputs` with "weight", plus "bias". */
CT_API ct_function ct_conv_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                                 ct_dims window, const ct_layer_options *options);
/* The same with ct_conv_transpose. */
CT_API ct_function ct_conv_transpose_layer(const char *name, ct_tensor key, int64_t inputs,
                                           int64_t outputs, ct_dims window,
                                           const ct_layer_options *options);
/* From integers to those rows of "weight" [rows, width], which starts standard normal. */
CT_API ct_function ct_embedding_layer(const char *name, ct_tensor key, int64_t rows, int64_t width,
                                      const ct_layer_options *options);
/* ct_lookup_bags in such a weight, so its gradient is row-sparse. It takes the ids, or a pair of
 * them and the offsets. */
CT_API ct_function ct_embedding_bag_layer(const char *name, ct_tensor key, int64_t rows,
                                          int64_t width, ct_bag_pooling pooling,
                                          const ct_layer_options *options);

/* Takes a mode, and does nothing in inference. Each call in training draws from the variable "key"
 * and counts it up, so a checkpoint holds the random state. */
CT_API ct_function ct_dropout_layer(const char *name, ct_tensor key, double rate);

/* Norms of x [..., channels], with the scale "weight" and "bias", which start at 1 and 0. They use
 * the key only for an initialiser from the options. */

CT_API ct_function ct_layer_norm_layer(const char *name, ct_tensor key, int64_t channels,
                                       const ct_layer_options *options);
/* It has no bias. */
CT_API ct_function ct_rms_norm_layer(const char *name, ct_tensor key, int64_t channels,
                                     const ct_layer_options *options);
CT_API ct_function ct_group_norm_layer(const char *name, ct_tensor key, int64_t channels,
                                       int64_t groups, const ct_layer_options *options);
/* Takes a mode. It also has "running_mean" and "running_var", which are not parameters. */
CT_API ct_function ct_batch_norm_layer(const char *name, ct_tensor key, int64_t channels,
                                       const ct_layer_options *options);

typedef struct ct_attention_layer_options {
    size_t size;
    /* For both projections. */
    const ct_layer_options *layer;
    /* 0 means as many as there are heads. */
    int64_t key_heads;
    bool causal;
    /* Unless NULL, queries and keys are turned by their positions, which count from 0. */
    const ct_rotary_options *rotary;
    /* Of the weights. Above 0, the layer takes a mode, and has a "key" as a dropout layer does. */
    double dropout;
} ct_attention_layer_options;

#define CT_ATTENTION_LAYER_DEFAULTS                                                                \
    { sizeof(ct_attention_layer_options), NULL, 0, false, NULL, 0 }

/* Multi-head self-attention on x [..., tokens, width], or on a pair of that and a mask for
 * ct_attention. "qkv.weight" and "qkv.bias" give every head's queries, then the keys, then the
 * values. "out.weight" and "out.bias" mix the heads. */
CT_API ct_function ct_attention_layer(const char *name, ct_tensor key, int64_t width, int64_t heads,
                                      const ct_attention_layer_options *options);

/* ct_lstm and ct_gru with "input_weight", "hidden_weight", "input_bias" and "hidden_bias". From
 * x [steps, batch, inputs] they give the outputs, and from a pair of that and the first state they
 * give the pair of the outputs and the last state. */
CT_API ct_function ct_lstm_layer(const char *name, ct_tensor key, int64_t inputs, int64_t hidden,
                                 const ct_layer_options *options);
CT_API ct_function ct_gru_layer(const char *name, ct_tensor key, int64_t inputs, int64_t hidden,
                                const ct_layer_options *options);

#endif
