/* What the operators that take positions from data share. */
#ifndef COTAN_OPS_INDEXING_H
#define COTAN_OPS_INDEXING_H

#include "ops/ops.h"

typedef struct index_attrs {
    int64_t axis;
    int64_t size; /* Of that axis, in the tensor that is indexed. */
} index_attrs;

extern const attr_schema index_schema;

static inline int64_t index_at(const array *indices, int64_t position) {
    if (indices->type->dtype == CT_I64) return ((const int64_t *)indices->data)[position];
    return load_index(indices->type->dtype, indices->data, position);
}

typedef struct label_attrs {
    int64_t classes;
} label_attrs;

typedef struct bound_attrs {
    int64_t size;
} bound_attrs;

typedef struct locate_attrs {
    shape shape; /* Of the tensor that is indexed. */
    int64_t axis;
} locate_attrs;

typedef struct range_attrs {
    int64_t length, size;
} range_attrs;

/* A plain kernel in two phases, so that threads can share the second. */
typedef struct phased_kernel {
    /* False, with an error, if it rejects the data. */
    bool (*prepare)(const kernel_args *k);
    /* Writes the result's elements `from` to `to` - 1, of which there is at least one. */
    void (*fill)(const kernel_args *k, int64_t from, int64_t to);
} phased_kernel;

static inline void run_phases(const phased_kernel *phases, const kernel_args *k) {
    int64_t count = type_count(k->out->type);
    if (phases->prepare(k) && count) phases->fill(k, 0, count);
}

/* untake.c */
extern const op_def op_untake;
/* (x, indices, part): add(x, untake(part, indices)) in place, which costs only the part's size. */
extern const op_def op_add_untaken;
/* For both. */
extern const phased_kernel untake_phases;

/* index.c */
extern const phased_kernel take_phases;
extern const op_def op_take;
/* The position of the first index outside 0 to size - 1, or -1. */
int64_t first_outside(const array *indices, int64_t size);
void copy_indices(int64_t *to, const array *indices);
bool infer_integers(const infer_args *a, const ir_type *type, const char *what);

/* In the following, the indices are input 1. */
/* Whether `part` is what the indices would take from `whole`. */
bool infer_part(const infer_args *a, const ir_type *whole, const ir_type *part);
/* The part's axes are the factors, for these two operands and the indices. The indexed axis
 * has one only if the indices stay in their rows, as a gather's do. */
void split_taken(split_rule *r, int whole, int part);
/* Records an error unless every index is in range. */
bool check_indices(const kernel_args *k, const ir_type *whole);

/* The size that the node checks its indices against before it writes anything, if that is the only
 * way it can fail, or 0. */
int64_t index_bound(const ir_node *node);
/* A size that all the node's results are valid indices for, or 0. */
int64_t result_bound(const ir_node *node);

/* How a node uses one of its inputs. By rows means only at the positions along axis 0 that input 1
 * lists, and with attributes that start with index_attrs. So it would do the same to a smaller
 * table that holds those rows, given their places there. */
typedef struct row_access {
    bool by_rows;
    int output; /* That holds the table's new value, or -1 if it only reads. */
} row_access;

row_access row_access_of(const ir_node *node, int input);

/* Handles `length` elements, from these offsets in a tensor and in its taken part. */
typedef void run_visitor(const kernel_args *k, int64_t in_whole, int64_t in_part, int64_t length);
/* Visits, in the part's order, each run of elements that the checked indices pair. */
void pair_runs(const kernel_args *k, const ir_type *whole, run_visitor *visit);
void copy_elements(const array *to, int64_t to_index, const array *from, int64_t from_index,
                   int64_t count);

/* labels.c */
extern const op_def op_check_labels, op_pick;

/* locate.c */
extern const op_def op_locate_elements, op_locate_points, op_locate_range;
/* Whether an axis of this size consists of a run for each row of the positions, outside which that
 * row never points. */
bool stays_in_rows(const ir_value *positions, int64_t size);
/* These give i64 positions in a tensor of shape `s`, for ct_gather with all its axes made
 * one, for ct_gather_nd with the batch and indexed axes made one, and for ct_slice_at. */
ct_tensor locate_elements(const shape *s, ct_tensor indices, int64_t axis);
ct_tensor locate_points(const shape *s, ct_tensor indices, int64_t batch_axes);
ct_tensor locate_range(int64_t size, ct_tensor start, int64_t length);

/* merge.c, bags.c */
extern const op_def op_merge_rows, op_last_positions, op_bag_numbers;

/* put.c */
extern const op_def op_put, op_put_max, op_put_min;
/* Its one input as i64, or an error if an index is out of range. ct_put has it in front. */
extern const op_def op_check_indices;
ir_value *emit_checked(ir_builder at, ir_value *indices, int64_t size);
/* Like ct_scatter_reduce, for positions as ct_take has them, already checked. */
ct_tensor put(ct_tensor x, ct_tensor indices, ct_tensor part, int64_t axis, ct_combine how);

#endif
