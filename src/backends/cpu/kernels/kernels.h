/* The tuned kernels. Each is written once over simd.h, and compiled for every CPU level and float
 * type. They know nothing of the IR. */
#ifndef COTAN_BACKENDS_CPU_KERNELS_H
#define COTAN_BACKENDS_CPU_KERNELS_H

#include "base/arena.h"
#include "device/adam.h"
#include "device/attention.h"
#include "device/kernel.h"
#include "device/problem.h"
#include "device/rows.h"

enum { LOOP_MAX_INPUTS = 3 };

/* out[i] = f(in[0][i], ...) for i < count, touching nothing past `count`. Where bit j of `uniform`
 * is set, in[j] is one element that stands for all. `out` may be an input of the same element size
 * that is not uniform. */
typedef void (*vector_loop)(void *out, const void *const *in, unsigned uniform, size_t count);

/* The loop of an elementwise operator, by the types of its last input and of its result. One is
 * not an operator: "copy". */
typedef struct loop_entry {
    const char *op;
    ct_dtype in, out;
    vector_loop run;
} loop_entry;

enum { COMPOUND_MAX_ARGS = 6 };

typedef struct compound_arg {
    const void *data;
    int64_t pitch; /* From one line to the next, in elements. */
    bool uniform;  /* One element stands for each line. */
} compound_arg;

/* Operators on one float type, rounded exactly as they are one by one. `out` gets `count` elements,
 * in lines of which the last may be short. It may be an argument that is laid out as it is. */
typedef void (*compound_loop)(void *out, const compound_arg *args, int64_t count,
                              int64_t line_length);

/* In a formula such as "(add (mul a b) c)", the letters from a on are the arguments. In the table,
 * a formula comes before any other that matches a part of it. */
typedef struct compound_entry {
    const char *formula;
    compound_loop run;
} compound_entry;

/* Folds a dense block [rows, columns] into running totals, one a row or one a column. */
typedef void (*reduce_loop)(double *totals, const void *block, size_t rows, size_t columns);

typedef struct reduce_entry {
    const char *op; /* "sum", "max" or "min" */
    reduce_loop each_row, each_column;
} reduce_entry;

/* Writes one row: the sum of the terms at positions `from` to `to` - 1. */
typedef void row_summer(void *out, const row_terms *t, int64_t from, int64_t to);

/* One level's kernels for one float type. The tables end with a row of zeros.
 *
 * The functions choose a method, a blocking and a split over at most `threads` threads, and put the
 * parameters in the arena. They return false only when that fails. Every size in a problem is at
 * least 1. An output overlaps an input only as may_overwrite allows, and all of it is written. */
typedef struct float_kernels {
    const loop_entry *loops, *mixed_loops; /* From reals to reals, and all others. */
    const compound_entry *compounds;
    const reduce_entry *reductions;
    row_summer *sum_rows;
    bool (*matmul)(const matmul_problem *p, int threads, arena *a, kernel *out);
    /* For a right operand that many products share: the kernel that packs it, and the number of
     * elements that it writes. Only batch, n, k and transpose_b count, so the products may differ
     * in all else. The copy is best aligned to a cache line. */
    bool (*pack_right)(const matmul_problem *p, int threads, arena *a, kernel *out);
    int64_t (*packed_right_size)(const matmul_problem *p);
    bool (*conv)(const conv_problem *p, int threads, arena *a, kernel *out);
    bool (*pool)(const pool_problem *p, int threads, arena *a, kernel *out);
    bool (*attention)(const attention_problem *p, int threads, arena *a, kernel *out);
    bool (*adam)(const adam_problem *p, int threads, arena *a, kernel *out);
} float_kernels;

typedef bool matmul_maker(const matmul_problem *p, int threads, arena *a, kernel *out);

typedef struct cpu_level {
    const char *name;
    bool (*supported)(void);
    const float_kernels *f32, *f64;
    /* As f32->matmul, on operands rounded to bf16. NULL where there are no instructions for it. */
    matmul_maker *bf16_matmul;
} cpu_level;

/* The levels in this build, best first. The last is "generic", which runs anywhere. */
extern const cpu_level cpu_levels[];
extern const int cpu_level_count;

#endif
