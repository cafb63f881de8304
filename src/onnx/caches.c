#include "inputs.h"

#include <string.h>

/* A forecaster's `past_values` is no cache: it has neither a layer's number nor an axis of heads.
 */
static bool looks_like_cache(const ct_onnx_port *port) {
    if (!ct_dtype_is_float(port->dtype) || port->shape.count > CT_MAX_RANK) return false;
    if (strncmp(port->name, "past", 4) != 0 && !strstr(port->name, "cache")) return false;
    return port->shape.count >= (strpbrk(port->name, "0123456789") ? 3 : 4);
}

int64_t onnx_cache_axis(const ct_onnx_port *port) {
    if (!looks_like_cache(port)) return -1;
    int64_t last = -1, named = -1, dynamic = 0;
    for (int64_t i = 0; i < port->shape.count; i++) {
        if (port->shape.values[i] >= 0) continue;
        dynamic++;
        if (strstr(port->axis_names[i], "past")) named = i;
        if (i > 0 && !strstr(port->axis_names[i], "batch")) last = i;
    }
    /* Nothing would tell the size of a third dynamic axis. */
    if (dynamic > 2) return -1;
    return named >= 0 ? named : last;
}

bool onnx_is_cache(const ct_onnx_port *port) { return onnx_cache_axis(port) >= 0; }

bool onnx_is_cache_switch(const ct_onnx_port *port) {
    return port->dtype == CT_BOOL && strcmp(port->name, "use_cache_branch") == 0;
}

int64_t onnx_cache_batch_axis(const ct_onnx_port *port) {
    int64_t length_axis = onnx_cache_axis(port);
    for (int64_t i = 0; i < port->shape.count; i++)
        if (port->shape.values[i] < 0 && i != length_axis) return i;
    return -1;
}

ct_tensor onnx_zero_cache(ct_context *ct, const ct_onnx_port *port, int64_t batch, int64_t length) {
    int64_t sizes[CT_MAX_RANK];
    for (int64_t i = 0; i < port->shape.count; i++)
        sizes[i] = port->shape.values[i] < 0 ? batch : port->shape.values[i];
    sizes[onnx_cache_axis(port)] = length;
    return ct_full(ct, port->dtype, (ct_dims){sizes, port->shape.count}, 0);
}
