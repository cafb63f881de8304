/* Finds a table's columns by their names. */
#include "tune/table_source.h"

#include <string.h>

enum { LONGEST_NAME_WITH_COMMAS = 200 };

column_list new_columns(const table_source *s) {
    return (column_list){ct_alloc(s->ct, (size_t)s->table.column_count, sizeof(int64_t)), 0};
}

int64_t find_column(const table_source *s, const char *name) {
    return name ? table_find_column(&s->table, name, strlen(name)) : NO_COLUMN;
}

const char *list_columns(const table_source *s, column_list columns, onnx_listing *list) {
    for (size_t i = 0; i < columns.count; i++)
        onnx_list(list, "\"%s\"", s->table.columns[columns.items[i]].name);
    return onnx_listing_text(list);
}

bool lacks_column(const table_source *s, const char *name, size_t length, const char *purpose) {
    onnx_listing list = {0};
    for (int64_t i = 0; i < s->table.column_count; i++)
        onnx_list(&list, "\"%s\"", s->table.columns[i].name);
    return refuse_table(s, "there is no column \"%.*s\" %s; the columns are %s", (int)length, name,
                        purpose, onnx_listing_text(&list));
}

/* A name may hold commas, so the longest that the table has is taken. */
static int64_t first_named(const table_source *s, const char *names, size_t *length) {
    *length = strcspn(names, ",");
    int64_t column = table_find_column(&s->table, names, *length);
    for (size_t end = *length; names[end] && end < LONGEST_NAME_WITH_COMMAS;) {
        end += 1 + strcspn(names + end + 1, ",");
        int64_t longer = table_find_column(&s->table, names, end);
        if (longer != NO_COLUMN) column = longer, *length = end;
    }
    return column;
}

static bool holds(column_list columns, int64_t column) {
    for (size_t i = 0; i < columns.count; i++)
        if (columns.items[i] == column) return true;
    return false;
}

column_list named_columns(const table_source *s, const char *names, const char *purpose) {
    column_list columns = new_columns(s);
    while (columns.items && names && *names) {
        size_t length;
        int64_t column = first_named(s, names, &length);
        if (column == NO_COLUMN && purpose) lacks_column(s, names, length, purpose);
        if (column != NO_COLUMN && !holds(columns, column)) columns.items[columns.count++] = column;
        names += length + (names[length] == ',');
    }
    return columns;
}

column_list spare_columns(const table_source *s) {
    column_list columns = new_columns(s);
    for (int64_t i = 0; columns.items && i < s->table.column_count; i++)
        if (s->is_spare[i]) columns.items[columns.count++] = i;
    return columns;
}

bool record_columns(const table_source *s, const char *key, column_list columns) {
    json_t *names = json_array();
    for (size_t i = 0; names && i < columns.count; i++) {
        json_t *name = json_string(s->table.columns[columns.items[i]].name);
        if (json_array_append_new(names, name) == 0) continue;
        json_decref(names);
        names = NULL;
    }
    return recipe_set(s->t, key, names);
}

int inputs_to_feed(const table_source *s, const ct_onnx_port **ports) {
    int count = required_inputs(s->t, ports, MAX_FIELDS);
    if (count > 0 && count < MAX_FIELDS) return count;
    fail_on_file(s->ct, s->t->model_path, CT_ERROR_LIMIT,
                 "a table can feed a model that needs 1 to %d inputs", MAX_FIELDS - 1);
    return 0;
}
