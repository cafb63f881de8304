/* Memory that is freed all at once: a model's, and that of a node while it runs. */
#include "onnx/model.h"

#include <stdalign.h>
#include <stdarg.h>
#include <string.h>

enum { BLOCK_BYTES = 1 << 14 };

typedef struct onnx_block {
    struct onnx_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
} onnx_block;

void *onnx_arena_alloc(ct_context *ct, onnx_block **arena, size_t count, size_t size) {
    if (ct_failed(ct)) return NULL;
    if (size && count > PTRDIFF_MAX / size) {
        ct_fail(ct, CT_ERROR_LIMIT, "%zu items of %zu bytes do not fit in memory", count, size);
        return NULL;
    }
    size_t bytes = (count * size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    onnx_block *b = *arena;
    if (!b || b->size - b->used < bytes) {
        /* Blocks start small, since each node that runs has an arena. */
        size_t room = b ? BLOCK_BYTES : BLOCK_BYTES / 32;
        if (room < bytes) room = bytes;
        b = ct_alloc(ct, 1, sizeof *b + room);
        if (!b) return NULL;
        *b = (onnx_block){*arena, 0, room};
        *arena = b;
    }
    b->used += bytes;
    return b->bytes + b->used - bytes;
}

/* The room doubles at each power of two, so the count tells how much there is. */
void *onnx_arena_grow(ct_context *ct, onnx_block **arena, void *items, size_t count, size_t size) {
    if (count & (count - 1)) return items;
    void *larger = onnx_arena_alloc(ct, arena, count ? 2 * count : 1, size);
    return larger && count ? memcpy(larger, items, count * size) : larger;
}

void onnx_arena_free(ct_context *ct, onnx_block *arena) {
    for (onnx_block *next; arena; arena = next) {
        next = arena->next;
        ct_free(ct, arena);
    }
}

void *onnx_alloc(onnx_model *m, size_t count, size_t size) {
    return onnx_arena_alloc(m->ct, &m->blocks, count, size);
}

char *onnx_text(onnx_model *m, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = onnx_alloc(m, length < 0 ? SIZE_MAX : (size_t)length + 1, 1);
    va_start(args, format);
    if (text) vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}
