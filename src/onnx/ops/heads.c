/* Attention goes through ct_attention wherever that has the meaning, and is spelled out for a
 * softcap, for sinks, and for scores that are an output. Masks for halves are kept in f32, since
 * the usual values for a hidden key do not fit in an f16. */
#include "onnx/ops/heads.h"

#include <inttypes.h>
#include <math.h>

int64_t head_count(const onnx_call *c, const char *attribute) {
    int64_t heads = require_attribute(c, attribute) ? int_attribute(c, attribute, 1) : 1;
    if (heads > 0 && heads <= INT32_MAX) return heads;
    invalid(c, "%s is %" PRId64 ", which is no number of heads", attribute, heads);
    return 1;
}

ct_tensor unpack_heads(const onnx_call *c, ct_tensor x, int64_t heads, const char *what) {
    has_rank(c, x, 3, what);
    int64_t width = ct_dim(x, 2);
    if (heads < 1 || width % heads)
        return invalid(c,
                       "the last axis of %s has size %" PRId64 ", which is not %" PRId64 " heads",
                       what, width, heads);
    return ct_reshape(x, CT_DIMS(ct_dim(x, 0), ct_dim(x, 1), heads, width / heads));
}

ct_tensor split_heads(const onnx_call *c, ct_tensor x, int64_t heads, const char *what) {
    return ct_swap_axes(unpack_heads(c, x, heads, what), 1, 2);
}

ct_tensor merge_heads(ct_tensor x) {
    int64_t width = ct_dim(x, HEAD_AXIS) * ct_dim(x, DEPTH_AXIS);
    return ct_reshape(ct_swap_axes(x, 1, 2),
                      CT_DIMS(ct_dim(x, BATCH_AXIS), ct_dim(x, TOKEN_AXIS), width));
}

double scale_for_depth(const onnx_call *c, int64_t depth) {
    double scale = float_attribute(c, "scale", 0);
    if (scale != 0) return scale;
    return depth ? 1 / sqrt((double)depth) : 1;
}

/* Whether `x` is like `keys` in its samples and heads, and has these other sizes. */
static bool goes_with(const onnx_call *c, ct_tensor x, ct_tensor keys, int64_t tokens,
                      int64_t depth, const char *what) {
    return has_shape(
        c, x, CT_DIMS(ct_dim(keys, BATCH_AXIS), ct_dim(keys, HEAD_AXIS), tokens, depth), what);
}

bool check_heads(const onnx_call *c, const attention *a) {
    if (!has_rank(c, a->q, 4, "the queries") || !has_rank(c, a->k, 4, "the keys") ||
        !has_rank(c, a->v, 4, "the values"))
        return false;
    int64_t heads = ct_dim(a->q, HEAD_AXIS), key_heads = ct_dim(a->k, HEAD_AXIS);
    if (!key_heads || heads % key_heads)
        invalid(c, "%" PRId64 " heads cannot share %" PRId64 " key heads", heads, key_heads);
    int64_t keys = ct_dim(a->k, TOKEN_AXIS);
    ct_dims shape = CT_DIMS(ct_dim(a->q, BATCH_AXIS), key_heads, keys, ct_dim(a->q, DEPTH_AXIS));
    return has_shape(c, a->k, shape, "the keys' heads") &&
           goes_with(c, a->v, a->k, keys, ct_dim(a->v, DEPTH_AXIS), "the values' heads") &&
           !ct_failed(c->ct);
}

static ct_tensor after_past(const onnx_call *c, ct_tensor past, ct_tensor x, int64_t tokens,
                            const char *what) {
    goes_with(c, past, x, tokens, ct_dim(x, DEPTH_AXIS), what);
    return tokens ? ct_concat((ct_tensor[]){past, x}, 2, TOKEN_AXIS) : x;
}

void prepend_past(const onnx_call *c, attention *a, ct_tensor keys, ct_tensor values) {
    if (!keys.context != !values.context)
        invalid(c, "it needs both past_key and past_value, or neither");
    if (!keys.context || !has_rank(c, keys, 4, "past_key")) return;
    a->past = ct_dim(keys, TOKEN_AXIS);
    a->k = after_past(c, keys, a->k, a->past, "past_key");
    a->v = after_past(c, values, a->v, a->past, "past_value");
}

static bool holds_bools(ct_tensor x) { return ct_dtype_of(x) == CT_BOOL; }

/* Scores or a mask of floats, under another mask. */
static ct_tensor under_mask(ct_tensor x, ct_tensor mask) {
    return holds_bools(mask) ? ct_where(mask, x, ct_scalar_like(x, -INFINITY)) : ct_add(x, mask);
}

