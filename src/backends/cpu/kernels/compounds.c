/* Loops that do the work of several operators in one pass. That saves a store and a load for each
 * value in between, and lets a division or a root overlap with everything around it.
 *
 * A formula fixes which of its inputs are scalars, so each loop is compiled only once. */
#include "backends/cpu/kernels/variant.h"

/* The letters of formulas: arrays, scalars, and values that are stored on the way. */
enum { A, B, C, D, P, Q, R, S, T, U, V, W, X, Y, LETTERS };

/* Constant wherever it is used, so that the loops over it unroll and letters stay in registers. */
typedef struct formula {
    vec (*evaluate)(vec *letters);
    int arrays, scalars, stores;
} formula;

/* All loads come before any store, so that any result may take the place of any array. */
ALWAYS_INLINE void map_lanes(formula f, vec *v, real *out, real *const *data, size_t i, int lanes) {
    UNROLL
    for (int j = A; j < A + f.arrays; j++) v[j] = vec_load_lanes(data[j] + i, lanes);
    vec result = f.evaluate(v);
    UNROLL
    for (int j = X; j < X + f.stores; j++) vec_store_lanes(data[j] + i, v[j], lanes);
    vec_store_lanes(out + i, result, lanes);
}

/* The arguments are read ahead, since the compiler must assume that any store could change them. */
ALWAYS_INLINE void map(formula f, real *out, void *const *args, size_t count) {
    real *data[LETTERS];
    vec v[LETTERS];
    UNROLL
    for (int j = A; j < A + f.arrays; j++) data[j] = *args++;
    UNROLL
    for (int j = P; j < P + f.scalars; j++) v[j] = vec_splat(*(const real *)*args++);
    UNROLL
    for (int j = X; j < X + f.stores; j++) data[j] = *args++;

    int rest = (int)(count % LANES);
    size_t end = count - (size_t)rest;
#pragma GCC unroll 2
    for (size_t i = 0; i < end; i += LANES) map_lanes(f, v, out, data, i, LANES);
    if (rest) map_lanes(f, v, out, data, end, rest);
}

/* Defines the compound_loop `name`. `result` is an expression in the letters `v`. */
#define COMPOUND(name, arrays, scalars, stores, result)                                            \
    ALWAYS_INLINE vec name##_lanes(vec *v) { return result; }                                      \
    static void name##_loop(void *out, void *const *args, size_t count) {                          \
        map((formula){name##_lanes, arrays, scalars, stores}, out, args, count);                   \
    }

/* Moving averages of a gradient and of its square, and a step by one over the root of the other. */
ALWAYS_INLINE vec adam_change(vec *v) {
    v[X] = v[A] * v[P] + v[B] * v[Q];
    v[Y] = v[C] * v[R] + v[B] * v[B] * v[S];
    return v[X] / (vec_sqrt(v[Y]) * v[T] + v[U]) * v[V];
}

COMPOUND(adamw, 4, 8, 2, v[D] * v[W] + adam_change(v))
COMPOUND(adam, 4, 7, 2, v[D] + adam_change(v))
COMPOUND(blend, 2, 2, 0, v[A] * v[P] + v[B] * v[Q])
COMPOUND(add_products, 4, 0, 0, v[A] * v[B] + v[C] * v[D])
COMPOUND(mul_add, 3, 0, 0, v[A] * v[B] + v[C])
COMPOUND(mul_shift, 2, 1, 0, v[A] * v[B] + v[P])
COMPOUND(scale_add, 2, 1, 0, v[A] * v[P] + v[B])
COMPOUND(scale_shift, 1, 2, 0, v[A] * v[P] + v[Q])
COMPOUND(tanh_grad, 2, 1, 0, vec_mul_zero(v[A], v[P] - v[B] * v[B]))
COMPOUND(tanh_slope, 1, 1, 0, v[P] - v[A] * v[A])
COMPOUND(sigmoid_grad, 2, 1, 0, vec_mul_zero(v[A], (v[P] - v[B]) * v[B]))

#define MEAN "(store x (add (mul a p) (mul b q)))"
#define MEAN_SQUARE "(store y (add (mul c r) (mul (square b) s)))"
#define ADAM_CHANGE "(mul (div " MEAN " (add (mul (sqrt " MEAN_SQUARE ") t) u)) v)"

const compound_entry SYMBOL(compounds)[] = {
    {"(add (mul d w) " ADAM_CHANGE ")", adamw_loop},
    {"(add d " ADAM_CHANGE ")", adam_loop},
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
