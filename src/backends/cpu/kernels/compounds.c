/* Loops that do the work of several operators in one pass. That saves a store and a load for each
 * value in between, and reads the arrays side by side, so the arithmetic hides behind the memory.
 *
 * A uniform argument is read from a short array of copies, so each loop is compiled only once. */
#include "backends/cpu/kernels/variant.h"
#include "base/util.h"

enum { A, B, C, D, E, F };
enum { TOGETHER = 4, GROUP = TOGETHER * LANES };

/* Constant wherever it is used, so that the loops over it unroll and letters stay in registers. */
typedef struct formula {
    vec (*evaluate)(const vec *letters);
    int letters;
} formula;

typedef struct cursor {
    const real *at;
    int64_t step; /* For each element of the result: 1 or 0. */
} cursor;

ALWAYS_INLINE cursor start_line(const compound_arg *arg, int64_t line, real *copies) {
    const real *data = (const real *)arg->data + line * arg->pitch;
    if (!arg->uniform) return (cursor){data, 1};
    vec x = vec_splat(*data);
    UNROLL
    for (int i = 0; i < GROUP; i += LANES) vec_store(copies + i, x);
    return (cursor){copies, 0};
}

ALWAYS_INLINE void map_lanes(formula f, real *out, const cursor *in, int64_t i, int lanes) {
    vec v[COMPOUND_MAX_ARGS];
    UNROLL
    for (int j = 0; j < f.letters; j++) v[j] = vec_load_lanes(in[j].at + i, lanes);
    vec_store_lanes(out + i, f.evaluate(v), lanes);
}

ALWAYS_INLINE void map_line(formula f, real *out, cursor *in, int64_t count) {
    for (; count >= GROUP; count -= GROUP, out += GROUP) {
        UNROLL
        for (int i = 0; i < GROUP; i += LANES) map_lanes(f, out, in, i, LANES);
        UNROLL
        for (int j = 0; j < f.letters; j++) in[j].at += in[j].step * GROUP;
    }
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) map_lanes(f, out, in, i, LANES);
    if (i < count) map_lanes(f, out, in, i, (int)(count - i));
}

ALWAYS_INLINE void map(formula f, real *out, const compound_arg *args, int64_t count,
                       int64_t line_length) {
    _Alignas(VEC_BYTES) real copies[COMPOUND_MAX_ARGS][GROUP];
    for (int64_t line = 0, done = 0; done < count; line++, done += line_length) {
        cursor in[COMPOUND_MAX_ARGS];
        UNROLL
        for (int j = 0; j < f.letters; j++) in[j] = start_line(&args[j], line, copies[j]);
        map_line(f, out + done, in, min_i64(line_length, count - done));
    }
}

ALWAYS_INLINE vec normalized(const vec *v) { return (v[A] - v[B]) * v[C]; }
ALWAYS_INLINE vec affine(const vec *v) { return normalized(v) * v[D] + v[E]; }
#define NORMALIZED "(mul (sub a b) c)"
#define AFFINE "(add (mul " NORMALIZED " d) e)"

/* A name, how many letters, the formula, and the same as an expression in the letters `v`. */
/* clang-format off */
#define EACH_COMPOUND(X) \
    X(residual_norm_relu, 6, "(relu (add " AFFINE " f))", vec_relu(affine(v) + v[F])) \
    X(norm_relu, 5, "(relu " AFFINE ")", vec_relu(affine(v))) \
    X(norm, 5, AFFINE, affine(v)) \
    X(normalize, 3, NORMALIZED, normalized(v)) \
    X(norm_grad, 5, "(mul_zero (sub (sub a b) (mul_zero c d)) e)", \
      vec_mul_zero(v[A] - v[B] - vec_mul_zero(v[C], v[D]), v[E])) \
    X(tanh_grad, 3, "(mul_zero a (sub b (square c)))", vec_mul_zero(v[A], v[B] - v[C] * v[C])) \
    X(sigmoid_grad, 3, "(mul_zero a (mul (sub b c) c))", vec_mul_zero(v[A], (v[B] - v[C]) * v[C])) \
    X(negated_square_grad, 3, "(mul_zero (mul (neg a) b) c)", vec_mul_zero(-v[A] * v[B], v[C])) \
    X(softmax_grad, 3, "(mul_zero (sub a b) c)", vec_mul_zero(v[A] - v[B], v[C])) \
    X(two_grads, 3, "(mul_zero (mul_zero a b) c)", vec_mul_zero(vec_mul_zero(v[A], v[B]), v[C])) \
    X(add_grad, 3, "(add (mul_zero a b) c)", vec_mul_zero(v[A], v[B]) + v[C]) \
    X(residual_relu_grad, 3, "(gate a (add b c))", vec_gate(v[A], v[B] + v[C])) \
    X(add_products, 4, "(add (mul a b) (mul c d))", v[A] * v[B] + v[C] * v[D]) \
    X(mul_add, 3, "(add (mul a b) c)", v[A] * v[B] + v[C]) \
    X(mul_twice, 3, "(mul (mul a b) c)", v[A] * v[B] * v[C]) \
    X(add_twice, 3, "(add (add a b) c)", v[A] + v[B] + v[C]) \
    X(sub_twice, 3, "(sub (sub a b) c)", v[A] - v[B] - v[C]) \
    X(add_relu, 2, "(relu (add a b))", vec_relu(v[A] + v[B])) \
    X(squared_gap, 2, "(square (sub a b))", vec_square(v[A] - v[B])) \
    X(tanh_slope, 2, "(sub a (square b))", v[A] - v[B] * v[B]) \
    X(add, 2, "(add a b)", v[A] + v[B]) \
    X(sub, 2, "(sub a b)", v[A] - v[B]) \
    X(mul, 2, "(mul a b)", v[A] * v[B]) \
    X(div, 2, "(div a b)", v[A] / v[B]) \
    X(mul_zero, 2, "(mul_zero a b)", vec_mul_zero(v[A], v[B]))
/* clang-format on */

#define COMPOUND(name, letters, text, result)                                                      \
    ALWAYS_INLINE vec name##_lanes(const vec *v) { return result; }                                \
    static void name##_loop(void *out, const compound_arg *args, int64_t count, int64_t length) {  \
        map((formula){name##_lanes, letters}, out, args, count, length);                           \
    }
#define ROW(name, letters, text, result) {text, name##_loop},

EACH_COMPOUND(COMPOUND)

const compound_entry SYMBOL(compounds)[] = {EACH_COMPOUND(ROW){0}};
