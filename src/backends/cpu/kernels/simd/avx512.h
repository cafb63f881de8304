/* The AVX-512 part of simd.h. */
#ifndef COTAN_BACKENDS_CPU_SIMD_AVX512_H
#define COTAN_BACKENDS_CPU_SIMD_AVX512_H

#include <immintrin.h>

#define X86(name) BY_TYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#define SLEEF_NAME(f, ulps) BY_TYPE(Sleef_##f##f16_##ulps##avx512f, Sleef_##f##d8_##ulps##avx512f)

typedef BY_TYPE(__mmask16, __mmask8) lane_bits;

ALWAYS_INLINE lane_bits first_lanes(int n) { return (lane_bits)((1U << n) - 1); }

ALWAYS_INLINE vec vec_splat(real x) { return X86(set1)(x); }
ALWAYS_INLINE vec vec_fma(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
ALWAYS_INLINE vec vec_sqrt(vec a) { return X86(sqrt)(a); }
ALWAYS_INLINE vec vec_at_most(vec a, vec limit) { return X86(min)(limit, a); }
ALWAYS_INLINE vec vec_at_least(vec a, vec limit) { return X86(max)(limit, a); }
ALWAYS_INLINE vec vec_zip_low(vec a, vec b) { return X86(unpacklo)(a, b); }
ALWAYS_INLINE vec vec_zip_high(vec a, vec b) { return X86(unpackhi)(a, b); }
ALWAYS_INLINE bool mask_any(mask m) { return _mm512_test_epi32_mask((__m512i)m, (__m512i)m) != 0; }

ALWAYS_INLINE vec vec_load_part(const real *p, int n) {
    return X86(maskz_loadu)(first_lanes(n), p);
}

ALWAYS_INLINE void vec_store_part(real *p, vec v, int n) { X86(mask_storeu)(p, first_lanes(n), v); }

ALWAYS_INLINE vec vec_load_pieces(const real *p, int64_t step) {
    __m512 v = _mm512_castps128_ps512(_mm_loadu_ps((const float *)p));
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const float *)(p + step)), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const float *)(p + 2 * step)), 2);
    return (vec)_mm512_insertf32x4(v, _mm_loadu_ps((const float *)(p + 3 * step)), 3);
}

ALWAYS_INLINE wide vec_widen(vec v, int part) {
#if REAL_BITS == 32
    return _mm512_cvtps_pd(part ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v));
#else
    (void)part;
    return v;
#endif
}

#endif
