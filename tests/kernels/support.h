/* What the tests of the tuned kernels share: seeded numbers, buffers that catch a stray access, and
 * the loop over levels and float types. */
#ifndef COTAN_TESTS_KERNELS_SUPPORT_H
#define COTAN_TESTS_KERNELS_SUPPORT_H

#include "backends/cpu/kernels/kernels.h"
#include "base/util.h"

#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

/* ---- Seeded numbers ---- */

typedef struct rng {
    uint64_t state;
} rng;

static inline uint32_t rng_next(rng *r) {
    r->state = r->state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(r->state >> 32);
}

/* From `low` to `high`, both included. */
static inline int64_t rng_between(rng *r, int64_t low, int64_t high) {
    return low + rng_next(r) % (high - low + 1);
}

/* In [-1, 1), with all the bits of a double in use. */
static inline double rng_real(rng *r) {
    double high = rng_next(r), low = rng_next(r);
    return (high + low * 0x1p-32) * 0x1p-31 - 1;
}

/* ---- Levels and types ---- */

typedef struct variant {
    const char *level;
    ct_dtype dtype;
    size_t size;    /* of an element */
    double epsilon; /* the gap between 1 and the next number */
    const float_kernels *kernels;
} variant;

/* AVX-512's lanes and tiles in portable code, so that any machine can test them. */
extern const float_kernels kernels_wide_f32, kernels_wide_f64;

static inline variant make_variant(const cpu_level *level, ct_dtype dtype) {
    if (dtype == CT_F32)
        return (variant){level->name, dtype, sizeof(float), FLT_EPSILON, level->f32};
    return (variant){level->name, dtype, sizeof(double), DBL_EPSILON, level->f64};
}

enum { MAX_LEVELS = 8 };

/* Lists the levels that this machine can run, and returns their number. Those for bf16 would only
 * repeat AVX-512's kernels. */
static inline int list_variants(ct_dtype dtype, variant out[MAX_LEVELS]) {
    int count = 0;
    for (int i = 0; i < cpu_level_count; i++)
        if (!cpu_levels[i].bf16_matmul && cpu_levels[i].supported())
            out[count++] = make_variant(&cpu_levels[i], dtype);
    out[count++] =
        make_variant(&(cpu_level){"wide", NULL, &kernels_wide_f32, &kernels_wide_f64, NULL}, dtype);
    return count;
}

/* Calls `check` for both float types of each of those levels. */
static inline void each_variant(void (*check)(const variant *)) {
    for (ct_dtype dtype = CT_F32; dtype <= CT_F64; dtype++) {
        variant variants[MAX_LEVELS];
        int count = list_variants(dtype, variants);
        for (int i = 0; i < count; i++) check(&variants[i]);
    }
}

/* ---- Buffers ---- */

/* Memory that ends at a page which may not be touched, so even a masked access past the end, which
 * sanitizers do not see, is a fault. Its start is aligned only as far as its size is. It begins as
 * all ones, a NaN of either type, and so do the bytes before it, which must stay that way. */
typedef struct buffer {
    void *data;
    size_t bytes;
    unsigned char *map;
    size_t map_bytes;
} buffer;

static inline buffer buffer_new(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = align_up(bytes + CACHE_LINE, page);
    int zeros = open("/dev/zero", O_RDONLY);
    unsigned char *map = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE, zeros, 0);
    assert_true(map != MAP_FAILED);
    close(zeros);
    assert_int_equal(mprotect(map + usable, page, PROT_NONE), 0);
    memset(map, 0xff, usable);
    return (buffer){map + usable - bytes, bytes, map, usable + page};
}

static inline void buffer_free(buffer b) {
    const unsigned char *start = b.data;
    for (int i = 1; i <= CACHE_LINE; i++)
        if (start[-i] != 0xff) fail_msg("a write %d bytes before a buffer", i);
    munmap(b.map, b.map_bytes);
}

static inline double get_real(const variant *v, const void *data, int64_t i) {
    return v->dtype == CT_F32 ? ((const float *)data)[i] : ((const double *)data)[i];
}

static inline void set_real(const variant *v, void *data, int64_t i, double value) {
    if (v->dtype == CT_F32)
        ((float *)data)[i] = (float)value;
    else
        ((double *)data)[i] = value;
}

static inline buffer buffer_random(const variant *v, int64_t count, rng *r) {
    buffer b = buffer_new((size_t)count * v->size);
    for (int64_t i = 0; i < count; i++) set_real(v, b.data, i, rng_real(r));
    return b;
}

/* ---- Kernels ---- */

/* `buffers` are the inputs, then the outputs. The scratch memory starts as NaNs. */
static inline void run_kernel(const kernel *k, void *const *buffers) {
    buffer scratch = buffer_new(align_up(k->scratch_bytes, CACHE_LINE));
    k->run(k->params, &(launch){.buffers = buffers, .scratch = scratch.data});
    buffer_free(scratch);
}

#endif
