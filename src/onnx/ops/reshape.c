/* Operators that see all of a tensor's elements in another shape or order. */
#include "onnx/ops/shapes.h"

#include <inttypes.h>

static void reshape(onnx_call *c) {
    ct_tensor x = input(c, 0);
    ct_dims wanted = known_ints(c, input(c, 1));
    bool zero_copies = !int_attribute(c, "allowzero", 0);
    int64_t *sizes = call_alloc(c, (size_t)wanted.count, sizeof *sizes);
    if (!sizes) return;
    for (int64_t i = 0; i < wanted.count; i++)
        sizes[i] = zero_copies && !wanted.values[i] ? ct_dim(x, i) : wanted.values[i];
    c->out[0] = ct_reshape(x, (ct_dims){sizes, wanted.count});
}

static void flatten(onnx_call *c) {
    ct_tensor x = input(c, 0);
    int64_t rank = rank_of(x), axis = int_attribute(c, "axis", 1);
    if (axis != rank) axis = checked_axis(c, axis, rank);
    c->out[0] = ct_reshape(x, CT_DIMS(size_between(x, 0, axis), size_between(x, axis, rank)));
}

static bool lists(ct_dims axes, int64_t axis) {
    for (int64_t i = 0; i < axes.count; i++)
        if (axes.values[i] == axis) return true;
    return false;
}

static void squeeze(onnx_call *c) {
    ct_tensor x = input(c, 0);
    ct_dims from = ct_shape(x), axes = distinct_axes(c, moved_ints(c, "axes", 1), from.count);
    int64_t sizes[CT_MAX_RANK], rank = 0;
    for (int64_t i = 0; i < from.count; i++) {
        if (axes.count ? !lists(axes, i) : from.values[i] != 1)
            sizes[rank++] = from.values[i];
        else if (from.values[i] != 1)
            invalid(c, "axis %" PRId64 " has size %" PRId64 ", not 1", i, from.values[i]);
    }
    c->out[0] = ct_reshape(x, (ct_dims){sizes, rank});
}

static void unsqueeze(onnx_call *c) {
    ct_tensor x = input(c, 0);
    if (!has_input(c, 1) && !require_attribute(c, "axes")) return;
    ct_dims axes = moved_ints(c, "axes", 1);
    int64_t rank = rank_of(x) + axes.count, sizes[CT_MAX_RANK];
    if (rank > CT_MAX_RANK) {
        unsupported(c, "the result would have %" PRId64 " axes, and Cotan has at most %d", rank,
                    CT_MAX_RANK);
        return;
    }
    axes = distinct_axes(c, axes, rank);
    for (int64_t i = 0, next = 0; i < rank; i++) sizes[i] = lists(axes, i) ? 1 : ct_dim(x, next++);
    c->out[0] = ct_reshape(x, (ct_dims){sizes, rank});
}

static void transpose(onnx_call *c) {
    ct_tensor x = input(c, 0);
    int64_t rank = rank_of(x), reversed[CT_MAX_RANK];
    for (int64_t i = 0; i < rank; i++) reversed[i] = rank - 1 - i;
    ct_dims order =
        has_attribute(c, "perm") ? ints_attribute(c, "perm") : (ct_dims){reversed, rank};
    bool moves = order.count != rank;
    for (int64_t i = 0; i < order.count; i++) moves |= order.values[i] != i;
    c->out[0] = moves ? ct_transpose(x, order) : x;
}

/* The size on an axis that counts from the end, which is 1 ahead of the first. */
static int64_t size_from_end(ct_dims shape, int64_t axis) {
    return -axis <= shape.count ? shape.values[shape.count + axis] : 1;
}

