/* Moving the rows of cached tables out and in, for checkpoints. */
#ifndef COTAN_PRIVATE_ROWS_H
#define COTAN_PRIVATE_ROWS_H

#include <cotan/cache.h>

/* The cached table whose rows the variable travels with, which may be itself, or CT_NONE. */
CT_API ct_variable cti_cached_table(ct_variable variable);

/* Gives the changed rows of a cached variable to `take`, some at a time, until it returns false.
 * The ids are i64 [n], and both tensors last only for that call, which must not use the table. It
 * writes nothing, so it works on a full disk, and the order is the same for all the variables that
 * travel together, until the table is next used. The exception is the first use of a variable that
 * had a value before its table was cached, which moves that value into the cache. */
CT_API bool cti_export_rows(ct_variable variable,
                            bool (*take)(ct_tensor ids, ct_tensor rows, void *user), void *user);

/* A small vector of bytes that stands for the first values of a cached table's other rows: the
 * initialiser's key, and a sample of what it gives. Those of state are zeros. */
CT_API ct_tensor cti_table_origin(ct_variable table);

typedef struct cti_row_source {
    ct_variable variable;
    /* For a table: its saved origin, or CT_NONE to keep the one that it has. The table takes that
     * key. It is an error if its initialiser then gives other values. */
    ct_tensor origin;
    /* Gives the next pair of integer ids [n] and their rows, or CT_NONE at the end. Each call has a
     * scope of its own. NULL gives no rows. Those of other ranks are passed over. */
    ct_value (*next)(void *user);
    void *user;
} cti_row_source;

/* Sets each of these cached variables to its first values, but for the rows of its source. It
 * changes all of them or none, and for that needs room for a second cache and a second file. */
CT_API bool cti_import_rows(const cti_row_source *sources, size_t count);

#endif
