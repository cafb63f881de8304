/* Multi-head self-attention. */
#include "nn/layer.h"

#include <inttypes.h>
#include <string.h>

enum { QKV_WEIGHT, QKV_BIAS, OUT_WEIGHT, OUT_BIAS, KEY };
enum { MOST_AXES = 6 }; /* Heads take one more, and ct_rotary another. */

typedef struct attention_layer {
    layer base;
    int64_t heads, key_heads, depth;
    bool causal, rotates;
    double dropout;
    ct_rotary_options rotary;
} attention_layer;

/* [..., tokens, heads * depth] to [..., heads, tokens, depth]. */
static ct_tensor split_heads(ct_tensor x, int64_t heads, int64_t depth) {
    ct_dims shape = ct_shape(x);
    if (!shape.count) return x;
    int64_t dims[MOST_AXES + 1];
    memcpy(dims, shape.values, (size_t)shape.count * sizeof *dims);
    dims[shape.count - 1] = heads;
    dims[shape.count] = depth;
    return ct_swap_axes(ct_reshape(x, (ct_dims){dims, shape.count + 1}), -2, -3);
}

static ct_tensor positioned(const attention_layer *l, ct_tensor x) {
    return l->rotates ? ct_rotary(x, ct_iota(x.context, CT_DIMS(ct_dim(x, -2))), &l->rotary) : x;
}

static bool check_input(const attention_layer *l, ct_tensor x) {
    if (!check_tensor(l->base.ct, l->base.who, "the input", x)) return false;
    int64_t rank = ct_shape(x).count, width = l->heads * l->depth;
    if (rank >= 2 && rank <= MOST_AXES && ct_dim(x, -1) == width) return true;
    ct_fail(l->base.ct, CT_ERROR_ARGUMENT,
            "%s: it takes [..., tokens, %" PRId64 "] with at most %d axes, not %s", l->base.who,
            width, MOST_AXES, describe(x).text);
    return false;
}

static ct_value attend(const layer_call *call) {
    const attention_layer *l = call->layer;
    const ct_variable *v = call->variables;
    ct_attention_options o = CT_ATTENTION_DEFAULTS;
    ct_tensor x = layer_input(call, &o.mask);
    if (!check_input(l, x)) return CT_NONE;
    o.causal = l->causal;
    o.dropout = call->training ? l->dropout : 0;
    o.dropout_key = v[KEY];

    /* Slicing after the heads are split leaves one copy for each of the three. */
    int64_t keys = l->heads, values = keys + l->key_heads, end = values + l->key_heads;
    ct_tensor all = split_heads(layer_affine(x, v[QKV_WEIGHT], v[QKV_BIAS]), end, l->depth);
    ct_tensor q = positioned(l, ct_slice(all, -3, 0, keys));
    ct_tensor k = positioned(l, ct_slice(all, -3, keys, values));
    ct_tensor heads = ct_attention(q, k, ct_slice(all, -3, values, end), &o);
    ct_tensor joined = ct_reshape(ct_swap_axes(heads, -2, -3), ct_shape(x));
    ct_tensor y = layer_affine(joined, v[OUT_WEIGHT], v[OUT_BIAS]);
    if (call->training) layer_advance_key(v[KEY]);
    return y;
}

static bool check_heads(const layer_builder *b, int64_t width, const attention_layer *l) {
    if (!layer_check_size(b, "width", width)) return false;
    if (l->heads < 1 || l->heads > width || width % l->heads)
        ct_fail(b->ct, CT_ERROR_ARGUMENT,
                "%s: cannot split a width of %" PRId64 " into %" PRId64 " heads", b->who, width,
                l->heads);
    else if (l->key_heads < 1 || l->heads % l->key_heads)
        ct_fail(b->ct, CT_ERROR_ARGUMENT,
                "%s: %" PRId64 " heads cannot share %" PRId64 " key heads equally", b->who,
                l->heads, l->key_heads);
    else
        return true;
    return false;
}

ct_function ct_attention_layer(const char *name, ct_tensor key, int64_t width, int64_t heads,
                               const ct_attention_layer_options *options) {
    ct_attention_layer_options o = CT_ATTENTION_LAYER_DEFAULTS;
    cti_read_options(key.context, "attention_layer", options, &o);
    layer_builder b = layer_begin("attention_layer", name, key, o.layer);
    attention_layer l = {
        .base = {attend, .takes_mode = o.dropout > 0},
        .heads = heads,
        .key_heads = o.key_heads ? o.key_heads : heads,
        .causal = o.causal,
        .rotates = o.rotary != NULL,
        .dropout = o.dropout,
        .rotary = CT_ROTARY_DEFAULTS,
    };
    cti_read_options(b.ct, b.who, o.rotary, &l.rotary);
    check_setting(b.ct, b.who, "dropout", o.dropout, 1);
    if (check_heads(&b, width, &l)) {
        l.depth = width / heads;
        int64_t projected = width + 2 * l.key_heads * l.depth;
        ct_function uniform = layer_uniform(&b, (double)width);
        layer_add_weight(&b, "qkv.weight", CT_DIMS(width, projected), uniform);
        layer_add_bias(&b, "qkv.bias", projected, uniform);
        layer_add_weight(&b, "out.weight", CT_DIMS(width, width), uniform);
        layer_add_bias(&b, "out.bias", width, uniform);
        if (l.base.takes_mode) layer_add_key(&b);
    }
    return layer_end(&b, &l.base, sizeof l);
}
