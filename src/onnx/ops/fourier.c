/* Short rows are multiplied by a matrix. Longer ones split into two factors, after Cooley and
 * Tukey, and those of prime length become a convolution, after Bluestein. So the work is about
 * n log n, and the graph stays small. Every angle, sine and cosine is computed in f64. */
#include "onnx/ops/fourier.h"

#include <math.h>

ct_tensor fourier_positions(ct_context *ct, ct_dims shape) {
    return ct_cast(ct_iota(ct, shape), CT_F64);
}

ct_tensor fourier_angles(ct_tensor steps, int64_t period) {
    const double full_turn = 6.283185307179586477;
    double n = (double)period;
    ct_tensor whole = ct_scale(ct_round(ct_scale(steps, 1 / n)), n);
    return ct_scale(ct_sub(steps, whole), full_turn / n);
}

/* ---- Complex numbers, as pairs along the last axis ---- */

static ct_tensor pairs(ct_tensor real, ct_tensor imaginary) {
    return ct_stack((ct_tensor[]){real, imaginary}, 2, -1);
}

static ct_tensor unit_circle(ct_tensor angles, ct_dtype dtype) {
    return pairs(converted(ct_cos(angles), dtype), converted(ct_sin(angles), dtype));
}

static ct_tensor times_i(ct_tensor z) {
    ct_tensor signs = ct_tensor_new(z.context, CT_F64, CT_DIMS(2), (const double[]){-1, 1});
    return ct_mul(ct_flip(z, CT_DIMS(-1)), converted(signs, ct_dtype_of(z)));
}

/* `z` may be real. */
static ct_tensor complex_product(ct_tensor z, ct_tensor w) {
    if (ct_dim(z, -1) == 1) return ct_mul(z, w);
    ct_tensor of_real = ct_mul(ct_slice(z, -1, 0, 1), w);
    return ct_add(of_real, ct_mul(ct_slice(z, -1, 1, 2), times_i(w)));
}

/* exp(sign 2 pi i j k / n), as [rows, columns, 2]. */
static ct_tensor twiddles(ct_tensor like, int64_t rows, int64_t columns, int64_t n,
                          fourier_sign sign) {
    ct_tensor j = scaled(fourier_positions(like.context, CT_DIMS(rows, 1)), sign);
    ct_tensor k = fourier_positions(like.context, CT_DIMS(columns));
    return unit_circle(fourier_angles(ct_mul(j, k), n), ct_dtype_of(like));
}

/* ---- The three ways ---- */

static ct_tensor by_matrix(ct_tensor z, int64_t bins, fourier_sign sign) {
    int64_t rows = ct_dim(z, 0), n = ct_dim(z, 1), parts = ct_dim(z, 2);
    ct_tensor matrix = twiddles(z, n, bins, n, sign);
    if (parts == 2) matrix = ct_stack((ct_tensor[]){matrix, times_i(matrix)}, 2, 1);
    matrix = ct_reshape(matrix, CT_DIMS(n * parts, bins * 2));
    ct_tensor product = ct_matmul(ct_reshape(z, CT_DIMS(rows, n * parts)), matrix);
    return ct_reshape(product, CT_DIMS(rows, bins, 2));
}

/* Transforms the columns of [rows, a, b, parts], and gives them as rows: [rows, b, a, 2]. */
static ct_tensor transform_columns(ct_tensor z, fourier_sign sign) {
    int64_t rows = ct_dim(z, 0), a = ct_dim(z, 1), b = ct_dim(z, 2);
    ct_tensor columns = ct_reshape(ct_swap_axes(z, 1, 2), CT_DIMS(rows * b, a, ct_dim(z, 3)));
    return ct_reshape(fourier_transform(columns, a, sign), CT_DIMS(rows, b, a, 2));
}

static ct_tensor by_factors(ct_tensor z, int64_t factor, fourier_sign sign) {
    int64_t rows = ct_dim(z, 0), n = ct_dim(z, 1), other = n / factor;
    z = transform_columns(ct_reshape(z, CT_DIMS(rows, factor, other, ct_dim(z, 2))), sign);
    z = transform_columns(complex_product(z, twiddles(z, other, factor, n, sign)), sign);
    return ct_reshape(ct_swap_axes(z, 1, 2), CT_DIMS(rows, n, 2));
}

/* 2 j k = j^2 + k^2 - (k - j)^2, so the sum is a convolution with a chirp. Any length will do for
 * that, if it is long enough not to wrap. */
static ct_tensor by_convolution(ct_tensor z, fourier_sign sign) {
    int64_t n = ct_dim(z, 1), length = 1;
    while (length < 2 * n - 1) length *= 2;
    ct_tensor squares = ct_square(fourier_positions(z.context, CT_DIMS(1, n)));
    ct_tensor angles = fourier_angles(scaled(squares, sign), 2 * n);
    ct_tensor chirp = unit_circle(angles, ct_dtype_of(z));
    ct_tensor ahead = unit_circle(ct_neg(angles), ct_dtype_of(z));
    ct_tensor behind = ct_slice_step(ahead, 1, n - 1, 0, -1);
    ct_tensor filter =
        ct_concat((ct_tensor[]){ct_pad(ahead, 1, 0, length - (2 * n - 1)), behind}, 2, 1);

    ct_tensor signal = ct_pad(complex_product(z, chirp), 1, 0, length - n);
    ct_tensor spectrum = fourier_transform(signal, length, FOURIER_FORWARD);
    spectrum = complex_product(spectrum, fourier_transform(filter, length, FOURIER_FORWARD));
    ct_tensor filtered = fourier_transform(spectrum, n, FOURIER_INVERSE);
    return complex_product(filtered, ct_scale(chirp, 1 / (double)length));
}

ct_tensor fourier_transform(ct_tensor z, int64_t bins, fourier_sign sign) {
    /* A larger matrix pays for its sines only over many rows. */
    enum { SMALL_MATRIX = 64, LARGEST_MATRIX = 512 };
    int64_t rows = ct_dim(z, 0), n = ct_dim(z, 1);
    if (n <= SMALL_MATRIX || (n <= LARGEST_MATRIX && rows >= n)) return by_matrix(z, bins, sign);
    int64_t factor = (int64_t)sqrt((double)n);
    while (n % factor) factor--;
    ct_tensor all = factor > 1 ? by_factors(z, factor, sign) : by_convolution(z, sign);
    return bins < n ? ct_slice(all, 1, 0, bins) : all;
}
