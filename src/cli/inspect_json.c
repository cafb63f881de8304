#include "inspect.h"
#include "print.h"

/* A dynamic axis is its name, or null. */
static json_t *shape_json(ct_dims shape, const char *const *names) {
    if (shape.count < 0) return json_null();
    json_t *list = json_array();
    for (int64_t i = 0; i < shape.count; i++) {
        const char *name = names && *names[i] ? names[i] : NULL;
        json_array_append_new(list, shape.values[i] >= 0 ? json_integer(shape.values[i])
                                                         : json_text(name));
    }
    return list;
}

static json_t *dtype_json(ct_dtype dtype) { return json_text(dtype ? ct_dtype_name(dtype) : NULL); }

static json_t *ports_json(const job *j, port_list *ports) {
    json_t *list = json_array();
    const ct_onnx_port *p = NULL;
    for (size_t i = 0; (p = ports(j->model, i)); i++) {
        json_t *port =
            json_pack("{so so so so}", "name", json_text(p->name), "type", json_text(p->type),
                      "dtype", dtype_json(p->dtype), "shape", shape_json(p->shape, p->axis_names));
        if (ports == ct_onnx_input_at)
            json_object_set_new(port, "optional", json_boolean(p->optional));
        json_array_append_new(list, port);
    }
    return list;
}

static json_t *weight_shape(const ct_onnx_weight *w) {
    if (!w->value.context) return json_null();
    if (!w->transposed) return shape_json(ct_shape(w->value), NULL);
    return shape_json(CT_DIMS(ct_dim(w->value, 1), ct_dim(w->value, 0)), NULL);
}

static json_t *weight_json(const ct_onnx_weight *w) {
    json_t *weight = json_pack("{so so so}", "name", json_text(w->name), "dtype",
                               dtype_json(w->value.context ? ct_dtype_of(w->value) : CT_NO_DTYPE),
                               "shape", weight_shape(w));
    if (w->fixed_because) json_object_set_new(weight, "reason", json_text(w->fixed_because));
    if (w->tied_to) json_object_set_new(weight, "tied_to", json_text(w->tied_to));
    if (w->transposed) json_object_set_new(weight, "transposed", json_true());
    if (w->untied_from) json_object_set_new(weight, "untied_from", json_text(w->untied_from));
    if (w->quantized) json_object_set_new(weight, "quantized", json_true());
    return weight;
}

static json_t *weights_json(const job *j, weight_group group) {
    json_t *list = json_array();
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++)
        if (group_of(w) == group) json_array_append_new(list, weight_json(w));
    return list;
}

static json_t *memory_json(job *j, const training_memory *m) {
    bool planned = !m->unplanned_because;
    return json_pack(
        "{sI sI sI so sI so so}", "weights_bytes", (json_int_t)m->weights, "gradients_bytes",
        (json_int_t)m->gradients, "optimizer_bytes", (json_int_t)m->optimizer, "workspace_bytes",
        planned ? json_integer(m->workspace) : json_null(), "total_bytes", (json_int_t)m->total,
        "inputs", planned ? inputs_json(j, j->model, m->inputs) : json_null(), "unplanned_because",
        json_text(m->unplanned_because));
}

json_t *inspection_json(job *j, const training_memory *memory) {
    const ct_onnx_info *about = ct_onnx_info_of(j->model);
    json_t *all = json_object();
    json_object_set_new(all, "producer", json_text(about->producer));
    json_object_set_new(all, "producer_version", json_text(about->producer_version));
    json_object_set_new(all, "ir_version", json_integer(about->ir_version));
    json_object_set_new(all, "opset", json_integer(about->opset));
    json_object_set_new(all, "nodes", json_integer(about->node_count));
    json_object_set_new(all, "inputs", ports_json(j, ct_onnx_input_at));
    json_object_set_new(all, "outputs", ports_json(j, ct_onnx_output_at));
    json_object_set_new(all, "parameters", json_integer(memory->parameters));
    json_object_set_new(all, "trainable", weights_json(j, TRAINABLE));
    json_object_set_new(all, "tied", weights_json(j, TIED));
    json_object_set_new(all, "not_trainable", weights_json(j, FIXED));
    json_object_set_new(all, "quantized", json_boolean(count_quantized(j)));
    json_object_set_new(all, "unsupported", notes_json(j->model, ct_onnx_unsupported_at));
    json_object_set_new(all, "training_memory", memory_json(j, memory));
    return all;
}
