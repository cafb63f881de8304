/* Reads a table a row at a time: CSV with any of the usual separators, or JSON Lines. The contents
 * tell which, and docs/data.md gives the rules.
 *
 * Errors start with the path and the line. After one that sets `row_is_bad`, the caller may forgive
 * it and go on to the next row. */
#ifndef COTAN_DATA_TABLE_H
#define COTAN_DATA_TABLE_H

#include "buffer.h"
#include "lines.h"

#include <jansson.h>

enum {
    NO_COLUMN = -1,
    SAMPLE_ROWS = 64, /* The first ones, which tell the table's form. */
    SHOWN_CELL = 48
};

/* Text, or else a JSON number, boolean, array or object. What is null or missing is empty text. */
typedef struct table_cell {
    const char *bytes;
    size_t length;
    const json_t *json;
} table_cell;

typedef struct table_column {
    const char *name;
    table_cell cell; /* In the present row. */
    /* By the first rows: the count of numbers in a cell, and whether most cells hold words. */
    size_t width;
    bool has_words;
    char spelled[SHOWN_CELL]; /* For a JSON value that is wanted as text. */
} table_column;

typedef struct table_number {
    double value;
    bool is_whole; /* And fits `whole`, which is exact where `value` is not. */
    int64_t whole;
} table_number;

/* How the table's numbers use a point, or a comma. */
typedef struct table_mark {
    bool seen, is_decimal;
    /* The first one that could as well part the thousands, if its line is not 0. */
    int64_t line, column;
    char value[SHOWN_CELL];
} table_mark;

typedef struct table {
    ct_context *ct;
    const char *path;
    table_column *columns;
    int64_t column_count;
    int64_t row_line;   /* Where the present row starts. */
    int64_t title_line; /* The last line of text above the header, or 0. */
    bool row_is_bad;

    /* The rest is for the table*.c files. */
    lines *lines;
    text_line line;
    buffer column_room;
    json_t *by_name, *by_folded_name; /* The columns' numbers. */
    struct csv_reader *csv;           /* NULL for JSON Lines. */
    json_t *object;
    bool is_sampling, has_semicolons;
    table_mark point, comma;
} table;

/* table.c */

/* Borrows `path`. `expected` may be a column's name, to tell the header from a title. Call
 * table_close afterwards, even on failure. */
bool table_open(table *t, ct_context *ct, const char *path, const char *expected);
void table_close(table *t);
/* Passes over rows that hold nothing. Returns false at the end, or on failure. */
bool table_next(table *t);
/* A fault of the whole file, which shows in the present row. */
bool table_fail(const table *t, const char *format, ...) CT_PRINTF(2, 3);
/* Clears the error of a bad row. Returns false if another one is pending. */
bool table_forgive(table *t);
/* The column of this name, or else the only one that differs just in case and outer spaces. */
int64_t table_find_column(const table *t, const char *name, size_t length);

/* table_cells.c */

/* Marks the row as bad and returns false. The message ends in what to do, and for a column, it
 * follows the cell's value. */
bool table_refuse(table *t, int64_t column, const char *format, ...) CT_PRINTF(3, 4);
/* The pending error of a bad row, without the advice to skip it. */
void table_fault(const table *t, char *out, size_t size);
/* A cell as valid UTF-8. */
bool table_text(table *t, int64_t column, table_cell *out);
/* The same without outer spaces, and it must not be empty. */
bool table_label(table *t, int64_t column, table_cell *out);

/* table_numbers.c */

/* The column's `width` numbers, which are finite. True and yes are 1, and false and no are 0. */
bool table_numbers(table *t, int64_t column, table_number *out);
/* Call this after the last row: only then is it known whether "1,234" was read rightly. */
bool table_check_marks(const table *t);

#endif
