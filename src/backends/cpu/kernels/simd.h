/* The vectors that the kernel templates are written over. The build defines LEVEL and REAL_BITS.
 *
 * The types are the compiler's own vectors, so + - * / and subscripts work on them, and so do
 * & | ^ ~ on masks. A level's header adds only what C has no operator for:
 *
 *   vec_splat(x)              x in every lane
 *   vec_fma(a, b, c)          a * b + c, with one rounding on the levels that have the instruction
 *   vec_sqrt(a)
 *   vec_at_most(a, limit)     the smaller, for a limit that is not NaN; a NaN in `a` stays
 *   vec_at_least(a, limit)    the larger, likewise
 *   vec_load_part(p, n)       the first n lanes, 0 <= n <= LANES, and zeros after them
 *   vec_store_part(p, v, n)   the first n lanes; neither touches p[n] or anything past it
 *   vec_widen(v, part)        lanes from part * WIDE_LANES on as doubles, for part < WIDE_PARTS
 *   vec_load_pieces(p, step)  16-byte pieces from p, p + step, p + 2 * step and so on
 *   vec_zip_low(a, b)         in each piece, the lanes of a's and b's low halves in turn
 *   vec_zip_high(a, b)        the same for the high halves
 *   mask_any(m)               whether any lane is set
 *   SLEEF_NAME(f, ulps)       SLEEF's function for these vectors, if it has one
 *
 * No load or store needs more than an element's alignment. */
#ifndef COTAN_BACKENDS_CPU_SIMD_H
#define COTAN_BACKENDS_CPU_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* SYMBOL(name) is name_avx2_f32 and so on, for whatever a template does not keep static. */
#define SYMBOL(name) SYMBOL_EXPAND(name, LEVEL, REAL_BITS)
#define SYMBOL_EXPAND(name, level, bits) SYMBOL_PASTE(name, level, bits)
#define SYMBOL_PASTE(name, level, bits) name##_##level##_f##bits

/* Inlining specialises a kernel for its constant arguments. UNROLL goes before a loop whose few
 * rounds are then known, so that its arrays can live in registers. Where speed is not the point,
 * the build is several times quicker without either. */
#if defined(QUICK_BUILD) || !defined(__OPTIMIZE__)
#define ALWAYS_INLINE static inline
#define UNROLL
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#endif

#if REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define BY_TYPE(f32, f64) f32
#else
typedef double real;
typedef int64_t real_bits;
#define BY_TYPE(f32, f64) f64
#endif

#define REAL_DTYPE BY_TYPE(CT_F32, CT_F64)
/* libm's function for `real`: LIBM(exp) is expf or exp. */
#define LIBM(name) BY_TYPE(name##f, name)

/* LEVEL_WIDE is for tests: the geometry of AVX-512 in portable code. */
#if defined(LEVEL_AVX512) || defined(LEVEL_WIDE)
#define VEC_BYTES 64
#define VEC_REGISTERS 32
#elif defined(LEVEL_AVX2)
#define VEC_BYTES 32
#define VEC_REGISTERS 16
#elif defined(LEVEL_NEON)
#define VEC_BYTES 16
#define VEC_REGISTERS 32
#else
#define VEC_BYTES 16
#define VEC_REGISTERS 16
#endif

#define LANES (VEC_BYTES * 8 / REAL_BITS)
#define PIECE_LANES (128 / REAL_BITS)
#define WIDE_LANES (VEC_BYTES / 8)
#define WIDE_PARTS (LANES / WIDE_LANES)

typedef real vec __attribute__((vector_size(VEC_BYTES)));
/* The result of a comparison, with all bits of a lane set or none. A cast to or from a vec keeps
 * the bits. */
typedef real_bits mask __attribute__((vector_size(VEC_BYTES)));
/* A register of doubles, for sums. */
typedef double wide __attribute__((vector_size(VEC_BYTES)));

/* ---- Whole vectors in memory ---- */

typedef real unaligned_vec __attribute__((vector_size(VEC_BYTES), aligned(sizeof(real))));
typedef double unaligned_wide __attribute__((vector_size(VEC_BYTES), aligned(sizeof(double))));

