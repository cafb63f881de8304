/* Measures the processor's float32 limit: a loop of bare multiply-adds on every thread, in the
 * widest vectors that it has. Prints one line of JSON. */
#include "clock.h"

#include <stdio.h>

enum { ROUNDS = 1 << 22, TRIALS = 100 };

/* Runs the loop, and returns how many floating-point operations that was. */
typedef double (*burner)(void);

/* `chains` independent sums hide the instruction's latency, and must fit in the registers. The
 * volatile keeps the compiler from working any of them out. */
#define BURNER(name, attributes, vector, chains, splat, fma)                                       \
    attributes static double name(void) {                                                          \
        volatile float opaque = 0.5F;                                                              \
        vector factor = splat(opaque), sums[chains];                                               \
        for (int c = 0; c < (chains); c++) sums[c] = splat(opaque);                                \
        for (int round = 0; round < ROUNDS; round++) {                                             \
            UNROLL                                                                                 \
            for (int c = 0; c < (chains); c++) sums[c] = fma(factor, factor, sums[c]);             \
        }                                                                                          \
        for (int c = 0; c < (chains); c++) opaque = sums[c][0];                                    \
        return 2.0 * ROUNDS * (chains) * sizeof(vector) / sizeof(float);                           \
    }
#define UNROLL _Pragma("GCC unroll 24")

#if defined(__x86_64__)

#include <immintrin.h>

#define TARGET(features) __attribute__((target(features)))

BURNER(burn_avx512, TARGET("avx512f"), __m512, 24, _mm512_set1_ps, _mm512_fmadd_ps)
BURNER(burn_fma, TARGET("fma"), __m256, 12, _mm256_set1_ps, _mm256_fmadd_ps)

static burner widest(void) {
    if (__builtin_cpu_supports("avx512f")) return burn_avx512;
    return __builtin_cpu_supports("fma") ? burn_fma : NULL;
}

#elif defined(__aarch64__)

#include <arm_neon.h>

#define NEON_FMA(a, b, c) vfmaq_f32(c, a, b)

BURNER(burn_neon, , float32x4_t, 24, vdupq_n_f32, NEON_FMA)

static burner widest(void) { return burn_neon; }

#else

static burner widest(void) { return NULL; }

#endif

static double trial(burner burn) {
    double start = now(), operations = 0;
#ifdef _OPENMP
#pragma omp parallel reduction(+ : operations)
#endif
    operations += burn();
    return operations / (now() - start);
}

/* A processor with no such instruction reports 0. */
int main(void) {
    burner burn = widest();
    double best = 0;
    for (int i = 0; burn && i < TRIALS; i++) {
        double rate = trial(burn);
        if (rate > best) best = rate;
    }
    printf("{\"gflops\": %.1f}\n", best / 1e9);
    return 0;
}
