/* Layers: functions with their parameters bound in. */
#ifndef COTAN_NN_LAYERS_H
#define COTAN_NN_LAYERS_H

#include <cotan/ops.h>

typedef struct ct_layer_options {
    size_t size;
    ct_dtype dtype;
    bool bias;
    /* For a convolution. Copied. */
    const ct_window_options *window;
} ct_layer_options;

#define CT_LAYER_DEFAULTS                                                                          \
    { sizeof(ct_layer_options), CT_F32, true, NULL }

/* A layer is a function of one tensor. ct_bound gives its parameters, "NAME.weight" and
 * "NAME.bias". Both start uniform within 1 / sqrt(the number of inputs to one output). */

/* x [..., inputs] times weights [inputs, outputs], plus a bias. */
CT_API ct_function ct_linear_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                                   const ct_layer_options *options);
/* ct_conv from `inputs` channels to `outputs`, plus a bias. */
CT_API ct_function ct_conv_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                                 ct_dims window, const ct_layer_options *options);

#endif
