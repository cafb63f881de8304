/* The transport works on the host's memory, so on a device's mirrors. The buffer between the two
 * halves of an exchange is only ever a mirror. */
#include "exec/transfer.h"

#include "base/util.h"
#include "ops/collective.h"

#include <string.h>

/* A tensor as `rows` rows, each of which has a piece for every rank in turn. In a buffer, all the
 * pieces of one rank are together. So with a single row the two are the same. */
typedef struct pieces {
    int64_t rows;
    int64_t *counts; /* Of each rank's elements, in all rows. */
} pieces;

typedef struct transfer_params {
    device *device;
    const ir_node *node;
    const ct_mesh *mesh;
    cti_transfer transfer; /* Without its addresses. */
    int64_t ranks;
    int input, output; /* The tensors among a launch's buffers. */
    size_t element_bytes, x_bytes, y_bytes;
    size_t own_offset; /* Of this rank's elements, in the buffer of an all-gather. */
    bool is_whole;     /* There is no second half. */
    pieces x, y;       /* Along the split axis, and along the joined one. */
} transfer_params;

static void copy(const transfer_params *p, void *to, const void *from, size_t bytes) {
    if (!bytes || to == from) return;
    if (p->device->queue)
        memcpy(to, from, bytes);
    else
        p->device->copy(p->device, to, from, bytes);
}

static void move_pieces(const transfer_params *p, const pieces *of, size_t bytes, char *dense,
                        char *packed, bool packs) {
    if (of->rows <= 1 || !bytes) {
        copy(p, packs ? packed : dense, packs ? dense : packed, bytes);
        return;
    }
    size_t rows = (size_t)of->rows, row_bytes = bytes / rows;
    for (int64_t rank = 0; rank < p->ranks; rank++) {
        size_t piece = (size_t)of->counts[rank] / rows * p->element_bytes;
        for (size_t row = 0; piece && row < rows; row++, packed += piece) {
            char *place = dense + row * row_bytes;
            memcpy(packs ? packed : place, packs ? place : packed, piece);
        }
        dense += piece;
    }
}

static char *received_in(const transfer_params *p, char *buffer) {
    return p->transfer.kind == CTI_ALL_TO_ALL && p->x_bytes ? buffer + p->x_bytes : buffer;
}

static void run_start(const void *params, const launch *l) {
    const transfer_params *p = params;
    char *x = l->buffers[p->input], *buffer = l->buffers[p->output];
    to_mirror(p->device, x, p->x_bytes);
    if (p->x_bytes) move_pieces(p, &p->x, p->x_bytes, x, buffer + p->own_offset, true);
    cti_transfer t = p->transfer;
    t.data = buffer;
    if (t.kind == CTI_ALL_TO_ALL) t.received = received_in(p, buffer);
    mesh_start(p->mesh, &t);
    if (p->is_whole) from_mirror(p->device, buffer, p->y_bytes);
}

static void run_finish(const void *params, const launch *l) {
    const transfer_params *p = params;
    mesh_finish(p->mesh, (int)p->transfer.axis, p->transfer.tag);
    move_pieces(p, &p->y, p->y_bytes, l->buffers[p->output], received_in(p, l->buffers[p->input]),
                false);
    from_mirror(p->device, l->buffers[p->output], p->y_bytes);
}

static bool start_may_overwrite(const void *params, int input, int output) {
    const transfer_params *p = params;
    (void)input, (void)output;
    return p->x.rows <= 1;
}

static bool finish_may_overwrite(const void *params, int input, int output) {
    const transfer_params *p = params;
    (void)input, (void)output;
    return p->y.rows <= 1;
}

static const ir_type *exchanged_input(const ir_node *node) {
    if (node->op == &op_finish_exchange) node = node->inputs[1]->node;
    return &node->inputs[ir_has_token(node)]->type;
}

bool needs_no_finish(const ir_node *node) {
    const exchange_attrs *a = node->attrs;
    return !a->tag && a->split < 0 &&
           (a->joined < 0 || shape_product(&exchanged_input(node)->shape, 0, (int)a->joined) <= 1);
}

static int64_t overlap(ct_range a, ct_range b) {
    return max_i64(min_i64(a.stop, b.stop) - max_i64(a.start, b.start), 0);
}

/* The pieces of a tensor along `axis`. Where that is both joined and split, the tensor has only the
 * positions `held` of it. */
static bool cut(const transfer_params *p, const exchange_attrs *a, const shape *x, bool is_input,
                arena *kept, pieces *out) {
    int64_t axis = is_input ? a->split : a->joined, me = group_place(a->mesh, (int)a->over);
    if (axis < 0) return true;
    ir_type y = exchanged_type(a, &(ir_type){.shape = *x});
    lines l = lines_along(is_input ? x : &y.shape, axis);
    ct_range held = {0, l.length};
    if (a->joined == a->split) held = is_input ? joined_share(a, me) : split_share(a, x, me);
    *out = (pieces){l.outer, ARENA_NEW(kept, int64_t, p->ranks)};
    for (int64_t rank = 0; out->counts && rank < p->ranks; rank++)
        out->counts[rank] =
            l.outer * l.inner *
            overlap(held, is_input ? split_share(a, x, rank) : joined_share(a, rank));
    return out->counts;
}

