#include "nn/layer.h"

#include <inttypes.h>

enum { SCALE, BIAS, MEAN, VARIANCE };

typedef struct norm_layer {
    layer base;
    int64_t groups;
    ct_norm_options options;
} norm_layer;

static const ct_norm_options *options_of(const layer_call *call) {
    return &((const norm_layer *)call->layer)->options;
}

static ct_value layer_norm(const layer_call *call) {
    return ct_layer_norm(call->x, call->variables[SCALE], call->variables[BIAS], options_of(call));
}

static ct_value rms_norm(const layer_call *call) {
    return ct_rms_norm(call->x, call->variables[SCALE], options_of(call));
}

static ct_value group_norm(const layer_call *call) {
    const norm_layer *l = call->layer;
    return ct_group_norm(call->x, l->groups, call->variables[SCALE], call->variables[BIAS],
                         &l->options);
}

static ct_value batch_norm(const layer_call *call) {
    const ct_variable *v = call->variables;
    return ct_batch_norm(call->x, v[SCALE], v[BIAS], v[MEAN], v[VARIANCE], call->training,
                         options_of(call));
}

/* The one with a mode is the one with running statistics. */
static ct_function new_norm_layer(layer_builder b, layer base, int64_t channels, int64_t groups) {
    norm_layer l = {base, groups, CT_NORM_DEFAULTS};
    cti_read_options(b.ct, b.who, b.options.norm, &l.options);
    if (layer_check_size(&b, "channels", channels) && (groups < 1 || channels % groups))
        ct_fail(b.ct, CT_ERROR_ARGUMENT,
                "%s: cannot split %" PRId64 " channels into %" PRId64 " groups", b.who, channels,
                groups);
    layer_add_weight(&b, "weight", CT_DIMS(channels), ct_init_constant(b.ct, 1));
    layer_add_bias(&b, "bias", channels, ct_init_constant(b.ct, 0));
    if (base.takes_mode) {
        ct_dtype dtype = working_dtype(b.options.dtype);
        layer_add_state(&b, "running_mean", ct_full(b.ct, dtype, CT_DIMS(channels), 0));
        layer_add_state(&b, "running_var", ct_full(b.ct, dtype, CT_DIMS(channels), 1));
    }
    return layer_end(&b, &l.base, sizeof l);
}

ct_function ct_layer_norm_layer(const char *name, ct_tensor key, int64_t channels,
                                const ct_layer_options *options) {
    layer_builder b = layer_begin("layer_norm_layer", name, key, options);
    return new_norm_layer(b, (layer){.forward = layer_norm}, channels, 1);
}

ct_function ct_rms_norm_layer(const char *name, ct_tensor key, int64_t channels,
                              const ct_layer_options *options) {
    layer_builder b = layer_begin("rms_norm_layer", name, key, options);
    b.options.bias = false;
    return new_norm_layer(b, (layer){.forward = rms_norm}, channels, 1);
}

ct_function ct_group_norm_layer(const char *name, ct_tensor key, int64_t channels, int64_t groups,
                                const ct_layer_options *options) {
    layer_builder b = layer_begin("group_norm_layer", name, key, options);
    return new_norm_layer(b, (layer){.forward = group_norm}, channels, groups);
}

ct_function ct_batch_norm_layer(const char *name, ct_tensor key, int64_t channels,
                                const ct_layer_options *options) {
    layer_builder b = layer_begin("batch_norm_layer", name, key, options);
    return new_norm_layer(b, (layer){batch_norm, .takes_mode = true}, channels, 1);
}
