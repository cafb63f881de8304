#include "onnx/model.h"

#include <cotan-private/support.h>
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

static bool read_options(onnx_model *m, const ct_onnx_options *options) {
    m->options = (ct_onnx_options)CT_ONNX_DEFAULTS;
    if (!cti_read_options(m->ct, "load_onnx", options, &m->options)) return false;
    if (m->options.trainable) m->options.trainable = onnx_text(m, "%s", m->options.trainable);
    int64_t floats = m->options.floats;
    if (floats != CT_NO_DTYPE && (floats < CT_F16 || floats > CT_F64))
        ct_fail(m->ct, CT_ERROR_ARGUMENT, "load_onnx: `floats` is no float type");
    return !ct_failed(m->ct);
}

onnx_model *onnx_model_load(ct_context *ct, const char *path, const ct_onnx_options *options) {
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "load_onnx: the path is NULL");
    if (ct_tracing(ct))
        ct_fail(ct, CT_ERROR_ARGUMENT, "load_onnx: it cannot be called while tracing");
    onnx_model *m = ct_failed(ct) ? NULL : ct_alloc(ct, 1, sizeof *m);
    if (!m) return NULL;
    *m = (onnx_model){.ct = ct, .references = 1};
    m->path = onnx_text(m, "%s", path);

    ct_scope scope = ct_scope_open(ct);
    m->draws = ct_keep(ct_variable_new("onnx.draws", ct_scalar(ct, CT_I64, 0)));
    bool ok = read_options(m, options) && onnx_parse(m) && onnx_part_merged(m) && onnx_link(m) &&
              onnx_load_tensors(m) && onnx_find_weights(m);
    ct_scope_close(scope);
    if (ok && !ct_failed(ct)) return m;
    onnx_model_release(m);
    return NULL;
}

void onnx_model_release(onnx_model *m) {
    if (!m || --m->references) return;
    for (size_t i = 0; i < m->value_count; i++) ct_drop(m->values[i]->held);
    ct_drop(m->draws);
    if (!m->base) onnx_free_message(m->ct, m->proto);
    onnx_model_release(m->base);
    onnx_arena_free(m->ct, m->blocks);
    ct_free(m->ct, m);
}
