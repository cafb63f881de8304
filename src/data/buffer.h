/* Bytes that grow at the end. A zeroed buffer is empty. */
#ifndef COTAN_DATA_BUFFER_H
#define COTAN_DATA_BUFFER_H

#include <cotan/context.h>

typedef struct buffer {
    void *data; /* Aligned for any type, and yours to pass to ct_free. It moves as it grows. */
    size_t size, capacity;
} buffer;

/* Makes room for `more` bytes after the present ones. */
bool buffer_reserve(ct_context *ct, buffer *b, size_t more);
bool buffer_append(ct_context *ct, buffer *b, const void *bytes, size_t size);

#endif
