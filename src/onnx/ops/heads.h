/* Attention over heads, which each of the attention operators sets up in its own way. */
#ifndef COTAN_ONNX_OPS_HEADS_H
#define COTAN_ONNX_OPS_HEADS_H

#include "onnx/ops/neural.h"

/* heads.c */

/* The axes of queries, keys and values. */
enum { BATCH_AXIS, HEAD_AXIS, TOKEN_AXIS, DEPTH_AXIS };

/* The attribute's number of heads. It is an error, and 1, if that is missing or not positive. */
int64_t head_count(const onnx_call *c, const char *attribute);
/* From [batch, tokens, heads * depth] to [batch, tokens, heads, depth]. */
ct_tensor unpack_heads(const onnx_call *c, ct_tensor x, int64_t heads, const char *what);
/* The same to [batch, heads, tokens, depth], and back. */
ct_tensor split_heads(const onnx_call *c, ct_tensor x, int64_t heads, const char *what);
ct_tensor merge_heads(ct_tensor x);

typedef struct attention {
    ct_tensor q, k, v;
    ct_tensor mask; /* As that of ct_attention. */
    /* CT_NONE, or for each head the score of one more key, whose value is 0. */
    ct_tensor sinks;
    bool causal;
    int64_t past; /* The keys that come before the first query's. */
    double scale;
    double softcap; /* If it is above 0, tanh squeezes the scores to within this bound. */
} attention;

/* The `scale` attribute, unless it is absent or 0, and else 1 / sqrt(depth). */
double scale_for_depth(const onnx_call *c, int64_t depth);
/* Whether q, k and v fit together. If not, that is an error. */
bool check_heads(const onnx_call *c, const attention *a);
/* Puts cached keys and values before the new ones. Both may be CT_NONE. */
void prepend_past(const onnx_call *c, attention *a, ct_tensor keys, ct_tensor values);
/* Hides what a mask of bools or floats does too. It may be CT_NONE. */
void join_mask(attention *a, ct_tensor mask);
/* The keys' numbers [keys], and the queries' [queries, 1], from 0. */
ct_tensor key_numbers(const attention *a);
ct_tensor query_numbers(const attention *a);
/* Bools [queries, keys] for which keys a causal query sees. */
ct_tensor earlier_keys(const attention *a);
/* A number for each sample, as i64 [batch, 1, 1, 1]. */
ct_tensor per_sample(const onnx_call *c, const attention *a, ct_tensor x, const char *what);

/* [batch, heads, queries, the values' depth]. A query that sees no key gives 0. */
ct_tensor attend(const attention *a);

typedef enum score_stage {
    SCORES_SCALED,
    SCORES_CAPPED,
    SCORES_MASKED,
    SCORES_SOFTMAX
} score_stage;

/* [batch, heads, queries, keys], for operators that return these too. */
ct_tensor attention_scores(const attention *a, score_stage stage);

/* rotary.c */

typedef struct rotation {
    ct_tensor cos, sin; /* [batch or 1, tokens, pairs] */
    bool interleaved;
} rotation;

/* The rows of two tables at `positions` [batch or 1, tokens]. */
rotation rotation_at(const onnx_call *c, ct_tensor cos, ct_tensor sin, ct_tensor positions,
                     bool interleaved);
/* Turns the first pairs of each head of `x`, which has four axes. */
ct_tensor rotate_heads(const onnx_call *c, ct_tensor x, int64_t head_axis, const rotation *r);

#endif
