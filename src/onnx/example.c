/* Inputs made up from a model's declarations. Integers are 0, which is an index into anything, and
 * masks and floats are 1. */
#include "inputs.h"

#include <string.h>

typedef struct example {
    ct_context *ct;
    const onnx_inputs *inputs;
    ct_value sizes;
    size_t size_count;
} example;

static bool is_mask(const ct_onnx_port *port) { return strstr(port->name, "mask") != NULL; }

/* The size that the caller has chosen for an axis, or `otherwise`. */
static int64_t chosen(const example *e, const char *axis, int64_t otherwise) {
    for (size_t i = 0; i < e->size_count; i++) {
        if (strcmp(ct_dict_key(e->sizes, i), axis) != 0) continue;
        int64_t size = 0;
        ct_copy_to(onnx_convert(ct_at(e->sizes, i), CT_I64, axis), &size, sizeof size);
        if (size >= 0) return size;
        ct_fail(e->ct, CT_ERROR_ARGUMENT, "the axis \"%s\" cannot have the size %lld", axis,
                (long long)size);
    }
    return otherwise;
}

static bool has_axis(const ct_onnx_port *port, const char *axis) {
    for (int64_t i = 0; *axis && i < port->shape.count; i++)
        if (strcmp(port->axis_names[i], axis) == 0) return true;
    return false;
}

/* Whether one of the first `count` inputs has the axis. */
static bool any_has_axis(const example *e, size_t count, const char *axis) {
    for (size_t i = 0; i < count; i++)
        if (has_axis(&e->inputs->ports[i], axis)) return true;
    return false;
}

static void refuse_axis(const example *e, const char *axis) {
    onnx_listing axes = {0};
    for (size_t i = 0; i < e->inputs->count; i++) {
        const ct_onnx_port *port = &e->inputs->ports[i];
        for (int64_t k = 0; k < port->shape.count; k++)
            if (*port->axis_names[k] && !any_has_axis(e, i, port->axis_names[k]))
                onnx_list(&axes, "%s", port->axis_names[k]);
    }
    ct_fail(e->ct, CT_ERROR_ARGUMENT, "no input has an axis \"%s\"; the named axes are %s", axis,
            onnx_listing_text(&axes));
}

static int64_t size_along(const example *e, const ct_onnx_port *port, int64_t axis) {
    int64_t fixed = port->shape.values[axis];
    return fixed >= 0 ? fixed : chosen(e, port->axis_names[axis], 1);
}

/* The first input of rows of tokens that has this axis, or any if `axis` is NULL. */
static const ct_onnx_port *find_tokens(const example *e, const char *axis) {
    for (size_t i = 0; i < e->inputs->count; i++) {
        const ct_onnx_port *port = &e->inputs->ports[i];
        if (port->shape.count >= 2 && !is_mask(port) && !onnx_is_cache(port) &&
            (!axis || has_axis(port, axis)))
            return port;
    }
    return NULL;
}

/* Caches are empty unless their axis has a name of its own, and a size is chosen for that. */
static int64_t cache_length(const example *e, const ct_onnx_port *cache) {
    const char *axis = cache->axis_names[onnx_cache_axis(cache)];
    return find_tokens(e, axis) ? 0 : chosen(e, axis, 0);
}

static int64_t cached_tokens(const example *e) {
    for (size_t i = 0; i < e->inputs->count; i++)
        if (onnx_is_cache(&e->inputs->ports[i])) return cache_length(e, &e->inputs->ports[i]);
    return 0;
}

/* An attention mask covers the cached tokens and the new ones, whatever its axis is called. */
static int64_t mask_length(const example *e, const ct_onnx_port *mask, const char *axis) {
    const ct_onnx_port *tokens = find_tokens(e, NULL);
    if (!tokens || !strstr(mask->name, "attention") || strstr(mask->name, "encoder"))
        return chosen(e, axis, 1);
    bool shared = find_tokens(e, axis) != NULL;
    int64_t length = 0;
    if (__builtin_add_overflow(shared ? chosen(e, axis, 1) : size_along(e, tokens, 1),
                               cached_tokens(e), &length))
        length = INT64_MAX;
    return shared ? length : chosen(e, axis, length);
}

static ct_tensor example_tensor(const example *e, const ct_onnx_port *port,
                                const Onnx__TensorType *type) {
    ct_dtype dtype = onnx_dtype(e->inputs->model, type->elem_type);
    size_t rank = type->shape ? type->shape->n_dim : 0;
    if (!dtype || rank > CT_MAX_RANK) return CT_NONE;
    int64_t sizes[CT_MAX_RANK];
    for (size_t i = 0; i < rank; i++) {
        const char *axis = type->shape->dim[i]->dim_param;
        sizes[i] = onnx_declared_size(type->shape->dim[i]);
        if (sizes[i] >= 0) continue;
        bool spans_tokens = is_mask(port) && i > 0 && i == rank - 1;
        sizes[i] = spans_tokens ? mask_length(e, port, axis) : chosen(e, axis, 1);
    }
    bool ones = onnx_is_cache_switch(port) ? cached_tokens(e) > 0
                                           : is_mask(port) || ct_dtype_is_float(dtype);
    return ct_full(e->ct, dtype, (ct_dims){sizes, (int64_t)rank}, ones);
}

/* CT_NONE if Cotan has nothing of that type. */
static ct_value example_of(const example *e, const ct_onnx_port *port, const Onnx__Type *type) {
    if (!type) return CT_NONE;
    if (type->tensor_type) return example_tensor(e, port, type->tensor_type);
    if (type->optional_type) return ct_tuple(e->ct, NULL, 0);
    ct_value item = example_of(e, port, onnx_item_type(type));
    return item.context ? ct_list(e->ct, &item, 1) : CT_NONE;
}

static ct_value example_input(const example *e, size_t index) {
    const ct_onnx_port *port = &e->inputs->ports[index];
    if (onnx_is_cache(port)) {
        const ct_onnx_port *tokens = find_tokens(e, NULL);
        return onnx_zero_cache(e->ct, port, tokens ? size_along(e, tokens, 0) : 1,
                               cache_length(e, port));
    }
    ct_value x = example_of(e, port, e->inputs->values[index]->declared);
    if (x.context) return x;
    return ct_fail(e->ct, CT_ERROR_UNSUPPORTED, "cannot make up the input \"%s\" of type %s",
                   port->name, port->type);
}

ct_value onnx_example(const onnx_inputs *inputs, ct_value sizes) {
    ct_context *ct = inputs->model->ct;
    ct_scope scope = ct_scope_open(ct);
    example e = {ct, inputs, sizes, sizes.context ? ct_length(sizes) : 0};
    for (size_t i = 0; i < e.size_count; i++)
        if (!any_has_axis(&e, inputs->count, ct_dict_key(sizes, i)))
            refuse_axis(&e, ct_dict_key(sizes, i));

    ct_value *items = ct_alloc(ct, inputs->count, sizeof *items);
    for (size_t i = 0; items && i < inputs->count; i++) items[i] = example_input(&e, i);
    ct_value in_order = ct_tuple(ct, items, inputs->count);
    ct_free(ct, items);
    return ct_scope_return(scope, onnx_prepare(inputs, in_order));
}
