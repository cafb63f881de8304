#include "csv_records.h"

enum { OPTIONS = CSV_STRICT | CSV_REPALL_NL, GROWTH = 1 << 16 };

bool csv_open(table *t) {
    t->csv = ct_alloc(t->ct, 1, sizeof *t->csv);
    if (!t->csv) return false;
    t->csv->table = t;
    csv_init(&t->csv->parser, OPTIONS);
    csv_set_blk_size(&t->csv->parser, GROWTH);
    return true;
}

void csv_close(const table *t) {
    if (!t->csv) return;
    csv_free(&t->csv->parser);
    ct_free(t->ct, t->csv->text.data);
    ct_free(t->ct, t->csv->cell_room.data);
    ct_free(t->ct, t->csv->columns);
    ct_free(t->ct, t->csv);
}

static void on_cell(void *bytes, size_t length, void *reader) {
    csv_reader *r = reader;
    table_cell cell = {.length = length};
    if (table_has_room(r->table, r->cell_room.size / sizeof cell) &&
        buffer_append(r->table->ct, &r->text, bytes, length))
        buffer_append(r->table->ct, &r->cell_room, &cell, sizeof cell);
}

static void on_record(int terminator, void *reader) {
    (void)terminator;
    ((csv_reader *)reader)->record_ended = true;
}

static void begin_record(csv_reader *r) {
    csv_fini(&r->parser, NULL, NULL, NULL);
    r->text.size = r->cell_room.size = r->count = r->extent = 0;
    r->record_ended = false;
}

/* Only the strict mode notices a quote that was left open. But it also refuses one inside a plain
 * cell, as in 5" screen, so such a quote goes through the other mode. */
static bool parse(csv_reader *r, const char *bytes, size_t length) {
    struct csv_parser *p = &r->parser;
    for (size_t done = 0;;) {
        done += csv_parse(p, bytes + done, length - done, on_cell, on_record, r);
        if (done == length) return true;
        if (csv_error(p) != CSV_EPARSE)
            ct_fail(r->table->ct, CT_ERROR_MEMORY, "%s: out of memory for a cell", r->table->path);
        if (p->quoted || ct_failed(r->table->ct)) return false;
        csv_set_opts(p, OPTIONS & ~CSV_STRICT);
        done += csv_parse(p, bytes + done, 1, on_cell, on_record, r);
        csv_set_opts(p, OPTIONS);
    }
}

static bool parse_line(csv_reader *r) {
    return parse(r, r->table->line.bytes, r->table->line.length) && parse(r, "\n", 1);
}

/* Many programs write TSV with no quoting, so a cell may just happen to start with a quote. */
static bool parse_unquoted(csv_reader *r) {
    begin_record(r);
    csv_set_quote(&r->parser, NO_CHARACTER);
    bool parsed = parse_line(r);
    csv_set_quote(&r->parser, CSV_QUOTE);
    return parsed;
}

static bool parse_record(csv_reader *r) {
    table *t = r->table;
    begin_record(r);
    if (!lines_next(t->lines, &t->line)) return false;
    t->row_line = t->line.number;
    if (!parse_line(r) && !(csv_get_delim(&r->parser) == CSV_TAB && parse_unquoted(r)))
        return table_refuse(t, NO_COLUMN,
                            "a quoted cell goes on after its closing quote; write each quote "
                            "inside it as two");
    for (size_t size = 0; !r->record_ended; size += t->line.length + 1) {
        if (size <= LONGEST_LINE && lines_next(t->lines, &t->line) && parse_line(r)) continue;
        /* Where the next row starts is unknown, so this one cannot be skipped. */
        t->row_is_bad = t->is_sampling && !ct_failed(t->ct);
        return table_fail(t, "a quote opens in this row and is not closed; close it, and write "
                             "each quote inside a cell as two");
    }
    return !ct_failed(t->ct);
}

bool csv_next_record(csv_reader *r) {
    while (parse_record(r)) {
        r->cells = r->cell_room.data;
        r->count = r->cell_room.size / sizeof *r->cells;
        const char *bytes = r->text.data;
        for (size_t i = 0; i < r->count; bytes += r->cells[i++].length) {
            r->cells[i].bytes = bytes;
            if (!cell_is_empty(r->cells[i])) r->extent = i + 1;
        }
        if (r->extent) return true;
    }
    return false;
}
