/* Operators that read and write at positions which a tensor gives. The indices stay tensors: the
 * compiler makes a slice of those that turn out to be a constant run. */
#include "onnx/ops/shapes.h"

#include <inttypes.h>

static int64_t indexed_axis(const onnx_call *c) {
    return checked_axis(c, int_attribute(c, "axis", 0), rank_of(input(c, 0)));
}

static ct_tensor indices_along(const onnx_call *c, int64_t axis) {
    double size = (double)ct_dim(input(c, 0), axis);
    return wrap_indices(c, input(c, 1), ct_scalar(c->ct, CT_I64, size));
}

/* Indices whose last axis holds coordinates on the data's axes from `first` on. */
static ct_tensor coordinates(const onnx_call *c, int64_t first) {
    ct_dims shape = ct_shape(input(c, 0));
    int64_t count = ct_dim(input(c, 1), -1);
    if (first < 0 || count < 1 || first > shape.count - count)
        return invalid(c,
                       "data of rank %" PRId64 " cannot take %" PRId64 " coordinates after %" PRId64
                       " batch axes",
                       shape.count, count, first);
    return wrap_indices(c, input(c, 1), ints_tensor(c->ct, (ct_dims){shape.values + first, count}));
}

static void gather(onnx_call *c) {
    int64_t axis = indexed_axis(c);
    c->out[0] = ct_take(input(c, 0), indices_along(c, axis), axis);
}

static void gather_elements(onnx_call *c) {
    int64_t axis = indexed_axis(c);
    c->out[0] = ct_gather(input(c, 0), indices_along(c, axis), axis);
}

static void gather_nd(onnx_call *c) {
    int64_t batch_axes = int_attribute(c, "batch_dims", 0);
    c->out[0] = ct_gather_nd(input(c, 0), coordinates(c, batch_axes), batch_axes);
}

static ct_combine reduction(const onnx_call *c) {
    static const ct_combine ways[] = {CT_COMBINE_REPLACE, CT_COMBINE_ADD, CT_COMBINE_MULTIPLY,
                                      CT_COMBINE_MAXIMUM, CT_COMBINE_MINIMUM};
    ct_combine how = ways[choice_attribute(c, "reduction", "none add mul max min")];
    if (ct_dtype_of(input(c, 0)) != CT_BOOL) return how;
    /* A sum of bools is their `or`, and a product their `and`. */
    if (how == CT_COMBINE_ADD) return CT_COMBINE_MAXIMUM;
    return how == CT_COMBINE_MULTIPLY ? CT_COMBINE_MINIMUM : how;
}

/* Cotan would broadcast updates of another shape, which ONNX does not. */
static ct_tensor updates_of_shape(const onnx_call *c, size_t index, ct_dims shape) {
    has_shape(c, input(c, index), shape, "the updates");
    return input(c, index);
}

static void scatter_elements(onnx_call *c) {
    int64_t axis = indexed_axis(c);
    ct_tensor indices = indices_along(c, axis), updates = updates_of_shape(c, 2, ct_shape(indices));
    c->out[0] = ct_scatter_reduce(input(c, 0), indices, updates, axis, reduction(c));
}

static void scatter_nd(onnx_call *c) {
    ct_tensor x = input(c, 0), indices = coordinates(c, 0);
    int64_t sizes[2 * CT_MAX_RANK], rank = 0;
    for (int64_t i = 0; i < rank_of(indices) - 1; i++) sizes[rank++] = ct_dim(indices, i);
    for (int64_t i = ct_dim(indices, -1); i < rank_of(x); i++) sizes[rank++] = ct_dim(x, i);
    ct_tensor updates = updates_of_shape(c, 2, (ct_dims){sizes, rank});
    c->out[0] = ct_scatter_nd(x, indices, updates, reduction(c));
}

/* An input with one integer for each of a batch, as a column. */
static ct_tensor batch_column(const onnx_call *c, size_t index, int64_t batch, const char *what) {
    has_shape(c, input(c, index), CT_DIMS(batch), what);
    return ct_unsqueeze(input(c, index), 1);
}

