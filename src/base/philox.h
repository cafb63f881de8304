/* Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC11). */
#ifndef COTAN_BASE_PHILOX_H
#define COTAN_BASE_PHILOX_H

#include <stdint.h>

/* Separate streams keep a key's children independent of the numbers drawn from it. */
enum { STREAM_DRAW, STREAM_SPLIT, STREAM_SHUFFLE };

/* The first 64 bits of the block whose 128-bit counter is `index`, then `stream`. Every number is
 * taken least significant word first. */
static inline uint64_t philox(uint64_t key, uint64_t index, uint64_t stream) {
    uint32_t k0 = (uint32_t)key, k1 = (uint32_t)(key >> 32);
    uint32_t c0 = (uint32_t)index, c1 = (uint32_t)(index >> 32);
    uint32_t c2 = (uint32_t)stream, c3 = (uint32_t)(stream >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        uint64_t low = (uint64_t)c0 * 0xd2511f53U, high = (uint64_t)c2 * 0xcd9e8d57U;
        c0 = (uint32_t)(high >> 32) ^ c1 ^ k0;
        c2 = (uint32_t)(low >> 32) ^ c3 ^ k1;
        c1 = (uint32_t)high;
        c3 = (uint32_t)low;
        k0 += 0x9e3779b9U;
        k1 += 0xbb67ae85U;
    }
    return (uint64_t)c1 << 32 | c0;
}

/* A number of 1 to 64 random bits. */
static inline uint64_t philox_draw(uint64_t key, uint64_t index, uint64_t bits) {
    return philox(key, index, STREAM_DRAW) >> (-bits & 63);
}

#endif
