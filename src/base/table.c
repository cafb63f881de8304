#include "base/table.h"

/* Open addressing with linear probing, at most half full. */
typedef struct table_entry {
    uint64_t hash;
    void *item;
} table_entry;

void *table_find(const table *t, uint64_t hash, bool (*matches)(const void *item, const void *key),
                 const void *key) {
    if (!t->count) return NULL;
    for (uint64_t i = hash;; i++) {
        const table_entry *entry = &t->entries[i & (t->capacity - 1)];
        if (!entry->item || (entry->hash == hash && matches(entry->item, key))) return entry->item;
    }
}

static void place(table *t, table_entry entry) {
    uint64_t i = entry.hash;
    while (t->entries[i & (t->capacity - 1)].item) i++;
    t->entries[i & (t->capacity - 1)] = entry;
    t->count++;
}

bool table_add(arena *a, table *t, uint64_t hash, void *item) {
    if (2 * t->count >= t->capacity) {
        table grown = {.capacity = t->capacity ? 4 * t->capacity : 16};
        grown.entries = ARENA_NEW(a, table_entry, grown.capacity);
        if (!grown.entries) return false;
        for (size_t i = 0; i < t->capacity; i++)
            if (t->entries[i].item) place(&grown, t->entries[i]);
        *t = grown;
    }
    place(t, (table_entry){hash, item});
    return true;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) hash = hash_word(hash, ((const unsigned char *)bytes)[i]);
    return hash;
}
