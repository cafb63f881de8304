/* x86's instructions for bf16, or for the level `wide` a model of them.
 *
 * They work on pairs: two bf16 numbers in the bits of one f32, the first in the low half. All round
 * to nearest with ties to even, and take and give subnormal numbers as 0, whatever the
 * floating-point mode. Pairs are no numbers, so nothing else may do arithmetic on them.
 *
 *   pairs_in_order(a, b)       a[0] and a[1], a[2] and a[3] and so on, and then those of b
 *   pairs_by_lane(a, b)        a[0] and b[0], a[1] and b[1] and so on
 *   pairs_dot(sums, a, b)      adds to each lane the two products of the pair *a with b's pair
 *
 * AMX has 8 tile registers in each thread, which these macros name by a literal number. Here each
 * holds a square of LANES vectors.
 *
 *   tiles_configure(config)    must come before any of the others
 *   tiles_release()            after which the system no longer has to save them
 *   TILE_ZERO(t)
 *   TILE_LOAD(t, p)            from vectors that follow each other
 *   TILE_STREAM(t, p)          a load that is the first to leave L1
 *   TILE_STORE(t, p, pitch)    to vectors that are `pitch` elements apart
 *   TILE_DOT(c, a, b)          c[i][j] += the products of the pairs a[i][k] and b[k][j] */
#ifndef COTAN_BACKENDS_CPU_BF16_INSTRUCTIONS_H
#define COTAN_BACKENDS_CPU_BF16_INSTRUCTIONS_H

#include "backends/cpu/kernels/simd.h"

enum { SQUARE = LANES * LANES, TILE_REGISTERS = 8 };

/* As ldtilecfg reads it. What is not in use must be 0. */
typedef struct tile_config {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_config;

#ifdef LEVEL_WIDE
#include "backends/cpu/kernels/bf16/model.h"
#else
#include "backends/cpu/kernels/bf16/x86.h"
#endif

#endif
