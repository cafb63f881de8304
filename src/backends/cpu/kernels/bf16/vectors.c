/* The bf16 product on AVX-512's registers. */
#include "backends/cpu/kernels/bf16/engine.h"

/* That makes 16 sums, which hide a latency of 8 cycles at two instructions a cycle. */
enum { ROWS = 8 };

/* `left` is at the first of the rows, in the first step. */
static void multiply_rows(real (*out)[SIDE], const real *left, const real *right, int64_t steps) {
    vec sums[ROWS][2];
    UNROLL
    for (int i = 0; i < ROWS; i++) sums[i][0] = sums[i][1] = vec_zero();
    for (; steps > 0; steps--, left += STEP_SIZE, right += STEP_SIZE) {
#pragma GCC unroll 2
        for (int64_t pair = 0; pair < LANES; pair++) {
            vec first = vec_load(right + pair * LANES);
            vec second = vec_load(right + SQUARE + pair * LANES);
            UNROLL
            for (int64_t i = 0; i < ROWS; i++) {
                sums[i][0] = pairs_dot(sums[i][0], left + i * LANES + pair, first);
                sums[i][1] = pairs_dot(sums[i][1], left + i * LANES + pair, second);
            }
        }
    }
    UNROLL
    for (int64_t i = 0; i < ROWS; i++) {
        vec_store(out[i], sums[i][0]);
        vec_store(out[i] + LANES, sums[i][1]);
    }
}

static void multiply(cell *out, const real *left, const real *right, int64_t steps) {
    for (int64_t row = 0; row < SIDE; row += ROWS)
        multiply_rows(out->sums + row, left + row * LANES, right, steps);
}

bool SYMBOL(prepare_bf16_vectors)(const matmul_problem *p, int threads, arena *a, kernel *out) {
    static const engine vectors = {.name = "bf16_matmul", .rate = SIDE, .multiply = multiply};
    return SYMBOL(prepare_bf16)(&vectors, p, threads, a, out);
}
