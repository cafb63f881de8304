/* Splits a table's lines into records of cells, with libcsv. */
#ifndef COTAN_DATA_CSV_RECORDS_H
#define COTAN_DATA_CSV_RECORDS_H

#include "table_parts.h"

#include <csv.h>

/* As a separator or a quote it means none, since no line holds it. */
#define NO_CHARACTER '\r'

typedef struct csv_reader {
    table *table;
    struct csv_parser parser;
    buffer text, cell_room;
    bool record_ended;
    /* The present record. Its extent runs to the last cell that is not empty. */
    table_cell *cells;
    size_t count, extent;
    /* For each place in the header, its column or NO_COLUMN. */
    int64_t *columns;
    size_t header_count, header_extent;
} csv_reader;

/* Sets the table's `csv`. */
bool csv_open(table *t);
/* Passes over records that hold nothing. Returns false at the end, or on failure. */
bool csv_next_record(csv_reader *r);

#endif
