/* The activations and their slopes in the type `exact`, which the including file defines. Sizes
 * stop at 10,000, where all tails have vanished, so that an infinite x gives the limit. */
#ifndef COTAN_TESTS_KERNELS_ACTIVATIONS_H
#define COTAN_TESTS_KERNELS_ACTIVATIONS_H

#include <math.h>

#define EXACT(f) _Generic((exact)0, double : (f), default : f##l)

static const exact root_two = (exact)1.414213562373095048802L;
static const exact root_two_pi = (exact)2.506628274631000502416L;
static const exact cubic = (exact)0.044715L;

static inline exact not_below(exact x) { return x < -10000 ? -10000 : x; }
static inline exact within(exact x) { return -not_below(-not_below(x)); }

static inline exact sigmoid(exact x) { return 1 / (1 + EXACT(exp)(-x)); }
static inline exact softplus(exact x) { return x > 100 ? x : EXACT(log1p)(EXACT(exp)(x)); }
static inline exact normal(exact x) { return EXACT(erfc)(-x / root_two) / 2; }
static inline exact logit(exact x) { return 4 / root_two_pi * (x + cubic * x * x * x); }

static inline exact silu(exact x) { return not_below(x) * sigmoid(x); }
static inline exact gelu(exact x) { return not_below(x) * normal(x); }
static inline exact gelu_tanh(exact x) { return not_below(x) * sigmoid(logit(x)); }

static inline exact silu_slope(exact x) { return sigmoid(x) * (1 + within(x) * sigmoid(-x)); }

static inline exact hard_swish(exact x) { return x <= -3 ? 0 : x >= 3 ? x : x * (x + 3) / 6; }
static inline exact hard_swish_slope(exact x) { return x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5; }

static inline exact gelu_slope(exact x) {
    return normal(x) + within(x) * EXACT(exp)(-x * x / 2) / root_two_pi;
}

static inline exact gelu_tanh_slope(exact x) {
    exact near = within(x), rate = 4 / root_two_pi * (1 + 3 * cubic * near * near);
    return sigmoid(logit(x)) * (1 + near * rate * sigmoid(-logit(x)));
}

#endif
