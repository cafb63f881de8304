#include "tune/text_buffer.h"

#include <stdio.h>
#include <string.h>

void append_bytes(text_buffer *b, const char *bytes, size_t length) {
    buffer_append(b->ct, &b->bytes, bytes, length);
}

void append_text(text_buffer *b, const char *text) { append_bytes(b, text, strlen(text)); }

void append_number(text_buffer *b, double number, int digits) {
    static const char not_a_point[] = "0123456789+-einfa";
    char text[48];
    snprintf(text, sizeof text, "%.*g", digits, number);
    size_t whole = strspn(text, not_a_point);
    append_bytes(b, text, whole);
    if (!text[whole]) return;
    append_text(b, ".");
    append_text(b, text + whole + strcspn(text + whole, not_a_point));
}
