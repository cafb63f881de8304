/* A map from pointers to pointers that remembers its order, in an arena. Start one as
 * `(map){.arena = a}`. Walking it by index is the same from run to run, whatever the addresses. */
#ifndef COTAN_BASE_MAP_H
#define COTAN_BASE_MAP_H

#include "base/table.h"

typedef struct map_entry {
    void *key, *value;
} map_entry;

typedef struct map {
    arena *arena;
    table by_key;
    list entries;
} map;

/* NULL if the key is not there. */
void *map_get(const map *m, const void *key);
/* Takes a NULL value as an earlier failure. */
bool map_put(map *m, const void *key, void *value);
/* For use as a set. */
static inline bool map_add(map *m, void *key) { return map_put(m, key, key); }

static inline int map_count(const map *m) { return m->entries.count; }
static inline void *map_key(const map *m, int i) { return ((map_entry *)m->entries.items[i])->key; }
static inline void *map_value(const map *m, int i) {
    return ((map_entry *)m->entries.items[i])->value;
}

#endif
