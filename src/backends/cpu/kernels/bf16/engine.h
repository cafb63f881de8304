/* What differs between the bf16 product on vectors and the one on tiles. */
#ifndef COTAN_BACKENDS_CPU_BF16_ENGINE_H
#define COTAN_BACKENDS_CPU_BF16_ENGINE_H

#include "backends/cpu/kernels/bf16/strips.h"
#include "backends/cpu/kernels/kernels.h"

typedef struct cell {
    _Alignas(CACHE_LINE) real sums[SIDE][SIDE];
} cell;

typedef struct engine {
    const char *name;
    double rate; /* Multiply-adds a cycle, roughly. */
    /* Unless NULL, a thread calls these before and after its products. */
    void (*open)(void), (*close)(void);
    /* The product of a left strip and a right one. */
    void (*multiply)(cell *out, const real *left, const real *right, int64_t steps);
} engine;

bool SYMBOL(prepare_bf16)(const engine *e, const matmul_problem *problem, int threads, arena *a,
                          kernel *out);

matmul_maker SYMBOL(prepare_bf16_vectors), SYMBOL(prepare_bf16_tiles);

#endif
