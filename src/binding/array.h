/* How a host's array lies in memory.
 *
 * A plan sees the array *as stored*: with its axes in the order of their strides, none reversed,
 * and a single position along those of stride zero. The traced function undoes that with views,
 * which the compiler fuses away. So only gaps between the elements call for a copy. */
#ifndef COTAN_BINDING_ARRAY_H
#define COTAN_BINDING_ARRAY_H

#include "core/context.h"

#include <cotan/binding.h>

typedef struct array_layout {
    ir_type type, stored;
    shape order;    /* Axis i as stored is axis order[i] of the type. */
    shape reversed; /* A list of the type's axes. */
    int64_t start;  /* Its lowest byte, counted from `data`. */
    size_t bytes;   /* As stored, without the gaps. */
    size_t span;    /* With them. */
    /* It is runs of this many bytes, inside loops that are listed from the innermost. */
    size_t run;
    int loops;
    int64_t counts[MAX_RANK], strides[MAX_RANK];
    bool may_overlap_itself; /* As stored. */
    bool has_gradient;
} array_layout;

/* `who` names the array in errors. */
bool array_read_layout(ct_context *ct, const char *who, const ct_array *a, array_layout *out);

/* The tensor that the function sees, from the array as stored, and the other way round. */
ct_tensor array_from_stored(const array_layout *l, ct_tensor stored);
ct_tensor array_to_stored(const array_layout *l, ct_tensor x);

/* Here `host` is the array's lowest byte. */

/* Whether a kernel can take it as it lies. */
bool array_is_dense(const array_layout *l, const char *host);
void array_gather(const array_layout *l, void *dense, const char *host, int threads);
void array_scatter(const array_layout *l, const void *dense, char *host, int threads);

#endif
