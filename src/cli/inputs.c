#include "arrays.h"
#include "print.h"

#include <cotan-private/models.h>
#include <string.h>

enum { INPUTS_SHOWN = 6 };

/* Adds the arrays "name.0", "name.1" and so on as one list, and notes them as `taken`. */
static void gather_sequence(job *j, const entries *arrays, const char *name, entries *given,
                            entries *taken) {
    entries items = {0};
    for (;;) {
        const char *item = job_text(j, "%s.%zu", name, items.count);
        if (!has_name(arrays, item)) break;
        add_entry(j, &items, item, find_entry(arrays, item));
        add_name(j, taken, item);
    }
    if (items.count) add_entry(j, given, name, ct_list(j->ct, items.values, items.count));
}

static ct_value read_inputs(job *j, const char *path) {
    if (has_suffix(path, ".npy")) return ct_load_npy(j->ct, path);
    entries all = read_arrays(j, path), arrays = assign_weights(j, &all);
    entries given = {0}, taken = {0}, ignored = {0};
    const ct_onnx_port *port = NULL;
    for (size_t i = 0; (port = ct_onnx_input_at(j->model, i)); i++)
        if (strstr(port->type, "sequence(") && !has_name(&arrays, port->name))
            gather_sequence(j, &arrays, port->name, &given, &taken);

    entries inputs = input_names(j);
    for (size_t i = 0; i < arrays.count; i++) {
        const char *name = arrays.names[i];
        if (has_name(&inputs, name) || find_weight(j, name))
            add_entry(j, &given, name, arrays.values[i]);
        else if (!has_name(&taken, name))
            add_name(j, &ignored, name);
    }
    note_ignored(j, path, &ignored);
    return as_dict(j, &given);
}

ct_value load_inputs(job *j, ct_function model) {
    const char *path = option_text(j, "inputs");
    return cti_onnx_prepare(model, path ? read_inputs(j, path)
                                        : ct_onnx_example(j->model, chosen_sizes(j)));
}

static bool shares_batch_axis(const ct_onnx_port *port, const ct_onnx_port *first) {
    return port->shape.count > 0 && port->shape.values[0] < 0 &&
           strcmp(port->axis_names[0], first->axis_names[0]) == 0;
}

ct_value in_batches(job *j, ct_function model, ct_value inputs) {
    int64_t rows = option_count(j, "batch", 0);
    const ct_onnx_port *first = ct_onnx_input_at(model, 0), *port = NULL;
    if (!rows || !first || (first->shape.count > 0 && first->shape.values[0] == rows))
        return inputs;
    if (first->shape.count < 1 || first->shape.values[0] >= 0)
        return ct_fail(j->ct, CT_ERROR_ARGUMENT,
                       "--batch: the input \"%s\" is %s, which fixes its size", first->name,
                       first->type);
    entries all = {0};
    add_dict(j, &all, inputs);
    for (size_t i = 0; (port = ct_onnx_input_at(model, i)); i++)
        for (size_t k = 0; k < all.count; k++)
            if (strcmp(all.names[k], port->name) == 0 && shares_batch_axis(port, first))
                all.values[k] = ct_tile(ct_slice(all.values[k], 0, 0, 1), 0, rows);
    return cti_onnx_prepare(model, as_dict(j, &all));
}

const char *inputs_text(job *j, ct_function model, ct_value inputs) {
    const char *text = "no inputs";
    const ct_onnx_port *port = NULL;
    for (size_t i = 0; (port = ct_onnx_input_at(model, i)); i++) {
        if (i == INPUTS_SHOWN) return job_text(j, "%s, ...", text);
        const char *item =
            job_text(j, "%s %s", port->name, type_text(j, ct_get(inputs, port->name)));
        text = i ? job_text(j, "%s, %s", text, item) : item;
    }
    return text;
}

json_t *inputs_json(job *j, ct_function model, ct_value inputs) {
    json_t *list = json_array();
    const ct_onnx_port *port = NULL;
    for (size_t i = 0; (port = ct_onnx_input_at(model, i)); i++)
        json_array_append_new(list, json_pack("{so ss}", "name", json_text(port->name), "type",
                                              type_text(j, ct_get(inputs, port->name))));
    return list;
}
