/* Elementary functions on vectors. exp and tanh of floats are our own. The rest are SLEEF's where
 * the build and the level have them, and otherwise libm's, a lane at a time. All are within 1 ULP,
 * except tanh, which is within 3.5 because that takes under half the time. */
#ifndef COTAN_BACKENDS_CPU_SIMD_MATH_H
#define COTAN_BACKENDS_CPU_SIMD_MATH_H

#include "backends/cpu/kernels/simd.h"

#if defined(HAVE_SLEEF) && defined(SLEEF_NAME)

#include <sleef.h>

#define VEC_FUNCTION(name, ulps)                                                                   \
    ALWAYS_INLINE vec vec_##name(vec a) { return SLEEF_NAME(name, ulps)(a); }

ALWAYS_INLINE vec vec_pow(vec a, vec b) { return SLEEF_NAME(pow, u10)(a, b); }

#else

#define VEC_FUNCTION(name, ulps)                                                                   \
    static inline vec vec_##name(vec a) {                                                          \
        for (int i = 0; i < LANES; i++) a[i] = LIBM(name)(a[i]);                                   \
        return a;                                                                                  \
    }

static inline vec vec_pow(vec a, vec b) {
    for (int i = 0; i < LANES; i++) a[i] = LIBM(pow)(a[i], b[i]);
    return a;
}

#endif

VEC_FUNCTION(log, u10)
VEC_FUNCTION(sin, u10)
VEC_FUNCTION(cos, u10)

#if REAL_BITS == 32
#include "backends/cpu/kernels/simd_exp.h"
#else
VEC_FUNCTION(exp, u10)
VEC_FUNCTION(tanh, u35)
#endif

#endif
