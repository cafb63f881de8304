/* The AVX2 part of simd.h. */
#ifndef COTAN_BACKENDS_CPU_SIMD_AVX2_H
#define COTAN_BACKENDS_CPU_SIMD_AVX2_H

#include <immintrin.h>

#define X86(name) BY_TYPE(_mm256_##name##_ps, _mm256_##name##_pd)
#define SLEEF_NAME(f, ulps) BY_TYPE(Sleef_##f##f8_##ulps##avx2, Sleef_##f##d4_##ulps##avx2)

ALWAYS_INLINE vec vec_splat(real x) { return X86(set1)(x); }
ALWAYS_INLINE vec vec_fma(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
ALWAYS_INLINE vec vec_sqrt(vec a) { return X86(sqrt)(a); }
ALWAYS_INLINE vec vec_at_most(vec a, vec limit) { return X86(min)(limit, a); }
ALWAYS_INLINE vec vec_at_least(vec a, vec limit) { return X86(max)(limit, a); }
ALWAYS_INLINE vec vec_zip_low(vec a, vec b) { return X86(unpacklo)(a, b); }
ALWAYS_INLINE vec vec_zip_high(vec a, vec b) { return X86(unpackhi)(a, b); }
ALWAYS_INLINE bool mask_any(mask m) { return X86(movemask)((vec)m) != 0; }

ALWAYS_INLINE vec vec_load_part(const real *p, int n) {
    return X86(maskload)(p, (__m256i)mask_first(n));
}

/* In pieces, because AMD's masked store is microcoded. */
ALWAYS_INLINE void vec_store_part(real *p, vec v, int n) {
    if (n == LANES) {
        vec_store(p, v);
        return;
    }
    char *to = (char *)p;
    int bytes = n * (int)sizeof(real);
    __m128i rest = _mm256_castsi256_si128((__m256i)v);
    if (bytes & 16) {
        _mm_storeu_si128((__m128i_u *)to, rest);
        rest = _mm256_extracti128_si256((__m256i)v, 1);
        to += 16;
    }
    if (bytes & 8) {
        memcpy(to, &rest, 8);
        rest = _mm_unpackhi_epi64(rest, rest);
        to += 8;
    }
    if (bytes & 4) memcpy(to, &rest, 4);
}

ALWAYS_INLINE vec vec_load_pieces(const real *p, int64_t step) {
    return (vec)_mm256_loadu2_m128((const float *)(p + step), (const float *)p);
}

ALWAYS_INLINE wide vec_widen(vec v, int part) {
#if REAL_BITS == 32
    return _mm256_cvtps_pd(part ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
#else
    (void)part;
    return v;
#endif
}

#endif
