/* exp and tanh, for simd_math.h. Inlined, they keep their constants in registers and
 * overlap from one vector to the next, which a call into a library cannot.
 *
 * Their bounds, 1 and 3.5 ULP, hold with or without a fused vec_fma. After any change, run
 * tests/kernels/test_accuracy.c on every float. */
#ifndef COTAN_BACKENDS_CPU_SIMD_EXP_H
#define COTAN_BACKENDS_CPU_SIMD_EXP_H

#include "backends/cpu/kernels/simd.h"

#include <float.h>

typedef BY_TYPE(uint32_t, uint64_t) words __attribute__((vector_size(VEC_BYTES)));

enum {
    FRACTION_BITS = BY_TYPE(FLT_MANT_DIG, DBL_MANT_DIG) - 1,
    EXPONENT_BIAS = BY_TYPE(FLT_MAX_EXP, DBL_MAX_EXP) - 1,
    /* Past these, e^x rounds to 0 or overflows. */
    LOWEST_POWER = BY_TYPE(-104, -746),
    HIGHEST_POWER = BY_TYPE(89, 710)
};

/* 2^n * (1 + excess). Only the low bits of `n` count, in two's complement. */
typedef struct exponential {
    words n;
    vec excess;
} exponential;

/* The power of two that has this exponent field. */
ALWAYS_INLINE vec with_exponent(words biased) { return (vec)(biased << FRACTION_BITS); }

/* (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
 *
 * For floats it is a minimax fit to the relative error of e^r, which it leaves at 3.2e-9. Each
 * coefficient was rounded before the higher ones were fitted. For doubles it is Taylor's series,
 * which leaves 6e-18. */
ALWAYS_INLINE vec exp_curvature(vec r) {
#if REAL_BITS == 32
    vec low = vec_fma(r, vec_splat(0x1.555492p-3F), vec_splat(0x1.fffffcp-2F));
    vec high = vec_fma(r, vec_splat(0x1.12399cp-7F), vec_splat(0x1.5558bp-5F));
    return vec_fma(r * r, vec_fma(r * r, vec_splat(0x1.6a4ecap-10F), high), low);
#else
    static const double factorials[] = {2,     6,      24,      120,      720,       5040,
                                        40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    vec sum = vec_splat(1 / factorials[11]);
    UNROLL
    for (int i = 10; i >= 0; i--) sum = vec_fma(sum, r, vec_splat(1 / factorials[i]));
    return sum;
#endif
}

/* e^x as 2^n * e^r, where r = x - n * ln(2), for x between the limits above. The even number `bias`
 * is added to n at no cost. */
ALWAYS_INLINE exponential split_exp(vec x, int bias) {
    /* Adding this rounds to an integer, and leaves that in the low bits. */
    const vec rounder = vec_splat(BY_TYPE(0x1.8p23F, 0x1.8p52) + (real)bias);
    const vec log2_e = vec_splat(BY_TYPE(0x1.715476p0F, 0x1.71547652b82fep0));
    /* The high part is short enough for its product with n to be exact. */
    const vec ln2_high = vec_splat(BY_TYPE(0x1.62e4p-1F, 0x1.62e42fefa38p-1));
    const vec ln2_low = vec_splat(BY_TYPE(0x1.7f7d1cp-20F, 0x1.ef35793c7673p-45));

    vec rounded = vec_fma(x, log2_e, rounder), n = rounded - rounder;
    vec high = vec_fma(n, -ln2_high, x), low = n * -ln2_low, r = high + low;
    /* The largest term takes r in its two parts, and so escapes the rounding of their sum. */
    return (exponential){(words)rounded, high + vec_fma(r * r, exp_curvature(r), low)};
}

ALWAYS_INLINE vec vec_exp(vec a) {
    vec x = vec_at_most(vec_at_least(a, vec_splat(LOWEST_POWER)), vec_splat(HIGHEST_POWER));
    /* 2^n itself may be out of range, but its halves are not. */
    exponential e = split_exp(x, 2 * EXPONENT_BIAS);
    words half = e.n >> 1;
    vec scale = with_exponent(half);
    return vec_fma(e.excess, scale, scale) * with_exponent(e.n - half);
}

/* vec_exp(-|a|), in fewer steps. */
ALWAYS_INLINE vec vec_decay(vec a) {
    vec x = vec_at_least((vec)((mask)a | (mask)vec_splat((real)-0.0)), vec_splat(LOWEST_POWER));
    exponential e = split_exp(x, EXPONENT_BIAS + 63);
    vec scale = with_exponent(e.n);
    return vec_fma(e.excess, scale, scale) * (real)0x1p-63;
}

/* tanh |a| = t / (t + 2), where t = e^(2 |a|) - 1 is found without cancellation. */
ALWAYS_INLINE vec vec_tanh(vec a) {
    /* From the limit on, the result rounds to 1. */
    vec magnitude = vec_abs(a), limited = vec_at_most(magnitude, vec_splat(BY_TYPE(10, 20)));
    exponential e = split_exp(limited + limited, 0);
    vec scale = with_exponent(e.n + EXPONENT_BIAS), t = vec_fma(scale, e.excess, scale - 1);
    mask sign = (mask)a ^ (mask)magnitude;
    return (vec)((mask)(t / (t + 2)) | sign);
}

#endif
