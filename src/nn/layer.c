/* Making a layer, and running it in the mode that it is given. */
#include "nn/layer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static ct_value run_in(const layer_call *call, bool training) {
    layer_call in_mode = *call;
    in_mode.training = training;
    return ((const layer *)call->layer)->forward(&in_mode);
}

static ct_value in_training(const ct_value *unused, void *call) {
    (void)unused;
    return run_in(call, true);
}

static ct_value in_inference(const ct_value *unused, void *call) {
    (void)unused;
    return run_in(call, false);
}

static bool is_mode(ct_value x) {
    return holds_tensor(x) && ct_dtype_of(x) == CT_BOOL && ct_count(x) == 1;
}

/* (variables..., x), and then the mode if the layer takes one. */
static ct_value run_layer(const ct_value *args, void *user) {
    const layer *l = user;
    layer_call call = {.layer = l};
    for (int i = 0; i < MOST_LAYER_VARIABLES; i++)
        if (l->present >> i & 1) call.variables[i] = *args++;
    ct_context *ct = l->ct;
    call.x = args[0];
    if (!call.x.context) return ct_fail(ct, CT_ERROR_HANDLE, "%s: it got no input", l->who);
    if (!l->takes_mode) return l->forward(&call);
    if (!is_mode(args[1]))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "%s: its second argument must be a bool scalar, true in training", l->who);
    return ct_if(args[1], ct_function_new(ct, 1, in_training, &call, NULL),
                 ct_function_new(ct, 1, in_inference, &call, NULL), CT_NONE);
}

layer_builder layer_begin(const char *who, const char *name, ct_tensor key,
                          const ct_layer_options *options) {
    ct_context *ct = key.context;
    layer_builder b = {who, name, ct, key, CT_LAYER_DEFAULTS, .scope = ct_scope_open(ct)};
    cti_read_options(ct, who, options, &b.options);
    if (!name) ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the name is NULL", who);
    if (check_tensor(ct, who, "the key", key) &&
        (ct_dtype_of(key) != CT_I64 || ct_shape(key).count))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: %s is not a key; make one with ct_key", who,
                describe(key).text);
    return b;
}

ct_function layer_end(layer_builder *b, layer *settings, size_t size) {
    size_t count = 0;
    for (int i = 0; i < b->count; i++) {
        if (!b->variables[i].context) continue;
        settings->present |= 1U << i;
        b->variables[count++] = b->variables[i];
    }
    settings->ct = b->ct;
    settings->who = b->who;
    ct_function f =
        named_function(b->ct, b->name, count + 1 + settings->takes_mode, run_layer, settings, size);
    return ct_scope_return(b->scope, ct_bind(f, b->variables, count));
}

bool layer_check_size(const layer_builder *b, const char *what, int64_t size) {
    if (size < 0 || size > INT64_C(1) << 48)
        ct_fail(b->ct, size < 0 ? CT_ERROR_ARGUMENT : CT_ERROR_LIMIT,
                "%s: %s is %" PRId64 ", but must be from 0 to 2^48", b->who, what, size);
    return !ct_failed(b->ct);
}

/* The caller passes it to ct_free. NULL after an error. */
static char *variable_name(const layer_builder *b, const char *suffix) {
    if (ct_failed(b->ct)) return NULL;
    size_t size = strlen(b->name) + strlen(suffix) + 2;
    char *name = ct_alloc(b->ct, size, 1);
    if (name) snprintf(name, size, "%s.%s", b->name, suffix);
    return name;
}

static void add_parameter(layer_builder *b, const char *suffix, ct_dims shape, ct_function chosen,
                          ct_function usual) {
    char *name = variable_name(b, suffix);
    ct_tensor key = ct_key_split(b->key, b->count);
    b->variables[b->count++] =
        ct_parameter_init(name, key, b->options.dtype, shape, chosen.context ? chosen : usual);
    ct_free(b->ct, name);
}

void layer_add_weight(layer_builder *b, const char *suffix, ct_dims shape, ct_function usual) {
    add_parameter(b, suffix, shape, b->options.weight_init, usual);
}

void layer_add_bias(layer_builder *b, const char *suffix, int64_t size, ct_function usual) {
    if (b->options.bias)
        add_parameter(b, suffix, CT_DIMS(size), b->options.bias_init, usual);
    else
        b->count++;
}

void layer_add_state(layer_builder *b, const char *suffix, ct_tensor initial) {
    char *name = variable_name(b, suffix);
    b->variables[b->count++] = ct_variable_new(name, initial);
    ct_free(b->ct, name);
}

ct_function layer_uniform(const layer_builder *b, double fan_in) {
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    return ct_init_uniform(b->ct, -bound, bound);
}

/* The state counts up from a random start, so layers with neighbouring seeds do not meet. */
void layer_add_key(layer_builder *b) { layer_add_state(b, "key", ct_key_split(b->key, b->count)); }

void layer_advance_key(ct_variable key) { ct_assign(key, ct_add(key, ct_scalar_like(key, 1))); }

ct_tensor layer_input(const layer_call *call, ct_value *extra) {
    bool is_pair = ct_kind_of(call->x) == CT_KIND_TUPLE && ct_length(call->x) == 2;
    *extra = is_pair ? ct_at(call->x, 1) : CT_NONE;
    return is_pair ? ct_at(call->x, 0) : call->x;
}
