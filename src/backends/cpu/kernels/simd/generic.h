/* The portable part of simd.h: no intrinsics, so it suits any processor. The compiler uses the
 * vector registers that every member of the architecture has, or else scalars. */
#ifndef COTAN_BACKENDS_CPU_SIMD_GENERIC_H
#define COTAN_BACKENDS_CPU_SIMD_GENERIC_H

#include "backends/cpu/kernels/simd/by_lane.h"

/* Subtracting 0 keeps a negative zero, which adding it would not. */
ALWAYS_INLINE vec vec_splat(real x) { return x - (vec){0}; }

/* With two roundings, since libm's fma is very slow without the instruction. */
ALWAYS_INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }

ALWAYS_INLINE vec vec_sqrt(vec a) {
    for (int i = 0; i < LANES; i++) a[i] = LIBM(sqrt)(a[i]);
    return a;
}

ALWAYS_INLINE vec vec_at_most(vec a, vec limit) { return vec_select((mask)(a > limit), limit, a); }
ALWAYS_INLINE vec vec_at_least(vec a, vec limit) { return vec_select((mask)(a < limit), limit, a); }

ALWAYS_INLINE bool mask_any(mask m) {
    real_bits any = 0;
    for (int i = 0; i < LANES; i++) any |= m[i];
    return any != 0;
}

ALWAYS_INLINE vec vec_load_pieces(const real *p, int64_t step) {
    vec v = {0};
    UNROLL
    for (int i = 0; i < LANES; i++) v[i] = p[i / PIECE_LANES * step + i % PIECE_LANES];
    return v;
}

ALWAYS_INLINE vec zip_from(vec a, vec b, int first) {
    vec v = {0};
    UNROLL
    for (int i = 0; i < LANES; i++) {
        int from = i - i % PIECE_LANES + first + i % PIECE_LANES / 2;
        v[i] = i % 2 ? b[from] : a[from];
    }
    return v;
}

ALWAYS_INLINE vec vec_zip_low(vec a, vec b) { return zip_from(a, b, 0); }
ALWAYS_INLINE vec vec_zip_high(vec a, vec b) { return zip_from(a, b, PIECE_LANES / 2); }

ALWAYS_INLINE wide vec_widen(vec v, int part) {
    wide w = {0};
    for (int i = 0; i < WIDE_LANES; i++) w[i] = v[part * WIDE_LANES + i];
    return w;
}

#endif
