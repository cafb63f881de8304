/* ONNX Runtime's GroupQueryAttention. Each sample's tokens start its row of the cache, and the new
 * ones go right after them, so a row may end in padding. */
#include "onnx/ops/heads.h"

#include <inttypes.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_KEYS,
    TOTAL_LENGTH,
    COS,
    SIN,
    POSITIONS,
    SCORE_BIAS,
    SINKS,
    FIRST_REFUSED
};

static void refuse_extensions(const onnx_call *c) {
    for (size_t i = FIRST_REFUSED; i < c->input_count; i++)
        if (has_input(c, i))
            unsupported(c, "cache scales, norm weights and query_seqlens are not implemented");
    if (choice_attribute(c, "k_quant_type", "NONE PER_TENSOR PER_CHANNEL") ||
        choice_attribute(c, "v_quant_type", "NONE PER_TENSOR PER_CHANNEL"))
        unsupported(c, "a quantised cache is not implemented");
    if (int_attribute(c, "sliding_window_cache", 0))
        unsupported(c, "sliding_window_cache is not implemented");
}

static attention read_heads(const onnx_call *c) {
    int64_t heads = head_count(c, "num_heads"), key_heads = head_count(c, "kv_num_heads");
    if (has_input(c, KEY) != has_input(c, VALUE))
        invalid(c, "it needs both key and value, or neither");
    if (has_input(c, KEY))
        return (attention){.q = split_heads(c, input(c, QUERY), heads, "query"),
                           .k = split_heads(c, input(c, KEY), key_heads, "key"),
                           .v = split_heads(c, input(c, VALUE), key_heads, "value")};
    ct_tensor packed = split_heads(c, input(c, QUERY), heads + 2 * key_heads, "query");
    ct_value parts = ct_split(packed, HEAD_AXIS, CT_DIMS(heads, key_heads, key_heads));
    return (attention){.q = ct_at(parts, 0), .k = ct_at(parts, 1), .v = ct_at(parts, 2)};
}

/* Where the tokens lie in the cache. The tensors are [batch, 1, 1, 1]. */
typedef struct layout {
    bool is_prompt; /* Nothing is cached yet, and the new tokens may end in padding. */
    int64_t capacity;
    ct_tensor first_new, last;
} layout;

static layout layout_of(const onnx_call *c, const attention *a) {
    int64_t total = known_int(c, TOTAL_LENGTH, 0), tokens = ct_dim(a->q, TOKEN_AXIS), cached = 0;
    if (has_input(c, PAST_KEY) && has_rank(c, input(c, PAST_KEY), 4, "past_key"))
        cached = ct_dim(input(c, PAST_KEY), TOKEN_AXIS);
    if (total < tokens || total - tokens > cached)
        invalid(c,
                "total_sequence_length is %" PRId64 ", with %" PRId64 " new tokens and %" PRId64
                " in the cache",
                total, tokens, cached);
    layout l = {.is_prompt = total == tokens, .capacity = total > cached ? total : cached};
    l.last = per_sample(c, a, input(c, LAST_KEYS), "seqlens_k");
    l.first_new = l.is_prompt ? ct_zeros_like(l.last) : ct_shift(l.last, (double)(1 - tokens));
    return l;
}

/* [batch or 1, tokens]. Of a prompt's position_ids, only the very first counts. */
static ct_tensor new_positions(const onnx_call *c, const attention *a, const layout *l) {
    ct_tensor first = l->first_new;
    if (has_input(c, POSITIONS)) {
        if (!l->is_prompt) return input(c, POSITIONS);
        first = converted(ct_slice(ct_reshape(input(c, POSITIONS), CT_DIMS(-1)), 0, 0, 1), CT_I64);
    }
    return ct_reshape(ct_add(first, query_numbers(a)),
                      CT_DIMS(ct_count(first), ct_dim(a->q, TOKEN_AXIS)));
}

