/* Data that may be larger than memory: a file that is mapped where it lies, or a spool, which is a
 * temporary file with no name that is written once and then mapped. Failures become the context's
 * error, and while one is pending nothing is done. */
#ifndef COTAN_DATA_MAPPING_H
#define COTAN_DATA_MAPPING_H

#include "input_file.h"

#include <stdio.h>

/* Read-only, and outlives its file. `bytes` is NULL if there are none, and on failure. */
typedef struct mapping {
    const char *bytes;
    size_t size;
} mapping;

mapping map_file(const input_file *f);
void unmap(mapping m);
/* The pages that have been read stop counting as the process's memory. */
void release_pages(mapping m);

typedef struct spool {
    ct_context *ct;
    const char *path, *folder; /* Of the data's own file, for errors, and of the spool. */
    FILE *file;
    uint64_t size;
} spool;

/* Borrows `path`. Call spool_finish afterwards, even on failure. */
spool spool_open(ct_context *ct, const char *path);
/* It is buffered, so small writes are cheap. */
bool spool_write(spool *s, const void *data, size_t size);
mapping spool_finish(spool *s);

#endif
