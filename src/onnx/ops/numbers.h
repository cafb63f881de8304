/* The types that arithmetic on a file's tensors is done in. */
#ifndef COTAN_ONNX_OPS_NUMBERS_H
#define COTAN_ONNX_OPS_NUMBERS_H

#include "onnx/ops/operator.h"

static inline bool holds_floats(ct_tensor x) { return ct_dtype_is_float(ct_dtype_of(x)); }

/* This and `unhalved` pass CT_NONE along. */
static inline ct_tensor converted(ct_tensor x, ct_dtype dtype) {
    return !x.context || ct_dtype_of(x) == dtype ? x : ct_cast(x, dtype);
}

static inline ct_tensor cast_like(ct_tensor x, ct_tensor like) {
    return converted(x, ct_dtype_of(like));
}

static inline ct_dtype unhalved_dtype(ct_tensor x) {
    return ct_dtype_of(x) == CT_F16 || ct_dtype_of(x) == CT_BF16 ? CT_F32 : ct_dtype_of(x);
}

/* Halves become f32, so that a formula of several steps rounds once. */
static inline ct_tensor unhalved(ct_tensor x) {
    return x.context ? converted(x, unhalved_dtype(x)) : x;
}

/* The same, and integers become f64. */
static inline ct_tensor as_reals(ct_tensor x) {
    return holds_floats(x) ? unhalved(x) : ct_cast(x, CT_F64);
}

static inline ct_tensor scaled(ct_tensor x, double factor) {
    return factor == 1 ? x : ct_scale(x, factor);
}

static inline ct_tensor shifted(ct_tensor x, double offset) {
    return offset == 0 ? x : ct_shift(x, offset);
}

static inline ct_tensor clipped(ct_tensor x, double low, double high) {
    return ct_clip(x, ct_scalar_like(x, low), ct_scalar_like(x, high));
}

/* The type of a result that has 32-bit floats unless the node says otherwise. */
static inline ct_dtype default_floats(const onnx_call *c) {
    return onnx_dtype(c->model, ONNX_FLOAT);
}

#endif
