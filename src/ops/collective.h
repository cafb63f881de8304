/* The operators that move tensors between ranks. They have no plain kernels: exec/transfer.c runs
 * them, in the order of the program, and even where this rank's tensors are empty. */
#ifndef COTAN_OPS_COLLECTIVE_H
#define COTAN_OPS_COLLECTIVE_H

#include "core/mesh.h"
#include "ops/ops.h"

/* The group's tensors are joined along `joined`, or summed if that is -1. Each rank gets its share
 * of the outcome along `split`, or all of it if that is -1. An axis is shared out in equal blocks,
 * by part_start. There may be fewer blocks than ranks. */
typedef struct exchange_attrs {
    const ct_mesh *mesh;
    int64_t over; /* An axis of the mesh, or WHOLE_MESH. */
    int64_t joined, joined_size, joined_blocks;
    int64_t split, split_blocks;
    int64_t tag; /* As in cti_transfer. Only the two halves below have one. */
} exchange_attrs;

cti_transfer_kind exchange_kind(const exchange_attrs *a);
/* That of its public function. */
const char *exchange_name(const exchange_attrs *a);
/* The positions of the outcome that a place in the group gives, and those that it gets. */
ct_range joined_share(const exchange_attrs *a, int64_t place);
ct_range split_share(const exchange_attrs *a, const shape *x, int64_t place);
/* The types of y and of the buffer, for an x that suits the exchange. */
ir_type exchanged_type(const exchange_attrs *a, const ir_type *x);
ir_type exchange_buffer_type(const exchange_attrs *a, const ir_type *x);

/* (x) -> y: all-reduce, all-gather, reduce-scatter or all-to-all. */
extern const op_def op_exchange;

/* The same in two halves, between which other kernels may run. They have no gradient rules.
 * (token, x) -> token, buffer. Only the second half may use the buffer. */
extern const op_def op_start_exchange;
/* (token, buffer) -> token, y. Its node declares the type of y. */
extern const op_def op_finish_exchange;

enum { LOWER, UPPER };

typedef struct swap_attrs {
    const ct_mesh *mesh;
    int64_t over;
    int64_t lower, upper; /* The neighbours' places in the group. A negative one is none. */
} swap_attrs;

/* halo.c. (for the lower neighbour, for the upper) -> from the lower, from the upper. What travels
 * one way has one type on every rank. A missing neighbour gives zeros. */
extern const op_def op_swap_edges;

typedef struct message_attrs {
    const ct_mesh *mesh;
    int64_t over, peer, tag;
} message_attrs;

/* (token, x) -> token. It never waits. */
extern const op_def op_send;
/* (token) -> token, x. Its node declares the type of x. */
extern const op_def op_receive;

/* These add a node at `b` and move `*token` on. They take NULL as an earlier failure. */
ir_node *emit_start_exchange(ir_builder b, ir_value **token, ir_value *x, const exchange_attrs *a);
ir_value *emit_finish_exchange(ir_builder b, ir_value **token, const ir_node *start);
bool emit_send(ir_builder b, ir_value **token, ir_value *x, const message_attrs *a);
ir_value *emit_receive(ir_builder b, ir_value **token, const ir_type *type, const message_attrs *a);

/* For a node of any of these operators. */
static inline const ct_mesh *mesh_of(const ir_node *node) {
    return *(const ct_mesh *const *)node->attrs;
}
/* For `infer`: whether the mesh is there, and has that axis. */
bool check_group(error *e, const char *who, const ct_mesh *mesh, int64_t over);
/* For a rule: the cotangent, or zeros of this type if there is none. */
ct_tensor or_zeros(const ct_mesh *mesh, ct_tensor cotangent, const ir_type *type);

#endif
