/* exp and tanh of floats, for simd_math.h. Inlined, they keep their constants in registers and
 * overlap from one vector to the next, which a call into a library cannot.
 *
 * Their bounds, 1 and 3.5 ULP, hold with or without a fused vec_fma. After any change, run
 * tests/kernels/test_accuracy.c on every float. */
#ifndef COTAN_BACKENDS_CPU_SIMD_EXP_H
#define COTAN_BACKENDS_CPU_SIMD_EXP_H

#include "backends/cpu/kernels/simd.h"

#include <float.h>

typedef uint32_t words __attribute__((vector_size(VEC_BYTES)));

/* 2^n * (1 + excess). Only the low bits of `n` count, in two's complement. */
typedef struct exponential {
    words n;
    vec excess;
} exponential;

/* 2^n, for -126 <= n <= 127. */
ALWAYS_INLINE vec power_of_two(words n) {
    return (vec)((n << (FLT_MANT_DIG - 1)) + (words)vec_splat(1));
}

/* (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2. It is a minimax fit to the relative error of e^r, which
 * it leaves at 3.2e-9. Each coefficient was rounded before the higher ones were fitted. */
ALWAYS_INLINE vec exp_curvature(vec r) {
    vec low = vec_fma(r, vec_splat(0x1.555492p-3F), vec_splat(0x1.fffffcp-2F));
    vec high = vec_fma(r, vec_splat(0x1.12399cp-7F), vec_splat(0x1.5558bp-5F));
    return vec_fma(r * r, vec_fma(r * r, vec_splat(0x1.6a4ecap-10F), high), low);
}

/* e^x as 2^n * e^r, where r = x - n * ln(2), for |n| < 512. */
ALWAYS_INLINE exponential split_exp(vec x) {
    /* Adding this rounds to an integer, and leaves that in the low bits. */
    const vec rounder = vec_splat(0x1.8p23F), log2_e = vec_splat(0x1.715476p0F);
    /* The high part is short enough for its product with n to be exact. */
    const vec ln2_high = vec_splat(0x1.62e4p-1F), ln2_low = vec_splat(0x1.7f7d1cp-20F);

    vec rounded = vec_fma(x, log2_e, rounder), n = rounded - rounder;
    vec high = vec_fma(n, -ln2_high, x), low = n * -ln2_low, r = high + low;
    /* The largest term takes r in its two parts, and so escapes the rounding of their sum. */
    return (exponential){(words)rounded, high + vec_fma(r * r, exp_curvature(r), low)};
}

ALWAYS_INLINE vec vec_exp(vec a) {
    /* Past these limits, the result rounds to 0 or overflows. */
    exponential e = split_exp(vec_at_most(vec_at_least(a, vec_splat(-104)), vec_splat(89)));
    /* 2^n itself may be out of range, but its halves are not. */
    words half = e.n >> 1;
    return (1 + e.excess) * power_of_two(half) * power_of_two(e.n - half);
}

/* tanh |a| = t / (t + 2), where t = e^(2 |a|) - 1 is found without cancellation. */
ALWAYS_INLINE vec vec_tanh(vec a) {
    /* From 10 on, the result rounds to 1. */
    vec magnitude = vec_abs(a), limited = vec_at_most(magnitude, vec_splat(10));
    exponential e = split_exp(limited + limited);
    vec scale = power_of_two(e.n), t = vec_fma(scale, e.excess, scale - 1);
    mask sign = (mask)a ^ (mask)magnitude;
    return (vec)((mask)(t / (t + 2)) | sign);
}

#endif
