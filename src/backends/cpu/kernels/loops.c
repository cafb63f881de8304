/* The inner loops of elementwise operators from reals to reals, on explicit vectors. */
#include "backends/cpu/kernels/loops.h"

#include "backends/cpu/kernels/simd_activations.h"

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

ALWAYS_INLINE vec lanes_at(operand x, size_t i, int lanes) {
    return x.uniform ? x.value : vec_load_lanes(x.data + i, lanes);
}

static __attribute__((noinline)) void fill(real *out, vec v, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vec_store(out + i, v);
    if (i < count) vec_store_part(out + i, v, (int)(count - i));
}

/* A function such as exp is one long chain of dependent instructions, of which a processor overlaps
 * too few by itself. So several vectors go together, and the build has the compiler mingle them.
 * It cannot mingle calls of a library, so those go one by one. */
ALWAYS_INLINE void map(vec (*f)(vec, vec), int inputs, bool is_call, real *out,
                       const void *const *in, unsigned uniform, size_t count) {
    enum { TOGETHER = 4, GROUP = TOGETHER * LANES };
    operand a = operand_of(in, inputs, uniform, 0), b = operand_of(in, inputs, uniform, 1);
    if (a.uniform && b.uniform) {
        fill(out, f(a.value, b.value), count);
        return;
    }
    size_t i = 0;
    for (; !is_call && i + GROUP <= count; i += GROUP) {
        vec v[TOGETHER];
        UNROLL
        for (size_t j = 0; j < TOGETHER; j++)
            v[j] = f(lanes_at(a, i + j * LANES, LANES), lanes_at(b, i + j * LANES, LANES));
        UNROLL
        for (size_t j = 0; j < TOGETHER; j++) vec_store(out + i + j * LANES, v[j]);
    }
    for (; i < count; i += LANES) {
        int lanes = count - i < LANES ? (int)(count - i) : LANES;
        vec_store_lanes(out + i, f(lanes_at(a, i, lanes), lanes_at(b, i, lanes)), lanes);
    }
}

/* `result` is an expression in the vectors a and b. */
#define LOOP(name, inputs, is_call, result)                                                        \
    static inline vec name##_lanes(vec a, vec b) {                                                 \
        (void)b;                                                                                   \
        return result;                                                                             \
    }                                                                                              \
    ALWAYS_INLINE void name##_body(void *out, const void *const *in, unsigned uniform, size_t n) { \
        map(name##_lanes, inputs, is_call, out, in, uniform, n);                                   \
    }                                                                                              \
    SPECIALISE(name, inputs)
#define VECTOR_LOOP(name, inputs, result) LOOP(name, inputs, false, result)

ALWAYS_INLINE vec sign(vec a) {
    vec one = vec_splat(1), zero = vec_zero();
    return vec_keep(vec_gt(a, zero), one) - vec_keep(vec_lt(a, zero), one) +
           vec_keep(vec_is_nan(a), a);
}

/* The operators whose loop applies the vec_ function of their name. Those called from a library
 * are listed apart. */
/* clang-format off */
#define EACH_UNARY(X) \
    X(abs) X(sqrt) X(exp) X(tanh) X(floor) X(ceil) X(round) X(trunc) X(relu) X(sigmoid) X(silu) \
    X(silu_slope) X(gelu) X(gelu_slope) X(gelu_tanh) X(gelu_tanh_slope) X(hard_swish) \
    X(hard_swish_slope) X(neg) X(square)
#define EACH_BINARY(X) X(add) X(sub) X(mul) X(div) X(mul_zero) X(gate)
#define EACH_UNARY_CALL(X) \
    X(expm1) X(log) X(log1p) X(erf) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) \
    X(asinh) X(acosh) X(atanh) X(softplus)
#define EACH_BINARY_CALL(X) X(pow) X(atan2) X(hypot)
/* clang-format on */

#define UNARY_LOOP(name) VECTOR_LOOP(name, 1, vec_##name(a))
#define BINARY_LOOP(name) VECTOR_LOOP(name, 2, vec_##name(a, b))
#define UNARY_CALL_LOOP(name) LOOP(name, 1, true, vec_##name(a))
#define BINARY_CALL_LOOP(name) LOOP(name, 2, true, vec_##name(a, b))

EACH_UNARY(UNARY_LOOP)
EACH_BINARY(BINARY_LOOP)
EACH_UNARY_CALL(UNARY_CALL_LOOP)
EACH_BINARY_CALL(BINARY_CALL_LOOP)
VECTOR_LOOP(copy, 1, a)
VECTOR_LOOP(sign, 1, sign(a))
VECTOR_LOOP(rsqrt, 1, 1 / vec_sqrt(a))
VECTOR_LOOP(maximum, 2, vec_max(a, b))
VECTOR_LOOP(minimum, 2, vec_min(a, b))

#define ROW(name) {#name, REAL_DTYPE, REAL_DTYPE, name##_loop},

/* clang-format off */
const loop_entry SYMBOL(loops)[] = {
    EACH_UNARY(ROW)
    EACH_BINARY(ROW)
    EACH_UNARY_CALL(ROW)
    EACH_BINARY_CALL(ROW)
    ROW(copy) ROW(sign) ROW(rsqrt) ROW(maximum) ROW(minimum)
    {"at_least", REAL_DTYPE, REAL_DTYPE, maximum_loop},
    {"at_most", REAL_DTYPE, REAL_DTYPE, minimum_loop},
    {0},
};
/* clang-format on */