static void rotate(const onnx_call *c, attention *a, const layout *l) {
    if (!has_input(c, COS) || !has_input(c, SIN))
        invalid(c, "do_rotary needs cos_cache and sin_cache");
    rotation r = rotation_at(c, input(c, COS), input(c, SIN), new_positions(c, a, l),
                             int_attribute(c, "rotary_interleaved", 0));
    a->q = rotate_heads(c, a->q, HEAD_AXIS, &r);
    a->k = rotate_heads(c, a->k, HEAD_AXIS, &r);
}

/* The cache after this step, from the old one followed by the new tokens. The rest is 0. */
static ct_tensor compacted(ct_tensor joined, int64_t cached, const layout *l) {
    int64_t batch = ct_dim(joined, BATCH_AXIS), heads = ct_dim(joined, HEAD_AXIS);
    int64_t tokens = ct_dim(joined, TOKEN_AXIS) - cached;
    if (l->is_prompt && !cached) return joined;
    ct_tensor slot = ct_iota(joined.context, CT_DIMS(l->capacity, 1));
    ct_tensor among_new = ct_sub(slot, l->first_new);
    ct_tensor source =
        ct_where(ct_less(slot, l->first_new), slot, ct_shift(among_new, (double)cached));
    ct_tensor used = ct_less(among_new, ct_scalar_like(slot, (double)tokens));
    source = ct_broadcast(zero_unless(used, source), CT_DIMS(batch, heads, l->capacity, 1));
    return zero_unless(used, ct_gather_nd(joined, source, 2));
}

static void hide_keys(const onnx_call *c, attention *a, const layout *l) {
    ct_tensor keys = key_numbers(a), newest = l->last;
    if (int_attribute(c, "causal", 1))
        newest = ct_minimum(newest, ct_add(l->first_new, query_numbers(a)));
    join_mask(a, ct_less_equal(keys, newest));
    int64_t window = int_attribute(c, "local_window_size", -1);
    if (window >= 0 && window < l->capacity)
        join_mask(a, ct_greater(keys, ct_shift(newest, (double)-window)));
    ct_tensor bias = input(c, SCORE_BIAS);
    if (bias.context && has_rank(c, bias, 4, "attention_bias"))
        join_mask(a, ct_pad(bias, -1, 0, l->capacity - ct_dim(bias, -1)));
}

static void group_query_attention(onnx_call *c) {
    refuse_extensions(c);
    if (wants_output(c, 3)) unsupported(c, "output_qk is not implemented");
    attention a = read_heads(c);
    if (!check_heads(c, &a)) return;
    if (ct_dim(a.k, TOKEN_AXIS) != ct_dim(a.q, TOKEN_AXIS))
        unsupported(c, "keys and queries of different lengths are not implemented");
    layout l = layout_of(c, &a);
    if (int_attribute(c, "do_rotary", 0)) rotate(c, &a, &l);
    prepend_past(c, &a, input(c, PAST_KEY), input(c, PAST_VALUE));
    c->out[1] = a.k = compacted(a.k, a.past, &l);
    c->out[2] = a.v = compacted(a.v, a.past, &l);

    hide_keys(c, &a, &l);
    a.scale = scale_for_depth(c, ct_dim(a.q, DEPTH_AXIS));
    a.softcap = float_attribute(c, "softcap", 0);
    a.sinks = input(c, SINKS);
    if (!a.sinks.context && int_attribute(c, "smooth_softmax", 0) == 1)
        a.sinks = ct_scalar_like(a.q, 0);
    c->out[0] = merge_heads(attend(&a));
}

const onnx_op onnx_microsoft_grouped_attention_ops[] = {
    {"GroupQueryAttention", "XxxxxSSrrsmwccwws",
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale "
     "sliding_window_cache smooth_softmax softcap v_quant_type",
     .run = group_query_attention,
     .limits = "No quantised or sliding cache, norm weights, query_seqlens or output_qk"},
    {0},
};
