#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): madvise is not in POSIX. */

#include "base/memory.h"

#include "base/util.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Without these marks AddressSanitizer would take a pooled block for a live one. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(block, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(block, size) ((void)0)
#endif

enum {
    LINEAR_BINS = 16, /* Multiples of a cache line, up to 2^LINEAR_BITS bytes. */
    LINEAR_BITS = 10,
    BINS_PER_DOUBLING = 4,
    LARGEST_POOLED = 1 << (LINEAR_BITS + (POOL_BINS - LINEAR_BINS) / BINS_PER_DOUBLING),
    POOL_LIMIT = 64 << 20
};

static void *system_allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    return aligned_alloc(alignment, size);
}

static void system_release(void *user, void *block) {
    (void)user;
    free(block);
}

env env_make(const ct_allocator *allocator) {
    ct_allocator system = {system_allocate, system_release, NULL};
    return (env){.allocator = allocator ? *allocator : system};
}

/* Kernels and passes sweep over more small pages than the processor can keep translations for. */
static void ask_for_huge_pages(char *block, size_t bytes) {
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    size_t skipped = -(uintptr_t)block % HUGE_PAGE;
    if (block && bytes >= skipped + HUGE_PAGE)
        madvise(block + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)block, (void)bytes;
#endif
}

static void *allocate(env *e, size_t size, size_t alignment) {
    void *block = NULL;
    if (size <= PTRDIFF_MAX - alignment) {
        size_t rounded = align_up(max_size(size, 1), alignment);
        block = e->allocator.allocate(e->allocator.user, rounded, alignment);
    }
    if (!block) fail(&e->error, CT_ERROR_MEMORY, "out of memory: cannot allocate %zu bytes", size);
    ask_for_huge_pages(block, size);
    return block;
}

void *mem_alloc(env *e, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        fail(&e->error, CT_ERROR_LIMIT, "the size of %zu items of %zu bytes overflows", count,
             size);
        return NULL;
    }
    return allocate(e, bytes, alignof(max_align_t));
}

void *mem_zalloc(env *e, size_t count, size_t size) {
    void *block = mem_alloc(e, count, size);
    return block ? memset(block, 0, count * size) : NULL;
}

void mem_free(env *e, void *block) {
    if (block) e->allocator.release(e->allocator.user, block);
}

static size_t bin_of(size_t size) {
    size_t last = max_size(size, 1) - 1;
    if (last < 1 << LINEAR_BITS) return last / CACHE_LINE;
    size_t bits = 63 - (size_t)__builtin_clzll(last);
    size_t step = (last * BINS_PER_DOUBLING >> bits) - BINS_PER_DOUBLING;
    return LINEAR_BINS + (bits - LINEAR_BITS) * BINS_PER_DOUBLING + step;
}

static size_t bin_bytes(size_t bin) {
    if (bin < LINEAR_BINS) return (bin + 1) * CACHE_LINE;
    size_t doublings = (bin - LINEAR_BINS) / BINS_PER_DOUBLING;
    size_t step = (bin - LINEAR_BINS) % BINS_PER_DOUBLING;
    return ((BINS_PER_DOUBLING + step + 1) << (LINEAR_BITS + doublings)) / BINS_PER_DOUBLING;
}

static void *pool_pop(env *e, size_t bin) {
    void **block = e->pool[bin];
    ASAN_UNPOISON_MEMORY_REGION(block, bin_bytes(bin));
    e->pool[bin] = *block;
    e->pool_bytes -= bin_bytes(bin);
    return block;
}

void *pool_alloc(env *e, size_t size) {
    if (size > LARGEST_POOLED) return allocate(e, size, CACHE_LINE);
    size_t bin = bin_of(size);
    char *block = e->pool[bin] ? pool_pop(e, bin) : allocate(e, bin_bytes(bin), CACHE_LINE);
    if (block) ASAN_POISON_MEMORY_REGION(block + size, bin_bytes(bin) - size);
    return block;
}

void pool_free(env *e, void *block, size_t size) {
    if (!block || size > LARGEST_POOLED) {
        mem_free(e, block);
        return;
    }
    size_t bin = bin_of(size);
    /* Starting afresh keeps the pool from staying full of sizes that are no longer in use. */
    if (e->pool_bytes + bin_bytes(bin) > POOL_LIMIT) env_trim(e);
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof(void *));
    *(void **)block = e->pool[bin];
    ASAN_POISON_MEMORY_REGION(block, bin_bytes(bin));
    e->pool[bin] = block;
    e->pool_bytes += bin_bytes(bin);
}

void env_trim(env *e) {
    for (size_t bin = 0; bin < POOL_BINS; bin++)
        while (e->pool[bin]) mem_free(e, pool_pop(e, bin));
}
