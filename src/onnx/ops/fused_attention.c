/* ONNX Runtime's Attention and MultiHeadAttention.
 *
 * Their masks add a finite number to the scores of padding. So a query that sees only padding
 * attends to it, as in the models that these operators replace. */
#include "onnx/ops/heads.h"

#include <float.h>
#include <inttypes.h>

/* The mask is every sample's end, perhaps followed by every start, or by offsets for a GPU. */
static ct_tensor keys_in_range(const onnx_call *c, const attention *a, ct_tensor mask) {
    int64_t batch = ct_dim(a->q, BATCH_AXIS), length = ct_dim(mask, 0);
    if (length != batch && length != 2 * batch && length != 3 * batch + 2)
        return invalid(c, "a mask of %" PRId64 " positions does not fit %" PRId64 " samples",
                       length, batch);
    ct_tensor keys = key_numbers(a);
    ct_tensor before_end = ct_less(keys, per_sample(c, a, ct_slice(mask, 0, 0, batch), "the mask"));
    if (length != 2 * batch) return before_end;
    ct_tensor starts = per_sample(c, a, ct_slice(mask, 0, batch, length), "the mask");
    return ct_and(before_end, ct_greater_equal(keys, starts));
}

/* Bools that broadcast to the scores. */
static ct_tensor real_keys(const onnx_call *c, const attention *a, ct_tensor mask) {
    int64_t queries = ct_dim(a->q, TOKEN_AXIS), keys = ct_dim(a->k, TOKEN_AXIS);
    switch (rank_of(mask)) {
    case 1: return keys_in_range(c, a, mask);
    case 2: mask = ct_reshape(mask, CT_DIMS(ct_dim(mask, 0), 1, 1, ct_dim(mask, 1))); break;
    case 3: mask = ct_unsqueeze(mask, HEAD_AXIS); break;
    case 4: mask = ct_slice(ct_slice(mask, 2, a->past, a->past + queries), 3, 0, keys); break;
    default: return invalid(c, "the mask has %" PRId64 " axes, and not 1 to 4", rank_of(mask));
    }
    return ct_greater(mask, ct_scalar_like(mask, 0));
}

static void hide_padding(const onnx_call *c, attention *a, ct_tensor mask) {
    ct_tensor zero = ct_scalar(c->ct, unhalved_dtype(a->q), 0);
    ct_tensor hidden = ct_scalar_like(zero, float_attribute(c, "mask_filter_value", -10000));
    ct_tensor added = ct_where(real_keys(c, a, mask), zero, hidden);
    /* Later keys get the lowest f32, so they tie with padding that has it too. */
    if (a->causal) added = ct_where(earlier_keys(a), added, ct_scalar_like(zero, -FLT_MAX));
    a->causal = false;
    join_mask(a, added);
}

/* Sets all that the two operators have in common, and gives their first output. */
static ct_tensor attend_fused(const onnx_call *c, attention *a, ct_tensor mask, ct_tensor bias) {
    a->scale = scale_for_depth(c, ct_dim(a->q, DEPTH_AXIS));
    a->causal = int_attribute(c, "unidirectional", 0) && ct_dim(a->q, TOKEN_AXIS) > 1;
    /* The schema leaves this open, and ONNX Runtime lets the last query see all the surplus. */
    if (a->causal && ct_dim(a->k, TOKEN_AXIS) > a->past + ct_dim(a->q, TOKEN_AXIS))
        unsupported(c, "unidirectional is not implemented for more new keys than queries");
    if (mask.context) hide_padding(c, a, mask);
    join_mask(a, bias);
    return merge_heads(attend(a));
}

static attention split_projection(const onnx_call *c, ct_tensor packed) {
    int64_t third = ct_dim(packed, -1) / 3, heads = head_count(c, "num_heads");
    ct_dims sizes = ints_attribute(c, "qkv_hidden_sizes");
    if (sizes.count && sizes.count != 3) invalid(c, "qkv_hidden_sizes must list 3 sizes");
    ct_value parts = ct_split(packed, -1, sizes.count ? sizes : CT_DIMS(third, third, third));
    return (attention){.q = split_heads(c, ct_at(parts, 0), heads, "the queries"),
                       .k = split_heads(c, ct_at(parts, 1), heads, "the keys"),
                       .v = split_heads(c, ct_at(parts, 2), heads, "the values")};
}

