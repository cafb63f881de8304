/* Tables larger than memory.
 *
 * A cached table is a variable of which only some rows are resident. The others are in host memory
 * or in a file, and those that never changed take no space. Programs use it as before, as long as
 * they go by rows: lookups, and row-sparse updates. The results have the same bits.
 *
 * A variable that was made like the table, such as an optimizer's state, travels with it: it is
 * cached too, and its rows come and go with the table's. */
#ifndef COTAN_CACHE_H
#define COTAN_CACHE_H

#include <cotan/mesh.h>

typedef struct ct_cache_options {
    size_t size;
    /* Unless NULL, the rows that leave the cache go to this file, and not to host memory. It is
     * working space, which is removed with the table: save a checkpoint to keep the rows. Copied.
     */
    const char *file;
    /* Unless NULL, each rank of the mesh holds only the rows whose id leaves that rank as its
     * remainder. The table can then be used only under ct_parallel. Each needs a file of its own.
     */
    const ct_mesh *mesh;
} ct_cache_options;

#define CT_CACHE_DEFAULTS                                                                          \
    { sizeof(ct_cache_options), NULL, NULL }

/* Keeps at most `rows` rows of the table resident from now on. They must be at least as many as one
 * call of a compiled function uses. Calling it again moves the table to the new cache. If it fails,
 * the table stays as it was. Compiled functions that use the table are compiled again. */
CT_API bool ct_cache_rows(ct_variable table, int64_t rows, const ct_cache_options *options);

/* Says that the call after the next one will use these rows, so that they can be fetched while the
 * next one runs. It changes no result. It passes over ids that are out of range and rows that do
 * not fit in the cache, and does nothing for a table that is not cached. */
CT_API void ct_prefetch_rows(ct_variable table, ct_tensor ids);

/* For this rank. A row counts once in each call that uses it, however often its id is repeated. */
typedef struct ct_cache_info {
    size_t size;
    int64_t cache_rows, cache_bytes;
    /* The rows that have ever changed. An export gives this many. */
    int64_t changed_rows;
    /* A row that had been prefetched is a hit. */
    int64_t hits, misses, prefetched;
    /* From the full table to the cache, and back. First values are computed, and not read. */
    int64_t bytes_read, bytes_written;
    /* That the table is split over, or NULL. */
    const ct_mesh *mesh;
} ct_cache_info;

#define CT_CACHE_INFO_DEFAULTS                                                                     \
    { sizeof(ct_cache_info), 0, 0, 0, 0, 0, 0, 0, 0, NULL }

CT_API bool ct_cache_info_of(ct_variable table, ct_cache_info *info);

#endif
