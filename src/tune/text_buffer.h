/* Text that grows. A failure to grow is the context's error. */
#ifndef COTAN_TUNE_TEXT_BUFFER_H
#define COTAN_TUNE_TEXT_BUFFER_H

#include "data/buffer.h"

typedef struct text_buffer {
    ct_context *ct;
    buffer bytes;
} text_buffer;

void append_bytes(text_buffer *b, const char *bytes, size_t length);
void append_text(text_buffer *b, const char *text);
/* With this many significant digits, and a point whatever the locale. */
void append_number(text_buffer *b, double number, int digits);

#endif
