/* All memory comes through an `env`, which pairs the user's allocator with the error that a failed
 * allocation sets. So a caller that gets NULL only has to stop. */
#ifndef COTAN_BASE_MEMORY_H
#define COTAN_BASE_MEMORY_H

#include "base/error.h"

enum { POOL_BINS = 72 };

typedef struct env {
    ct_allocator allocator;
    error error;
    /* Freed pool blocks, listed by size through their first word. */
    void *pool[POOL_BINS];
    size_t pool_bytes;
} env;

/* `allocator` may be NULL, for the C library's. */
env env_make(const ct_allocator *allocator);
/* Returns the pool's spare blocks to the allocator. */
void env_trim(env *e);

/* Uninitialised, and aligned for any C type. */
void *mem_alloc(env *e, size_t count, size_t size);
void *mem_zalloc(env *e, size_t count, size_t size);
void mem_free(env *e, void *block);

/* Uninitialised, and aligned to a cache line. A bounded number of freed blocks is kept for reuse,
 * so a loop that makes and drops the same values reaches the allocator only in its first round. */
void *pool_alloc(env *e, size_t size);
void pool_free(env *e, void *block, size_t size);

#endif