void join_mask(attention *a, ct_tensor mask) {
    if (!mask.context) return;
    if (!holds_bools(mask)) mask = converted(mask, unhalved_dtype(a->q));
    if (!a->mask.context)
        a->mask = mask;
    else if (!holds_bools(a->mask))
        a->mask = under_mask(a->mask, mask);
    else
        a->mask = holds_bools(mask) ? ct_and(a->mask, mask) : under_mask(mask, a->mask);
}

ct_tensor key_numbers(const attention *a) {
    return ct_iota(a->k.context, CT_DIMS(ct_dim(a->k, TOKEN_AXIS)));
}

ct_tensor query_numbers(const attention *a) {
    return ct_iota(a->q.context, CT_DIMS(ct_dim(a->q, TOKEN_AXIS), 1));
}

ct_tensor earlier_keys(const attention *a) {
    return ct_less_equal(key_numbers(a), ct_shift(query_numbers(a), (double)a->past));
}

ct_tensor per_sample(const onnx_call *c, const attention *a, ct_tensor x, const char *what) {
    int64_t batch = ct_dim(a->q, BATCH_AXIS);
    if (has_integers(c, x, what) && ct_count(x) != batch) has_shape(c, x, CT_DIMS(batch), what);
    return ct_reshape(converted(x, CT_I64), CT_DIMS(batch, 1, 1, 1));
}

/* Each head's matrix in `x` times that of its key head in `shared`, which is never repeated. */
static ct_tensor times_key_head(ct_tensor x, ct_tensor shared) {
    int64_t batch = ct_dim(x, 0), heads = ct_dim(x, 1), rows = ct_dim(x, 2);
    int64_t key_heads = ct_dim(shared, 1), group = key_heads ? heads / key_heads : 0;
    x = ct_reshape(x, CT_DIMS(batch, key_heads, group * rows, ct_dim(x, 3)));
    return ct_reshape(ct_matmul(x, shared), CT_DIMS(batch, heads, rows, ct_dim(shared, 3)));
}

static ct_tensor softmax_with_sinks(ct_tensor scores, ct_tensor sinks) {
    sinks = ct_reshape(converted(sinks, ct_dtype_of(scores)), CT_DIMS(-1, 1, 1));
    ct_tensor padded = ct_pad_fill(scores, -1, 0, 1, sinks);
    return ct_slice(ct_softmax(padded, -1), -1, 0, ct_dim(scores, -1));
}

static ct_tensor softmax_or_zero(ct_tensor scores) {
    ct_tensor zero = ct_scalar_like(scores, 0);
    ct_tensor blind =
        ct_all(ct_equal(scores, ct_scalar_like(scores, -INFINITY)), CT_DIMS(-1), true);
    return ct_where(blind, zero, ct_softmax(ct_where(blind, zero, scores), -1));
}

static ct_tensor wide_scores(const attention *a, score_stage stage) {
    ct_tensor keys = ct_swap_axes(unhalved(a->k), TOKEN_AXIS, DEPTH_AXIS);
    ct_tensor x = ct_scale(times_key_head(unhalved(a->q), keys), a->scale);
    if (stage == SCORES_SCALED) return x;
    if (a->softcap > 0) x = ct_scale(ct_tanh(ct_scale(x, 1 / a->softcap)), a->softcap);
    if (stage == SCORES_CAPPED) return x;
    if (a->mask.context) x = under_mask(x, ct_broadcast(a->mask, ct_shape(x)));
    if (a->causal) x = under_mask(x, earlier_keys(a));
    if (stage == SCORES_MASKED) return x;
    if (a->sinks.context) return softmax_with_sinks(x, a->sinks);
    return a->mask.context ? softmax_or_zero(x) : ct_softmax(x, -1);
}

ct_tensor attention_scores(const attention *a, score_stage stage) {
    return converted(wide_scores(a, stage), ct_dtype_of(a->q));
}

ct_tensor attend(const attention *a) {
    ct_dtype dtype = ct_dtype_of(a->q);
    ct_tensor v = converted(a->v, unhalved_dtype(a->q));
    if (a->softcap > 0 || a->sinks.context || a->scale == 0)
        return converted(times_key_head(wide_scores(a, SCORES_SOFTMAX), v), dtype);
    ct_attention_options options = CT_ATTENTION_DEFAULTS;
    options.mask = a->mask;
    options.causal = a->causal && a->past + 1 < ct_dim(a->k, TOKEN_AXIS);
    options.query_offset = a->past;
    options.scale = a->scale;
    return converted(ct_attention(unhalved(a->q), unhalved(a->k), v, &options), dtype);
}