/* For each of the batch, the `count` positions in the cache that TensorScatter writes to. */
static ct_tensor cache_positions(const onnx_call *c, int64_t batch, int64_t count, int64_t room) {
    ct_tensor at = ct_broadcast(ct_iota(c->ct, CT_DIMS(count)), CT_DIMS(batch, count));
    if (has_input(c, 2)) at = ct_add(at, batch_column(c, 2, batch, "write_indices"));
    bool circular = choice_attribute(c, "mode", "linear circular");
    return circular ? ct_mod(at, ct_scalar_like(at, (double)room)) : at;
}

static void tensor_scatter(onnx_call *c) {
    ct_tensor cache = input(c, 0);
    ct_dims shape = ct_shape(cache);
    int64_t axis = checked_axis(c, int_attribute(c, "axis", -2), shape.count);
    int64_t room = ct_dim(cache, axis), count = ct_dim(input(c, 1), axis), sizes[CT_MAX_RANK];
    if (!axis) invalid(c, "the sequence cannot be on axis 0, which is the batch");
    if (count > room)
        invalid(c, "an update of length %" PRId64 " does not fit a cache of %" PRId64, count, room);
    for (int64_t i = 0; i < shape.count; i++) sizes[i] = i == axis ? count : shape.values[i];
    ct_tensor update = updates_of_shape(c, 1, (ct_dims){sizes, shape.count});

    int64_t batch = ct_dim(cache, 0), heads = size_between(cache, 1, axis), rows = batch * heads;
    int64_t width = size_between(cache, axis + 1, shape.count);
    ct_tensor point[] = {ct_broadcast(ct_iota(c->ct, CT_DIMS(rows, 1)), CT_DIMS(rows, count)),
                         ct_repeat(cache_positions(c, batch, count, room), 0, heads)};
    cache = ct_scatter_nd(ct_reshape(cache, CT_DIMS(rows, room, width)), ct_stack(point, 2, -1),
                          ct_reshape(update, CT_DIMS(rows, count, width)), CT_COMBINE_REPLACE);
    c->out[0] = ct_reshape(cache, shape);
}

static void reverse_sequence(onnx_call *c) {
    int64_t batch_axis = int_attribute(c, "batch_axis", 1);
    if ((batch_axis != 0 && batch_axis != 1) || int_attribute(c, "time_axis", 0) != !batch_axis) {
        invalid(c, "one of batch_axis and time_axis must be 0, and the other 1");
        return;
    }
    ct_tensor x = batch_axis ? ct_swap_axes(input(c, 0), 0, 1) : input(c, 0);
    ct_tensor lengths = batch_column(c, 1, ct_dim(x, 0), "sequence_lens");
    ct_tensor time = ct_iota(c->ct, CT_DIMS(ct_dim(x, 1)));
    /* A negative length reverses too, so that it is an error as one that is too long is. */
    ct_tensor reversed = ct_or(ct_less(time, lengths), ct_less(lengths, ct_scalar_like(time, 0)));
    ct_tensor from = ct_where(reversed, ct_sub(ct_shift(lengths, -1), time), time);
    x = ct_gather_nd(x, ct_unsqueeze(from, -1), 1);
    c->out[0] = batch_axis ? ct_swap_axes(x, 0, 1) : x;
}

const onnx_op onnx_gather_ops[] = {
    {"Gather", "VS", "axis", .run = gather},
    {"GatherElements", "VS", "axis", .run = gather_elements, .since = 11},
    {"GatherND", "VS", "batch_dims", .run = gather_nd, .since = 11},
    {"ReverseSequence", "VS", "batch_axis time_axis", .run = reverse_sequence, .since = 10},
    {"Scatter", "VSV", "axis", .run = scatter_elements, .since = 9},
    {"ScatterElements", "VSV", "axis reduction", .run = scatter_elements, .since = 11},
    {"ScatterND", "VSV", "reduction", .run = scatter_nd, .since = 11},
    {"TensorScatter", "VVs", "axis mode", .run = tensor_scatter, .since = 24},
    {0},
};
