/* The bf16 product on AMX. Tiles 0 to 3 hold a cell, 4 and 5 a step of the left strip, and 6 and 7
 * one of the right strip. */
#include "backends/cpu/kernels/bf16/engine.h"

/* The host may use a thread's tiles in its own way between our kernels, so each task sets them up
 * afresh. Edges are padded, so one shape serves all. */
static void configure(void) {
    tile_config config = {.palette = 1};
    for (int t = 0; t < TILE_REGISTERS; t++) {
        config.rows[t] = LANES;
        config.row_bytes[t] = VEC_BYTES;
    }
    tiles_configure(&config);
}

static void release(void) { tiles_release(); }

/* L2 can feed only one operand at this rate, so the right strips stream past a left one in L1.
 * Tiles are not renamed, and each load comes as long as it can after its tile's last use. */
static void multiply(cell *out, const real *left, const real *right, int64_t steps) {
    TILE_ZERO(0);
    TILE_ZERO(1);
    TILE_ZERO(2);
    TILE_ZERO(3);
    for (; steps > 0; steps--, left += STEP_SIZE, right += STEP_SIZE) {
        TILE_STREAM(6, right);
        TILE_LOAD(4, left);
        TILE_DOT(0, 4, 6);
        TILE_LOAD(5, left + SQUARE);
        TILE_DOT(2, 5, 6);
        TILE_STREAM(7, right + SQUARE);
        TILE_DOT(1, 4, 7);
        TILE_DOT(3, 5, 7);
    }
    TILE_STORE(0, &out->sums[0][0], SIDE);
    TILE_STORE(2, &out->sums[LANES][0], SIDE);
    TILE_STORE(1, &out->sums[0][LANES], SIDE);
    TILE_STORE(3, &out->sums[LANES][LANES], SIDE);
}

bool SYMBOL(prepare_bf16_tiles)(const matmul_problem *p, int threads, arena *a, kernel *out) {
    static const engine tiles = {"amx_matmul", 2 * SQUARE, configure, release, multiply};
    return SYMBOL(prepare_bf16)(&tiles, p, threads, a, out);
}
