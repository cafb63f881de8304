/* A step of ct_adamw on 16 M parameters, beside the least time in which a plain loop moves as much
 * memory: it reads four arrays, and writes three of them back. */
#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): madvise is not in POSIX. */

#include "clock.h"
#include "probes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { COUNT = 1 << 24, ARRAYS = 4, HUGE_PAGE = 2 << 20, BLOCK = 1 << 16, LINE = 16 };

/* How many elements ahead to prefetch. The best depends on the processor, so all are tried. */
static const int distances[] = {0, 4 * LINE, 8 * LINE, 16 * LINE, 32 * LINE};

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
sweep_block(const float *restrict g, float *restrict p, float *restrict m, float *restrict v,
            int ahead) {
    for (int left = BLOCK; left; left -= LINE, g += LINE, p += LINE, m += LINE, v += LINE) {
        if (ahead) {
            __builtin_prefetch(g + ahead);
            __builtin_prefetch(p + ahead);
            __builtin_prefetch(m + ahead);
            __builtin_prefetch(v + ahead);
        }
        for (int i = 0; i < LINE; i++) p[i] += g[i], m[i] += g[i], v[i] += g[i];
    }
}

static double sweep_seconds(float *const arrays[ARRAYS], int ahead) {
    double start = now();
#ifdef _OPENMP
#pragma omp parallel for schedule(static)
#endif
    for (int i = 0; i < COUNT; i += BLOCK)
        sweep_block(arrays[0] + i, arrays[1] + i, arrays[2] + i, arrays[3] + i, ahead);
    return now() - start;
}

/* On huge pages, as Cotan's tensors are. There is room after it to prefetch from. */
static float *new_array(void) {
    size_t bytes = COUNT * sizeof(float) + HUGE_PAGE;
    float *array = aligned_alloc(HUGE_PAGE, bytes);
#ifdef MADV_HUGEPAGE
    if (array) madvise(array, bytes, MADV_HUGEPAGE);
#endif
    for (int i = 0; array && i < COUNT; i++) array[i] = 1;
    return array;
}

static void step(const ct_value *in) { ct_call1(in[0], in[1]); }

/* The two take turns, so that they meet the same load on the machine. */
static void compare(ct_context *ct, float *const arrays[ARRAYS], double seconds) {
    ct_tensor values = ct_random_uniform(ct_key(ct, 0), CT_F32, CT_DIMS(COUNT));
    ct_value pair = ct_pair(ct_variable_new("parameter", values), values);
    ct_value in[] = {ct_adamw(ct, NULL), ct_tuple(ct, &pair, 1)};
    step(in);
    double fused = INFINITY, plain = INFINITY;
    for (double start = now(); now() - start < seconds && !ct_failed(ct);) {
        double round = now();
        for (size_t i = 0; i < sizeof distances / sizeof *distances; i++)
            plain = fmin(plain, sweep_seconds(arrays, distances[i]));
        fused = fmin(fused, best_seconds(ct, step, in, now() - round));
    }
    printf("\"step, ms\": %g, \"its memory traffic alone, ms\": %g", 1e3 * fused, 1e3 * plain);
}

void probe_adamw(ct_context *ct, double seconds) {
    float *arrays[ARRAYS];
    for (int i = 0; i < ARRAYS; i++)
        if (!(arrays[i] = new_array())) ct_fail(ct, CT_ERROR_MEMORY, "adamw: out of memory");
    if (!ct_failed(ct)) compare(ct, arrays, seconds);
    for (int i = 0; i < ARRAYS; i++) free(arrays[i]);
}
