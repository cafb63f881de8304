/* A hash set of pointers, in an arena. The caller hashes and compares. Zero is the empty table. */
#ifndef COTAN_BASE_TABLE_H
#define COTAN_BASE_TABLE_H

#include "base/arena.h"

typedef struct table {
    struct table_entry *entries;
    size_t count;
    size_t capacity;
} table;

/* The item with this hash for which `matches(item, key)` holds, or NULL. */
void *table_find(const table *t, uint64_t hash, bool (*matches)(const void *item, const void *key),
                 const void *key);
bool table_add(arena *a, table *t, uint64_t hash, void *item);

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

static inline uint64_t hash_pointer(uint64_t hash, const void *pointer) {
    return hash_word(hash, (uintptr_t)pointer);
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
