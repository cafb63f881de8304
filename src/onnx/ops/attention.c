/* The standard's Attention. */
#include "onnx/ops/heads.h"

#include <inttypes.h>
#include <math.h>

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { OUTPUT, PRESENT_KEY, PRESENT_VALUE, SCORES };

static attention read_heads(const onnx_call *c) {
    attention a = {.q = input(c, QUERIES), .k = input(c, KEYS), .v = input(c, VALUES)};
    if (rank_of(a.q) != 3) return a;
    int64_t key_heads = head_count(c, "kv_num_heads");
    a.q = split_heads(c, a.q, head_count(c, "q_num_heads"), "Q");
    a.k = split_heads(c, a.k, key_heads, "K");
    a.v = split_heads(c, a.v, key_heads, "V");
    return a;
}

/* A mask that is too short hides the rest. Before opset 24, a single column broadcasts instead. */
static ct_tensor full_mask(const onnx_call *c, int64_t keys) {
    ct_tensor mask = input(c, MASK);
    if (!mask.context || !rank_of(mask)) return mask;
    int64_t columns = ct_dim(mask, -1);
    if (columns >= keys || (columns == 1 && c->version < 24)) return mask;
    if (ct_dtype_of(mask) == CT_BOOL) return ct_pad(mask, -1, 0, keys - columns);
    mask = converted(mask, unhalved_dtype(input(c, QUERIES)));
    return ct_pad_fill(mask, -1, 0, keys - columns, ct_scalar_like(mask, -INFINITY));
}

/* The keys are a cache that ends in padding. Causal queries are the last tokens before that. */
static void hide_padding(const onnx_call *c, attention *a) {
    ct_tensor end = per_sample(c, a, input(c, KEY_COUNTS), "nonpad_kv_seqlen");
    if (a->causal)
        end = ct_add(end, ct_shift(query_numbers(a), (double)(1 - ct_dim(a->q, TOKEN_AXIS))));
    join_mask(a, ct_less(key_numbers(a), end));
    a->causal = false;
}

static ct_tensor chosen_scores(const onnx_call *c, const attention *a) {
    int64_t mode = int_attribute(c, "qk_matmul_output_mode", SCORES_SCALED);
    if (mode < SCORES_SCALED || mode > SCORES_SOFTMAX)
        return invalid(c, "qk_matmul_output_mode is %" PRId64 ", but must be from 0 to 3", mode);
    return attention_scores(a, (score_stage)mode);
}

static void standard_attention(onnx_call *c) {
    attention a = read_heads(c);
    if (!check_heads(c, &a)) return;
    a.causal = int_attribute(c, "is_causal", 0);
    a.scale = float_attribute(c, "scale", scale_for_depth(c, ct_dim(a.q, DEPTH_AXIS)));
    a.softcap = float_attribute(c, "softcap", 0);
    prepend_past(c, &a, input(c, PAST_KEY), input(c, PAST_VALUE));
    join_mask(&a, full_mask(c, ct_dim(a.k, TOKEN_AXIS)));
    if (has_input(c, KEY_COUNTS)) hide_padding(c, &a);

    ct_tensor y = attend(&a);
    c->out[OUTPUT] = rank_of(input(c, QUERIES)) == 3 ? merge_heads(y) : y;
    c->out[PRESENT_KEY] = a.k;
    c->out[PRESENT_VALUE] = a.v;
    if (wants_output(c, SCORES)) c->out[SCORES] = chosen_scores(c, &a);
}

const onnx_op onnx_attention_ops[] = {
    {"Attention", "XXXmxxs",
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
     .run = standard_attention, .since = 23,
     .limits = "A query that sees no key gives 0. The softmax is in the queries' type, or f32 for "
               "halves"},
    {0},
};
