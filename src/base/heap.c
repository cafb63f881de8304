#include "base/heap.h"

#include <string.h>

bool heap_push(min_heap *h, heap_entry e) {
    if (h->count == h->capacity) {
        size_t capacity = 2 * h->capacity + 16;
        heap_entry *grown = ARENA_NEW(h->arena, heap_entry, capacity);
        if (!grown) return false;
        if (h->count) memcpy(grown, h->entries, h->count * sizeof *grown);
        h->entries = grown;
        h->capacity = capacity;
    }
    size_t at = h->count++;
    for (; at && h->entries[(at - 1) / 2].key > e.key; at = (at - 1) / 2)
        h->entries[at] = h->entries[(at - 1) / 2];
    h->entries[at] = e;
    return true;
}

heap_entry heap_pop(min_heap *h) {
    heap_entry least = h->entries[0], moved = h->entries[--h->count];
    size_t at = 0;
    for (size_t child = 1; child < h->count; child = 2 * at + 1) {
        child += child + 1 < h->count && h->entries[child + 1].key < h->entries[child].key;
        if (h->entries[child].key >= moved.key) break;
        h->entries[at] = h->entries[child];
        at = child;
    }
    h->entries[at] = moved;
    return least;
}
