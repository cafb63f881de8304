/* Matches what a caller gives with the inputs that a model declares.
 *
 * The checks are ONNX Runtime's, since files are tried against that alone: the rank and the fixed
 * sizes count, but neither the names of axes, which exporters reuse loosely, nor an empty shape,
 * which some write for an unknown one. */
#include "inputs.h"

typedef struct call_inputs {
    ct_context *ct;
    const onnx_inputs *inputs;
    onnx_given given;
} call_inputs;

static bool is_given(ct_value x) { return x.context != NULL; }

static bool is_array(ct_value x) {
    return ct_kind_of(x) == CT_KIND_TENSOR || ct_kind_of(x) == CT_KIND_VARIABLE;
}

static const char *text_of(ct_value x, char buffer[ONNX_LONGEST_TYPE]) {
    if (is_array(x)) return ct_type_text(x, buffer, ONNX_LONGEST_TYPE);
    return ct_kind_of(x) == CT_KIND_LIST ? "(a list)" : "(no tensor)";
}

/* Says what the model takes, but for the caches, which are many and may be left out. */
static void refuse(const call_inputs *c, const char *fault) {
    onnx_listing wanted = {0};
    for (size_t i = 0; i < c->inputs->count; i++) {
        const ct_onnx_port *port = &c->inputs->ports[i];
        if (!onnx_is_cache(port))
            onnx_list(&wanted, "%s %s%s", port->name, port->type,
                      port->optional ? " (optional)" : "");
    }
    ct_fail(c->ct, CT_ERROR_ARGUMENT, "%s; the model's inputs are %s", fault,
            onnx_listing_text(&wanted));
}

static void refuse_all(const call_inputs *c, const char *fault, onnx_listing *list) {
    char text[sizeof list->text + ONNX_LONGEST_TYPE];
    snprintf(text, sizeof text, "%s%s: %s", fault, list->count > 1 ? "s" : "",
             onnx_listing_text(list));
    if (list->count) refuse(c, text);
}

/* Sorting what was given. */

static void take_named(call_inputs *c, ct_value dict) {
    onnx_listing unknown = {0};
    for (size_t k = 0; k < ct_length(dict); k++) {
        const char *key = ct_dict_key(dict, k);
        const onnx_value *v = onnx_find(c->inputs->model, key);
        if (v && (v->stored || v->sparse || is_given(v->held))) {
            c->given.keys[c->given.count] = v->name;
            c->given.items[c->given.count] = ct_at(dict, k);
            c->given.count += is_given(c->given.items[c->given.count]);
        } else if (!v || v->producer) {
            onnx_list(&unknown, "\"%s\"", key);
        }
        for (size_t i = 0; i < c->inputs->count; i++)
            if (c->inputs->values[i] == v) c->given.items[i] = ct_at(dict, k);
    }
    refuse_all(c, "unknown input", &unknown);
}

static void take_in_order(call_inputs *c, ct_value tuple) {
    size_t count = ct_length(tuple);
    if (count > c->inputs->count)
        refuse(c, "too many inputs");
    else
        for (size_t i = 0; i < count; i++) c->given.items[i] = ct_at(tuple, i);
}

/* Such as the ids of a decoder, which need not be the first. */
static void take_only(call_inputs *c, ct_value x) {
    size_t i = 0;
    while (i < c->inputs->count && c->inputs->ports[i].optional) i++;
    if (c->inputs->count)
        c->given.items[i < c->inputs->count ? i : 0] = x;
    else
        refuse(c, "too many inputs");
}

static void take(call_inputs *c, ct_value given) {
    ct_kind kind = ct_kind_of(given);
    if (kind == CT_KIND_DICT)
        take_named(c, given);
    else if (kind == CT_KIND_TUPLE)
        take_in_order(c, given);
    else if (is_given(given))
        take_only(c, given);
}

/* Checking it. */

static bool has_shape(ct_tensor x, const Onnx__Shape *shape) {
    if (!shape || !shape->n_dim) return true;
    ct_dims sizes = ct_shape(x);
    if ((size_t)sizes.count != shape->n_dim) return false;
    for (size_t i = 0; i < shape->n_dim; i++) {
        int64_t size = onnx_declared_size(shape->dim[i]);
        if (size >= 0 && size != sizes.values[i]) return false;
    }
    return true;
}

static ct_tensor read_if_variable(ct_value x) {
    return ct_kind_of(x) == CT_KIND_VARIABLE ? ct_read(x) : x;
}

static ct_tensor with_element_type(const call_inputs *c, ct_tensor x, int64_t element_type,
                                   const char *name) {
    ct_dtype dtype = onnx_dtype(c->inputs->model, element_type);
    if (dtype) return onnx_convert(x, dtype, name);
    if (!element_type) return x;
    return ct_fail(c->ct, CT_ERROR_UNSUPPORTED,
                   "input \"%s\" has the element type %s, which is not supported", name,
                   onnx_type_name(element_type));
}

static ct_value conform(const call_inputs *c, ct_value x, const Onnx__Type *type, const char *name,
                        bool any_shape);

/* ONNX Runtime takes items of any shape. */
static ct_value conform_items(const call_inputs *c, ct_value x, const Onnx__Type *type,
                              const char *name) {
    size_t count = ct_length(x), done = 0;
    ct_value *items = ct_alloc(c->ct, count, sizeof *items);
    for (; items && done < count; done++) {
        items[done] = conform(c, ct_at(x, done), onnx_item_type(type), name, true);
        if (!is_given(items[done])) break;
    }
    ct_value result = CT_NONE;
    if (done == count) result = (type->sequence_type ? ct_list : ct_tuple)(c->ct, items, count);
    ct_free(c->ct, items);
    return result;
}

