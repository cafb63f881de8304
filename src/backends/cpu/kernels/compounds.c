/* Loops that do the work of several operators in one pass. That saves a store and a load for each
 * value in between.
 *
 * A formula fixes which of its inputs are scalars, so each loop is compiled only once. */
#include "backends/cpu/kernels/variant.h"

/* The letters of formulas: arrays and scalars. */
enum { A, B, C, D, P, Q, LETTERS };

/* Constant wherever it is used, so that the loops over it unroll and letters stay in registers. */
typedef struct formula {
    vec (*evaluate)(const vec *letters);
    int arrays, scalars;
} formula;

ALWAYS_INLINE void map_lanes(formula f, vec *v, real *out, real *const *data, size_t i, int lanes) {
    UNROLL
    for (int j = A; j < A + f.arrays; j++) v[j] = vec_load_lanes(data[j] + i, lanes);
    vec_store_lanes(out + i, f.evaluate(v), lanes);
}

/* The arguments are read ahead, since the compiler must assume that any store could change them. */
ALWAYS_INLINE void map(formula f, real *out, void *const *args, size_t count) {
    real *data[LETTERS];
    vec v[LETTERS];
    UNROLL
    for (int j = A; j < A + f.arrays; j++) data[j] = *args++;
    UNROLL
    for (int j = P; j < P + f.scalars; j++) v[j] = vec_splat(*(const real *)*args++);

    int rest = (int)(count % LANES);
    size_t end = count - (size_t)rest;
#pragma GCC unroll 2
    for (size_t i = 0; i < end; i += LANES) map_lanes(f, v, out, data, i, LANES);
    if (rest) map_lanes(f, v, out, data, end, rest);
}

/* Defines the compound_loop `name`. `result` is an expression in the letters `v`. */
#define COMPOUND(name, arrays, scalars, result)                                                    \
    ALWAYS_INLINE vec name##_lanes(const vec *v) { return result; }                                \
    static void name##_loop(void *out, void *const *args, size_t count) {                          \
        map((formula){name##_lanes, arrays, scalars}, out, args, count);                           \
    }

COMPOUND(blend, 2, 2, v[A] * v[P] + v[B] * v[Q])
COMPOUND(add_products, 4, 0, v[A] * v[B] + v[C] * v[D])
COMPOUND(mul_add, 3, 0, v[A] * v[B] + v[C])
COMPOUND(mul_shift, 2, 1, v[A] * v[B] + v[P])
COMPOUND(scale_add, 2, 1, v[A] * v[P] + v[B])
COMPOUND(scale_shift, 1, 2, v[A] * v[P] + v[Q])
COMPOUND(tanh_grad, 2, 1, vec_mul_zero(v[A], v[P] - v[B] * v[B]))
COMPOUND(tanh_slope, 1, 1, v[P] - v[A] * v[A])
COMPOUND(sigmoid_grad, 2, 1, vec_mul_zero(v[A], (v[P] - v[B]) * v[B]))

const compound_entry SYMBOL(compounds)[] = {
    {"(add (mul a p) (mul b q))", blend_loop},
    {"(add (mul a b) (mul c d))", add_products_loop},
    {"(add (mul a b) c)", mul_add_loop},
    {"(add (mul a b) p)", mul_shift_loop},
    {"(add (mul a p) b)", scale_add_loop},
    {"(add (mul a p) q)", scale_shift_loop},
    {"(mul_zero a (sub p (square b)))", tanh_grad_loop},
    {"(sub p (square a))", tanh_slope_loop},
    {"(mul_zero a (mul (sub p b) b))", sigmoid_grad_loop},
    {0},
};
