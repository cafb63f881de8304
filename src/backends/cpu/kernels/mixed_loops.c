/* The inner loops of elementwise operators that take or give other types than reals. They are plain
 * C, since the compiler knows best how each level packs and widens. */
#include "backends/cpu/kernels/loops.h"
#include "base/half.h"
#include "base/philox.h"

/* Declares the input `name`, whose element i is AT(name, i). A uniform one is read ahead, since the
 * compiler must assume that any store could change it. */
#define INPUT(type, name, j)                                                                       \
    const type *name = in[j], name##_first = *(name);                                              \
    bool name##_uniform = uniform >> (j)&1
#define AT(name, i) (name##_uniform ? name##_first : (name)[i])

/* `result` is an expression in the element a, or in a and b. */
#define UNARY_LOOP(name, from, to, result)                                                         \
    ALWAYS_INLINE void name##_body(void *out, const void *const *in, unsigned uniform, size_t n) { \
        INPUT(from, first, 0);                                                                     \
        for (size_t i = 0; i < n; i++) {                                                           \
            from a = AT(first, i);                                                                 \
            ((to *)out)[i] = (to)(result);                                                         \
        }                                                                                          \
    }                                                                                              \
    SPECIALISE(name, 1)

#define BINARY_LOOP(name, from, to, result)                                                        \
    ALWAYS_INLINE void name##_body(void *out, const void *const *in, unsigned uniform, size_t n) { \
        INPUT(from, first, 0);                                                                     \
        INPUT(from, second, 1);                                                                    \
        for (size_t i = 0; i < n; i++) {                                                           \
            from a = AT(first, i), b = AT(second, i);                                              \
            ((to *)out)[i] = (to)(result);                                                         \
        }                                                                                          \
    }                                                                                              \
    SPECIALISE(name, 2)

/* Both sides are read whatever the condition, or this would be a branch. */
#define WHERE_LOOP(name, type)                                                                     \
    ALWAYS_INLINE void name##_body(void *out, const void *const *in, unsigned uniform, size_t n) { \
        INPUT(uint8_t, condition, 0);                                                              \
        INPUT(type, first, 1);                                                                     \
        INPUT(type, second, 2);                                                                    \
        for (size_t i = 0; i < n; i++) {                                                           \
            type a = AT(first, i), b = AT(second, i);                                              \
            ((type *)out)[i] = AT(condition, i) ? a : b;                                           \
        }                                                                                          \
    }                                                                                              \
    SPECIALISE(name, 3)