static void projected_attention(onnx_call *c) {
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    if (int_attribute(c, "do_rotary", 0)) unsupported(c, "do_rotary is not implemented");
    if (int_attribute(c, "past_present_share_buffer", 0))
        unsupported(c, "past_present_share_buffer is not implemented");
    ct_tensor packed = with_bias(ct_matmul(input(c, INPUT), input(c, WEIGHTS)), input(c, BIAS));
    attention a = split_projection(c, packed);
    if (!check_heads(c, &a)) return;
    if (has_input(c, PAST) && has_rank(c, input(c, PAST), 5, "past")) {
        ct_value both = ct_split(input(c, PAST), 0, CT_DIMS(1, 1));
        prepend_past(c, &a, ct_squeeze(ct_at(both, 0), 0), ct_squeeze(ct_at(both, 1), 0));
    }
    /* ONNX Runtime takes a single column for no mask at all. */
    ct_tensor mask = input(c, MASK);
    if (mask.context && rank_of(mask) == 2 && ct_dim(mask, 1) == 1) mask = CT_NONE;
    c->out[0] = attend_fused(c, &a, mask, input(c, SCORE_BIAS));
    if (wants_output(c, 1)) c->out[1] = ct_stack((ct_tensor[]){a.k, a.v}, 2, 0);
}

enum {
    QUERY,
    KEY,
    VALUE,
    QKV_BIAS,
    PADDING,
    ADDED_SCORES,
    PAST_KEY,
    PAST_VALUE,
    PAST_LENGTH,
    BEAMS
};

/* One of the `count` parts of x [batch, tokens, heads, count, depth], as [batch, tokens, any]. */
static ct_tensor packed_part(const onnx_call *c, ct_tensor x, int64_t part, int64_t count) {
    const char *what = count == 3 ? "a query without key" : "a key without value";
    has_rank(c, x, 5, what);
    int64_t batch = ct_dim(x, 0), tokens = ct_dim(x, 1), heads = ct_dim(x, 2), depth = ct_dim(x, 4);
    has_shape(c, x, CT_DIMS(batch, tokens, heads, count, depth), what);
    return ct_reshape(ct_slice(x, 3, part, part + 1), CT_DIMS(batch, tokens, heads * depth));
}

static ct_tensor operand(const onnx_call *c, int64_t which) {
    if (!has_input(c, KEY)) return packed_part(c, input(c, QUERY), which, 3);
    if (which == QUERY || has_input(c, VALUE)) return input(c, (size_t)which);
    return packed_part(c, input(c, KEY), which - KEY, 2);
}

/* Keys and values that are split already come from a cache, and have had their bias. */
static ct_tensor heads_of(const onnx_call *c, int64_t which, const char *what) {
    ct_tensor x = operand(c, which);
    if (which != QUERY && rank_of(x) == 4) return x;
    if (has_input(c, QKV_BIAS) && has_rank(c, input(c, QKV_BIAS), 1, "bias")) {
        int64_t width = ct_dim(x, -1);
        int64_t start = which == VALUE ? ct_count(input(c, QKV_BIAS)) - width : which * width;
        x = ct_add(x, ct_slice(input(c, QKV_BIAS), 0, start, start + width));
    }
    return split_heads(c, x, head_count(c, "num_heads"), what);
}

static void multi_head_attention(onnx_call *c) {
    if (has_input(c, PAST_LENGTH) || has_input(c, BEAMS))
        unsupported(c, "past_sequence_length and cache_indirection are not implemented");
    attention a = {.q = heads_of(c, QUERY, "query")};
    a.k = heads_of(c, KEY, "key");
    a.v = heads_of(c, VALUE, "value");
    if (!check_heads(c, &a)) return;
    prepend_past(c, &a, input(c, PAST_KEY), input(c, PAST_VALUE));
    c->out[0] = attend_fused(c, &a, input(c, PADDING), input(c, ADDED_SCORES));
    c->out[1] = a.k;
    c->out[2] = a.v;
    if (wants_output(c, 3)) c->out[3] = attention_scores(&a, SCORES_MASKED);
}

const onnx_op onnx_microsoft_attention_ops[] = {
    {"Attention", "XWwmxms",
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     .run = projected_attention, .limits = "No do_rotary or past_present_share_buffer"},
    {"MultiHeadAttention", "Xxxwmmxxss", "mask_filter_value num_heads scale unidirectional",
     .run = multi_head_attention,
     .limits = "No past_sequence_length or cache_indirection, nor unidirectional with more new "
               "keys than queries"},
    {0},
};