/* `x` with the declared type, or CT_NONE if it is of another kind or shape. */
static ct_value conform(const call_inputs *c, ct_value x, const Onnx__Type *type, const char *name,
                        bool any_shape) {
    x = read_if_variable(x);
    ct_kind kind = ct_kind_of(x);
    if (!type) return x;
    if (type->optional_type) {
        if (kind != CT_KIND_TUPLE) x = ct_tuple(c->ct, &x, 1);
        return ct_length(x) <= 1 ? conform_items(c, x, type, name) : CT_NONE;
    }
    if (type->sequence_type)
        return kind == CT_KIND_LIST ? conform_items(c, x, type, name) : CT_NONE;
    if (!type->tensor_type)
        return ct_fail(c->ct, CT_ERROR_UNSUPPORTED,
                       "input \"%s\" is a map or a sparse tensor, which is not supported", name);
    if (kind != CT_KIND_TENSOR || !(any_shape || has_shape(x, type->tensor_type->shape)))
        return CT_NONE;
    return with_element_type(c, x, type->tensor_type->elem_type, name);
}

/* The first size of the first input that is no cache. */
static int64_t batch_size(const call_inputs *c) {
    for (size_t i = 0; i < c->inputs->count; i++) {
        const ct_onnx_port *port = &c->inputs->ports[i];
        if (!onnx_is_cache(port) && port->shape.count > 0 && port->shape.values[0] < 0 &&
            is_array(c->given.items[i]) && ct_shape(c->given.items[i]).count > 0)
            return ct_dim(c->given.items[i], 0);
    }
    return 1;
}

/* Whether a cache is left out, or only stands for an empty one. */
static bool lacks_cache(const call_inputs *c, size_t i, int64_t batch) {
    ct_value x = c->given.items[i];
    if (!is_given(x)) return true;
    if (!is_array(x) || ct_count(x) > 0) return false;
    if (!has_shape(x, c->inputs->values[i]->declared->tensor_type->shape)) return true;
    int64_t axis = onnx_cache_batch_axis(&c->inputs->ports[i]);
    return axis >= 0 && ct_dim(x, axis) < batch;
}

static ct_tensor switched_off(ct_context *ct, const ct_onnx_port *port) {
    return ct_full(ct, CT_BOOL, port->shape.count == 1 ? CT_DIMS(1) : CT_NO_DIMS, 0);
}

static void complete(call_inputs *c) {
    int64_t batch = batch_size(c);
    onnx_listing missing = {0};
    for (size_t i = 0; i < c->inputs->count; i++) {
        const ct_onnx_port *port = &c->inputs->ports[i];
        if (onnx_is_cache(port) && lacks_cache(c, i, batch))
            c->given.items[i] = onnx_zero_cache(c->ct, port, batch, 0);
        if (is_given(c->given.items[i])) continue;
        if (onnx_is_cache_switch(port))
            c->given.items[i] = switched_off(c->ct, port);
        else if (port->optional)
            c->given.items[i] = ct_tuple(c->ct, NULL, 0);
        else
            onnx_list(&missing, "\"%s\"", port->name);
    }
    refuse_all(c, "missing input", &missing);
}

static void conform_inputs(call_inputs *c) {
    onnx_listing misshapen = {0};
    for (size_t i = 0; i < c->inputs->count && !ct_failed(c->ct); i++) {
        const ct_onnx_port *port = &c->inputs->ports[i];
        ct_value x = c->given.items[i];
        c->given.items[i] = conform(c, x, c->inputs->values[i]->declared, port->name, false);
        char buffer[ONNX_LONGEST_TYPE];
        if (!is_given(c->given.items[i]))
            onnx_list(&misshapen, "\"%s\" is %s and not %s", port->name, text_of(x, buffer),
                      port->type);
    }
    refuse_all(c, "misshapen input", &misshapen);
}

/* An initializer that is declared as an input too is only a default, whose shape does not bind. */
static void conform_weights(call_inputs *c) {
    for (size_t i = c->inputs->count; i < c->given.count && !ct_failed(c->ct); i++) {
        const onnx_value *v = onnx_find(c->inputs->model, c->given.keys[i]);
        ct_tensor x = read_if_variable(c->given.items[i]);
        ct_tensor declared = v->declared ? conform(c, x, v->declared, v->name, false) : CT_NONE;
        c->given.items[i] = is_given(declared) ? declared : onnx_conform_weight(v, x);
    }
    if (c->given.count > c->inputs->count) onnx_tie_overrides(c->inputs->model, &c->given);
}

ct_value onnx_prepare(const onnx_inputs *inputs, ct_value given) {
    ct_context *ct = inputs->model->ct;
    ct_scope scope = ct_scope_open(ct);
    size_t room = inputs->count;
    if (ct_kind_of(given) == CT_KIND_DICT) room += ct_length(given) + inputs->model->weight_count;
    const char **keys = ct_alloc(ct, room, sizeof *keys);
    ct_value *items = ct_alloc(ct, room, sizeof *items);
    call_inputs c = {ct, inputs, {keys, items, inputs->count}};
    if (keys && items) {
        for (size_t i = 0; i < inputs->count; i++) keys[i] = inputs->ports[i].name;
        take(&c, given);
        complete(&c);
        conform_inputs(&c);
        conform_weights(&c);
    }
    ct_value prepared = ct_dict(ct, keys, items, c.given.count);
    ct_free(ct, keys);
    ct_free(ct, items);
    return ct_scope_return(scope, prepared);
}
