/* Rotary position embedding. Files bring tables of their own, so ct_rotary does not fit. */
#include "onnx/ops/heads.h"

#include <inttypes.h>

rotation rotation_at(const onnx_call *c, ct_tensor cos, ct_tensor sin, ct_tensor positions,
                     bool interleaved) {
    has_rank(c, cos, 2, "cos_cache");
    has_rank(c, positions, 2, "position_ids");
    return (rotation){ct_take(cos, positions, 0), ct_take(sin, positions, 0), interleaved};
}

/* `table` in a shape that broadcasts to the first or second halves of the pairs of `x`. */
static ct_tensor for_each_head(const onnx_call *c, ct_tensor table, ct_tensor x, int64_t head_axis,
                               int64_t pairs) {
    int64_t batch = ct_dim(table, 0) == 1 ? 1 : ct_dim(x, BATCH_AXIS);
    int64_t tokens = ct_dim(x, HEAD_AXIS + TOKEN_AXIS - head_axis);
    has_shape(c, table, CT_DIMS(batch, tokens, pairs), "the tokens' sines and cosines");
    return ct_unsqueeze(converted(table, unhalved_dtype(x)), head_axis);
}

/* The first or the second element of each pair. */
static ct_tensor of_pairs(ct_tensor x, int64_t which, int64_t pairs, bool interleaved) {
    return interleaved ? ct_slice_step(x, -1, which, 2 * pairs, 2)
                       : ct_slice(x, -1, which * pairs, (which + 1) * pairs);
}

ct_tensor rotate_heads(const onnx_call *c, ct_tensor x, int64_t head_axis, const rotation *r) {
    int64_t pairs = ct_dim(r->cos, -1), depth = ct_dim(x, DEPTH_AXIS);
    if (pairs > depth / 2)
        return invalid(c, "cannot turn %" PRId64 " pairs in heads of size %" PRId64, pairs, depth);
    if (!pairs) return x;
    ct_tensor cos = for_each_head(c, r->cos, x, head_axis, pairs);
    ct_tensor sin = for_each_head(c, r->sin, x, head_axis, pairs);
    ct_tensor wide = unhalved(x);
    ct_tensor a = of_pairs(wide, 0, pairs, r->interleaved);
    ct_tensor b = of_pairs(wide, 1, pairs, r->interleaved);

    ct_tensor parts[3];
    size_t count = 0;
    parts[count++] = ct_sub(ct_mul(a, cos), ct_mul(b, sin));
    parts[count++] = ct_add(ct_mul(a, sin), ct_mul(b, cos));
    if (r->interleaved) {
        ct_dims shape = CT_DIMS(ct_dim(x, 0), ct_dim(x, 1), ct_dim(x, 2), 2 * pairs);
        parts[0] = ct_reshape(ct_stack(parts, count--, -1), shape);
    }
    if (2 * pairs < depth) parts[count++] = ct_slice(wide, -1, 2 * pairs, depth);
    return converted(count > 1 ? ct_concat(parts, count, -1) : parts[0], ct_dtype_of(x));
}

/* Turns the first input. If that has three axes, its last is this many heads. */
static void rotate_input(onnx_call *c, int64_t heads, const rotation *r) {
    ct_tensor x = input(c, 0);
    bool packed = rank_of(x) != 4;
    ct_tensor split = packed ? unpack_heads(c, x, heads, "the input") : x;
    int64_t size = int_attribute(c, "rotary_embedding_dim", 0);
    if (!size) size = ct_dim(split, DEPTH_AXIS);
    if (size % 2 || size / 2 != ct_dim(r->cos, -1))
        invalid(c, "%" PRId64 " elements of each head turn, but cos_cache is for %" PRId64 " pairs",
                size, ct_dim(r->cos, -1));
    c->out[0] = packed ? ct_reshape(rotate_heads(c, split, 2, r), ct_shape(x))
                       : rotate_heads(c, x, HEAD_AXIS, r);
}

static void rotary_embedding(onnx_call *c) {
    enum { INPUT, COS, SIN, POSITIONS };
    rotation r = {input(c, COS), input(c, SIN), int_attribute(c, "interleaved", 0)};
    if (has_input(c, POSITIONS))
        r = rotation_at(c, r.cos, r.sin, input(c, POSITIONS), r.interleaved);
    rotate_input(c, rank_of(input(c, INPUT)) == 3 ? head_count(c, "num_heads") : 0, &r);
}

const onnx_op onnx_rotary_ops[] = {
    {"RotaryEmbedding", "XRRs", "interleaved num_heads rotary_embedding_dim",
     .run = rotary_embedding, .since = 23},
    {0},
};

static void microsoft_rotary_embedding(onnx_call *c) {
    enum { INPUT, POSITIONS, COS, SIN };
    if (int_attribute(c, "is_packed_batching", 0) || float_attribute(c, "scale", 1) != 1)
        unsupported(c, "is_packed_batching and scale are not implemented");
    ct_tensor x = input(c, INPUT), positions = input(c, POSITIONS);
    /* A single position is that of the first token. */
    if (rank_of(positions) < 2 && ct_count(positions) == 1)
        positions = ct_add(ct_iota(c->ct, CT_DIMS(1, ct_dim(x, -2))), converted(positions, CT_I64));
    rotation r =
        rotation_at(c, input(c, COS), input(c, SIN), positions, int_attribute(c, "interleaved", 0));
    int64_t heads = int_attribute(c, "num_heads", 0), pairs = ct_dim(r.cos, -1);
    rotate_input(c, heads || !pairs ? heads : ct_dim(x, -1) / 2 / pairs, &r);
}

const onnx_op onnx_microsoft_rotary_ops[] = {
    {"RotaryEmbedding", "XSRR",
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     .run = microsoft_rotary_embedding, .limits = "No is_packed_batching or scale"},
    {0},
};
