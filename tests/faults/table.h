/* A run on a cached table, whose rows go to a file in the test's folder. */
#ifndef COTAN_TESTS_FAULTS_TABLE_H
#define COTAN_TESTS_FAULTS_TABLE_H

#include "faults/inputs.h"
#include "faults/sweep.h"

#include <cotan/cache.h>

enum { TABLE_ROWS = 6, CACHE_ROWS = 2 };

static inline void cache_in_file(ct_variable table, int64_t rows) {
    folder_path file = in_folder(WORKING_FILE);
    ct_cache_rows(table, rows, &(ct_cache_options){sizeof(ct_cache_options), file.path, NULL});
}

/* A pair of the table and an ordinary variable, whose values follow from the seed. */
static inline ct_value table_and_bias(uint64_t seed) {
    ct_variable table =
        ct_parameter_new("table", random_tensor(cx, &seed, CT_F64, CT_DIMS(TABLE_ROWS, 2), 0, 1));
    cache_in_file(table, CACHE_ROWS);
    return ct_pair(table,
                   ct_parameter_new("bias", random_tensor(cx, &seed, CT_F64, CT_DIMS(2), 0, 1)));
}

static inline ct_tensor rows_of_table(ct_variable table) {
    ct_tensor parts[TABLE_ROWS / CACHE_ROWS];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = ct_lookup(table, VECTOR(CT_I64, 2.0 * (double)i, 2.0 * (double)i + 1));
    return ct_concat(parts, COUNT_OF(parts), 0);
}

static inline ct_value values_of_both(ct_value both) {
    return ct_pair(rows_of_table(ct_at(both, 0)), ct_read(ct_at(both, 1)));
}

#endif
