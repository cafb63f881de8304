/* A growing string, and numbers spelled the same in every locale. */
#ifndef COTAN_BASE_TEXT_H
#define COTAN_BASE_TEXT_H

#include "base/arena.h"

/* Start one as `(text){.arena = a}`. After a failed allocation it stops growing, so check the
 * arena's error once at the end. */
typedef struct text {
    arena *arena;
    char *chars;
    size_t length;
    size_t capacity;
} text;

void text_add(text *t, const char *format, ...) CT_PRINTF(2, 3);
void text_add_va(text *t, const char *format, va_list args) CT_PRINTF(2, 0);
void text_add_bytes(text *t, const void *bytes, size_t length);
/* The shortest decimal that reads back as the same float (if `single`) or double. */
void text_add_real(text *t, double value, bool single);

/* A string in the arena, or "" after a failure. */
const char *formatted(arena *a, const char *format, ...) CT_PRINTF(2, 3);
const char *formatted_va(arena *a, const char *format, va_list args) CT_PRINTF(2, 0);
static inline const char *text_chars(const text *t) { return t->chars ? t->chars : ""; }

/* Lists of names, with commas or spaces between them. */
bool is_listed(const char *names, const char *name);
/* Moves to the next name, and returns its length, which is 0 at the end. */
size_t next_listed(const char **names);

/* strtod with a '.' for the decimal point. */
double parse_real(const char *start, char **end);

#endif