ALWAYS_INLINE vec vec_load(const real *p) { return *(const unaligned_vec *)p; }
ALWAYS_INLINE void vec_store(real *p, vec v) { *(unaligned_vec *)p = v; }
ALWAYS_INLINE wide wide_load(const double *p) { return *(const unaligned_wide *)p; }
ALWAYS_INLINE void wide_store(double *p, wide v) { *(unaligned_wide *)p = v; }

/* ---- Masks ---- */

/* m ? a : b */
ALWAYS_INLINE vec vec_select(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }

/* m ? a : 0 */
ALWAYS_INLINE vec vec_keep(mask m, vec a) { return (vec)(m & (mask)a); }

/* The first n lanes. */
ALWAYS_INLINE mask mask_first(int n) {
    mask index = {0};
    UNROLL
    for (int i = 0; i < LANES; i++) index[i] = i;
    return (mask)(index < (real_bits)n);
}

#if defined(LEVEL_AVX512)
#include "backends/cpu/kernels/simd/avx512.h"
#elif defined(LEVEL_AVX2)
#include "backends/cpu/kernels/simd/avx2.h"
#elif defined(LEVEL_NEON)
#include "backends/cpu/kernels/simd/neon.h"
#else
#include "backends/cpu/kernels/simd/generic.h"
#endif

/* vec_load_part and vec_store_part, for where `n` is nearly always LANES. */
ALWAYS_INLINE vec vec_load_lanes(const real *p, int n) {
    return n == LANES ? vec_load(p) : vec_load_part(p, n);
}

ALWAYS_INLINE void vec_store_lanes(real *p, vec v, int n) {
    if (n == LANES)
        vec_store(p, v);
    else
        vec_store_part(p, v, n);
}

/* ---- Arithmetic, by name for where a macro takes an operation ---- */

ALWAYS_INLINE vec vec_zero(void) { return (vec){0}; }
ALWAYS_INLINE vec vec_add(vec a, vec b) { return a + b; }
ALWAYS_INLINE vec vec_sub(vec a, vec b) { return a - b; }
ALWAYS_INLINE vec vec_mul(vec a, vec b) { return a * b; }
ALWAYS_INLINE vec vec_div(vec a, vec b) { return a / b; }
ALWAYS_INLINE vec vec_neg(vec a) { return -a; }
ALWAYS_INLINE vec vec_square(vec a) { return a * a; }
ALWAYS_INLINE vec vec_abs(vec a) { return (vec)((mask)a & ~(mask)vec_splat((real)-0.0)); }

/* ---- Comparisons, which treat NaN as C does ---- */

ALWAYS_INLINE mask vec_eq(vec a, vec b) { return (mask)(a == b); }
ALWAYS_INLINE mask vec_ne(vec a, vec b) { return (mask)(a != b); }
ALWAYS_INLINE mask vec_lt(vec a, vec b) { return (mask)(a < b); }
ALWAYS_INLINE mask vec_le(vec a, vec b) { return (mask)(a <= b); }
ALWAYS_INLINE mask vec_gt(vec a, vec b) { return (mask)(a > b); }
ALWAYS_INLINE mask vec_ge(vec a, vec b) { return (mask)(a >= b); }
ALWAYS_INLINE mask vec_is_nan(vec a) { return vec_ne(a, a); }

/* a * b, except that a zero `a` gives 0 even where `b` is infinite or NaN. */
ALWAYS_INLINE vec vec_mul_zero(vec a, vec b) { return vec_keep(vec_ne(a, vec_zero()), a * b); }
/* b where a is positive, and else 0. */
ALWAYS_INLINE vec vec_gate(vec a, vec b) { return vec_keep(vec_gt(a, vec_zero()), b); }

/* These three keep a NaN. */
ALWAYS_INLINE vec vec_max(vec a, vec b) { return vec_select(vec_gt(a, b) | vec_is_nan(a), a, b); }
ALWAYS_INLINE vec vec_min(vec a, vec b) { return vec_select(vec_lt(a, b) | vec_is_nan(a), a, b); }
ALWAYS_INLINE vec vec_relu(vec a) { return vec_keep(~vec_le(a, vec_zero()), a); }

/* ---- Sums across lanes, pairwise ---- */

ALWAYS_INLINE real vec_sum(vec v) {
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) v[i] += v[i + half];
    return v[0];
}

#endif
