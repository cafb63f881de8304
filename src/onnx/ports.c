/* The declared types of inputs and outputs. */
#include "inputs.h"

const Onnx__Type *onnx_item_type(const Onnx__Type *type) {
    const Onnx__Holder *holder = type->sequence_type ? type->sequence_type : type->optional_type;
    return holder ? holder->elem_type : NULL;
}

int64_t onnx_declared_size(const Onnx__Dimension *axis) {
    return axis->has_dim_value && axis->dim_value >= 0 ? axis->dim_value : -1;
}

static const char *axes_text(onnx_model *m, const Onnx__Shape *shape) {
    const char *text = "";
    for (size_t i = 0; text && i < shape->n_dim; i++) {
        if (i == CT_MAX_RANK) return onnx_text(m, "%s,...", text);
        const char *comma = i ? "," : "", *name = shape->dim[i]->dim_param;
        long long size = onnx_declared_size(shape->dim[i]);
        text = size >= 0 ? onnx_text(m, "%s%s%lld", text, comma, size)
                         : onnx_text(m, "%s%s%s", text, comma, *name ? name : "?");
    }
    return text;
}

static const char *tensor_text(onnx_model *m, const Onnx__TensorType *type) {
    ct_dtype dtype = onnx_dtype(m, type->elem_type);
    const char *element =
        dtype || !type->elem_type ? ct_dtype_name(dtype) : onnx_type_name(type->elem_type);
    const char *axes = type->shape ? axes_text(m, type->shape) : "...";
    return axes ? onnx_text(m, "%s[%s]", element, axes) : NULL;
}

static const char *type_text(onnx_model *m, const Onnx__Type *type) {
    if (type && type->tensor_type) return tensor_text(m, type->tensor_type);
    if (!type || !(type->sequence_type || type->optional_type)) return "?";
    const char *item = type_text(m, onnx_item_type(type));
    return item ? onnx_text(m, "%s(%s)", type->sequence_type ? "sequence" : "optional", item)
                : NULL;
}

static bool describe_axes(onnx_model *m, const Onnx__Shape *shape, ct_onnx_port *out) {
    int64_t *sizes = onnx_alloc(m, shape->n_dim, sizeof *sizes);
    const char **names = onnx_alloc(m, shape->n_dim, sizeof *names);
    if (!sizes || !names) return false;
    for (size_t i = 0; i < shape->n_dim; i++) {
        sizes[i] = onnx_declared_size(shape->dim[i]);
        names[i] = sizes[i] < 0 ? shape->dim[i]->dim_param : "";
    }
    out->shape = (ct_dims){sizes, (int64_t)shape->n_dim};
    out->axis_names = names;
    return true;
}

bool onnx_describe(onnx_model *m, const onnx_value *v, ct_onnx_port *out) {
    *out = (ct_onnx_port){.name = v->name, .type = type_text(m, v->declared), .shape = {NULL, -1}};
    const Onnx__TensorType *tensor = v->declared ? v->declared->tensor_type : NULL;
    if (tensor) out->dtype = onnx_dtype(m, tensor->elem_type);
    return out->type && (!tensor || !tensor->shape || describe_axes(m, tensor->shape, out));
}

bool onnx_describe_inputs(onnx_inputs *inputs) {
    inputs->ports = onnx_alloc(inputs->model, inputs->count, sizeof *inputs->ports);
    if (!inputs->ports) return false;
    for (size_t i = 0; i < inputs->count; i++) {
        const Onnx__Type *type = inputs->values[i]->declared;
        ct_onnx_port *port = &inputs->ports[i];
        if (!onnx_describe(inputs->model, inputs->values[i], port)) return false;
        port->optional =
            (type && type->optional_type) || onnx_is_cache(port) || onnx_is_cache_switch(port);
    }
    return true;
}
