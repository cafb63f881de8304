/* A step of ct_adamw on 16 M parameters, beside the least time in which a plain loop moves as much
 * memory: it reads four arrays, and writes three of them back. */
#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): madvise is not in POSIX. */

#include "clock.h"
#include "probes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { COUNT = 1 << 24, ARRAYS = 4, HUGE_PAGE = 2 << 20, PAGE = 4096 };

typedef float line __attribute__((vector_size(64)));
enum { LINES = COUNT * sizeof(float) / sizeof(line), PAGE_LINES = PAGE / sizeof(line) };

/* Which order of access is the fastest depends on the processor, so all these are tried. */
typedef struct sweep {
    int run;   /* How many lines of one array come before those of the next. */
    int ahead; /* How many lines ahead it prefetches, or 0. */
} sweep;

static const sweep sweeps[] = {{1, 0}, {1, 16}, {4, 0}, {4, 16}, {PAGE_LINES, 0}};

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
sweep_page(line *const arrays[ARRAYS], int first, sweep s) {
    for (int start = first; start < first + PAGE_LINES; start += s.run) {
        for (int a = 0; s.ahead && a < ARRAYS; a++)
            for (int i = start; i < start + s.run; i++) __builtin_prefetch(arrays[a] + i + s.ahead);
        for (int a = 1; a < ARRAYS; a++)
            for (int i = start; i < start + s.run; i++) arrays[a][i] += arrays[0][i];
    }
}

static double sweep_seconds(line *const arrays[ARRAYS], sweep s) {
    double start = now();
#ifdef _OPENMP
#pragma omp parallel for schedule(static)
#endif
    for (int first = 0; first < LINES; first += PAGE_LINES) sweep_page(arrays, first, s);
    return now() - start;
}

/* On huge pages, as Cotan's tensors are. There is room after it to prefetch from. */
static line *new_array(void) {
    size_t bytes = LINES * sizeof(line) + HUGE_PAGE;
    line *array = aligned_alloc(HUGE_PAGE, bytes);
#ifdef MADV_HUGEPAGE
    if (array) madvise(array, bytes, MADV_HUGEPAGE);
#endif
    for (int i = 0; array && i < LINES; i++) array[i] = (line){1};
    return array;
}

static void step(const ct_value *in) { ct_call1(in[0], in[1]); }

/* The two take turns, so that they meet the same load on the machine. */
static void compare(ct_context *ct, line *const arrays[ARRAYS], double seconds) {
    ct_tensor values = ct_random_uniform(ct_key(ct, 0), CT_F32, CT_DIMS(COUNT));
    ct_value pair = ct_pair(ct_variable_new("parameter", values), values);
    ct_value in[] = {ct_adamw(ct, NULL), ct_tuple(ct, &pair, 1)};
    step(in);
    double fused = INFINITY, plain = INFINITY;
    for (double start = now(); now() - start < seconds && !ct_failed(ct);) {
        double round = now();
        for (size_t i = 0; i < sizeof sweeps / sizeof *sweeps; i++)
            plain = fmin(plain, sweep_seconds(arrays, sweeps[i]));
        fused = fmin(fused, best_seconds(ct, step, in, now() - round));
    }
    printf("\"step, ms\": %g, \"its memory traffic alone, ms\": %g", 1e3 * fused, 1e3 * plain);
}

void probe_adamw(ct_context *ct, double seconds) {
    line *arrays[ARRAYS];
    for (int i = 0; i < ARRAYS; i++)
        if (!(arrays[i] = new_array())) ct_fail(ct, CT_ERROR_MEMORY, "adamw: out of memory");
    if (!ct_failed(ct)) compare(ct, arrays, seconds);
    for (int i = 0; i < ARRAYS; i++) free(arrays[i]);
}
