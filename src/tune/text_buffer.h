/* Text that grows. While an error is pending, nothing is added. */
#ifndef COTAN_TUNE_TEXT_BUFFER_H
#define COTAN_TUNE_TEXT_BUFFER_H

#include <cotan/context.h>

typedef struct text_buffer {
    ct_context *ct;
    char *bytes; /* From ct_alloc. */
    size_t length, capacity;
} text_buffer;

void append_bytes(text_buffer *b, const char *bytes, size_t length);
void append_text(text_buffer *b, const char *text);
/* With this many significant digits, and a point whatever the locale. */
void append_number(text_buffer *b, double number, int digits);

#endif
