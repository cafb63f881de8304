/* CSV and JSON Lines, with each cell read as a label and as numbers, and bad rows skipped. */
#include "data/table.h"
#include "fuzz/target.h"

static void seed_tables(seed_sink *add) {
    static const char utf16[] = "\xff\xfex\0\t\0y\0\n\0=\xd8\0\xde\t\0"
                                "2\0";
    add_quoted(add, "x,y,note\r\n1.5e3,yes,'two\nlines, and ''this'''\r\n-2,no,5' screen\r\n");
    add_quoted(add, "\xef\xbb\xbfsep=;\nA title\n\n;X ;y\n0;1.234,5;1,0\n1;\xe2\x88\x92 7;2,0\n");
    add_quoted(add, "0\t1\ty\n'a'b\t1 234\t3\n0\t1\ty\n");
    add_quoted(add, "{'x': [[1, 2.5], [true, '4']], 'y': 'a'}\n\n{'X': [1], 'y': null, 'z': {}}\n");
    add((byte_span){utf16, sizeof utf16 - 1}, true);
}

/* Whether reading can go on. */
static bool skips_fault(table *t) { return was_read() || table_forgive(t); }

static void read_row(table *t) {
    for (int64_t i = 0; i < t->column_count && skips_fault(t); i++) {
        table_label(t, i, &(table_cell){0});
        if (!skips_fault(t)) return;
        table_number *values = ct_alloc(cx, t->columns[i].width, sizeof *values);
        if (values) table_numbers(t, i, values);
        ct_free(cx, values);
    }
}

static bool run_table(byte_span input) {
    table t;
    for (bool more = table_open(&t, cx, scratch_file("table", input), input.size % 2 ? "y" : NULL);
         more;) {
        if (table_next(&t))
            read_row(&t);
        else
            more = t.row_is_bad;
        more = skips_fault(&t) && more;
    }
    if (!ct_failed(cx)) table_check_marks(&t);
    table_close(&t);
    return was_read();
}

const fuzz_target table_target = {"table", seed_tables, run_table, .mutate = mutate_text};
