/* The discrete Fourier transform, from products and elementwise operators. */
#ifndef COTAN_ONNX_OPS_FOURIER_H
#define COTAN_ONNX_OPS_FOURIER_H

#include "onnx/ops/numbers.h"

/* Up to this length, the square of a position is exact as a double. */
enum { LONGEST_TRANSFORM = 1 << 26 };

typedef enum fourier_sign { FOURIER_FORWARD = -1, FOURIER_INVERSE = 1 } fourier_sign;

/* 0, 1, 2 and so on, as f64. */
ct_tensor fourier_positions(ct_context *ct, ct_dims shape);
/* 2 pi steps / period, for whole steps in f64. Full turns are taken off first, which is exact. */
ct_tensor fourier_angles(ct_tensor steps, int64_t period);

/* The first `bins` of the unscaled transform of each row, as [rows, bins, 2]. `z` is f32 or f64
 * [rows, n, 1 or 2]: real, or real and imaginary. n is at least 1. */
ct_tensor fourier_transform(ct_tensor z, int64_t bins, fourier_sign sign);

#endif
