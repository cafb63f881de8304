/* Cells as numbers. A lone point or comma is taken for the decimal mark, and table_check_marks
 * tells afterwards whether the table as a whole bears that out. */
#include "table_parts.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 400, LARGEST_EXPONENT = 99999 };

/* A number's text, taken apart. */
typedef struct spelling {
    const char *at, *end;
    char digits[LONGEST_NUMBER + 16]; /* With the sign. Having no mark, they suit every locale. */
    int length, exponent;
    char mark;     /* The decimal one, or 0. */
    bool doubtful; /* It could part the thousands. */
} spelling;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool take(spelling *s, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(s->end - s->at) < length || memcmp(s->at, text, length) != 0) return false;
    s->at += length;
    return true;
}

static int take_digits(spelling *s) {
    int count = 0;
    for (; s->at < s->end && is_digit(*s->at); count++) s->digits[s->length++] = *s->at++;
    return count;
}

/* Takes the thousands, as in 1 234, 1,234,567 or 1.234,5, but leaves those of 1,234. */
static void take_groups(spelling *s, const char *separator) {
    const char *at = s->at, *good_at = at;
    int length = s->length, good_length = length, groups = 0;
    for (; take(s, separator) && take_digits(s) == 3; groups++)
        good_at = s->at, good_length = s->length;
    bool mark_follows = good_at < s->end && (*good_at == '.' || *good_at == ',');
    bool could_be_mark = *separator == '.' || *separator == ',';
    bool taken = mark_follows ? *good_at != *separator : groups > 1 || !could_be_mark;
    s->at = taken ? good_at : at;
    s->length = taken ? good_length : length;
}

static bool take_exponent(spelling *s) {
    if (!take(s, "e") && !take(s, "E")) return true;
    int sign = take(s, "+") || !take(s, "-") ? 1 : -1, size = 0;
    const char *start = s->at;
    for (; s->at < s->end && is_digit(*s->at); s->at++)
        if (size < LARGEST_EXPONENT) size = 10 * size + (*s->at - '0');
    s->exponent += sign * size;
    s->doubtful = false;
    return s->at > start;
}

static bool take_apart(table_cell cell, spelling *s) {
    static const char *const separators[] = {",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf"};
    cell = cell_trimmed(cell);
    if (!cell.length || cell.length > LONGEST_NUMBER) return false;
    *s = (spelling){cell.bytes, cell.bytes + cell.length, "+", .length = 1};
    if (!take(s, "+") && (take(s, "-") || take(s, "\xe2\x88\x92"))) s->digits[0] = '-';

    int first = take_digits(s);
    bool may_group = first >= 1 && first <= 3 && s->digits[1] != '0';
    for (size_t i = 0; may_group && s->at < s->end && i < sizeof separators / sizeof *separators;
         i++) {
        take_groups(s, separators[i]);
        may_group = s->length == 1 + first;
    }
    if (take(s, ".") || take(s, ",")) {
        s->mark = s->at[-1];
        s->exponent = -take_digits(s);
        s->doubtful = may_group && s->exponent == -3;
    }
    return s->length > 1 && take_exponent(s) && s->at == s->end;
}

bool cell_is_number(table_cell cell) {
    spelling s;
    return json_is_number(cell.json) || take_apart(cell, &s);
}

size_t cell_width(table_cell cell) {
    size_t width = !json_is_array(cell.json);
    for (size_t i = 0; i < json_array_size(cell.json); i++)
        width += cell_width(jsonl_cell(json_array_get(cell.json, i)));
    return width;
}

static table_number from_double(double x) {
    bool is_whole = x == floor(x) && fabs(x) < 0x1p63;
    return (table_number){x, is_whole, is_whole ? (int64_t)x : 0};
}

static table_number from_whole(int64_t x) { return (table_number){(double)x, true, x}; }

static table_number from_spelling(spelling *s) {
    if (!s->exponent) {
        errno = 0;
        long long whole = strtoll(s->digits, NULL, 10);
        if (!errno) return from_whole(whole);
    }
    snprintf(s->digits + s->length, sizeof s->digits - (size_t)s->length, "e%d", s->exponent);
    return from_double(strtod(s->digits, NULL));
}

static void record_mark(table *t, int64_t column, const spelling *s) {
    table_mark *m = s->mark == '.' ? &t->point : &t->comma;
    m->seen = true;
    m->is_decimal |= !s->doubtful;
    if (!s->doubtful || m->line) return;
    m->line = t->row_line;
    m->column = column;
    cell_shown(t->columns[column].cell, m->value);
}

static bool is_word(table_cell cell, const char *word) {
    cell = cell_trimmed(cell);
    size_t i = 0;
    while (i < cell.length && word[i] && (cell.bytes[i] | ('a' - 'A')) == word[i]) i++;
    return i == cell.length && !word[i];
}

static bool read_number(table *t, int64_t column, table_cell cell, table_number *out) {
    spelling s;
    if (json_is_integer(cell.json)) {
        *out = from_whole(json_integer_value(cell.json));
    } else if (json_is_real(cell.json)) {
        *out = from_double(json_real_value(cell.json));
    } else if (take_apart(cell, &s)) {
        *out = from_spelling(&s);
        if (s.mark) record_mark(t, column, &s);
    } else if (json_is_true(cell.json) || is_word(cell, "true") || is_word(cell, "yes")) {
        *out = from_whole(1);
    } else {
        *out = from_whole(0);
        return json_is_false(cell.json) || is_word(cell, "false") || is_word(cell, "no");
    }
    return isfinite(out->value);
}

/* Returns the end of what it wrote, or NULL. */
static table_number *read_numbers(table *t, int64_t column, table_cell cell, table_number *out) {
    if (!json_is_array(cell.json)) return read_number(t, column, cell, out) ? out + 1 : NULL;
    for (size_t i = 0; out && i < json_array_size(cell.json); i++)
        out = read_numbers(t, column, jsonl_cell(json_array_get(cell.json, i)), out);
    return out;
}

bool table_numbers(table *t, int64_t column, table_number *out) {
    const table_column *c = &t->columns[column];
    if (cell_is_empty(c->cell)) return table_refuse(t, column, "is empty; fill it in");
    if (cell_width(c->cell) != c->width)
        return table_refuse(t, column, "has %zu values, and the first row's has %zu; correct it",
                            cell_width(c->cell), c->width);
    if (read_numbers(t, column, c->cell, out)) return true;
    if (json_is_array(c->cell.json))
        return table_refuse(t, column, "is not all finite numbers; correct it");
    return table_refuse(t, column, "is not a finite number; %s",
                        c->has_words ? "make the column numbers, use --ignore if it is not needed"
                                     : "correct it");
}

bool table_check_marks(const table *t) {
    /* Semicolons are what spreadsheets write where the comma is the decimal mark. */
    bool point_holds = !t->comma.is_decimal && (t->point.is_decimal || !t->has_semicolons);
    bool comma_holds = !t->point.seen && (t->comma.is_decimal || t->has_semicolons);
    const table_mark *m = t->point.line && !point_holds ? &t->point : &t->comma;
    if (m == &t->comma && (!m->line || comma_holds)) return true;
    ct_fail(t->ct, CT_ERROR_FILE,
            "%s:%lld: column \"%s\": \"%s\" is ambiguous in this file, as its %s could mark the "
            "decimals or the thousands; save the numbers with no thousands separators, and with "
            "either decimal points between commas or decimal commas between semicolons",
            t->path, (long long)m->line, t->columns[m->column].name, m->value,
            m == &t->point ? "point" : "comma");
    return false;
}
