/* The inner loops of elementwise operators.
 *
 * They run on tiles that are already in the cache, so what counts is the instructions issued. Each
 * is compiled once for every choice of uniform inputs, which then stay in registers. */
#include "backends/cpu/kernels/simd_math.h"
#include "backends/cpu/kernels/variant.h"

/* Defines the vector_loop `name`_loop, which calls `name`_body with `uniform` as a constant. */
#define SPECIALISE(name, inputs)                                                                   \
    static void name##_loop(void *out, const void *const *in, unsigned uniform, size_t count) {    \
        switch (uniform & ((1U << (inputs)) - 1)) { CASES_##inputs(name##_body) }                  \
    }
#define CASE(body, uniform)                                                                        \
    case uniform:                                                                                  \
        body(out, in, uniform, count);                                                             \
        break;
#define CASES_1(body) CASE(body, 0) CASE(body, 1)
#define CASES_2(body) CASES_1(body) CASE(body, 2) CASE(body, 3)
#define CASES_3(body) CASES_2(body) CASE(body, 4) CASE(body, 5) CASE(body, 6) CASE(body, 7)

/* ---- Reals to reals, on explicit vectors ---- */

typedef struct operand {
    const real *data; /* unread if uniform */
    bool uniform;
    vec value;
} operand;

/* An input past the operator's last one is a uniform zero, which costs nothing. */
ALWAYS_INLINE operand operand_of(const void *const *in, int inputs, unsigned uniform, int j) {
    if (j >= inputs) return (operand){.uniform = true};
    const real *data = in[j];
    if (uniform >> j & 1) return (operand){.uniform = true, .value = vec_splat(*data)};
    return (operand){.data = data};
}

ALWAYS_INLINE vec whole(operand x, size_t i) { return x.uniform ? x.value : vec_load(x.data + i); }

ALWAYS_INLINE vec part(operand x, size_t i, int lanes) {
    return x.uniform ? x.value : vec_load_part(x.data + i, lanes);
}

ALWAYS_INLINE void map(vec (*f)(vec, vec), int inputs, real *out, const void *const *in,
                       unsigned uniform, size_t count) {
    operand a = operand_of(in, inputs, uniform, 0), b = operand_of(in, inputs, uniform, 1);
    int rest = (int)(count % LANES);
    size_t end = count - (size_t)rest;
#pragma GCC unroll 2
    for (size_t i = 0; i < end; i += LANES) vec_store(out + i, f(whole(a, i), whole(b, i)));
    if (!rest) return;
    vec_store_part(out + end, f(part(a, end, rest), part(b, end, rest)), rest);
}

/* `result` is an expression in the vectors a and b. */
#define VECTOR_LOOP(name, inputs, result)                                                          \
    static inline vec name##_lanes(vec a, vec b) {                                                 \
        (void)b;                                                                                   \
        return result;                                                                             \
    }                                                                                              \
    ALWAYS_INLINE void name##_body(void *out, const void *const *in, unsigned uniform, size_t n) { \
        map(name##_lanes, inputs, out, in, uniform, n);                                            \
    }                                                                                              \
    SPECIALISE(name, inputs)

ALWAYS_INLINE vec sign(vec a) {
    vec one = vec_splat(1), zero = vec_zero();
    return vec_keep(vec_gt(a, zero), one) - vec_keep(vec_lt(a, zero), one) +
           vec_keep(vec_is_nan(a), a);
}

/* The exponent is never positive, so nothing overflows and the lower tail keeps its digits. */
ALWAYS_INLINE vec sigmoid(vec a) {
    vec one = vec_splat(1), e = vec_exp(-vec_abs(a));
    return vec_select(vec_lt(a, vec_zero()), e, one) / (one + e);
}

VECTOR_LOOP(neg, 1, -a)
VECTOR_LOOP(abs, 1, vec_abs(a))
VECTOR_LOOP(sign, 1, sign(a))
VECTOR_LOOP(square, 1, vec_mul(a, a))
VECTOR_LOOP(sqrt, 1, vec_sqrt(a))
VECTOR_LOOP(exp, 1, vec_exp(a))
VECTOR_LOOP(log, 1, vec_log(a))
VECTOR_LOOP(sin, 1, vec_sin(a))
VECTOR_LOOP(cos, 1, vec_cos(a))
VECTOR_LOOP(tanh, 1, vec_tanh(a))
VECTOR_LOOP(sigmoid, 1, sigmoid(a))
VECTOR_LOOP(relu, 1, vec_relu(a))
VECTOR_LOOP(copy, 1, a)
VECTOR_LOOP(add, 2, vec_add(a, b))
VECTOR_LOOP(sub, 2, vec_sub(a, b))
VECTOR_LOOP(mul, 2, vec_mul(a, b))
VECTOR_LOOP(div, 2, vec_div(a, b))
VECTOR_LOOP(pow, 2, vec_pow(a, b))
VECTOR_LOOP(maximum, 2, vec_max(a, b))
VECTOR_LOOP(minimum, 2, vec_min(a, b))
VECTOR_LOOP(gate, 2, vec_keep(vec_gt(a, vec_zero()), b))
VECTOR_LOOP(mul_zero, 2, vec_mul_zero(a, b))

/* ---- Mixed types, in plain C: the compiler knows best how each level packs and widens ---- */

/* Declares the input `name`, whose element i is AT(name, i). A uniform one is read ahead, since the
 * compiler must assume that any store could change it. */
#define INPUT(type, name, j)                                                                       \
    const type *name = in[j], name##_first = *(name);                                              \
    bool name##_uniform = uniform >> (j)&1
#define AT(name, i) (name##_uniform ? name##_first : (name)[i])

