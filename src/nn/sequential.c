/* Putting layers together. */
#include "nn/check.h"

static bool is_layer(ct_value f) { return is_function_of(f, 1) || is_function_of(f, 2); }

ct_value ct_call_layer(ct_function f, ct_value x, ct_tensor training) {
    if (!is_layer(f))
        return ct_fail(f.context ? f.context : x.context, CT_ERROR_ARGUMENT,
                       "call_layer: a layer is a function of an input, and perhaps of a mode");
    return ct_call(f, (ct_value[]){x, training}, ct_arity(f));
}

typedef struct sequence {
    size_t count;
    bool takes_mode;
} sequence;

/* (layers..., x), and then the mode if it takes one. */
static ct_value run_sequence(const ct_value *args, void *user) {
    const sequence *s = user;
    ct_value x = args[s->count], mode = s->takes_mode ? args[s->count + 1] : CT_NONE;
    for (size_t i = 0; i < s->count; i++) {
        ct_value y = ct_call_layer(args[i], x, mode);
        /* Eagerly, that frees each layer's result once the next has used it. */
        if (i) ct_drop(x);
        x = y;
    }
    return x;
}

ct_function ct_sequential(ct_context *ct, const ct_function *layers, size_t count) {
    sequence s = {count, false};
    for (size_t i = 0; i < count; i++) {
        if (!layers || !is_layer(layers[i]))
            return ct_fail(ct, CT_ERROR_ARGUMENT,
                           "sequential: item %zu is not a function of an input and perhaps a mode",
                           i);
        s.takes_mode |= ct_arity(layers[i]) == 2;
    }
    ct_scope scope = ct_scope_open(ct);
    ct_function f =
        named_function(ct, "sequential", count + 1 + s.takes_mode, run_sequence, &s, sizeof s);
    return ct_scope_return(scope, ct_bind(f, layers, count));
}

typedef struct activation_layer {
    ct_tensor (*activation)(ct_tensor x);
} activation_layer;

static ct_value activate(const ct_value *x, void *user) {
    return ((const activation_layer *)user)->activation(*x);
}

ct_function ct_activation_layer(ct_context *ct, ct_tensor (*activation)(ct_tensor x)) {
    if (!activation)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "activation_layer: the function is NULL");
    activation_layer l = {activation};
    return named_function(ct, NULL, 1, activate, &l, sizeof l);
}
