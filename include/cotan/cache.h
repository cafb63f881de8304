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

/* The cached table whose rows the variable travels with, which may be itself, or CT_NONE. */
CT_API ct_variable ct_cached_table(ct_variable variable);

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

/* ---- For libraries built on Cotan: saving and loading ---- */

/* Gives the changed rows of a cached variable to `take`, some at a time, until it returns false.
 * The ids are i64 [n], and both tensors last only for that call, which must not use the table. It
 * writes nothing, so it works on a full disk, and the order is the same for all the variables that
 * travel together, until the table is next used. The exception is the first use of a variable that
 * had a value before its table was cached, which moves that value into the cache. */
CT_API bool ct_export_rows(ct_variable variable,
                           bool (*take)(ct_tensor ids, ct_tensor rows, void *user), void *user);

/* A small vector of bytes that stands for the first values of a cached table's other rows: the
 * initialiser's key, and a sample of what it gives. Those of state are zeros. */
CT_API ct_tensor ct_table_origin(ct_variable table);

typedef struct ct_row_source {
    ct_variable variable;
    /* For a table: its saved origin, or CT_NONE to keep the one that it has. The table takes that
     * key. It is an error if its initialiser then gives other values. */
    ct_tensor origin;
    /* Gives the next pair of integer ids [n] and their rows, or CT_NONE at the end. Each call has a
     * scope of its own. NULL gives no rows. Those of other ranks are passed over. */
    ct_value (*next)(void *user);
    void *user;
} ct_row_source;

/* Sets each of these cached variables to its first values, but for the rows of its source. It
 * changes all of them or none, and for that needs room for a second cache and a second file. */
CT_API bool ct_import_rows(const ct_row_source *sources, size_t count);

#endif
