#include "base/map.h"

static bool has_key(const void *item, const void *key) {
    return ((const map_entry *)item)->key == key;
}

static map_entry *find(const map *m, const void *key) {
    return table_find(&m->by_key, hash_pointer(0, key), has_key, key);
}

void *map_get(const map *m, const void *key) {
    const map_entry *entry = find(m, key);
    return entry ? entry->value : NULL;
}

bool map_put(map *m, const void *key, void *value) {
    if (!value) return false;
    map_entry *entry = find(m, key);
    if (entry) {
        entry->value = value;
        return true;
    }
    entry = arena_copy(m->arena, &(map_entry){(void *)key, value}, 1, sizeof *entry);
    return entry && list_push(m->arena, &m->entries, entry) &&
           table_add(m->arena, &m->by_key, hash_pointer(0, key), entry);
}
