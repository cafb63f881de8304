#include "base/text.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(text *t, size_t more) {
    if (failed(&t->arena->env->error)) return false;
    if (more < t->capacity - t->length) return true;
    size_t capacity = 2 * (t->length + more) + 64;
    char *chars = arena_alloc(t->arena, capacity, 1);
    if (!chars) return false;
    if (t->length) memcpy(chars, t->chars, t->length);
    t->chars = chars;
    t->capacity = capacity;
    return true;
}

void text_add_va(text *t, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    size_t length = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (reserve(t, length))
        t->length += (size_t)vsnprintf(t->chars + t->length, length + 1, format, args);
}

void text_add(text *t, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_add_va(t, format, args);
    va_end(args);
}

const char *formatted_va(arena *a, const char *format, va_list args) {
    text t = {.arena = a};
    text_add_va(&t, format, args);
    return text_chars(&t);
}

const char *formatted(arena *a, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *string = formatted_va(a, format, args);
    va_end(args);
    return string;
}

void text_add_bytes(text *t, const void *bytes, size_t length) {
    if (!reserve(t, length)) return;
    memcpy(t->chars + t->length, bytes, length);
    t->length += length;
    t->chars[t->length] = 0;
}

/* The host program may have set a locale with a decimal comma. */
typedef struct locale_swap {
    locale_t ours, theirs;
} locale_swap;

static locale_swap enter_c_locale(void) {
    locale_t ours = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return (locale_swap){ours, uselocale(ours)};
}

static void leave_c_locale(locale_swap swap) {
    uselocale(swap.theirs);
    if (swap.ours) freelocale(swap.ours);
}

void text_add_real(text *t, double value, bool single) {
    if (isnan(value)) {
        text_add(t, "nan");
        return;
    }
    char digits[32];
    locale_swap swap = enter_c_locale();
    for (int precision = FLT_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        double back = strtod(digits, NULL);
        /* Our readers round twice, and a C compiler once. */
        if (single ? (float)back == value && strtof(digits, NULL) == value : back == value) break;
    }
    leave_c_locale(swap);
    text_add(t, "%s", digits);
}

double parse_real(const char *start, char **end) {
    locale_swap swap = enter_c_locale();
    double value = strtod(start, end);
    leave_c_locale(swap);
    return value;
}

size_t next_listed(const char **names) {
    *names += strspn(*names, ", ");
    return strcspn(*names, ", ");
}

bool is_listed(const char *names, const char *name) {
    for (size_t length; (length = next_listed(&names)); names += length)
        if (strncmp(names, name, length) == 0 && !name[length]) return true;
    return false;
}
