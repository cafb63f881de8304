#include "onnx/ops/neural.h"

ct_tensor with_bias(ct_tensor x, ct_tensor bias) { return bias.context ? ct_add(x, bias) : x; }

ct_tensor zero_unless(ct_tensor condition, ct_tensor x) {
    return ct_where(condition, x, ct_scalar_like(x, 0));
}

bool has_integers(const onnx_call *c, ct_tensor x, const char *what) {
    if (!x.context || (ct_dtype_of(x) != CT_BOOL && !ct_dtype_is_float(ct_dtype_of(x))))
        return true;
    invalid(c, "%s must hold integers, not %s", what, ct_dtype_name(ct_dtype_of(x)));
    return false;
}
