/* What the kernels that index and move elements share.
 *
 * None reads or writes out of bounds, whatever its indices hold: the node that checks them may come
 * later in the schedule. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_INDEXING_H
#define COTAN_BACKENDS_GPU_KERNELS_INDEXING_H

#include "backends/gpu/kernels/kernels.h"
#include "ops/indexing.h"

/* For kernels that only copy, so that all types of a size share a text. */
static inline ct_dtype unsigned_like(ct_dtype dtype) {
    size_t size = ct_dtype_size(dtype);
    return size == 1 ? CT_U8 : size == 2 ? CT_U16 : size == 4 ? CT_U32 : CT_U64;
}

typedef struct index_list {
    place at;
    ct_dtype dtype;
    int64_t count;
} index_list;

static inline index_list indices_in(const lowering *l, int input) {
    const ir_type *type = input_type(l, input);
    return (index_list){input_place(l, input), type->dtype, type_count(type)};
}

/* Declares `ids` and `count`. */
static inline void source_ids(source *s, index_list ids) {
    source_reads(s, "ids", ids.dtype, ids.at);
    source_number(s, "count", ids.count);
}

/* locate.c. These are for a node with an index_bound. */
/* Lets the kernel reject them while it writes its results, and defines CHECKS as 0 or 1. */
void source_checks_indices(source *s, lowering *l);
/* Checks them in a launch of its own, unless another node does. */
void add_index_check(lowering *l);

/* put.c. Writes what op_last_positions gives. There are at most MOST_ROW_TERMS ids. */
void add_last_positions(lowering *l, index_list ids, place to);

/* sort.c */
/* Keys are ordered as ops/order.h says. The first declares `x` and the type Key, and the second
 * makes `key` and `is_nan` of x[at]. Neither takes halves. */
void source_keys(source *s, ct_dtype dtype, place x);
void source_reads_key(source *s, ct_dtype dtype);

typedef struct sorted_ids {
    index_list ids;
    place positions; /* The i32 that each had. Those of an id ascend. */
} sorted_ids;

/* Into the scratch. An id that is not below `bound` may turn into any other. */
sorted_ids add_id_sort(lowering *l, index_list ids, int64_t bound);

#endif
