#include "tune/table_source.h"

#include <string.h>
#include <zlib.h>

/* Batches. */

static void describe(const source *base, batch *b) {
    const table_source *s = (const table_source *)base;
    describe_tokens(s, b);
    for (int i = 0; i < s->number_count; i++) {
        b->fields[b->field_count] = s->numbers[i].form;
        b->fields[b->field_count++].shape[0] = b->count;
    }
    if (!s->classes) return;
    int64_t rank = s->label_dtype == CT_I64 ? 1 : 2;
    b->fields[b->field_count++] = (field){NULL, s->label_dtype, rank, {b->count, 1}, NULL};
}

static ct_status fill(const source *base, const batch *b, char *fault) {
    *fault = 0;
    const table_source *s = (const table_source *)base;
    fill_tokens(s, b);
    const field *out = b->fields + s->text.count;
    for (const number_field *f = s->numbers; f < s->numbers + s->number_count; f++, out++) {
        size_t size = f->width * ct_dtype_size(out->dtype);
        for (int64_t i = 0; i < b->count; i++)
            memcpy((char *)out->data + (size_t)i * size, record_of(s, b->rows[i]) + f->offset,
                   size);
    }
    if (s->classes) fill_labels(s, b, out->data);
    return CT_OK;
}

static void close_table(source *base) {
    table_source *s = (table_source *)base;
    for (int i = 0; i < s->number_count; i++) ct_free(s->ct, s->numbers[i].columns.items);
    classes_free(s->classes);
    unmap(s->records);
    unmap(s->text.tokens);
    ct_free(s->ct, s->skipped.data);
    ct_free(s->ct, s);
}

static const source_kind of_numbers = {describe, fill, .close = close_table};
static const source_kind of_text = {describe, fill, row_length, .close = close_table};

/* Planning. */

/* A name that the header is sure to have, or NULL. */
static const char *expected_name(const task *t) {
    const char *first =
        json_string_value(json_array_get(json_object_get(t->recipe, COLUMNS_KEY), 0));
    return t->options.text ? t->options.text : first ? first : t->options.target;
}

static column_list set_aside(const table_source *s, const char *names, const char *purpose) {
    column_list columns = named_columns(s, names, purpose);
    for (size_t i = 0; i < columns.count; i++) s->is_spare[columns.items[i]] = false;
    return columns;
}

static bool plan_inputs(table_source *s) {
    return !ct_failed(s->ct) && plan_text(s) && (s->text.count || plan_number_inputs(s));
}

static bool plan(table_source *s) {
    const ct_task_options *o = &s->t->options;
    size_t count = (size_t)s->table.column_count, widest = 1;
    s->is_spare = ct_alloc(s->ct, count, sizeof *s->is_spare);
    if (!s->is_spare) return false;
    for (size_t i = 0; i < count; i++) {
        s->is_spare[i] = true;
        if (s->table.columns[i].width > widest) widest = s->table.columns[i].width;
    }
    ct_free(s->ct, set_aside(s, o->ignore, s->deciding ? "for --ignore" : NULL).items);

    bool has_target = s->t->purpose != TO_PREDICT && o->loss != CT_LOSS_CAUSAL_LM;
    column_list target = set_aside(s, o->target, has_target ? "for --target" : NULL);
    if (has_target && !target.count) {
        ct_free(s->ct, target.items);
        target = spare_columns(s);
        refuse_table(s, "say with --target which column the model should give, of %s",
                     list_columns(s, target, &(onnx_listing){0}));
    }
    if (plan_inputs(s) && has_target)
        plan_target(s, target);
    else
        ct_free(s->ct, target.items);

    s->record = ct_alloc(s->ct, s->record_size, 1);
    s->cell_numbers = ct_alloc(s->ct, widest, sizeof *s->cell_numbers);
    s->largest = ct_alloc(s->ct, count, sizeof *s->largest);
    return !ct_failed(s->ct);
}

/* The pass. */

static bool convert_row(table_source *s, spool *records) {
    encoding tokens = {0};
    if (s->text.count && !read_text(s, &tokens)) return false;
    for (int i = 0; i < s->number_count; i++)
        if (!read_number_field(s, &s->numbers[i])) return false;
    if ((s->classes && !read_label(s)) || (tokens.length && !keep_tokens(s, &tokens))) return false;
    s->base.rows++;
    return spool_write(records, s->record, s->record_size);
}

static bool convert_rows(table_source *s, spool *records) {
    char first_fault[FAULT_SIZE] = "";
    int64_t bad = 0;
    while (!ct_failed(s->ct)) {
        if (table_next(&s->table) && convert_row(s, records)) continue;
        if (!s->table.row_is_bad || !s->t->options.skip_bad_rows) break;
        if (!bad) table_fault(&s->table, first_fault, sizeof first_fault);
        table_forgive(&s->table);
        int64_t position = s->base.rows + bad++;
        if (s->t->purpose == TO_PREDICT)
            buffer_append(s->ct, &s->skipped, &position, sizeof position);
    }
    if (!s->base.rows)
        return fail_on_file(s->ct, s->table.path, CT_ERROR_FILE, "%s%s",
                            bad ? "all rows are bad, the first at " : "it has no rows",
                            first_fault);
    if (bad)
        task_note(s->t, "%lld of %lld rows are skipped, the first at %s.", (long long)bad,
                  (long long)s->base.rows + bad, first_fault);
    return !ct_failed(s->ct) && table_check_marks(&s->table);
}

static uint64_t checksum(mapping m) { return crc32_z(0, (const Bytef *)m.bytes, m.size); }

static bool settle(table_source *s) {
    s->base.kind = s->text.count ? &of_text : &of_numbers;
    s->base.fingerprint = checksum(s->records) << 32 | checksum(s->text.tokens);
    s->base.skipped = s->skipped.data;
    s->base.skipped_count = (int64_t)(s->skipped.size / sizeof *s->base.skipped);
    if (s->table.title_line)
        task_note(s->t, "%s: the header is taken to come after line %lld.", s->table.path,
                  (long long)s->table.title_line);
    note_scales(s);
    return (!s->classes || settle_labels(s)) && (!s->text.count || settle_text_length(s));
}

source *open_table(const task *t, const char *path, bool deciding) {
    table_source *s = ct_alloc(t->ct, 1, sizeof *s);
    if (!s) return NULL;
    *s = (table_source){.ct = t->ct, .t = t, .deciding = deciding};
    if (table_open(&s->table, t->ct, path, expected_name(t)) && plan(s)) {
        spool records = spool_open(t->ct, path);
        convert_rows(s, &records);
        s->records = spool_finish(&records);
    }
    s->text.tokens = spool_finish(&s->text.spool);
    bool opened = !ct_failed(t->ct) && settle(s);

    tokenizer_free(s->text.tokenizer);
    table_close(&s->table);
    ct_free(t->ct, s->is_spare);
    ct_free(t->ct, s->record);
    ct_free(t->ct, s->cell_numbers);
    ct_free(t->ct, s->largest);
    if (opened) return &s->base;
    close_table(&s->base);
    return NULL;
}
