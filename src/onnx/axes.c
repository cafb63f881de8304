/* Inputs that give a named axis two sizes are not refused, but they are the likely cause when a
 * call then fails. */
#include "inputs.h"

#include <string.h>

enum { LONGEST_CAUSE = 400 };

/* -1 if the input has no axis of this name. */
static int64_t size_of_axis(const ct_onnx_port *port, ct_value prepared, const char *axis) {
    for (int64_t i = 0; *axis && i < port->shape.count; i++)
        if (strcmp(port->axis_names[i], axis) == 0) return ct_dim(ct_get(prepared, port->name), i);
    return -1;
}

static void blame_axis(const onnx_inputs *inputs, ct_value prepared, const ct_onnx_port *first,
                       const char *axis, const char *cause) {
    int64_t size = size_of_axis(first, prepared, axis);
    for (const ct_onnx_port *p = first + 1; p < inputs->ports + inputs->count; p++) {
        int64_t other = size_of_axis(p, prepared, axis);
        if (other >= 0 && other != size)
            ct_fail(inputs->model->ct, CT_ERROR_ARGUMENT,
                    "%s; the axis \"%s\" has the size %lld in the input \"%s\" %s, but %lld in "
                    "\"%s\" %s",
                    cause, axis, (long long)size, first->name, first->type, (long long)other,
                    p->name, p->type);
    }
}

void onnx_blame_axes(const onnx_inputs *inputs, ct_value prepared) {
    ct_context *ct = inputs->model->ct;
    if (ct_error_code(ct) != CT_ERROR_ARGUMENT) return;
    char cause[LONGEST_CAUSE];
    if (strlen(ct_error_message(ct)) >= sizeof cause) return;
    snprintf(cause, sizeof cause, "%s", ct_error_message(ct));
    ct_clear_error(ct);
    for (const ct_onnx_port *p = inputs->ports; p < inputs->ports + inputs->count; p++)
        for (int64_t i = 0; i < p->shape.count && !ct_failed(ct); i++)
            blame_axis(inputs, prepared, p, p->axis_names[i], cause);
    ct_fail(ct, CT_ERROR_ARGUMENT, "%s", cause);
}
