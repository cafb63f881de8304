/* A table's target: a label, or numbers. */
#include "tune/table_source.h"

#include <string.h>

static bool is_label(const table_source *s, column_list columns) {
    const table_column *c = &s->table.columns[columns.items[0]];
    if (columns.count > 1 || c->width > 1) return false;
    int64_t loss = s->t->options.loss;
    return loss == CT_LOSS_CROSS_ENTROPY || (loss == CT_LOSS_BCE && c->has_words);
}

bool plan_target(table_source *s, column_list columns) {
    if (!is_label(s, columns)) {
        const number_field *f = add_number_field(s, NULL, columns);
        if (!s->deciding) return true;
        json_object_del(s->t->recipe, "classes");
        if (s->t->options.loss != CT_LOSS_CROSS_ENTROPY) return true;
        /* With a column for each class, their names are the classes'. */
        return f->width == columns.count ? record_columns(s, "classes", columns)
                                         : record_numbered_classes(s->t, (int64_t)f->width);
    }
    s->label_column = columns.items[0];
    ct_free(s->ct, columns.items);
    s->label_offset = add_to_record(s, sizeof(int32_t));
    s->label_dtype = s->t->options.loss == CT_LOSS_BCE ? CT_F32 : CT_I64;
    s->classes = classes_new(s->t, s->deciding);
    return s->classes;
}

static bool refuse_label(table_source *s) {
    if (ct_error_code(s->ct) != CT_ERROR_FILE) return false;
    char cause[FAULT_SIZE];
    snprintf(cause, sizeof cause, "%s", ct_error_message(s->ct));
    ct_clear_error(s->ct);
    return table_refuse(&s->table, NO_COLUMN, "column \"%s\": %s; correct it",
                        s->table.columns[s->label_column].name, cause);
}

bool read_label(table_source *s) {
    table_cell label;
    if (!table_label(&s->table, s->label_column, &label)) return false;
    int32_t number = (int32_t)classes_add(s->classes, label.bytes, label.length);
    if (number < 0) return refuse_label(s);
    memcpy(s->record + s->label_offset, &number, sizeof number);
    return number < 2 || s->t->options.loss != CT_LOSS_BCE ||
           table_fail(&s->table,
                      "column \"%s\": \"%.*s\" is a third class, and bce takes two; "
                      "correct the labels, or use --loss cross-entropy",
                      s->table.columns[s->label_column].name, (int)label.length, label.bytes);
}

bool settle_labels(const table_source *s) {
    if (!classes_settle(s->classes) || s->t->options.loss != CT_LOSS_BCE) return !ct_failed(s->ct);
    size_t count = class_count(s->t);
    return count == 2 || refuse_table(s,
                                      "bce takes two classes, and there are %zu; give 0 and 1 "
                                      "as labels, or use --loss cross-entropy",
                                      count);
}

void fill_labels(const table_source *s, const batch *b, void *data) {
    for (int64_t i = 0; i < b->count; i++) {
        int32_t provisional;
        memcpy(&provisional, record_of(s, b->rows[i]) + s->label_offset, sizeof provisional);
        int64_t number = classes_number(s->classes, provisional);
        if (s->label_dtype == CT_I64)
            ((int64_t *)data)[i] = number;
        else
            ((float *)data)[i] = (float)number;
    }
}
