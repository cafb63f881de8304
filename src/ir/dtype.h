/* Element types, and access to an element whatever its type. */
#ifndef COTAN_IR_DTYPE_H
#define COTAN_IR_DTYPE_H

#include <cotan/value.h>

enum { DTYPE_END = CT_F64 + 1 };

static inline bool dtype_is_integer(ct_dtype dtype) {
    return ct_dtype_size(dtype) && dtype != CT_BOOL && !ct_dtype_is_float(dtype);
}

/* Whether the type holds `value` as it is, or a float type holds it after rounding. */
bool dtype_holds(ct_dtype dtype, double value);

/* Any type, as a double. */
double load_real(ct_dtype dtype, const void *data, int64_t index);
/* An integer or bool type. */
int64_t load_integer(ct_dtype dtype, const void *data, int64_t index);

/* These convert as ct_cast does. An integer too large for its type wraps. */
void store_real(ct_dtype dtype, void *data, int64_t index, double value);
void store_integer(ct_dtype dtype, void *data, int64_t index, int64_t value);

/* Adds `count` floats from one array into another. */
void add_reals(ct_dtype dtype, void *to, int64_t to_index, const void *from, int64_t from_index,
               int64_t count);

#endif
