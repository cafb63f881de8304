/* The portable part of instructions.h, for tests. It does what Intel's manual says, and traps where
 * a tile is used that the thread has not configured. */
#ifndef COTAN_BACKENDS_CPU_BF16_MODEL_H
#define COTAN_BACKENDS_CPU_BF16_MODEL_H

#include "base/half.h"

#include <float.h>

static inline int32_t pair_of(float first, float second) {
    return (int32_t)(float_bits(bf16_operand(first)) >> 16 | float_bits(bf16_operand(second)));
}

static inline vec pairs_in_order(vec a, vec b) {
    mask pairs = {0};
    for (int i = 0; i < LANES; i += 2) {
        pairs[i / 2] = pair_of(a[i], a[i + 1]);
        pairs[(LANES + i) / 2] = pair_of(b[i], b[i + 1]);
    }
    return (vec)pairs;
}

static inline vec pairs_by_lane(vec a, vec b) {
    mask pairs = {0};
    for (int i = 0; i < LANES; i++) pairs[i] = pair_of(a[i], b[i]);
    return (vec)pairs;
}

static inline float flushed(float x) { return fabsf(x) < FLT_MIN ? copysignf(0, x) : x; }

static inline double half_of(float pair, int half) {
    return flushed(bf16_to_float((uint16_t)(float_bits(pair) >> 16 * half)));
}

/* Doubles are wide enough for this to round as a fused multiply-add does. */
static inline float add_product(float sum, float a, float b, int half) {
    return flushed((float)(flushed(sum) + half_of(a, half) * half_of(b, half)));
}

static inline vec pairs_dot(vec sums, const real *a, vec b) {
    for (int i = 0; i < LANES; i++)
        sums[i] = add_product(add_product(sums[i], *a, b[i], 1), *a, b[i], 0);
    return sums;
}

typedef struct tile_state {
    tile_config config;
    real data[TILE_REGISTERS][SQUARE];
} tile_state;

static inline tile_state *own_tiles(void) {
    static _Thread_local tile_state state;
    return &state;
}

static inline void tiles_configure(const tile_config *config) {
    *own_tiles() = (tile_state){.config = *config};
}

static inline void tiles_release(void) { tiles_configure(&(tile_config){0}); }

static inline real *tile_data(int t) {
    const tile_config *c = &own_tiles()->config;
    if (c->palette != 1 || c->rows[t] != LANES || c->row_bytes[t] != VEC_BYTES) __builtin_trap();
    return own_tiles()->data[t];
}

/* The first and the second halves have sums of their own. */
static inline void tile_dot(real *c, const real *a, const real *b) {
    for (int at = 0; at < SQUARE; at++) {
        int j = at % LANES;
        float sums[2] = {0};
        for (int k = 0; k < LANES; k++)
            for (int half = 0; half < 2; half++)
                sums[half] = add_product(sums[half], a[at - j + k], b[k * LANES + j], half);
        c[at] = flushed(flushed(c[at]) + flushed(sums[0] + sums[1]));
    }
}

#define TILE_ZERO(t) memset(tile_data(t), 0, SQUARE * sizeof(real))
#define TILE_LOAD(t, p) memcpy(tile_data(t), p, SQUARE * sizeof(real))
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(t, p) memcpy(p, tile_data(t), SQUARE * sizeof(real))
#define TILE_DOT(c, a, b) tile_dot(tile_data(c), tile_data(a), tile_data(b))

#endif
