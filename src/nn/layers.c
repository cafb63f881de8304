/* Linear, convolution, embedding and dropout layers. */
#include "nn/layer.h"

#include <inttypes.h>
#include <string.h>

enum { WEIGHT, BIAS };

static ct_tensor biased(ct_tensor y, ct_tensor bias) { return bias.context ? ct_add(y, bias) : y; }

/* The bias is added before the leading axes come back, so that it joins the product's kernel. */
ct_tensor layer_affine(ct_tensor x, ct_tensor weight, ct_tensor bias) {
    ct_tensor y = ct_matmul(x, weight);
    ct_dims shape = ct_shape(y);
    if (!bias.context || shape.count <= 2 || !ct_count(y)) return biased(y, bias);
    return ct_reshape(ct_add(ct_reshape(y, CT_DIMS(-1, ct_dim(y, -1))), bias), shape);
}

static ct_value linear(const layer_call *call) {
    return layer_affine(call->x, call->variables[WEIGHT], call->variables[BIAS]);
}

ct_function ct_linear_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                            const ct_layer_options *options) {
    layer_builder b = layer_begin("linear_layer", name, key, options);
    layer_check_size(&b, "inputs", inputs);
    layer_check_size(&b, "outputs", outputs);
    ct_function uniform = layer_uniform(&b, (double)inputs);
    layer_add_weight(&b, "weight", CT_DIMS(inputs, outputs), uniform);
    layer_add_bias(&b, "bias", outputs, uniform);
    return layer_end(&b, &(layer){.forward = linear}, sizeof(layer));
}

typedef struct conv_layer {
    layer base;
    bool transposed;
    ct_window_options window;
} conv_layer;

static ct_value convolution(const layer_call *call) {
    const conv_layer *l = call->layer;
    ct_tensor y =
        (l->transposed ? ct_conv_transpose : ct_conv)(call->x, call->variables[WEIGHT], &l->window);
    return biased(y, call->variables[BIAS]);
}

enum { LONGEST_WINDOW = 3 };

static bool check_conv(const layer_builder *b, int64_t inputs, int64_t outputs, ct_dims window,
                       int64_t groups) {
    if (!window.values || window.count < 1 || window.count > LONGEST_WINDOW) {
        ct_fail(b->ct, CT_ERROR_ARGUMENT, "%s: the window needs 1 to 3 sizes", b->who);
        return false;
    }
    if (!layer_check_size(b, "inputs", inputs) || !layer_check_size(b, "outputs", outputs))
        return false;
    if (groups >= 1 && inputs % groups == 0 && outputs % groups == 0) return true;
    ct_fail(b->ct, CT_ERROR_ARGUMENT,
            "%s: cannot split %" PRId64 " and %" PRId64 " channels into %" PRId64 " groups", b->who,
            inputs, outputs, groups);
    return false;
}

static ct_function new_conv_layer(layer_builder b, int64_t inputs, int64_t outputs, ct_dims window,
                                  bool transposed) {
    conv_layer l = {{.forward = convolution}, transposed, CT_WINDOW_DEFAULTS};
    cti_read_options(b.ct, b.who, b.options.window, &l.window);
    if (check_conv(&b, inputs, outputs, window, l.window.groups)) {
        int64_t dims[LONGEST_WINDOW + 2];
        memcpy(dims, window.values, (size_t)window.count * sizeof *dims);
        dims[window.count] = (transposed ? outputs : inputs) / l.window.groups;
        dims[window.count + 1] = transposed ? inputs : outputs;
        double fan_in = 1;
        for (int64_t i = 0; i <= window.count; i++) fan_in *= (double)dims[i];
        ct_function uniform = layer_uniform(&b, fan_in);
        layer_add_weight(&b, "weight", (ct_dims){dims, window.count + 2}, uniform);
        layer_add_bias(&b, "bias", outputs, uniform);
    }
    return layer_end(&b, &l.base, sizeof l);
}

ct_function ct_conv_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                          ct_dims window, const ct_layer_options *options) {
    layer_builder b = layer_begin("conv_layer", name, key, options);
    return new_conv_layer(b, inputs, outputs, window, false);
}

ct_function ct_conv_transpose_layer(const char *name, ct_tensor key, int64_t inputs,
                                    int64_t outputs, ct_dims window,
                                    const ct_layer_options *options) {
    layer_builder b = layer_begin("conv_transpose_layer", name, key, options);
    return new_conv_layer(b, inputs, outputs, window, true);
}

static ct_value embed(const layer_call *call) {
    return ct_take(call->variables[WEIGHT], call->x, 0);
}

static ct_value embed_sparsely(const layer_call *call) {
    return ct_lookup(call->variables[WEIGHT], call->x);
}

static void add_table(layer_builder *b, int64_t rows, int64_t width) {
    layer_check_size(b, "rows", rows);
    layer_check_size(b, "width", width);
    layer_add_weight(b, "weight", CT_DIMS(rows, width), ct_init_normal(b->ct, 1));
}

ct_function ct_embedding_layer(const char *name, ct_tensor key, int64_t rows, int64_t width,
                               const ct_layer_options *options) {
    layer_builder b = layer_begin("embedding_layer", name, key, options);
    add_table(&b, rows, width);
    layer l = {.forward = b.options.sparse ? embed_sparsely : embed};
    return layer_end(&b, &l, sizeof l);
}

typedef struct bag_layer {
    layer base;
    ct_bag_pooling pooling;
} bag_layer;

static ct_value embed_bags(const layer_call *call) {
    ct_bag_options o = CT_BAG_DEFAULTS;
    o.pooling = ((const bag_layer *)call->layer)->pooling;
    ct_tensor ids = layer_input(call, &o.offsets);
    return ct_lookup_bags(call->variables[WEIGHT], ids, &o);
}

ct_function ct_embedding_bag_layer(const char *name, ct_tensor key, int64_t rows, int64_t width,
                                   ct_bag_pooling pooling, const ct_layer_options *options) {
    layer_builder b = layer_begin("embedding_bag_layer", name, key, options);
    add_table(&b, rows, width);
    bag_layer l = {{.forward = embed_bags}, pooling};
    return layer_end(&b, &l.base, sizeof l);
}

typedef struct dropout_layer {
    layer base;
    double rate;
} dropout_layer;

static ct_value drop(const layer_call *call) {
    const dropout_layer *l = call->layer;
    ct_variable key = call->variables[0];
    ct_tensor y = ct_dropout(call->x, key, call->training ? l->rate : 0);
    if (call->training) layer_advance_key(key);
    return y;
}

ct_function ct_dropout_layer(const char *name, ct_tensor key, double rate) {
    layer_builder b = layer_begin("dropout_layer", name, key, NULL);
    check_setting(b.ct, b.who, "the rate", rate, 1);
    layer_add_key(&b);
    dropout_layer l = {{drop, .takes_mode = true}, rate};
    return layer_end(&b, &l.base, sizeof l);
}
