/* An arena hands out zeroed memory that is all freed at once. Start one as `(arena){.env = e}`. */
#ifndef COTAN_BASE_ARENA_H
#define COTAN_BASE_ARENA_H

#include "base/memory.h"

typedef struct arena {
    env *env;
    struct arena_chunk *chunk;
    size_t used;
} arena;

/* Aligned for any C type. NULL means failure, even for a count of 0. */
void *arena_alloc(arena *a, size_t count, size_t size);
void *arena_copy(arena *a, const void *items, size_t count, size_t size);
void arena_free(arena *a);

#define ARENA_NEW(a, type, count) ((type *)arena_alloc(a, (size_t)(count), sizeof(type)))

/* A growing array of pointers in an arena. Zero is the empty list. */
typedef struct list {
    void **items;
    int count;
    int capacity;
} list;

/* Takes a NULL item as an earlier failure. */
bool list_push(arena *a, list *l, void *item);

/* Moves the last item to position `at`. */
void list_move_last(list *l, int at);
void list_remove(list *l, int at);

#endif
