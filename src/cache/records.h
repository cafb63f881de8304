/* The rows that have left the cache, in host memory or in a file. A record holds one row of the
 * table and of each variable that travels with it. Records count from 1. */
#ifndef COTAN_CACHE_RECORDS_H
#define COTAN_CACHE_RECORDS_H

#include "cache/places.h"
#include "cache/row_file.h"

typedef struct record_store {
    env *env;
    size_t bytes;   /* Of one record. */
    row_file *file; /* Or NULL. */
    char **blocks;  /* Without a file: each has 2^shift records. */
    size_t block_count, block_capacity;
    int shift;
    row_place count;   /* That have been given out. */
    row_place *unused; /* Of those. */
    int64_t unused_count;
} record_store;

/* A record is given back only for a row that is in one of the slots, which bounds `unused`. */
bool records_init(record_store *s, env *e, size_t bytes, int64_t rows, int64_t slots);
void records_free(record_store *s);

/* Gives this many records. Neighbours that were given back together are neighbours again. */
bool records_take(record_store *s, row_place *records, int64_t count);
static inline void records_give_back(record_store *s, row_place record) {
    s->unused[s->unused_count++] = record;
}

/* Records are worked on in batches, with room for them all in `staging`. This is where the batch's
 * record number `index` is meanwhile. */
static inline char *record_at(const record_store *s, row_place record, char *staging,
                              int64_t index) {
    if (s->file) return staging + (size_t)index * s->bytes;
    size_t from_first = record - 1;
    return s->blocks[from_first >> s->shift] +
           (from_first & (((size_t)1 << s->shift) - 1)) * s->bytes;
}
/* Reads or writes a batch, if there is a file. As row_file_transfer. */
int records_transfer(const record_store *s, bool writes, const row_place *records, int64_t count,
                     char *staging);

#endif
