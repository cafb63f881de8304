/* The NEON part of simd.h. */
#ifndef COTAN_BACKENDS_CPU_SIMD_NEON_H
#define COTAN_BACKENDS_CPU_SIMD_NEON_H

#include "backends/cpu/kernels/simd/by_lane.h"

#include <arm_neon.h>

#define NEON(name) BY_TYPE(name##_f32, name##_f64)
#define SLEEF_NAME(f, ulps) BY_TYPE(Sleef_##f##f4_##ulps##advsimd, Sleef_##f##d2_##ulps##advsimd)

ALWAYS_INLINE vec vec_splat(real x) { return NEON(vdupq_n)(x); }
ALWAYS_INLINE vec vec_fma(vec a, vec b, vec c) { return NEON(vfmaq)(c, a, b); }
ALWAYS_INLINE vec vec_sqrt(vec a) { return NEON(vsqrtq)(a); }
ALWAYS_INLINE vec vec_at_most(vec a, vec limit) { return NEON(vminq)(a, limit); }
ALWAYS_INLINE vec vec_at_least(vec a, vec limit) { return NEON(vmaxq)(a, limit); }
ALWAYS_INLINE vec vec_zip_low(vec a, vec b) { return NEON(vzip1q)(a, b); }
ALWAYS_INLINE vec vec_zip_high(vec a, vec b) { return NEON(vzip2q)(a, b); }
ALWAYS_INLINE bool mask_any(mask m) { return vmaxvq_u32((uint32x4_t)m) != 0; }

ALWAYS_INLINE vec vec_load_pieces(const real *p, int64_t step) {
    (void)step;
    return vec_load(p);
}

ALWAYS_INLINE wide vec_widen(vec v, int part) {
#if REAL_BITS == 32
    return part ? vcvt_high_f64_f32(v) : vcvt_f64_f32(vget_low_f32(v));
#else
    (void)part;
    return v;
#endif
}

#endif
