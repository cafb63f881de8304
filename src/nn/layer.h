/* What layers are made with. A layer is a function with its variables bound as its first arguments.
 */
#ifndef COTAN_NN_LAYER_H
#define COTAN_NN_LAYER_H

#include "nn/check.h"

enum { MOST_LAYER_VARIABLES = 5 };

typedef struct layer_call {
    const void *layer;
    /* In the order in which they were added, with CT_NONE for a bias that is turned off. */
    ct_variable variables[MOST_LAYER_VARIABLES];
    ct_value x;
    bool training;
} layer_call;

/* The first member of a layer's settings, of which its function holds a copy. */
typedef struct layer {
    ct_value (*forward)(const layer_call *call);
    bool takes_mode;
    /* layer_end fills in the rest. */
    ct_context *ct;
    const char *who;
    unsigned present; /* Bit i is set if variable i exists. */
} layer;

typedef struct layer_builder {
    const char *who, *name;
    ct_context *ct;
    ct_tensor key;
    ct_layer_options options;
    ct_scope scope;
    ct_variable variables[MOST_LAYER_VARIABLES];
    int count;
} layer_builder;

/* Opens a scope, which layer_end closes. After an error, the calls between them do nothing. */
layer_builder layer_begin(const char *who, const char *name, ct_tensor key,
                          const ct_layer_options *options);
/* `settings` has `size` bytes. */
ct_function layer_end(layer_builder *b, layer *settings, size_t size);

/* Fails unless 0 <= size <= 2^48, so that a few times the size cannot overflow. */
bool layer_check_size(const layer_builder *b, const char *what, int64_t size);

/* `usual` is the initialiser unless the options have one. */
void layer_add_weight(layer_builder *b, const char *suffix, ct_dims shape, ct_function usual);
void layer_add_bias(layer_builder *b, const char *suffix, int64_t size, ct_function usual);
/* A variable that is not trained. */
void layer_add_state(layer_builder *b, const char *suffix, ct_tensor initial);
/* The initialiser that is uniform within 1 / sqrt(fan_in). */
ct_function layer_uniform(const layer_builder *b, double fan_in);

/* Adds the variable "key", which is to be advanced after each use. */
void layer_add_key(layer_builder *b);
void layer_advance_key(ct_variable key);

/* x [..., inputs] times `weight`, plus `bias` unless that is CT_NONE. */
ct_tensor layer_affine(ct_tensor x, ct_tensor weight, ct_tensor bias);

/* The tensor in a layer's input, which is that alone or a pair. Sets `extra` to the pair's second
 * item, or to CT_NONE. */
ct_tensor layer_input(const layer_call *call, ct_value *extra);

#endif
