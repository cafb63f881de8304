/* The 16-bit floats, as bit patterns. Narrowing rounds to nearest, ties to even, and a NaN stays a
 * NaN. There are no branches, so that a loop over any of these becomes vector code. */
#ifndef COTAN_BASE_HALF_H
#define COTAN_BASE_HALF_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* A compiler would move the float arithmetic behind a `?:` into a branch, and then not vectorise.
 */
static inline uint32_t pick_bits(bool condition, uint32_t yes, uint32_t no) {
    uint32_t all = 0U - condition;
    return (yes & all) | (no & ~all);
}

enum {
    FLOAT_MAGNITUDE = 0x7fffffff,
    FLOAT_INFINITY = 0x7f800000,
    F16_FEWER_DIGITS = 13,
    /* The difference of the two exponents' biases, in a float's exponent field. */
    F16_REBIAS = (127 - 15) << 23,
    F16_SMALLEST_NORMAL = 0x0400,
    F16_INFINITY = 0x7c00,
    F16_NAN = 0x7e00,
    BF16_FEWER_DIGITS = 16,
    BF16_QUIET = 0x0040
};

/* bits / 2^shift, to nearest with ties to even. */
static inline uint32_t shift_rounding(uint32_t bits, int shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << BF16_FEWER_DIGITS);
}

static inline uint16_t float_to_bf16(float x) {
    uint32_t bits = float_bits(x);
    return (uint16_t)pick_bits((bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY,
                               bits >> BF16_FEWER_DIGITS | BF16_QUIET,
                               shift_rounding(bits, BF16_FEWER_DIGITS));
}

/* An operand as processors' bf16 products take it. They read a subnormal number as 0. */
static inline float bf16_operand(float x) {
    uint32_t bits = float_bits(x);
    bits = pick_bits(bits & FLOAT_INFINITY, bits, bits & ~(uint32_t)FLOAT_MAGNITUDE);
    return bf16_to_float(float_to_bf16(float_from_bits(bits)));
}

static inline float f16_to_float(uint16_t half) {
    int32_t magnitude = half & 0x7fff;
    uint32_t normal = ((uint32_t)magnitude << F16_FEWER_DIGITS) + F16_REBIAS;
    uint32_t subnormal = float_bits((float)magnitude * 0x1p-24F);
    uint32_t bits = pick_bits(magnitude < F16_SMALLEST_NORMAL, subnormal, normal);
    return float_from_bits(bits | pick_bits(magnitude >= F16_INFINITY, FLOAT_INFINITY, 0) |
                           (uint32_t)(half & 0x8000) << 16);
}

static inline uint16_t float_to_f16(float x) {
    uint32_t magnitude = float_bits(x) & FLOAT_MAGNITUDE;
    uint32_t normal = shift_rounding(magnitude - F16_REBIAS, F16_FEWER_DIGITS);
    /* The floats after 0.5 are as far apart as f16's subnormals, so the sum does the rounding. */
    uint32_t subnormal = float_bits(float_from_bits(magnitude) + 0.5F) - float_bits(0.5F);
    uint32_t bits = pick_bits(magnitude < float_bits(0x1p-14F), subnormal, normal);
    bits = pick_bits(magnitude >= float_bits(0x1p16F), F16_INFINITY, bits);
    bits = pick_bits(magnitude > FLOAT_INFINITY, F16_NAN, bits);
    return (uint16_t)(bits | (float_bits(x) >> 16 & 0x8000));
}

#endif
