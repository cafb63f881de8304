/* ResNet-20 on images of 32 by 32. */
#include "parts.h"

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

static model resnet_on(ct_tensor key, int64_t images, int64_t side) {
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
        .batch = {random_normal(key, INPUTS_KEY, CT_F32, CT_DIMS(images, side, side, 3)),
                  random_labels(key, TARGETS_KEY, 10, CT_DIMS(images))},
    };
}

model resnet(ct_tensor key) { return resnet_on(key, 64, 32); }
model small_resnet(ct_tensor key) { return resnet_on(key, 4, 12); }
