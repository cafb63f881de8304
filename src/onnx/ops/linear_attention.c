/* The layers of linear-time language models, which carry a state from one call to the next. */
#include "onnx/ops/heads.h"

#include <inttypes.h>

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, RATE };

/* The state is [batch, key heads, depth, values' depth]. These are a token's matrices for each key
 * head: a row for each query that shares it, and a row of keys and of values. The decay is a
 * column.
 */
enum { QUERY_ROWS, KEY_ROW, VALUE_ROW, DECAY_COLUMN, RATE_NUMBER, TOKEN_PARTS };

/* (state, token) -> state, the rows of output */
static ct_value step(const ct_value *args, void *user) {
    (void)user;
    ct_tensor state = args[0], key = ct_at(args[1], KEY_ROW), value = ct_at(args[1], VALUE_ROW);
    ct_tensor decay = ct_at(args[1], DECAY_COLUMN), rate = ct_at(args[1], RATE_NUMBER);
    if (decay.context) state = ct_mul(state, decay);
    if (rate.context) value = ct_mul(rate, ct_sub(value, ct_matmul(key, state)));
    state = ct_add(state, ct_mul(ct_swap_axes(key, -2, -1), value));
    return ct_pair(state, ct_matmul(ct_at(args[1], QUERY_ROWS), state));
}

/* An input [batch, tokens, heads * rows * any] as [tokens, batch, heads, rows, any]. */
static ct_tensor by_token(const onnx_call *c, size_t index, int64_t heads, int64_t rows,
                          const char *what) {
    ct_tensor x = unpack_heads(c, unhalved(input(c, index)), heads * rows, what);
    ct_tensor query = input(c, QUERY);
    int64_t batch = ct_dim(query, 0), tokens = ct_dim(query, 1), width = ct_dim(x, -1);
    has_shape(c, input(c, index), CT_DIMS(batch, tokens, heads * rows * width), what);
    return ct_swap_axes(ct_reshape(x, CT_DIMS(batch, tokens, heads, rows, width)), 0, 1);
}

static void check_rule(const onnx_call *c) {
    enum { GATED_DELTA, GATED, DELTA };
    int rule = choice_attribute(c, "update_rule", "gated_delta gated delta linear");
    if (has_input(c, DECAY) != (rule == GATED_DELTA || rule == GATED))
        invalid(c, "the gated update rules need decay, and the others take none");
    if (has_input(c, RATE) != (rule == GATED_DELTA || rule == DELTA))
        invalid(c, "the delta update rules need beta, and the others take none");
}

static void read_tokens(const onnx_call *c, int64_t key_heads, ct_tensor *parts) {
    int64_t heads = head_count(c, "q_num_heads");
    if (heads % key_heads)
        invalid(c, "%" PRId64 " heads cannot share %" PRId64 " key heads", heads, key_heads);
    parts[QUERY_ROWS] = by_token(c, QUERY, key_heads, heads / key_heads, "query");
    parts[KEY_ROW] = by_token(c, KEY, key_heads, 1, "key");
    parts[VALUE_ROW] = by_token(c, VALUE, key_heads, 1, "value");
    if (has_input(c, DECAY))
        parts[DECAY_COLUMN] =
            ct_swap_axes(ct_exp(by_token(c, DECAY, key_heads, 1, "decay")), -2, -1);
    if (!has_input(c, RATE)) return;
    int64_t rates = ct_dim(input(c, RATE), -1);
    if (rates != 1 && rates != key_heads)
        invalid(c, "beta needs one rate, or one for each key head");
    parts[RATE_NUMBER] = by_token(c, RATE, rates, 1, "beta");
}

/* The pair of the last state and every token's output. */
static ct_value over_tokens(ct_tensor state, const ct_tensor *parts) {
    ct_context *ct = state.context;
    /* With an empty state, there may be any number of tokens. */
    if (!ct_count(state)) return ct_pair(state, ct_matmul(parts[QUERY_ROWS], state));
    return ct_scan(ct_function_new(ct, 2, step, NULL, NULL), state,
                   ct_tuple(ct, parts, TOKEN_PARTS), NULL);
}

static void linear_attention(onnx_call *c) {
    ct_tensor parts[TOKEN_PARTS] = {0}, query = input(c, QUERY), past = input(c, PAST_STATE);
    int64_t key_heads = head_count(c, "kv_num_heads");
    check_rule(c);
    read_tokens(c, key_heads, parts);
    int64_t batch = ct_dim(query, 0), depth = ct_dim(parts[KEY_ROW], -1);
    ct_dims shape = CT_DIMS(batch, key_heads, depth, ct_dim(parts[VALUE_ROW], -1));
    if (!has_shape(c, past, shape, "past_state")) return;

    ct_dtype wide = unhalved_dtype(query);
    ct_tensor state = past.context ? converted(past, wide) : ct_full(c->ct, wide, shape, 0);
    ct_value both = over_tokens(state, parts);
    ct_tensor y = ct_scale(ct_swap_axes(ct_at(both, 1), 0, 1), scale_for_depth(c, depth));
    y = ct_reshape(y, CT_DIMS(batch, ct_dim(y, 1), key_heads * ct_dim(y, 3) * ct_dim(y, 4)));
    c->out[0] = converted(y, ct_dtype_of(query));
    c->out[1] = converted(ct_at(both, 0), ct_dtype_of(past.context ? past : query));
}

static void causal_conv(onnx_call *c) {
    enum { INPUT, WEIGHT, BIAS, PAST };
    ct_tensor x = input(c, INPUT), weight = input(c, WEIGHT), past = input(c, PAST);
    if (!has_rank(c, x, 3, "the input") || !has_rank(c, weight, 3, "the weight")) return;
    int64_t channels = ct_dim(x, 1), length = ct_dim(x, 2), kept = ct_dim(weight, 2) - 1;
    has_shape(c, weight, CT_DIMS(channels, 1, kept + 1), "the weight");
    has_shape(c, input(c, BIAS), CT_DIMS(channels), "the bias");
    has_shape(c, past, CT_DIMS(ct_dim(x, 0), channels, kept), "past_state");
    ct_tensor all = past.context ? ct_concat((ct_tensor[]){past, x}, 2, 2) : ct_pad(x, 2, kept, 0);
    c->out[0] = x;
    c->out[1] = ct_slice(all, 2, length, length + kept);
    if (!ct_count(x)) return;

    ct_window_options window = CT_WINDOW_DEFAULTS;
    window.groups = channels;
    ct_tensor y =
        ct_conv(ct_swap_axes(unhalved(all), 1, 2), ct_swap_axes(unhalved(weight), 0, 2), &window);
    y = with_bias(y, unhalved(input(c, BIAS)));
    if (choice_attribute(c, "activation", "none silu swish")) y = ct_silu(y);
    c->out[0] = converted(ct_swap_axes(y, 1, 2), ct_dtype_of(x));
}

const onnx_op onnx_linear_attention_ops[] = {
    {"LinearAttention", "XXXxxx", "chunk_size kv_num_heads q_num_heads scale update_rule",
     .run = linear_attention, .since = 27, .limits = "Runs token by token, whatever chunk_size"},
    {"CausalConvWithState", "XWwx", "activation", .run = causal_conv, .since = 27},
    {0},
};
