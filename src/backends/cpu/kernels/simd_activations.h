/* Activations and their slopes on vectors. None takes more than one exponential and one division.
 *
 * Far out, a vanishing factor meets one that grows. Clamping x to where the first is already 0
 * keeps the second finite, so that an infinite x gives the limit and not a NaN. */
#ifndef COTAN_BACKENDS_CPU_SIMD_ACTIVATIONS_H
#define COTAN_BACKENDS_CPU_SIMD_ACTIVATIONS_H

#include "backends/cpu/kernels/simd_math.h"
#include "base/gelu.h"

enum { SILU_LIMIT = 1000, GELU_LIMIT = 40 };

ALWAYS_INLINE vec not_below(vec a, real limit) { return vec_at_least(a, vec_splat(-limit)); }
ALWAYS_INLINE vec within(vec a, real limit) {
    return vec_at_most(not_below(a, limit), vec_splat(limit));
}

/* The exponent is never positive, so nothing overflows and the lower tail keeps its digits. */
ALWAYS_INLINE vec vec_sigmoid(vec a) {
    vec one = vec_splat(1), e = vec_decay(a);
    return vec_select(vec_lt(a, vec_zero()), e, one) / (one + e);
}

/* sigmoid(u) + sigmoid'(u) * factor */
ALWAYS_INLINE vec gated_slope(vec u, vec factor) {
    vec e = vec_decay(u), high = 1 / (1 + e), low = e * high;
    return vec_fma(low * high, factor, vec_select(vec_lt(u, vec_zero()), low, high));
}

ALWAYS_INLINE vec vec_softplus(vec a) { return vec_relu(a) + vec_log1p(vec_decay(a)); }
ALWAYS_INLINE vec vec_silu(vec a) { return vec_sigmoid(a) * not_below(a, SILU_LIMIT); }
ALWAYS_INLINE vec vec_silu_slope(vec a) { return gated_slope(a, within(a, SILU_LIMIT)); }

ALWAYS_INLINE vec vec_hard_swish(vec a) {
    return (within(a, 3) + 3) * (real)(1.0 / 6) * vec_keep(~vec_le(a, vec_splat(-3)), a);
}

ALWAYS_INLINE vec vec_hard_swish_slope(vec a) {
    vec ramp = vec_keep(~vec_le(a, vec_splat(-3)), (a + (real)1.5) * (real)(1.0 / 3));
    return vec_select(vec_ge(a, vec_splat(3)), vec_splat(1), ramp);
}

/* LINEAR x + cubic x³ */
ALWAYS_INLINE vec gelu_cubic(vec x, double cubic) {
    return x * vec_fma(x * x, vec_splat((real)cubic), vec_splat((real)GELU_LINEAR));
}

/* Clamped as in the slope, so that a loop which wants both takes one exponential. */
ALWAYS_INLINE vec vec_gelu_tanh(vec a) {
    return vec_sigmoid(gelu_cubic(within(a, GELU_LIMIT), GELU_CUBIC)) * not_below(a, GELU_LIMIT);
}

ALWAYS_INLINE vec vec_gelu_tanh_slope(vec a) {
    vec x = within(a, GELU_LIMIT);
    return gated_slope(gelu_cubic(x, GELU_CUBIC), gelu_cubic(x, 3 * GELU_CUBIC));
}

/* exp(-x² / 2). Rounding x² would cost x² / 2 ULP, so what it loses is put back. */
ALWAYS_INLINE vec gaussian(vec x) {
    vec high = (vec)((mask)x & -((real_bits)1 << BY_TYPE(12, 27))); /* Its square is exact. */
    vec square = x * x, lost = vec_fma(x - high, x + high, high * high - square);
    vec e = vec_decay(square * (real)0.5);
    return vec_fma(e, lost * (real)-0.5, e);
}

/* The share of the normal distribution above x >= 0, given gaussian(x).
 *
 * For floats, the ratio of the two is t P(t - 1/2), where t = 3 / (3 + x). P is a minimax fit to
 * the relative error for x up to 14.6, which it leaves at 6e-8. After any change, run
 * tests/kernels/test_accuracy.c on every float. */
ALWAYS_INLINE vec normal_above(vec x, vec bell) {
#if REAL_BITS == 32
    static const float p[] = {0x1.f1b89cp-3F, 0x1.5bb446p-2F,  0x1.3a0d78p-2F,
                              0x1.0213dap-3F, -0x1.c9cd6ap-5F, -0x1.2e5bf8p-4F,
                              0x1.76b1fcp-6F, 0x1.39fefcp-5F,  -0x1.6e420ep-6F};
    vec t = 3 / (3 + x), s = t - 0.5F, sum = vec_splat(p[8]);
    UNROLL
    for (int i = 7; i >= 0; i--) sum = vec_fma(sum, s, vec_splat(p[i]));
    return t * sum * bell;
#else
    (void)bell;
    return vec_erfc(x * ROOT_OF_HALF) * 0.5;
#endif
}

ALWAYS_INLINE vec normal_below(vec x, vec bell) {
    vec tail = normal_above(vec_abs(x), bell);
    return vec_select(vec_lt(x, vec_zero()), tail, 1 - tail);
}

ALWAYS_INLINE vec vec_gelu(vec a) {
    vec x = within(a, GELU_LIMIT);
    return normal_below(x, BY_TYPE(gaussian(x), vec_zero())) * not_below(a, GELU_LIMIT);
}

ALWAYS_INLINE vec vec_gelu_slope(vec a) {
    vec x = within(a, GELU_LIMIT), bell = gaussian(x);
    return vec_fma(x * (real)NORMAL_PEAK, bell, normal_below(x, bell));
}

#endif
