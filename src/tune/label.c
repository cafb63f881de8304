#include "tune/label.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 64 };

#define SPACES " \t\r\n"

/* Jansson reads it, since strtod depends on the locale. */
static bool whole_decimal(const char *text, int64_t *number) {
    json_t *parsed = json_loads(text, JSON_DECODE_ANY, NULL);
    double value = json_is_real(parsed) ? json_real_value(parsed) : NAN;
    json_decref(parsed);
    if (value != floor(value) || fabs(value) > 0x1p53) return false;
    *number = (int64_t)value;
    return true;
}

bool label_number(const char *label, size_t length, int64_t *number) {
    char text[LONGEST_NUMBER], *end;
    if (length >= sizeof text || memchr(label, 0, length)) return false;
    memcpy(text, label, length);
    text[length] = 0;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (end == text || errno) return false;
    bool has_point = *end == '.';
    if (has_point) end += 1 + strspn(end + 1, "0");
    return !end[strspn(end, SPACES)] || (has_point && whole_decimal(text, number));
}

json_t *label_key(const json_t *label) {
    int64_t number;
    if (!label_number(json_string_value(label), json_string_length(label), &number))
        return json_deep_copy(label);
    return json_sprintf("%" PRId64, number);
}

json_t *label_folded(const json_t *label) {
    char folded[256];
    size_t length = 0;
    if (json_string_length(label) > sizeof folded) return json_deep_copy(label);
    for (const char *c = json_string_value(label); *c; c++)
        if (!strchr(SPACES, *c)) folded[length++] = (char)(*c >= 'A' && *c <= 'Z' ? *c + 32 : *c);
    return json_stringn_nocheck(folded, length);
}
