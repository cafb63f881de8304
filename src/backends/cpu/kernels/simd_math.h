/* Elementary functions on vectors. exp and tanh are our own. The rest are SLEEF's where
 * the build and the level have them, and otherwise libm's, a lane at a time. SLEEF's are within 1
 * ULP, except erfc. */
#ifndef COTAN_BACKENDS_CPU_SIMD_MATH_H
#define COTAN_BACKENDS_CPU_SIMD_MATH_H

#include "backends/cpu/kernels/simd_exp.h"

static inline vec each_lane(real (*f)(real), vec a) {
    for (int i = 0; i < LANES; i++) a[i] = f(a[i]);
    return a;
}

static inline vec each_pair(real (*f)(real, real), vec a, vec b) {
    for (int i = 0; i < LANES; i++) a[i] = f(a[i], b[i]);
    return a;
}

#if defined(HAVE_SLEEF) && defined(SLEEF_NAME)
#include <sleef.h>
#define CALL_1(name, ulps, a) SLEEF_NAME(name, ulps)(a)
#define CALL_2(name, ulps, a, b) SLEEF_NAME(name, ulps)(a, b)
#else
#define CALL_1(name, ulps, a) each_lane(LIBM(name), a)
#define CALL_2(name, ulps, a, b) each_pair(LIBM(name), a, b)
#endif

#define VEC_FUNCTION(name, ulps)                                                                   \
    ALWAYS_INLINE vec vec_##name(vec a) { return CALL_1(name, ulps, a); }

/* For the functions that overflow too early in SLEEF, at sizes past the limit. */
#define VEC_FUNCTION_UP_TO(name, ulps, limit)                                                      \
    ALWAYS_INLINE vec vec_##name(vec a) {                                                          \
        if (mask_any(vec_gt(vec_abs(a), vec_splat(limit)))) return each_lane(LIBM(name), a);       \
        return CALL_1(name, ulps, a);                                                              \
    }

VEC_FUNCTION(log, u10)
VEC_FUNCTION_UP_TO(log1p, u10, 0x1p120F)
VEC_FUNCTION_UP_TO(expm1, u10, BY_TYPE(88, 709))
VEC_FUNCTION(erf, u10)
VEC_FUNCTION(erfc, u15)
VEC_FUNCTION(sin, u10)
VEC_FUNCTION(cos, u10)
VEC_FUNCTION(tan, u10)
VEC_FUNCTION(asin, u10)
VEC_FUNCTION(acos, u10)
VEC_FUNCTION(atan, u10)
VEC_FUNCTION_UP_TO(sinh, u10, BY_TYPE(88, 709))
VEC_FUNCTION_UP_TO(cosh, u10, BY_TYPE(88, 709))
VEC_FUNCTION_UP_TO(asinh, u10, 0x1p60F)
VEC_FUNCTION_UP_TO(acosh, u10, 0x1p60F)
VEC_FUNCTION(atanh, u10)

ALWAYS_INLINE vec vec_pow(vec a, vec b) { return CALL_2(pow, u10, a, b); }
ALWAYS_INLINE vec vec_atan2(vec a, vec b) { return CALL_2(atan2, u10, a, b); }
ALWAYS_INLINE vec vec_hypot(vec a, vec b) { return CALL_2(hypot, u05, a, b); }

/* ---- Rounding to whole numbers ---- */

ALWAYS_INLINE vec with_sign_of(vec size, vec a) {
    return (vec)((mask)vec_abs(size) | ((mask)a ^ (mask)vec_abs(a)));
}

/* From `whole` on there are no fractions, so adding it rounds them away. */
ALWAYS_INLINE vec vec_round(vec a) {
    vec whole = vec_splat(BY_TYPE(0x1p23F, 0x1p52)), size = vec_abs(a);
    return vec_select(vec_lt(size, whole), with_sign_of(size + whole - whole, a), a);
}

ALWAYS_INLINE vec vec_floor(vec a) {
    vec nearest = vec_round(a);
    return nearest - vec_keep(vec_gt(nearest, a), vec_splat(1));
}

ALWAYS_INLINE vec vec_ceil(vec a) { return -vec_floor(-a); }
ALWAYS_INLINE vec vec_trunc(vec a) { return with_sign_of(vec_floor(vec_abs(a)), a); }

#endif
