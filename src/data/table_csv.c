/* CSV and TSV: finds the separator and the header, and fits the records to the columns. */
#include "csv_records.h"

#include <stdlib.h>
#include <string.h>

/* In the order in which they win a tie: a comma is the likeliest to stand inside a cell. */
#define SEPARATORS "\t;,|"

/* The start of the file, as it looks with one separator. */
typedef struct reading {
    char separator;
    text_line before_header;
    int64_t title_line;
    bool has_expected;
    size_t width, fitting_rows;
} reading;

typedef struct sampled_record {
    text_line before;
    size_t count, extent;
    bool has_expected;
} sampled_record;

static bool holds_name(const csv_reader *r, const char *folded_name) {
    bool found = false;
    for (size_t i = 0; folded_name && i < r->extent && !found; i++) {
        char *folded = cell_is_number(r->cells[i]) ? NULL : cell_folded(r->table->ct, r->cells[i]);
        found = folded && strcmp(folded, folded_name) == 0;
        free(folded);
    }
    return found;
}

static int by_size(const void *a, const void *b) {
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

/* The first record that has the expected name and is as wide as most, or else the first that has
 * the name, or else the first that is so wide. */
static size_t find_header(const sampled_record *records, size_t count) {
    size_t extents[SAMPLE_ROWS], header = 0;
    for (size_t i = 0; i < count; i++) extents[i] = records[i].extent;
    qsort(extents, count, sizeof *extents, by_size);
    int best = 0;
    for (size_t i = 0; i < count; i++) {
        int score = 2 * records[i].has_expected + (records[i].extent >= extents[count / 2]);
        if (score > best) best = score, header = i;
    }
    return header;
}

static reading try_separator(table *t, char separator, text_line start, const char *expected) {
    csv_reader *r = t->csv;
    sampled_record records[SAMPLE_ROWS] = {{.before = start}};
    size_t count = 0;
    csv_set_delim(&r->parser, (unsigned char)separator);
    t->line = start;
    for (int i = 0; i < SAMPLE_ROWS && table_forgive(t); i++) {
        text_line before = t->line;
        if (csv_next_record(r))
            records[count++] =
                (sampled_record){before, r->count, r->extent, holds_name(r, expected)};
    }
    table_forgive(t);
    size_t first = find_header(records, count);
    const sampled_record *header = &records[first];
    int64_t title_line = header->before.number > start.number ? header->before.number : 0;
    reading result = {separator, header->before, title_line, header->has_expected, header->count,
                      0};
    for (size_t i = first; i < count; i++)
        result.fitting_rows +=
            records[i].count >= header->extent && records[i].extent <= header->count;
    return result;
}

static bool is_better(const reading *a, const reading *b) {
    if (a->has_expected != b->has_expected) return a->has_expected;
    if ((a->width > 1) != (b->width > 1)) return a->width > 1;
    return a->fitting_rows > b->fitting_rows;
}

/* Excel takes a first line such as sep=; to name the separator. Returns 0 if there is none. */
static char take_named_separator(table *t) {
    text_line line = {0};
    if (!lines_next(t->lines, &line)) return 0;
    size_t quoted = line.length && line.bytes[0] == '"';
    if (line.length < 5 + quoted || memcmp(line.bytes + quoted, "sep=", 4) != 0) return 0;
    t->line = line;
    return line.bytes[4 + quoted];
}

static reading choose_reading(table *t, const char *expected) {
    char *folded =
        expected ? cell_folded(t->ct, (table_cell){expected, strlen(expected), NULL}) : NULL;
    const char named[] = {take_named_separator(t), 0}, *separators = *named ? named : SEPARATORS;
    text_line start = t->line;
    reading best = try_separator(t, *separators, start, folded);
    while (*++separators) {
        reading other = try_separator(t, *separators, start, folded);
        if (is_better(&other, &best)) best = other;
    }
    free(folded);
    if (best.width == 1) best.separator = NO_CHARACTER;
    return best;
}

/* pandas names columns 0, 1, 2 and so on where they have no names. */
static bool looks_like_data(const csv_reader *r) {
    size_t numbers = 0, filled = 0;
    bool counts_up = true;
    for (size_t i = 0; i < r->extent; i++) {
        char next[SHOWN_CELL], shown[SHOWN_CELL];
        filled += !cell_is_empty(r->cells[i]);
        if (!cell_is_number(r->cells[i])) continue;
        snprintf(next, sizeof next, "%zu", numbers++);
        counts_up &= strcmp(cell_shown(r->cells[i], shown), next) == 0;
    }
    return 2 * numbers >= filled && !counts_up;
}

/* Marks the places that hold anything, in the header or the first rows. */
static bool find_used_places(table *t, text_line before_header) {
    csv_reader *r = t->csv;
    r->header_count = r->count;
    r->header_extent = r->extent;
    r->columns = ct_alloc(t->ct, r->count, sizeof *r->columns);
    if (!r->columns) return false;
    for (size_t i = 0; i < r->header_count; i++) r->columns[i] = NO_COLUMN;
    t->line = before_header;
    for (int row = 0; row < SAMPLE_ROWS && table_forgive(t); row++) {
        if (!csv_next_record(r)) continue;
        for (size_t i = 0; i < r->extent && i < r->header_count; i++)
            if (!cell_is_empty(r->cells[i])) r->columns[i] = 0;
    }
    t->line = before_header;
    return table_forgive(t);
}

static bool add_columns(table *t) {
    csv_reader *r = t->csv;
    for (size_t i = 0; i < r->header_count; i++) {
        if (r->columns[i] == NO_COLUMN) continue;
        r->columns[i] = t->column_count;
        char unnamed[SHOWN_CELL];
        table_cell name = cell_trimmed(r->cells[i]);
        if (!name.length) {
            snprintf(unnamed, sizeof unnamed, "Unnamed: %zu", i);
            name = (table_cell){unnamed, strlen(unnamed), NULL};
        }
        if (!table_add_column(t, name)) return false;
    }
    return true;
}

bool csv_start(table *t, const char *expected) {
    if (!csv_open(t)) return false;
    csv_reader *r = t->csv;
    reading chosen = choose_reading(t, expected);
    csv_set_delim(&r->parser, (unsigned char)chosen.separator);
    t->has_semicolons = chosen.separator == ';';
    t->title_line = chosen.title_line;
    t->line = chosen.before_header;
    if (!csv_next_record(r)) return table_fail(t, "all cells are empty");
    if (!chosen.has_expected && looks_like_data(r))
        return table_fail(t, "this row holds numbers, so the file seems to have no header; put a "
                             "line with the columns' names first");
    return find_used_places(t, chosen.before_header) && csv_next_record(r) && add_columns(t);
}

/* As where files have been joined. */
static bool repeats_header(const table *t) {
    for (int64_t i = 0; i < t->column_count; i++) {
        table_cell cell = cell_trimmed(t->columns[i].cell);
        const char *name = t->columns[i].name;
        if (cell.length != strlen(name) || memcmp(cell.bytes, name, cell.length) != 0) return false;
    }
    return t->column_count > 1 && !cell_is_number(t->columns[0].cell);
}

bool csv_next(table *t) {
    csv_reader *r = t->csv;
    if (!csv_next_record(r)) return false;
    if (r->count < r->header_extent || r->extent > r->header_count)
        return table_refuse(t, NO_COLUMN, "the header has %zu cells, and this row has %zu; %s",
                            r->header_extent, r->count,
                            r->count < r->header_extent
                                ? "fill in the others"
                                : "put quotes around a cell that holds the separator");
    for (size_t i = 0; i < r->extent; i++) {
        char shown[SHOWN_CELL];
        if (r->columns[i] != NO_COLUMN)
            t->columns[r->columns[i]].cell = r->cells[i];
        else if (!cell_is_empty(r->cells[i]))
            return table_refuse(t, NO_COLUMN, "cell %zu holds \"%s\" and has no name; name it",
                                i + 1, cell_shown(r->cells[i], shown));
    }
    return !repeats_header(t) || table_refuse(t, NO_COLUMN, "the header comes again; remove it");
}
