#include "onnx/ops/neural.h"

#include <inttypes.h>
#include <stdio.h>

enum { TYPE_TEXT = 24 * (ONNX_MAX_RANK + 1) };

ct_tensor with_bias(ct_tensor x, ct_tensor bias) { return bias.context ? ct_add(x, bias) : x; }

ct_tensor zero_unless(ct_tensor condition, ct_tensor x) {
    return ct_where(condition, x, ct_scalar_like(x, 0));
}

bool has_shape(const onnx_call *c, ct_tensor x, ct_dims shape, const char *what) {
    if (!x.context) return true;
    bool same = rank_of(x) == shape.count;
    for (int64_t i = 0; same && i < shape.count; i++) same = ct_dim(x, i) == shape.values[i];
    if (same) return true;

    char given[TYPE_TEXT], wanted[TYPE_TEXT] = "";
    for (int i = 0, length = 0; i < shape.count; i++)
        length += snprintf(wanted + length, sizeof wanted - (size_t)length, "%s%" PRId64,
                           i ? "," : "", shape.values[i]);
    invalid(c, "%s must have the shape [%s], not %s", what, wanted,
            ct_type_text(x, given, sizeof given));
    return false;
}

bool has_integers(const onnx_call *c, ct_tensor x, const char *what) {
    if (!x.context || (ct_dtype_of(x) != CT_BOOL && !ct_dtype_is_float(ct_dtype_of(x))))
        return true;
    invalid(c, "%s must hold integers, not %s", what, ct_dtype_name(ct_dtype_of(x)));
    return false;
}
