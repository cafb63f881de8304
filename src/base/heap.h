/* A priority queue in an arena. Start one as `(min_heap){.arena = a}`. */
#ifndef COTAN_BASE_HEAP_H
#define COTAN_BASE_HEAP_H

#include "base/arena.h"

typedef struct heap_entry {
    double key;
    void *item;
} heap_entry;

typedef struct min_heap {
    arena *arena;
    heap_entry *entries; /* The first has the least key. */
    size_t count, capacity;
} min_heap;

bool heap_push(min_heap *h, heap_entry e);
/* It must not be empty. */
heap_entry heap_pop(min_heap *h);

#endif
