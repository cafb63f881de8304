/* What the model calls its inputs, weights and values. */
#include "arrays.h"
#include "print.h"

#include <string.h>

entries input_names(job *j) {
    entries names = {0};
    const ct_onnx_port *port = NULL;
    while ((port = ct_onnx_input_at(j->model, names.count))) add_name(j, &names, port->name);
    return names;
}

const ct_onnx_weight *find_weight(const job *j, const char *name) {
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++)
        if (strcmp(w->name, name) == 0) break;
    return w;
}

bool is_trainable(const ct_onnx_weight *w) { return w && !w->fixed_because; }

entries trainable_names(job *j) {
    entries names = {0};
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++)
        if (is_trainable(w) && !w->tied_to) add_entry(j, &names, w->name, w->value);
    return names;
}

size_t count_quantized(const job *j) {
    size_t count = 0;
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++) count += w->quantized;
    return count;
}

ct_tensor oriented(const ct_onnx_weight *w, ct_tensor x) {
    return w->transposed ? ct_swap_axes(x, 0, 1) : x;
}

const char *weight_type(job *j, const ct_onnx_weight *w) {
    if (!w->value.context) return "?";
    if (!w->transposed) return type_text(j, w->value);
    return job_text(j, "%s[%lld,%lld]", ct_dtype_name(ct_dtype_of(w->value)),
                    (long long)ct_dim(w->value, 1), (long long)ct_dim(w->value, 0));
}

entries value_names(job *j, const char *option_name) {
    /* The outputs come first, since a message has room for only a few. */
    entries known = {0};
    const ct_onnx_port *port = NULL;
    while ((port = ct_onnx_output_at(j->model, known.count))) add_name(j, &known, port->name);
    entries outputs = known;
    const char *name = NULL;
    for (size_t i = 0; (name = ct_onnx_value_name_at(j->model, i)); i++)
        if (!has_name(&outputs, name)) add_name(j, &known, name);
    return split_names(j, option_text(j, option_name), &known, "value");
}

ct_function select_values(const job *j, const entries *names) {
    return ct_onnx_select(j->model, names->names, names->count);
}

ct_function chosen_outputs(job *j) {
    if (!has_option(j, "output")) return j->model;
    entries names = value_names(j, "output");
    return select_values(j, &names);
}
