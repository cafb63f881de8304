/* Cells as text. */
#include "table_parts.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define OR_SKIP ", or pass --skip-bad-rows"
#define NO_BREAK_SPACE "\xc2\xa0"

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

table_cell cell_trimmed(table_cell c) {
    while (c.length) {
        const char *end = c.bytes + c.length;
        if (is_space(*c.bytes))
            c.bytes++, c.length--;
        else if (is_space(end[-1]))
            c.length--;
        else if (c.length >= 2 && memcmp(c.bytes, NO_BREAK_SPACE, 2) == 0)
            c.bytes += 2, c.length -= 2;
        else if (c.length >= 2 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0)
            c.length -= 2;
        else
            break;
    }
    return c;
}

bool cell_is_empty(table_cell cell) { return !cell.json && !cell_trimmed(cell).length; }

bool cell_is_utf8(table_cell cell) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)cell.bytes;
    return !cell.length ||
           utf8proc_decompose(bytes, (utf8proc_ssize_t)cell.length, NULL, 0, 0) >= 0;
}

const char *cell_shown(table_cell cell, char out[SHOWN_CELL]) {
    char *dumped = json_dumps(cell.json, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    if (dumped) cell = (table_cell){dumped, strlen(dumped), NULL};
    size_t length = cell.length < SHOWN_CELL ? cell.length : SHOWN_CELL - sizeof "...";
    while (length && length < cell.length && (cell.bytes[length] & 0xc0) == 0x80) length--;
    snprintf(out, SHOWN_CELL, "%.*s%s", (int)length, cell.bytes, length < cell.length ? "..." : "");
    free(dumped);
    return out;
}

char *cell_folded(ct_context *ct, table_cell cell) {
    /* utf8proc sorts a run of accents in quadratic time. */
    enum { LONGEST_FOLDED = 256 };
    cell = cell_trimmed(cell);
    utf8proc_option_t folding =
        UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
    utf8proc_uint8_t *folded = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)cell.bytes, (utf8proc_ssize_t)cell.length, &folded,
                     cell.length > LONGEST_FOLDED ? 0 : folding);
    if (length == UTF8PROC_ERROR_NOMEM) ct_fail(ct, CT_ERROR_MEMORY, "out of memory for a name");
    return (char *)folded;
}

bool table_refuse(table *t, int64_t column, const char *format, ...) {
    if (ct_failed(t->ct)) return false;
    char cause[768], shown[SHOWN_CELL];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    t->row_is_bad = true;
    if (column == NO_COLUMN) return table_fail(t, "%s" OR_SKIP, cause);
    const table_column *c = &t->columns[column];
    const char *quote = c->cell.json || cell_is_empty(c->cell) ? "" : "\"";
    return table_fail(t, "column \"%s\": %s%s%s %s" OR_SKIP, c->name, quote,
                      cell_is_empty(c->cell) ? "the cell" : cell_shown(c->cell, shown), quote,
                      cause);
}

void table_fault(const table *t, char *out, size_t size) {
    snprintf(out, size, "%s", ct_error_message(t->ct));
    char *advice = strstr(out, OR_SKIP);
    if (advice) *advice = 0;
}

bool table_text(table *t, int64_t column, table_cell *out) {
    table_column *c = &t->columns[column];
    *out = c->cell;
    if (json_is_array(out->json) || json_is_object(out->json))
        return table_refuse(t, column, "is no text; make it a string");
    if (out->json) {
        if (!*cell_shown(c->cell, c->spelled)) {
            ct_fail(t->ct, CT_ERROR_MEMORY, "%s: out of memory for a cell", t->path);
            return false;
        }
        *out = (table_cell){c->spelled, strlen(c->spelled), NULL};
    }
    return cell_is_utf8(*out) || table_refuse(t, column, "is not UTF-8; save the file as UTF-8");
}

bool table_label(table *t, int64_t column, table_cell *out) {
    if (!table_text(t, column, out)) return false;
    *out = cell_trimmed(*out);
    /* A class number among decimal commas. */
    if (out->length > 2 && memcmp(out->bytes + out->length - 2, ",0", 2) == 0 &&
        cell_is_number(*out))
        out->length -= 2;
    return out->length || table_refuse(t, column, "is empty; fill it in");
}
