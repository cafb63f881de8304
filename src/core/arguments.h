/* Checking and converting the plain arguments of public functions. Each returns false if an error
 * is pending or the argument is bad; `who` names the call in the message. */
#ifndef COTAN_CORE_ARGUMENTS_H
#define COTAN_CORE_ARGUMENTS_H

#include "core/context.h"

static inline ct_dims dims_of(const shape *s) { return (ct_dims){s->dims, s->rank}; }

/* Checks only the list's length. */
bool read_list(ct_context *ct, const char *who, ct_dims dims, shape *out);
bool read_type(ct_context *ct, const char *who, ct_dtype dtype, ct_dims dims, ir_type *out);
/* Makes a negative axis count from the start. */
bool read_axis(ct_context *ct, const char *who, const ir_type *of, int64_t *axis);
/* The same, for an axis that is to be added. It is numbered as in the result. */
bool read_new_axis(ct_context *ct, const char *who, const ir_type *of, int64_t *axis);
bool read_axes(ct_context *ct, const char *who, const ir_type *of, ct_dims axes, axis_set *out);

/* Fills in a caller's struct that starts with its size, which may be older or newer than `all`. */
bool write_sized(ct_context *ct, const char *who, void *given, const void *all);

#endif
