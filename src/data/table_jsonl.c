/* JSON Lines: an object on each line. The columns are the keys of the first rows. */
#include "json_file.h"
#include "table_parts.h"

table_cell jsonl_cell(const json_t *value) {
    if (json_is_string(value))
        return (table_cell){json_string_value(value), json_string_length(value), NULL};
    return (table_cell){"", 0, json_is_null(value) ? NULL : value};
}

static bool next_object(table *t) {
    do {
        if (!lines_next(t->lines, &t->line)) return false;
    } while (cell_is_empty((table_cell){t->line.bytes, t->line.length, NULL}));
    t->row_line = t->line.number;
    json_decref(t->object);
    json_error_t error;
    t->object = parse_json(t->ct, t->line.bytes, t->line.length,
                           JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!t->object)
        return table_refuse(t, NO_COLUMN,
                            "the line is no JSON object: at character %d, %s; correct it",
                            error.column, error.text);
    return json_is_object(t->object) ||
           table_refuse(t, NO_COLUMN, "the line is no JSON object; correct it");
}

static void add_keys(table *t) {
    bool is_first = !t->column_count; /* Its keys may differ just in case. */
    const char *key;
    size_t length;
    json_t *value;
    json_object_keylen_foreach(t->object, key, length, value) {
        if (is_first || table_find_column(t, key, length) == NO_COLUMN)
            table_add_column(t, (table_cell){key, length, NULL});
    }
}

bool jsonl_start(table *t) {
    for (int row = 0; row < SAMPLE_ROWS && table_forgive(t); row++)
        if (next_object(t)) add_keys(t);
    t->line = (text_line){0};
    if (!table_forgive(t) || t->column_count) return !ct_failed(t->ct);
    /* The first line's own fault says most. */
    return next_object(t) && table_fail(t, "the objects have no keys");
}

bool jsonl_next(table *t) {
    if (!next_object(t)) return false;
    const char *key;
    size_t length;
    json_t *value;
    json_object_keylen_foreach(t->object, key, length, value) {
        int64_t column = table_find_column(t, key, length);
        if (column == NO_COLUMN) continue;
        if (!cell_is_empty(t->columns[column].cell))
            return table_refuse(t, NO_COLUMN, "two keys stand for \"%s\"; remove one",
                                t->columns[column].name);
        t->columns[column].cell = jsonl_cell(value);
    }
    return true;
}
