/* The tuned kernels. Each is written once over simd.h, and compiled for every CPU level and float
 * type. They know nothing of the IR. */
#ifndef COTAN_BACKENDS_CPU_KERNELS_H
#define COTAN_BACKENDS_CPU_KERNELS_H

#include "base/arena.h"
#include "device/kernel.h"
#include "device/problem.h"

enum { LOOP_MAX_INPUTS = 3 };

/* out[i] = f(in[0][i], ...) for i < count, touching nothing past `count`. Where bit j of `uniform`
 * is set, in[j] is one element that stands for all. `out` may be an input of the same element size
 * that is not uniform. */
typedef void (*vector_loop)(void *out, const void *const *in, unsigned uniform, size_t count);

/* The loop of an elementwise operator, by the types of its last input and of its result. Two are
 * not operators: "copy", and "mul_add", which is a * b + c with both roundings. */
typedef struct loop_entry {
    const char *op;
    ct_dtype in, out;
    vector_loop run;
} loop_entry;

/* Folds a dense block [rows, columns] into running totals, one a row or one a column. */
typedef void (*reduce_loop)(double *totals, const void *block, size_t rows, size_t columns);

typedef struct reduce_entry {
    const char *op; /* "sum", "max" or "min" */
    reduce_loop each_row, each_column;
} reduce_entry;

/* One level's kernels for one float type. The tables end with a NULL `op`.
 *
 * The functions choose a method, a blocking and a split over at most `threads` threads, and put the
 * parameters in the arena. They return false only when that fails. Every size in a problem is at
 * least 1. The output never overlaps an input, and all of it is written. */
typedef struct float_kernels {
    const loop_entry *loops;
    const reduce_entry *reductions;
    bool (*matmul)(const matmul_problem *p, int threads, arena *a, kernel *out);
    bool (*conv)(const conv_problem *p, int threads, arena *a, kernel *out);
    bool (*pool)(const pool_problem *p, int threads, arena *a, kernel *out);
} float_kernels;

typedef struct cpu_level {
    const char *name;
    bool (*supported)(void);
    const float_kernels *f32, *f64;
} cpu_level;

/* The levels in this build, best first. The last is "generic", which runs anywhere. */
extern const cpu_level cpu_levels[];
extern const int cpu_level_count;

#endif
