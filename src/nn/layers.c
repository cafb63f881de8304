/* A layer is a function with its parameters bound as its first arguments. */
#include <cotan/cotan.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_WEIGHT_SHAPE = 5 };

/* What a layer's body needs to know. Its function holds a copy. */
typedef struct layer {
    bool bias;
    ct_window_options window;
} layer;

static ct_tensor input_of(const ct_value *args, const layer *l) { return args[l->bias ? 2 : 1]; }

static ct_tensor add_bias(ct_tensor y, const ct_value *args, const layer *l) {
    return l->bias ? ct_add(y, args[1]) : y;
}

static ct_value linear(const ct_value *args, void *user) {
    return add_bias(ct_matmul(input_of(args, user), args[0]), args, user);
}

static ct_value convolution(const ct_value *args, void *user) {
    const layer *l = user;
    return add_bias(ct_conv(input_of(args, l), args[0], &l->window), args, l);
}

typedef struct initialiser {
    ct_dtype dtype;
    ct_dims shape;
    double bound;
} initialiser;

static ct_value draw(const ct_value *key, void *user) {
    const initialiser *i = user;
    ct_tensor unit = ct_random_uniform(*key, i->dtype, i->shape);
    return ct_sub(ct_scale(unit, 2 * i->bound), ct_scalar_like(unit, i->bound));
}

static ct_variable new_parameter(const char *layer_name, const char *suffix, ct_tensor key,
                                 ct_dtype dtype, ct_dims shape, double bound) {
    ct_context *ct = key.context;
    size_t size = strlen(layer_name) + strlen(suffix) + 1;
    char *name = ct_alloc(ct, size, 1);
    if (name) snprintf(name, size, "%s%s", layer_name, suffix);

    ct_scope scope = ct_scope_open(ct);
    /* Compiled, since one operator at a time would take several times the parameter's memory. */
    ct_function f = ct_function_new(ct, 1, draw, &(initialiser){dtype, shape, bound}, NULL);
    ct_tensor initial = ct_call1(ct_jit(f), key);
    ct_variable parameter = ct_scope_return(scope, ct_parameter_new(name, initial));
    ct_free(ct, name);
    return parameter;
}

/* The weights' last axis is the outputs, and the others feed each of those. */
static ct_function new_layer(const char *name, ct_tensor key, ct_dims weights, ct_dtype dtype,
                             ct_callback body, layer l) {
    ct_context *ct = key.context;
    if (!name) return ct_fail(ct, CT_ERROR_ARGUMENT, "a layer's name is NULL");
    double fan_in = 1;
    for (int64_t i = 0; i < weights.count - 1; i++) fan_in *= (double)weights.values[i];
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;

    ct_scope scope = ct_scope_open(ct);
    ct_value parameters[2];
    size_t count = 0;
    parameters[count++] =
        new_parameter(name, ".weight", ct_key_split(key, 0), dtype, weights, bound);
    if (l.bias)
        parameters[count++] = new_parameter(name, ".bias", ct_key_split(key, 1), dtype,
                                            CT_DIMS(weights.values[weights.count - 1]), bound);
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.name = name;
    options.user_size = sizeof l;
    ct_function f = ct_function_new(ct, count + 1, body, &l, &options);
    return ct_scope_return(scope, ct_bind(f, parameters, count));
}

ct_function ct_linear_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                            const ct_layer_options *options) {
    ct_layer_options o = CT_LAYER_DEFAULTS;
    ct_read_options(key.context, "linear_layer", options, &o);
    return new_layer(name, key, CT_DIMS(inputs, outputs), o.dtype, linear, (layer){.bias = o.bias});
}

ct_function ct_conv_layer(const char *name, ct_tensor key, int64_t inputs, int64_t outputs,
                          ct_dims window, const ct_layer_options *options) {
    ct_context *ct = key.context;
    ct_layer_options o = CT_LAYER_DEFAULTS;
    ct_read_options(ct, "conv_layer", options, &o);
    layer l = {o.bias, CT_WINDOW_DEFAULTS};
    ct_read_options(ct, "conv_layer", o.window, &l.window);

    int64_t groups = l.window.groups, dims[LONGEST_WEIGHT_SHAPE];
    if (!window.values || window.count < 1 || window.count > LONGEST_WEIGHT_SHAPE - 2)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "conv_layer: the window needs 1 to 3 sizes");
    if (groups < 1 || inputs % groups || outputs % groups)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "conv_layer: cannot split %" PRId64 " and %" PRId64 " channels into %" PRId64
                       " groups",
                       inputs, outputs, groups);
    memcpy(dims, window.values, (size_t)window.count * sizeof *dims);
    dims[window.count] = inputs / groups;
    dims[window.count + 1] = outputs;
    return new_layer(name, key, (ct_dims){dims, window.count + 2}, o.dtype, convolution, l);
}
