/* The real part of instructions.h. */
#ifndef COTAN_BACKENDS_CPU_BF16_X86_H
#define COTAN_BACKENDS_CPU_BF16_X86_H

#include <immintrin.h>

ALWAYS_INLINE vec pairs_in_order(vec a, vec b) { return (vec)_mm512_cvtne2ps_pbh(b, a); }

ALWAYS_INLINE vec pairs_by_lane(vec a, vec b) {
    static const uint16_t from[2 * LANES] = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                             21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                             11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    return (vec)_mm512_permutexvar_epi16(_mm512_loadu_si512(from), (__m512i)pairs_in_order(a, b));
}

ALWAYS_INLINE vec pairs_dot(vec sums, const real *a, vec b) {
    return _mm512_dpbf16_ps(sums, (__m512bh)b, (__m512bh)vec_splat(*a));
}

/* GCC's intrinsics for tiles do not declare all the memory that they read, which lets it drop or
 * delay the stores before them. */

ALWAYS_INLINE void tiles_configure(const tile_config *config) {
    __asm__ volatile("ldtilecfg %0" : : "m"(*config));
}

ALWAYS_INLINE void tiles_release(void) { __asm__ volatile("tilerelease"); }

/* NOLINTBEGIN(bugprone-macro-parentheses): an instruction's text must be a bare string. */
#define TILE_MOVE(text, p, pitch)                                                                  \
    __asm__ volatile(text : : "r"(p), "r"((pitch) * sizeof(real)) : "memory")
/* NOLINTEND(bugprone-macro-parentheses) */
#define TILE_ZERO(t) __asm__ volatile("tilezero %%tmm" #t : :)
#define TILE_LOAD(t, p) TILE_MOVE("tileloadd (%0,%1,1), %%tmm" #t, p, LANES)
#define TILE_STREAM(t, p) TILE_MOVE("tileloaddt1 (%0,%1,1), %%tmm" #t, p, LANES)
#define TILE_STORE(t, p, pitch) TILE_MOVE("tilestored %%tmm" #t ", (%0,%1,1)", p, pitch)
#define TILE_DOT(c, a, b) __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #c : :)

#endif
