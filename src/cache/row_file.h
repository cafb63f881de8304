/* The file behind a cached table: a header, then records. docs/tables.md gives the format. Its
 * owner holds a lock on it, and removes it in the end. */
#ifndef COTAN_CACHE_ROW_FILE_H
#define COTAN_CACHE_ROW_FILE_H

#include "base/memory.h"
#include "ir/type.h"

typedef struct row_file row_file;

/* Starts the file afresh. If it is that of `old`, which may be NULL, the new one is made beside it
 * until row_file_take_over. */
row_file *row_file_open(env *e, const char *path, const ir_type *type, size_t record_bytes,
                        const row_file *old);
void row_file_take_over(row_file *f);
/* Takes NULL. */
void row_file_close(row_file *f);
const char *row_file_path(const row_file *f);

/* Reads or writes at this offset from the first record. It returns 0 or an errno, and any thread
 * may call it. */
int row_file_transfer(const row_file *f, bool writes, char *buffer, size_t bytes, size_t offset);
/* Records that as an error, and returns false. */
bool row_file_fail(const row_file *f, const char *action, int cause);

#endif
