#include "base/arena.h"

#include "base/util.h"

#include <limits.h>
#include <stdalign.h>
#include <string.h>

typedef struct arena_chunk {
    struct arena_chunk *previous;
    size_t size;
    alignas(max_align_t) char bytes[];
} arena_chunk;

enum { FIRST_CHUNK = 2048, LARGEST_CHUNK = 16 << 20 };

static bool add_chunk(arena *a, size_t needed) {
    size_t size =
        a->chunk ? (size_t)min_i64(2 * (int64_t)a->chunk->size, LARGEST_CHUNK) : FIRST_CHUNK;
    size = max_size(size, needed);
    arena_chunk *chunk = mem_alloc(a->env, 1, sizeof(arena_chunk) + size);
    if (!chunk) return false;
    chunk->previous = a->chunk;
    chunk->size = size;
    a->chunk = chunk;
    a->used = 0;
    return true;
}

void *arena_alloc(arena *a, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 4) {
        fail(&a->env->error, CT_ERROR_LIMIT, "%zu items of %zu bytes are too many", count, size);
        return NULL;
    }
    bytes = align_up(bytes, alignof(max_align_t));
    if ((!a->chunk || bytes > a->chunk->size - a->used) && !add_chunk(a, bytes)) return NULL;
    void *block = a->chunk->bytes + a->used;
    a->used += bytes;
    return memset(block, 0, bytes);
}

void *arena_copy(arena *a, const void *items, size_t count, size_t size) {
    void *block = arena_alloc(a, count, size);
    if (block && count && size) memcpy(block, items, count * size);
    return block;
}

void arena_free(arena *a) {
    while (a->chunk) {
        arena_chunk *previous = a->chunk->previous;
        mem_free(a->env, a->chunk);
        a->chunk = previous;
    }
    a->used = 0;
}

bool list_push(arena *a, list *l, void *item) {
    if (!item) return false;
    if (l->count == l->capacity) {
        if (l->capacity > INT_MAX / 2)
            return fail(&a->env->error, CT_ERROR_LIMIT, "a list has over %d items", l->count);
        int capacity = l->capacity ? 2 * l->capacity : 4;
        void **items = ARENA_NEW(a, void *, capacity);
        if (!items) return false;
        for (int i = 0; i < l->count; i++) items[i] = l->items[i];
        *l = (list){items, l->count, capacity};
    }
    l->items[l->count++] = item;
    return true;
}

void list_move_last(list *l, int at) {
    void *last = l->items[l->count - 1];
    for (int i = l->count - 1; i > at; i--) l->items[i] = l->items[i - 1];
    l->items[at] = last;
}

void list_remove(list *l, int at) {
    l->count--;
    for (int i = at; i < l->count; i++) l->items[i] = l->items[i + 1];
}