static bool describe_exchange(transfer_params *p, const ir_node *node, arena *kept) {
    const exchange_attrs *a = node->attrs;
    const ir_type *x = exchanged_input(node), y = exchanged_type(a, x);
    cti_transfer_kind kind = exchange_kind(a);
    p->ranks = group_size(a->mesh, (int)a->over);
    p->is_whole = needs_no_finish(node);
    p->input = ir_has_token(node);
    p->output = node->input_count + p->input;
    p->element_bytes = ct_dtype_size(x->dtype);
    p->x_bytes = type_bytes(x);
    p->y_bytes = type_bytes(&y);
    if (!cut(p, a, &x->shape, true, kept, &p->x) || !cut(p, a, &x->shape, false, kept, &p->y))
        return false;
    if (kind == CTI_ALL_GATHER && a->joined_size)
        p->own_offset = p->y_bytes / (size_t)a->joined_size *
                        (size_t)joined_share(a, group_place(a->mesh, (int)a->over)).start;
    p->transfer = (cti_transfer){
        .kind = kind,
        .dtype = x->dtype,
        .axis = a->over,
        .count = kind == CTI_ALL_REDUCE ? type_count(x) : 0,
        .counts = kind == CTI_ALL_GATHER ? p->y.counts : p->x.counts,
        .received_counts = kind == CTI_ALL_TO_ALL ? p->y.counts : NULL,
        .tag = a->tag,
    };
    return true;
}

static void run_message(const void *params, const launch *l) {
    const transfer_params *p = params;
    const ir_node *node = p->node;
    const message_attrs *a = node->attrs;
    bool sends = node->op == &op_send;
    const ir_type *type = &(sends ? node->inputs : node->outputs)[1]->type;
    void *data = l->buffers[sends ? 1 : 2];
    if (sends) to_mirror(p->device, data, type_bytes(type));
    mesh_start(a->mesh, &(cti_transfer){sends ? CTI_SEND : CTI_RECEIVE, type->dtype, a->over, data,
                                        .count = type_count(type), .peer = a->peer, .tag = a->tag});
    if (!sends) from_mirror(p->device, data, type_bytes(type));
}

/* Two ranks in a ring are each other's neighbours on both sides, so the tag says which way an edge
 * travels. A pipeline's tags are never negative. */
static int64_t tag_towards(int side) { return -1 - side; }

static cti_transfer edge_transfer(const ir_node *node, cti_transfer_kind kind, int side,
                                  void *data) {
    const swap_attrs *a = node->attrs;
    bool sends = kind == CTI_SEND;
    const ir_type *type = &(sends ? node->inputs : node->outputs)[side]->type;
    return (cti_transfer){kind,
                          type->dtype,
                          a->over,
                          data,
                          .count = type_count(type),
                          .peer = side == LOWER ? a->lower : a->upper,
                          .tag = tag_towards(sends ? side : !side)};
}

/* Both edges are on their way before it waits, so no chain or ring of ranks can deadlock. */
static void run_swap(const void *params, const launch *l) {
    const transfer_params *p = params;
    for (int side = LOWER; side <= UPPER; side++) {
        cti_transfer t = edge_transfer(p->node, CTI_SEND, side, l->buffers[side]);
        if (t.peer < 0) continue;
        to_mirror(p->device, t.data, type_bytes(&p->node->inputs[side]->type));
        mesh_start(p->mesh, &t);
    }
    for (int side = LOWER; side <= UPPER; side++) {
        cti_transfer t = edge_transfer(p->node, CTI_RECEIVE, side, l->buffers[2 + side]);
        size_t bytes = type_bytes(&p->node->outputs[side]->type);
        if (t.peer >= 0)
            mesh_start(p->mesh, &t);
        else if (bytes)
            memset(t.data, 0, bytes);
        from_mirror(p->device, t.data, bytes);
    }
}

kernel second_half(kernel first) {
    return (kernel){"finish_exchange", run_finish, first.params,
                    .may_overwrite = finish_may_overwrite};
}

bool transfer_kernel(device *d, const ir_node *node, arena *a, kernel *out) {
    transfer_params *p = ARENA_NEW(a, transfer_params, 1);
    if (!p) return false;
    *p = (transfer_params){d, node, .mesh = mesh_of(node)};
    bool swaps = node->op == &op_swap_edges;
    if (swaps || node->op == &op_send || node->op == &op_receive) {
        *out = (kernel){.name = node->op->name, .run = swaps ? run_swap : run_message, .params = p};
        return true;
    }
    *out = (kernel){exchange_name(node->attrs), run_start, p, .may_overwrite = start_may_overwrite};
    if (node->op == &op_finish_exchange) *out = second_half(*out);
    return describe_exchange(p, node, a);
}
