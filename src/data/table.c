#include "errors.h"
#include "table_parts.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool table_fail(const table *t, const char *format, ...) {
    char cause[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    ct_fail(t->ct, CT_ERROR_FILE, "%s:%lld: %s", t->path, (long long)t->row_line, cause);
    return false;
}

bool table_forgive(table *t) {
    if (t->row_is_bad) ct_clear_error(t->ct);
    t->row_is_bad = false;
    return !ct_failed(t->ct);
}

static int64_t number_of(const json_t *entry) {
    return entry ? json_integer_value(entry) : NO_COLUMN;
}

int64_t table_find_column(const table *t, const char *name, size_t length) {
    const json_t *entry = json_object_getn(t->by_name, name, length);
    if (entry) return number_of(entry);
    char *folded = cell_folded(t->ct, (table_cell){name, length, NULL});
    entry = json_object_get(t->by_folded_name, folded);
    free(folded);
    return number_of(entry);
}

/* Returns a copy of the name, or NULL. */
static const char *index_name(const table *t, table_cell name) {
    char *folded = cell_folded(t->ct, name);
    int64_t number = t->column_count;
    int64_t folded_number = json_object_get(t->by_folded_name, folded) ? NO_COLUMN : number;
    bool added =
        json_object_set_new(t->by_folded_name, folded, json_integer(folded_number)) == 0 &&
        json_object_setn_new(t->by_name, name.bytes, name.length, json_integer(number)) == 0;
    free(folded);
    char *key = ct_alloc(t->ct, name.length + 1, 1);
    if (key && added) return memcpy(key, name.bytes, name.length);
    ct_free(t->ct, key);
    ct_fail(t->ct, CT_ERROR_MEMORY, "%s: out of memory for the columns' names", t->path);
    return NULL;
}

bool table_has_room(const table *t, size_t cells) {
    enum { MOST_COLUMNS = 1 << 22 };
    if (cells < MOST_COLUMNS) return true;
    ct_fail(t->ct, CT_ERROR_LIMIT, "%s:%lld: there are over %d columns", t->path,
            (long long)t->row_line, MOST_COLUMNS);
    return false;
}

bool table_add_column(table *t, table_cell name) {
    char shown[SHOWN_CELL];
    if (!table_has_room(t, (size_t)t->column_count)) return false;
    if (!cell_is_utf8(name))
        return table_fail(t, "the name \"%s\" is not UTF-8; save the file as UTF-8",
                          cell_shown(name, shown));
    if (json_object_getn(t->by_name, name.bytes, name.length))
        return table_fail(t, "two columns are named \"%s\"; rename one", cell_shown(name, shown));
    if (!buffer_reserve(t->ct, &t->column_room, sizeof(table_column))) return false;
    t->columns = t->column_room.data;
    const char *kept = index_name(t, name);
    if (!kept) return false;
    t->columns[t->column_count++] = (table_column){.name = kept};
    t->column_room.size += sizeof(table_column);
    return true;
}

bool table_next(table *t) {
    t->row_is_bad = false;
    for (int64_t i = 0; i < t->column_count; i++) t->columns[i].cell = (table_cell){"", 0, NULL};
    return t->csv ? csv_next(t) : jsonl_next(t);
}

static void survey_row(table *t, int *words_ahead) {
    for (int64_t i = 0; i < t->column_count; i++) {
        table_column *c = &t->columns[i];
        if (cell_is_empty(c->cell)) continue;
        if (!c->width) c->width = cell_width(c->cell);
        words_ahead[i] += json_is_array(c->cell.json) || cell_is_number(c->cell) ? -1 : 1;
    }
}

static bool survey(table *t) {
    text_line header = t->line;
    int *words_ahead = ct_alloc(t->ct, (size_t)t->column_count, sizeof *words_ahead);
    if (!words_ahead) return false;
    for (int row = 0; row < SAMPLE_ROWS && table_forgive(t); row++)
        if (table_next(t)) survey_row(t, words_ahead);
    for (int64_t i = 0; i < t->column_count; i++) {
        t->columns[i].has_words = words_ahead[i] > 0;
        if (!t->columns[i].width) t->columns[i].width = 1;
    }
    ct_free(t->ct, words_ahead);
    t->line = header;
    return table_forgive(t);
}

static bool is_comment(table_cell line) {
    return line.bytes[0] == '#' || line.bytes[0] == '/' || line.bytes[0] == '`';
}

/* Empty if there is none. A comment would not tell the format. */
static table_cell first_telling_line(table *t) {
    table_cell first = {"", 0, NULL};
    for (text_line line = {0}; lines_next(t->lines, &line);) {
        first = cell_trimmed((table_cell){line.bytes, line.length, NULL});
        t->row_line = line.number;
        if (first.length && (!is_comment(first) || line.number >= SAMPLE_ROWS)) break;
    }
    return first;
}

static bool start(table *t, const char *expected) {
    table_cell first = first_telling_line(t);
    if (!first.length) return fail_on_file(t->ct, t->path, CT_ERROR_FILE, "the file is empty");
    if (memchr(first.bytes, 0, first.length))
        return table_fail(t, "this is not text in UTF-8, or in UTF-16 with a byte-order mark; "
                             "save the table as CSV in UTF-8");
    table_cell rest = cell_trimmed((table_cell){first.bytes + 1, first.length - 1, NULL});
    if (first.bytes[0] == '[' && (!rest.length || strchr("{[", rest.bytes[0])))
        return table_fail(t, "this is a JSON array, and JSON Lines has an object on each line; "
                             "`jq -c '.[]'` converts an array of objects");
    return first.bytes[0] == '{' ? jsonl_start(t) : csv_start(t, expected);
}

bool table_open(table *t, ct_context *ct, const char *path, const char *expected) {
    *t = (table){ct, path, .by_name = json_object(), .by_folded_name = json_object()};
    t->is_sampling = true;
    t->lines = lines_open(ct, path);
    if (!t->lines || !start(t, expected) || !survey(t)) return false;
    t->is_sampling = false;
    lines_stop_keeping(t->lines);
    return true;
}

void table_close(table *t) {
    csv_close(t);
    lines_close(t->lines);
    for (int64_t i = 0; i < t->column_count; i++) ct_free(t->ct, (char *)t->columns[i].name);
    ct_free(t->ct, t->column_room.data);
    json_decref(t->by_name);
    json_decref(t->by_folded_name);
    json_decref(t->object);
}
