#include "tune/text_buffer.h"

#include <stdio.h>
#include <string.h>

void append_bytes(text_buffer *b, const char *bytes, size_t length) {
    if (!length || ct_failed(b->ct)) return;
    if (length > b->capacity - b->length) {
        size_t capacity = 2 * (b->length + length) + 64;
        char *larger = ct_alloc(b->ct, capacity, 1);
        if (!larger) return;
        if (b->length) memcpy(larger, b->bytes, b->length);
        ct_free(b->ct, b->bytes);
        b->bytes = larger;
        b->capacity = capacity;
    }
    memcpy(b->bytes + b->length, bytes, length);
    b->length += length;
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
