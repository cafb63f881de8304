#include "backends/gpu/kernels/prelude.h"

#include "backends/gpu/lowering.h"
#include "base/gelu.h"

#define TEXT_OF(...) CODE(__VA_ARGS__)
#define DEFINE(name) "#define " #name " " TEXT_OF(name) "\n"

_Static_assert(GROUP_SIZE == 256, "the prelude has it too");

static const char macros[] = "#define GROUP_SIZE 256\n"
                             "#define THREAD (GROUP * GROUP_SIZE + LANE)\n"
                             "#define MIN(a, b) ((a) < (b) ? (a) : (b))\n"
                             "#define MAX(a, b) ((a) > (b) ? (a) : (b))\n"
                             "#define REJECT() (*rejected = 1)\n" DEFINE(ROOT_OF_HALF)
                                 DEFINE(NORMAL_PEAK) DEFINE(GELU_LINEAR) DEFINE(GELU_CUBIC);

/* clang-format off */

static const char types[] = CODE(
    typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32;
    typedef signed char i8; typedef short i16; typedef int i32; typedef float f32;
);

/* As base/half.h, and the roundings to odd of ir/dtype.c. */
static const char halves[] = CODE(
    INLINE u32 shift_rounding(u32 bits, int shift) {
        return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
    }
    INLINE f32 bf16_to_float(u16 h) { return FLOAT_FROM((u32)h << 16); }
    INLINE u16 float_to_bf16(f32 x) {
        return (u16)(isnan(x) ? BITS_OF(x) >> 16 | 0x40 : shift_rounding(BITS_OF(x), 16));
    }
    INLINE f32 f16_to_float(u16 h) {
        const u32 size = h & 0x7fff;
        const u32 bits = size < 0x400 ? BITS_OF((f32)size / 16777216) : (size << 13) + (112u << 23);
        return FLOAT_FROM(bits | (size >= 0x7c00 ? 0x7f800000u : 0u) | (u32)(h & 0x8000) << 16);
    }
    INLINE u16 float_to_f16(f32 x) {
        const u32 size = BITS_OF(x) & 0x7fffffffu;
        const u32 bits = size > 0x7f800000u ? 0x7e00u
                       : size >= 143u << 23 ? 0x7c00u
                       : size >= 113u << 23 ? shift_rounding(size - (112u << 23), 13)
                                            : BITS_OF(FLOAT_FROM(size) + 0.5f) - BITS_OF(0.5f);
        return (u16)(bits | (BITS_OF(x) >> 16 & 0x8000));
    }
    INLINE f32 odd_f32_of_u64(u64 x) {
        const int extra = 40 - (int)LEADING_ZEROS(x | 1);
        const u64 last = (u64)1 << MAX(extra, 0), lost = x & (last - 1);
        return (f32)(lost ? (x - lost) | last : x);
    }
    INLINE f32 odd_f32_of_i64(i64 x) {
        return x < 0 ? -odd_f32_of_u64(0 - (u64)x) : odd_f32_of_u64((u64)x);
    }
);

static const char doubles[] = CODE(
    typedef double f64;
    INLINE f32 odd_f32_of_f64(f64 x) {
        const f32 rounded = (f32)x;
        if (rounded == x || isnan(x)) return rounded;
        return FLOAT_FROM((BITS_OF(rounded) - (fabs((f64)rounded) > fabs(x) ? 1u : 0u)) | 1u);
    }
    REAL_FUNCTIONS(f64)
);

/* As in ops/activations.c and ops/rounding.c. PoCL's tanh never reaches 1, which would leave a
 * saturated unit a gradient. */
static const char reals[] = "#define REAL_FUNCTIONS(T) " CODE(
    INLINE T logistic_##T(T x) {
        const T small = exp(-fabs(x));
        return (x < 0 ? small : (T)1) / (1 + small);
    }
    INLINE T tanh_##T(T x) {
        return fabs(x) > (T)(sizeof(T) == 4 ? 9.02f : 19.07f) ? copysign((T)1, x) : tanh(x);
    }
    INLINE T vanishing_##T(T factor, T x) { return factor == 0 && !isfinite(x) ? (T)0 : factor * x; }
    INLINE T normal_below_##T(T x) { return erfc(-x * (T)ROOT_OF_HALF) / 2; }
    INLINE T gelu_logit_##T(T x) { return x * ((T)GELU_LINEAR + (T)GELU_CUBIC * x * x); }
    INLINE T gelu_tanh_slope_##T(T x) {
        const T u = gelu_logit_##T(x), du = (T)GELU_LINEAR + (T)(3 * GELU_CUBIC) * x * x;
        return logistic_##T(u) + vanishing_##T(logistic_##T(u) * logistic_##T(-u), x * du);
    }
    INLINE T mod_##T(T a, T b) {
        const T rest = fmod(a, b);
        if (rest == 0) return copysign((T)0, b);
        return (rest < 0) != (b < 0) ? rest + b : rest;
    }
);

/* As in base/philox.h, ops/math.c and ops/rounding.c. */
static const char integers[] = CODE(
    INLINE u64 philox(u64 key, u64 counter, u32 stream) {
        u32 k0 = (u32)key, k1 = (u32)(key >> 32);
        u32 c0 = (u32)counter, c1 = (u32)(counter >> 32), c2 = stream, c3 = 0;
        UNROLL for (int turn = 0; turn < 10; turn++) {
            const u64 low = (u64)c0 * 0xd2511f53u, high = (u64)c2 * 0xcd9e8d57u;
            c0 = (u32)(high >> 32) ^ c1 ^ k0;
            c2 = (u32)(low >> 32) ^ c3 ^ k1;
            c1 = (u32)high;
            c3 = (u32)low;
            k0 += 0x9e3779b9u;
            k1 += 0xbb67ae85u;
        }
        return (u64)c1 << 32 | c0;
    }
    INLINE u64 pow_u64(u64 base, u64 left) {
        u64 result = 1;
        for (; left; left /= 2, base *= base)
            if (left % 2) result *= base;
        return result;
    }
    INLINE i64 fmod_i64(i64 a, i64 b) { return b && b != -1 ? a % b : 0; }
    INLINE i64 mod_i64(i64 a, i64 b) {
        const i64 rest = fmod_i64(a, b);
        return rest && (rest < 0) != (b < 0) ? rest + b : rest;
    }
);

/* clang-format on */

const char *const prelude[] = {
    macros,  types,    halves,   reals, "REAL_FUNCTIONS(f32)\n#ifdef HAS_DOUBLES",
    doubles, "#endif", integers, NULL};
