/* The portable part of instructions.h, for tests. It does what Intel's manual says, and traps where
 * a tile is used that the thread has not configured. */
#ifndef COTAN_BACKENDS_CPU_BF16_MODEL_H
#define COTAN_BACKENDS_CPU_BF16_MODEL_H

#include "base/half.h"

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

typedef uint32_t words __attribute__((vector_size(VEC_BYTES)));
typedef double doubles __attribute__((vector_size(2 * VEC_BYTES)));

/* Without a comparison, which GCC would do lane by lane. */
ALWAYS_INLINE vec flushed(vec x) {
    mask has_exponent = -((mask)x & FLOAT_INFINITY) >> 31;
    return vec_keep(has_exponent | ~FLOAT_MAGNITUDE, x);
}

#define AS_DOUBLES(x) __builtin_convertvector(flushed((vec)(x)), doubles)

/* Doubles are wide enough for this to round as a fused multiply-add does. */
ALWAYS_INLINE vec add_product(vec sums, const real *a, vec b, int half) {
    int shift = half * BF16_FEWER_DIGITS;
    words left = (float_bits(*a) + (words){0}) >> shift << BF16_FEWER_DIGITS;
    words right = (words)b >> shift << BF16_FEWER_DIGITS;
    doubles exact = AS_DOUBLES(sums) + AS_DOUBLES(left) * AS_DOUBLES(right);
    return flushed(__builtin_convertvector(exact, vec));
}

static inline vec pairs_dot(vec sums, const real *a, vec b) {
    return add_product(add_product(sums, a, b, 1), a, b, 0);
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
    for (int row = 0; row < LANES; row++, c += LANES, a += LANES) {
        vec first = vec_zero(), second = vec_zero();
        for (int64_t k = 0; k < LANES; k++) {
            first = add_product(first, a + k, vec_load(b + k * LANES), 0);
            second = add_product(second, a + k, vec_load(b + k * LANES), 1);
        }
        vec_store(c, flushed(flushed(vec_load(c)) + flushed(first + second)));
    }
}

static inline void tile_store(real *to, int64_t pitch, const real *tile) {
    for (int64_t i = 0; i < LANES; i++) vec_store(to + i * pitch, vec_load(tile + i * LANES));
}

#define TILE_ZERO(t) memset(tile_data(t), 0, SQUARE * sizeof(real))
#define TILE_LOAD(t, p) memcpy(tile_data(t), p, SQUARE * sizeof(real))
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(t, p, pitch) tile_store(p, pitch, tile_data(t))
#define TILE_DOT(c, a, b) tile_dot(tile_data(c), tile_data(a), tile_data(b))

#endif
