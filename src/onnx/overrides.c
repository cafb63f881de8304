/* Arrays that a call passes in place of the model's weights. */
#include "inputs.h"

#include <string.h>

static bool has_shape_of(const onnx_value *v, ct_tensor x) {
    ct_dims own = ct_shape(v->held), given = ct_shape(x);
    for (int64_t i = 0; i < own.count && own.count == given.count; i++)
        if (given.values[i] != own.values[v->transposed ? own.count - 1 - i : i]) return false;
    return own.count == given.count;
}

ct_tensor onnx_conform_weight(const onnx_value *v, ct_tensor x) {
    if (!v->held.context) return x;
    if (has_shape_of(v, x)) return onnx_convert(x, ct_dtype_of(v->held), v->name);
    char given[ONNX_LONGEST_TYPE], own[ONNX_LONGEST_TYPE];
    return ct_fail(x.context, CT_ERROR_ARGUMENT, "misshapen weight: \"%s\" is %s and not %s%s",
                   v->name, ct_type_text(x, given, sizeof given),
                   v->transposed ? "the transpose of " : "",
                   ct_type_text(v->held, own, sizeof own));
}

static size_t position_of(const onnx_given *given, const char *name) {
    size_t i = 0;
    while (i < given->count && strcmp(given->keys[i], name) != 0) i++;
    return i;
}

static void pass_on(const onnx_model *m, onnx_given *given, const char *from, const char *to,
                    bool transposed) {
    size_t source = position_of(given, from);
    if (source == given->count || position_of(given, to) < given->count || !onnx_find(m, to))
        return;
    ct_tensor x = given->items[source];
    given->keys[given->count] = to;
    given->items[given->count++] = transposed ? ct_swap_axes(x, 0, 1) : x;
}

void onnx_tie_overrides(const onnx_model *m, onnx_given *given) {
    const ct_onnx_weight *end = m->weights + m->weight_count;
    for (const ct_onnx_weight *w = m->weights; w < end; w++)
        if (w->tied_to) pass_on(m, given, w->name, w->tied_to, w->transposed);
    for (const ct_onnx_weight *w = m->weights; w < end; w++)
        if (w->tied_to) pass_on(m, given, w->tied_to, w->name, w->transposed);
}
