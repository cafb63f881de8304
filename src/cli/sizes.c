/* The axes that --size means. */
#include "arrays.h"

#include <string.h>

entries axis_names(job *j) {
    entries axes = {0};
    const ct_onnx_port *port = NULL;
    for (size_t i = 0; (port = ct_onnx_input_at(j->model, i)); i++)
        for (int64_t k = 0; k < port->shape.count; k++)
            if (*port->axis_names[k] && !has_name(&axes, port->axis_names[k]))
                add_name(j, &axes, port->axis_names[k]);
    return axes;
}

/* Exporters make up names such as "s77", so these two words also go by position. */
static const char *by_position(const job *j, const char *word) {
    const ct_onnx_port *first = ct_onnx_input_at(j->model, 0);
    int64_t axis = strcmp(word, "sequence") == 0;
    if (!axis && strcmp(word, "batch") != 0) return word;
    bool named = first && axis < first->shape.count && *first->axis_names[axis];
    return named ? first->axis_names[axis] : word;
}

/* The shortest name that starts with the word: "past" means "past_length" and not the mask's
 * "past_length + 1". */
static const char *whole_name(const job *j, const entries *axes, const char *word) {
    const char *best = NULL;
    for (size_t i = 0; i < axes->count; i++) {
        const char *name = axes->names[i];
        if (strncmp(name, word, strlen(word)) == 0 && (!best || strlen(name) < strlen(best)))
            best = name;
    }
    return best ? best : by_position(j, word);
}

ct_value chosen_sizes(job *j) {
    entries axes = axis_names(j), sizes = {0};
    const char *text = option_text(j, "size"), *name = NULL;
    int64_t size = 0;
    while (text && next_size(j, &text, &name, &size)) {
        name = whole_name(j, &axes, name);
        if (has_name(&sizes, name))
            ct_fail(j->ct, CT_ERROR_ARGUMENT, "--size gives the axis \"%s\" twice", name);
        add_entry(j, &sizes, name, ct_tensor_new(j->ct, CT_I64, CT_NO_DIMS, &size));
    }
    return as_dict(j, &sizes);
}