/* Comparison and selection. */
#define CHOOSING_LOOPS(type)                                                                       \
    BINARY_LOOP(equal_##type, type, uint8_t, a == b)                                               \
    BINARY_LOOP(not_equal_##type, type, uint8_t, a != b)                                           \
    BINARY_LOOP(less_##type, type, uint8_t, a < b)                                                 \
    BINARY_LOOP(less_equal_##type, type, uint8_t, a <= b)                                          \
    WHERE_LOOP(where_##type, type)

/* Towards zero, clamped to the integers from `lowest` to `highest`, and 0 for a NaN. */
ALWAYS_INLINE int64_t saturate(real a, int64_t lowest, int64_t highest) {
    if (a >= -(real)lowest) return highest;
    if (a > (real)lowest) return (int64_t)a;
    return isnan(a) ? 0 : lowest;
}

CHOOSING_LOOPS(real)
UNARY_LOOP(from_u8, uint8_t, real, a)
UNARY_LOOP(from_u16, uint16_t, real, a)
UNARY_LOOP(from_u32, uint32_t, real, a)
UNARY_LOOP(from_u64, uint64_t, real, a)
UNARY_LOOP(from_i8, int8_t, real, a)
UNARY_LOOP(from_i16, int16_t, real, a)
UNARY_LOOP(from_i32, int32_t, real, a)
UNARY_LOOP(from_i64, int64_t, real, a)
UNARY_LOOP(from_other_real, BY_TYPE(double, float), real, a)
UNARY_LOOP(to_bool, real, uint8_t, a != 0)
UNARY_LOOP(to_i32, real, int32_t, saturate(a, INT32_MIN, INT32_MAX))
UNARY_LOOP(to_i64, real, int64_t, saturate(a, INT64_MIN, INT64_MAX))

/* Halves go by way of f32. Loops with no real in them are listed with f32 too. */
#if REAL_BITS == 32
UNARY_LOOP(from_f16, uint16_t, float, f16_to_float(a))
UNARY_LOOP(from_bf16, uint16_t, float, bf16_to_float(a))
UNARY_LOOP(to_f16, float, uint16_t, float_to_f16(a))
UNARY_LOOP(to_bf16, float, uint16_t, float_to_bf16(a))

CHOOSING_LOOPS(uint8_t)
BINARY_LOOP(and_bytes, uint8_t, uint8_t, (a & b))
BINARY_LOOP(or_bytes, uint8_t, uint8_t, (a | b))
BINARY_LOOP(xor_bytes, uint8_t, uint8_t, (a ^ b))

/* What index arithmetic takes. It is unsigned, so that it wraps. */
#define INDEX_LOOPS(type)                                                                          \
    CHOOSING_LOOPS(type)                                                                           \
    BINARY_LOOP(add_##type, u##type, u##type, (a + b))                                             \
    BINARY_LOOP(sub_##type, u##type, u##type, (a - b))                                             \
    BINARY_LOOP(mul_##type, u##type, u##type, (a * b))                                             \
    BINARY_LOOP(maximum_##type, type, type, a > b ? a : b)                                         \
    BINARY_LOOP(minimum_##type, type, type, a < b ? a : b)                                         \
    UNARY_LOOP(from_u8_##type, uint8_t, type, a)

INDEX_LOOPS(int32_t)
INDEX_LOOPS(int64_t)
UNARY_LOOP(i32_to_i64, int32_t, int64_t, a)
UNARY_LOOP(i64_to_i32, uint64_t, uint32_t, a)

ALWAYS_INLINE void random_bits_body(void *out, const void *const *in, unsigned uniform, size_t n) {
    INPUT(uint64_t, key, 0);
    INPUT(uint64_t, index, 1);
    INPUT(uint64_t, bits, 2);
    for (size_t i = 0; i < n; i++)
        ((uint64_t *)out)[i] = philox_draw(AT(key, i), AT(index, i), AT(bits, i));
}

/* A draw takes much code, so only the usual case has a copy of its own. */
static void random_bits_loop(void *out, const void *const *in, unsigned uniform, size_t count) {
    enum { KEY_AND_BITS = 1 << 0 | 1 << 2 };
    if (uniform == KEY_AND_BITS)
        random_bits_body(out, in, KEY_AND_BITS, count);
    else
        random_bits_body(out, in, uniform, count);
}
#endif

/* clang-format off */
#define CHOOSING_ROWS(type, dtype)                                                                 \
    {"equal", dtype, CT_BOOL, equal_##type##_loop},                                                \
    {"not_equal", dtype, CT_BOOL, not_equal_##type##_loop},                                        \
    {"less", dtype, CT_BOOL, less_##type##_loop},                                                  \
    {"less_equal", dtype, CT_BOOL, less_equal_##type##_loop},                                      \
    {"where", dtype, dtype, where_##type##_loop}

#define INDEX_ROWS(type, dtype)                                                                    \
    CHOOSING_ROWS(type, dtype),                                                                    \
    {"add", dtype, dtype, add_##type##_loop},                                                      \
    {"sub", dtype, dtype, sub_##type##_loop},                                                      \
    {"mul", dtype, dtype, mul_##type##_loop},                                                      \
    {"maximum", dtype, dtype, maximum_##type##_loop},                                              \
    {"minimum", dtype, dtype, minimum_##type##_loop},                                              \
    {"at_least", dtype, dtype, maximum_##type##_loop},                                             \
    {"at_most", dtype, dtype, minimum_##type##_loop},                                              \
    {"cast", CT_BOOL, dtype, from_u8_##type##_loop},                                               \
    {"cast", CT_U8, dtype, from_u8_##type##_loop}
/* clang-format on */

const loop_entry SYMBOL(mixed_loops)[] = {
    CHOOSING_ROWS(real, REAL_DTYPE),
    {"cast", CT_BOOL, REAL_DTYPE, from_u8_loop},
    {"cast", CT_U8, REAL_DTYPE, from_u8_loop},
    {"cast", CT_U16, REAL_DTYPE, from_u16_loop},
    {"cast", CT_U32, REAL_DTYPE, from_u32_loop},
    {"cast", CT_U64, REAL_DTYPE, from_u64_loop},
    {"cast", CT_I8, REAL_DTYPE, from_i8_loop},
    {"cast", CT_I16, REAL_DTYPE, from_i16_loop},
    {"cast", CT_I32, REAL_DTYPE, from_i32_loop},
    {"cast", CT_I64, REAL_DTYPE, from_i64_loop},
    {"cast", BY_TYPE(CT_F64, CT_F32), REAL_DTYPE, from_other_real_loop},
    {"cast", REAL_DTYPE, CT_BOOL, to_bool_loop},
    {"cast", REAL_DTYPE, CT_I32, to_i32_loop},
    {"cast", REAL_DTYPE, CT_I64, to_i64_loop},
#if REAL_BITS == 32
    {"cast", CT_F16, CT_F32, from_f16_loop},
    {"cast", CT_BF16, CT_F32, from_bf16_loop},
    {"cast", CT_F32, CT_F16, to_f16_loop},
    {"cast", CT_F32, CT_BF16, to_bf16_loop},
    CHOOSING_ROWS(uint8_t, CT_BOOL),
    CHOOSING_ROWS(uint8_t, CT_U8),
    {"and", CT_BOOL, CT_BOOL, and_bytes_loop},
    {"or", CT_BOOL, CT_BOOL, or_bytes_loop},
    {"xor", CT_BOOL, CT_BOOL, xor_bytes_loop},
    {"minimum", CT_BOOL, CT_BOOL, and_bytes_loop},
    {"maximum", CT_BOOL, CT_BOOL, or_bytes_loop},
    INDEX_ROWS(int32_t, CT_I32),
    INDEX_ROWS(int64_t, CT_I64),
    {"cast", CT_I32, CT_I64, i32_to_i64_loop},
    {"cast", CT_I64, CT_I32, i64_to_i32_loop},
    {"random_bits", CT_I64, CT_I64, random_bits_loop},
#endif
    {0},
};