static void expand(onnx_call *c) {
    ct_tensor x = input(c, 0);
    ct_dims wanted = known_ints(c, input(c, 1)), from = ct_shape(x);
    int64_t rank = wanted.count > from.count ? wanted.count : from.count;
    int64_t *sizes = call_alloc(c, (size_t)rank, sizeof *sizes);
    if (!sizes) return;
    for (int64_t i = 0; i < rank; i++) {
        sizes[i] = size_from_end(wanted, i - rank);
        if (sizes[i] == 1) sizes[i] = size_from_end(from, i - rank);
    }
    ct_dims to = {sizes, rank};
    c->out[0] = same_dims(from, to) ? x : ct_broadcast(x, to);
}

static void tile(onnx_call *c) {
    ct_tensor x = input(c, 0);
    ct_dims repeats = known_ints(c, input(c, 1));
    if (!has_length(c, repeats, rank_of(x), "repeats")) return;
    for (int64_t i = 0; i < repeats.count; i++)
        if (repeats.values[i] != 1) x = ct_tile(x, i, repeats.values[i]);
    c->out[0] = x;
}

/* The side of the blocks of an image, or 0 on failure. */
static int64_t block_size(const onnx_call *c) {
    if (!has_rank(c, input(c, 0), 4, "the input") || !require_attribute(c, "blocksize")) return 0;
    int64_t block = int_attribute(c, "blocksize", 0);
    if (block < 1) invalid(c, "blocksize must be positive, not %" PRId64, block);
    return ct_failed(c->ct) ? 0 : block;
}

static void depth_to_space(onnx_call *c) {
    ct_tensor x = input(c, 0);
    int64_t block = block_size(c);
    if (!block) return;
    int64_t batch = ct_dim(x, 0), channels = ct_dim(x, 1) / block / block;
    int64_t height = ct_dim(x, 2), width = ct_dim(x, 3);
    if (channels * block * block != ct_dim(x, 1))
        invalid(c, "%" PRId64 " channels do not divide into blocks of %" PRId64 " by %" PRId64,
                ct_dim(x, 1), block, block);
    if (choice_attribute(c, "mode", "DCR CRD"))
        x = ct_transpose(ct_reshape(x, CT_DIMS(batch, channels, block, block, height, width)),
                         CT_DIMS(0, 1, 4, 2, 5, 3));
    else
        x = ct_transpose(ct_reshape(x, CT_DIMS(batch, block, block, channels, height, width)),
                         CT_DIMS(0, 3, 4, 1, 5, 2));
    c->out[0] =
        ct_reshape(x, CT_DIMS(batch, channels, size_between(x, 2, 4), size_between(x, 4, 6)));
}

static void space_to_depth(onnx_call *c) {
    ct_tensor x = input(c, 0);
    int64_t block = block_size(c);
    if (!block) return;
    int64_t batch = ct_dim(x, 0), height = ct_dim(x, 2), width = ct_dim(x, 3);
    if (height % block || width % block)
        invalid(c, "an image of %" PRId64 " by %" PRId64 " does not divide into blocks of %" PRId64,
                height, width, block);
    x = ct_reshape(x, CT_DIMS(batch, ct_dim(x, 1), height / block, block, width / block, block));
    x = ct_transpose(x, CT_DIMS(0, 3, 5, 1, 2, 4));
    c->out[0] = ct_reshape(x, CT_DIMS(batch, size_between(x, 1, 4), height / block, width / block));
}

const onnx_op onnx_reshape_ops[] = {
    {"DepthToSpace", "V", "blocksize mode", .run = depth_to_space},
    {"Expand", "VS", "", .run = expand, .since = 8},
    {"Flatten", "V", "axis", .run = flatten},
    {"Reshape", "VS", "allowzero", .run = reshape},
    {"SpaceToDepth", "V", "blocksize", .run = space_to_depth},
    {"Squeeze", "Vs", "axes", .run = squeeze,
     .limits = "An empty list of axes means all of size 1, as in ONNX Runtime"},
    {"Tile", "VS", "", .run = tile},
    {"Transpose", "V", "perm", .run = transpose},
    {"Unsqueeze", "Vs", "axes", .run = unsqueeze},
    {0},
};
