/* What the workloads are put together with. */
#ifndef COTAN_BENCH_PARTS_H
#define COTAN_BENCH_PARTS_H

#include "workloads.h"

enum { WEIGHTS_KEY, INPUTS_KEY, TARGETS_KEY };
enum { MAX_DEPTH = 48, MAX_LAYERS = 256 };

/* `use` is one of the keys above. */
ct_tensor random_normal(ct_tensor key, int64_t use, ct_dtype dtype, ct_dims shape);
ct_tensor random_labels(ct_tensor key, int64_t use, int64_t classes, ct_dims shape);

/* A model's layers so far, and the name and key for the next. */
typedef struct layer_list {
    ct_tensor weights_key, key;
    ct_dtype dtype; /* Of linear layers. */
    char name[32];
    size_t count;
    ct_value variables[MAX_LAYERS];
} layer_list;

layer_list no_layers(ct_tensor key);
/* Adds a layer or a lone parameter to the list, and returns it. */
ct_value listed(layer_list *all, ct_value layer);
ct_value variables_of(const layer_list *all);
ct_function linear_layer(layer_list *all, int64_t inputs, int64_t outputs);

/* A function of the batch, which has its own copy of the `size` bytes at `net`. */
ct_function loss_function(ct_context *ct, ct_callback loss, void *net, size_t size);

#endif
