/* The cached tables in a checkpoint or a shard. A file holds only their changed rows, in tensors
 * whose names no variable may have, and its metadata says whose those are. They are written and
 * read a megabyte at a time. docs/files.md describes the format. Failures become the context's
 * error. */
#ifndef COTAN_DATA_SAVED_ROWS_H
#define COTAN_DATA_SAVED_ROWS_H

#include "safetensors.h"

#define CACHED_KEY "cotan.cached"
#define CACHED_PREFIX "cotan.cached/"

/* saved_rows_write.c */

bool is_cached(ct_variable v);
/* The mesh that a variable's cached table is split over, or NULL. */
const ct_mesh *split_of(ct_variable v);
/* Adds this rank's rows of a tuple of cached variables. */
void add_cached_rows(safetensors_writer *w, ct_value variables);

/* saved_rows_read.c */

/* Start with zeros but for the context and the path, and call saved_rows_free at the end. */
typedef struct saved_rows {
    ct_context *ct;
    const char *path; /* Of the checkpoint or its folder. */
    buffer pieces;
    struct row_reader *readers;
} saved_rows;

/* Whether the array is part of a cached table, and so not a variable of its own. */
bool is_of_cached_table(const array_file *f, const stored_array *a);
/* Notes the file's cached variables. Add shards in the order of their ranks. The arrays and the
 * input must last. */
bool saved_rows_add(saved_rows *s, const array_file *f, const input_file *input);
/* Checks that each variable has all its pieces, and adds a cti_stored for it to those in the
 * buffer, which it then sorts by name. Their handles belong to the present scope. */
bool saved_rows_list(saved_rows *s, buffer *stored);
void saved_rows_free(saved_rows *s);

#endif
