/* What the files of the table reader share. */
#ifndef COTAN_DATA_TABLE_PARTS_H
#define COTAN_DATA_TABLE_PARTS_H

#include "table.h"

/* table.c */

/* Fails if a row that has so many cells can have no more. */
bool table_has_room(const table *t, size_t cells);
bool table_add_column(table *t, table_cell name);

/* table_cells.c */

table_cell cell_trimmed(table_cell cell);
bool cell_is_empty(table_cell cell);
bool cell_is_utf8(table_cell cell);
/* Its start, for a message. */
const char *cell_shown(table_cell cell, char out[SHOWN_CELL]);
/* The form in which names are compared, for the caller to free. NULL if it is not UTF-8, and on
 * failure. */
char *cell_folded(ct_context *ct, table_cell cell);

/* table_numbers.c */

bool cell_is_number(table_cell cell);
/* 1, unless it is an array. */
size_t cell_width(table_cell cell);

/* table_csv.c and table_jsonl.c. Starting adds the columns and stops before the first row. The next
 * row's cells are empty until they are set. */

bool csv_start(table *t, const char *expected);
bool csv_next(table *t);
void csv_close(const table *t);

bool jsonl_start(table *t);
bool jsonl_next(table *t);
table_cell jsonl_cell(const json_t *value);

#endif
