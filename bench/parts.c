#include "parts.h"

#include <stdio.h>

ct_tensor random_normal(ct_tensor key, int64_t use, ct_dtype dtype, ct_dims shape) {
    return ct_random_normal(ct_key_split(key, use), dtype, shape);
}

ct_tensor random_labels(ct_tensor key, int64_t use, int64_t classes, ct_dims shape) {
    ct_tensor uniform = ct_random_uniform(ct_key_split(key, use), CT_F64, shape);
    return ct_cast(ct_scale(uniform, (double)classes), CT_I64);
}

static void name_next(layer_list *all) {
    snprintf(all->name, sizeof all->name, "layer%zu", all->count);
    all->key = ct_key_split(all->weights_key, (int64_t)all->count);
}

layer_list no_layers(ct_tensor key) {
    layer_list all = {.weights_key = ct_key_split(key, WEIGHTS_KEY), .dtype = CT_F32};
    name_next(&all);
    return all;
}

ct_value listed(layer_list *all, ct_value layer) {
    all->variables[all->count++] = ct_kind_of(layer) == CT_KIND_FUNCTION ? ct_bound(layer) : layer;
    name_next(all);
    return layer;
}

ct_value variables_of(const layer_list *all) {
    return ct_tuple(all->key.context, all->variables, all->count);
}

ct_function linear_layer(layer_list *all, int64_t inputs, int64_t outputs) {
    ct_layer_options o = CT_LAYER_DEFAULTS;
    o.dtype = all->dtype;
    return listed(all, ct_linear_layer(all->name, all->key, inputs, outputs, &o));
}

ct_function loss_function(ct_context *ct, ct_callback loss, void *net, size_t size) {
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.user_size = size;
    return ct_function_new(ct, BATCH_TENSORS, loss, net, &options);
}
