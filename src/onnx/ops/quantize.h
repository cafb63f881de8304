/* What the operators on quantised tensors share. */
#ifndef COTAN_ONNX_OPS_QUANTIZE_H
#define COTAN_ONNX_OPS_QUANTIZE_H

#include "onnx/ops/numbers.h"

typedef struct quantized {
    ct_tensor elements, scale, zero_point;
} quantized;

/* Floats as u8, over the smallest range that holds them all and 0. */
quantized quantize_dynamically(ct_tensor x);
/* round(steps) + zero_point, clamped to `dtype`. The zero point may be CT_NONE. */
ct_tensor quantize_steps(ct_tensor steps, ct_tensor zero_point, ct_dtype dtype);
/* x - zero_point, in floats of `dtype`. The zero point may be CT_NONE. */
ct_tensor dequantize_steps(ct_tensor x, ct_tensor zero_point, ct_dtype dtype);

#endif
