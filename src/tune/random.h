/* SplitMix64. It needs no context, so the thread that fills batches can use it too. */
#ifndef COTAN_TUNE_RANDOM_H
#define COTAN_TUNE_RANDOM_H

#include <stdint.h>

#define SPLITMIX_STEP UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t next_bits(uint64_t *state) {
    uint64_t x = *state += SPLITMIX_STEP;
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* The seed's draw number `part`. */
static inline uint64_t mix_seed(uint64_t seed, uint64_t part) {
    seed += part * SPLITMIX_STEP;
    return next_bits(&seed);
}

#endif
