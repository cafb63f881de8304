#include "buffer.h"

#include <string.h>

bool buffer_reserve(ct_context *ct, buffer *b, size_t more) {
    if (b->data && more <= b->capacity - b->size) return true;
    size_t half = b->size + more + 32;
    void *data = ct_alloc(ct, 2, half);
    if (!data) return false;
    if (b->data) memcpy(data, b->data, b->size);
    ct_free(ct, b->data);
    b->data = data;
    b->capacity = 2 * half;
    return true;
}

bool buffer_append(ct_context *ct, buffer *b, const void *bytes, size_t size) {
    if (!buffer_reserve(ct, b, size)) return false;
    if (size) memcpy((char *)b->data + b->size, bytes, size);
    b->size += size;
    return true;
}