#define CAST_LOOP(name, from, to)                                                                  \
    ALWAYS_INLINE void name##_body(void *out, const void *const *in, unsigned uniform, size_t n) { \
        INPUT(from, a, 0);                                                                         \
        for (size_t i = 0; i < n; i++) ((to *)out)[i] = (to)AT(a, i);                              \
    }                                                                                              \
    SPECIALISE(name, 1)

#define COMPARE_LOOP(name, type, relation)                                                         \
    ALWAYS_INLINE void name##_body(uint8_t *restrict out, const void *const *in, unsigned uniform, \
                                   size_t n) {                                                     \
        INPUT(type, a, 0);                                                                         \
        INPUT(type, b, 1);                                                                         \
        for (size_t i = 0; i < n; i++) out[i] = AT(a, i) relation AT(b, i);                        \
    }                                                                                              \
    SPECIALISE(name, 2)

ALWAYS_INLINE void where_body(real *out, const void *const *in, unsigned uniform, size_t n) {
    INPUT(uint8_t, condition, 0);
    INPUT(real, a, 1);
    INPUT(real, b, 2);
    for (size_t i = 0; i < n; i++) {
        /* Both are read whatever the condition, or this would be a branch. */
        real yes = AT(a, i), no = AT(b, i);
        out[i] = AT(condition, i) ? yes : no;
    }
}
SPECIALISE(where, 3)

COMPARE_LOOP(equal, real, ==)
COMPARE_LOOP(not_equal, real, !=)
COMPARE_LOOP(less, real, <)
COMPARE_LOOP(less_equal, real, <=)
CAST_LOOP(from_u8, uint8_t, real)
CAST_LOOP(from_i32, int32_t, real)
CAST_LOOP(from_i64, int64_t, real)
CAST_LOOP(from_other_real, BY_TYPE(double, float), real)

/* Loops with no real in them belong to neither float type, and are listed with f32. */
#if REAL_BITS == 32
COMPARE_LOOP(equal_i64, int64_t, ==)
CAST_LOOP(copy_u8, uint8_t, uint8_t)
CAST_LOOP(copy_i32, int32_t, int32_t)
CAST_LOOP(copy_i64, int64_t, int64_t)
CAST_LOOP(u8_to_i64, uint8_t, int64_t)
CAST_LOOP(i32_to_i64, int32_t, int64_t)
#endif

const loop_entry SYMBOL(loops)[] = {
    {"copy", REAL_DTYPE, REAL_DTYPE, copy_loop},
    {"add", REAL_DTYPE, REAL_DTYPE, add_loop},
    {"sub", REAL_DTYPE, REAL_DTYPE, sub_loop},
    {"mul", REAL_DTYPE, REAL_DTYPE, mul_loop},
    {"div", REAL_DTYPE, REAL_DTYPE, div_loop},
    {"neg", REAL_DTYPE, REAL_DTYPE, neg_loop},
    {"abs", REAL_DTYPE, REAL_DTYPE, abs_loop},
    {"sign", REAL_DTYPE, REAL_DTYPE, sign_loop},
    {"square", REAL_DTYPE, REAL_DTYPE, square_loop},
    {"sqrt", REAL_DTYPE, REAL_DTYPE, sqrt_loop},
    {"exp", REAL_DTYPE, REAL_DTYPE, exp_loop},
    {"log", REAL_DTYPE, REAL_DTYPE, log_loop},
    {"sin", REAL_DTYPE, REAL_DTYPE, sin_loop},
    {"cos", REAL_DTYPE, REAL_DTYPE, cos_loop},
    {"tanh", REAL_DTYPE, REAL_DTYPE, tanh_loop},
    {"sigmoid", REAL_DTYPE, REAL_DTYPE, sigmoid_loop},
    {"relu", REAL_DTYPE, REAL_DTYPE, relu_loop},
    {"pow", REAL_DTYPE, REAL_DTYPE, pow_loop},
    {"maximum", REAL_DTYPE, REAL_DTYPE, maximum_loop},
    {"minimum", REAL_DTYPE, REAL_DTYPE, minimum_loop},
    {"gate", REAL_DTYPE, REAL_DTYPE, gate_loop},
    {"mul_zero", REAL_DTYPE, REAL_DTYPE, mul_zero_loop},
    {"where", REAL_DTYPE, REAL_DTYPE, where_loop},
    {"equal", REAL_DTYPE, CT_BOOL, equal_loop},
    {"not_equal", REAL_DTYPE, CT_BOOL, not_equal_loop},
    {"less", REAL_DTYPE, CT_BOOL, less_loop},
    {"less_equal", REAL_DTYPE, CT_BOOL, less_equal_loop},
    {"cast", CT_BOOL, REAL_DTYPE, from_u8_loop},
    {"cast", CT_U8, REAL_DTYPE, from_u8_loop},
    {"cast", CT_I32, REAL_DTYPE, from_i32_loop},
    {"cast", CT_I64, REAL_DTYPE, from_i64_loop},
    {"cast", BY_TYPE(CT_F64, CT_F32), REAL_DTYPE, from_other_real_loop},
#if REAL_BITS == 32
    {"equal", CT_I64, CT_BOOL, equal_i64_loop},
    {"copy", CT_BOOL, CT_BOOL, copy_u8_loop},
    {"copy", CT_U8, CT_U8, copy_u8_loop},
    {"copy", CT_I32, CT_I32, copy_i32_loop},
    {"copy", CT_I64, CT_I64, copy_i64_loop},
    {"cast", CT_U8, CT_I64, u8_to_i64_loop},
    {"cast", CT_I32, CT_I64, i32_to_i64_loop},
#endif
    {0},
};
