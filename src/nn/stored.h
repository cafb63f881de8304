/* Reading a cti_stored, which is dense or a list of rows, for a variable that is cached or not. */
#ifndef COTAN_NN_STORED_H
#define COTAN_NN_STORED_H

#include "nn/check.h"

#include <cotan-private/rows.h>
#include <cotan-private/stored.h>
#include <cotan/cache.h>

static inline bool is_cached_variable(ct_variable v) {
    return ct_kind_of(cti_cached_table(v)) == CT_KIND_VARIABLE;
}

static inline void whole_ranges(ct_dims shape, ct_range ranges[CT_MAX_RANK]) {
    for (int64_t i = 0; i < shape.count; i++) ranges[i] = (ct_range){0, shape.values[i]};
}

/* Whether it has a name, a shape and a way to be read. */
bool stored_is_complete(const cti_stored *s);
/* The elements that lie in the ranges, off the tape. */
ct_tensor stored_read(ct_context *ct, const cti_stored *s, const ct_range *ranges);

typedef struct row_import {
    ct_variable variable;     /* Cached, and of the source's type. */
    const cti_stored *source; /* With none, the variable goes back to its first values. */
    int64_t done;             /* Rows of a dense source. */
    const ct_mesh *split;
} row_import;

/* Changes all the variables or none. */
void stored_import(ct_context *ct, row_import *imports, size_t count);

#endif
