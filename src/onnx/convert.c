#include "inputs.h"

#include <math.h>

static bool is_signed(ct_dtype dtype) { return dtype >= CT_I8; }

static ct_tensor is_negative(ct_tensor x) { return ct_less(x, ct_scalar_like(x, 0)); }

/* The first whole number past an integer type's range. */
static double ceiling_of(ct_dtype dtype) {
    return ldexp(1, 8 * (int)ct_dtype_size(dtype) - is_signed(dtype));
}

/* Where `y`, the cast of `x`, is another number than rounding would give. */
static ct_tensor misfits(ct_tensor x, ct_tensor y) {
    ct_dtype from = ct_dtype_of(x), to = ct_dtype_of(y);
    if (ct_dtype_is_float(to))
        return ct_dtype_is_float(from) ? ct_and(ct_is_inf(y), ct_is_finite(x)) : ct_is_inf(y);
    ct_tensor changed = ct_not_equal(ct_cast(y, from), x);
    if (to == CT_BOOL) return changed;
    /* Two mistakes survive the way back: a wrapped sign, and a largest integer that rounds up. */
    if (!ct_dtype_is_float(from)) return ct_or(changed, ct_xor(is_negative(x), is_negative(y)));
    ct_tensor ceiling = ct_scalar(x.context, CT_F64, ceiling_of(to));
    return ct_or(changed, ct_greater_equal(ct_cast(x, CT_F64), ceiling));
}

static bool always_fits(ct_dtype from, ct_dtype to) {
    return from == CT_BOOL || to == CT_F64 || (to == CT_F32 && from != CT_F64);
}

static void check_fit(ct_tensor x, ct_tensor y, const char *name) {
    ct_tensor wrong = ct_reshape(misfits(x, y), CT_DIMS(-1));
    if (ct_item(ct_any(wrong, CT_ALL_AXES, false)) != 1) return;
    int64_t at = (int64_t)ct_item(ct_argmax(ct_cast(wrong, CT_I32), 0, false));
    double value = ct_item(ct_slice(ct_reshape(x, CT_DIMS(-1)), 0, at, at + 1));
    ct_fail(x.context, CT_ERROR_ARGUMENT,
            "input \"%s\": element %lld is %.15g, which the model's type %s cannot hold", name,
            (long long)at, value, ct_dtype_name(ct_dtype_of(y)));
}

ct_tensor onnx_convert(ct_tensor x, ct_dtype dtype, const char *name) {
    ct_dtype from = ct_dtype_of(x);
    if (from == dtype) return x;
    ct_scope scope = ct_scope_open(x.context);
    ct_tensor y = ct_cast(x, dtype);
    if (!ct_tracing(x.context) && !always_fits(from, dtype)) check_fit(x, y, name);
    return ct_scope_return(scope, y);
}
