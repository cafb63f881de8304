#include "tune/label.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 64 };

#define SPACES " \t\r\n"

/* strtod would go by the host's locale. */
static double read_decimal(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), usual = uselocale(plain);
    double value = strtod(text, end);
    uselocale(usual);
    if (plain) freelocale(plain);
    return value;
}

static bool whole_decimal(const char *text, int64_t *number) {
    char *end;
    double value = read_decimal(text, &end);
    if (end[strspn(end, SPACES)] || value != floor(value) || fabs(value) > 0x1p53) return false;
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
