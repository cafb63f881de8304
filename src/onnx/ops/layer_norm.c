/* Layer and RMS norms, alone and fused with the sums before them. */
#include "onnx/ops/neural.h"

#include <inttypes.h>

static const float fused_epsilon = 1e-12F;

typedef struct norm {
    bool centred; /* Otherwise it is an RMS norm. */
    ct_tensor x, scale, bias;
    ct_norm_options options;
} norm;

static norm norm_of(const onnx_call *c, bool centred, ct_tensor x, double default_epsilon) {
    norm n = {centred, x, .options = CT_NORM_DEFAULTS};
    n.options.epsilon = float_attribute(c, "epsilon", default_epsilon);
    n.options.axis = checked_axis(c, int_attribute(c, "axis", -1), rank_of(x));
    return n;
}

/* The result has the type of the scale, which need not be that of x. */
static ct_tensor normalized(const norm *n) {
    ct_dtype from = ct_dtype_of(n->x), to = ct_dtype_of(n->scale);
    ct_dtype wider = ct_dtype_size(from) < ct_dtype_size(to) ? to : from;
    ct_tensor x = converted(n->x, wider), scale = converted(n->scale, wider);
    ct_tensor y = n->centred ? ct_layer_norm(x, scale, converted(n->bias, wider), &n->options)
                             : ct_rms_norm(x, scale, &n->options);
    return converted(y, to);
}

/* Sets the output of the inverse deviation, and the one before it to the mean. */
static void give_statistics(onnx_call *c, const norm *n, size_t output) {
    bool wants_mean = output > 1 && wants_output(c, output - 1);
    if (!wants_mean && !wants_output(c, output)) return;
    int64_t list[CT_MAX_RANK];
    ct_dims axes = {list, 0};
    for (int64_t i = n->options.axis; i < rank_of(n->x); i++) list[axes.count++] = i;

    ct_dtype stash = dtype_attribute(c, "stash_type", default_floats(c));
    ct_tensor x = unhalved(n->x), mean = ct_mean(x, axes, true);
    ct_tensor variance =
        n->centred ? ct_variance(x, axes, 0, true) : ct_mean(ct_square(x), axes, true);
    c->out[output] = converted(ct_rsqrt(ct_shift(variance, n->options.epsilon)), stash);
    if (wants_mean) c->out[output - 1] = converted(n->centred ? mean : ct_zeros_like(mean), stash);
}

static void plain_norm(onnx_call *c, bool centred) {
    norm n = norm_of(c, centred, input(c, 0), 1e-5F);
    n.scale = input(c, 1);
    n.bias = input(c, 2);
    c->out[0] = normalized(&n);
    give_statistics(c, &n, centred ? 2 : 1);
}

static void layer_norm(onnx_call *c) { plain_norm(c, true); }
static void rms_norm(onnx_call *c) { plain_norm(c, false); }

/* ONNX Runtime writes the first and the last into the standard's domain, at any opset. */
const onnx_op onnx_layer_norm_ops[] = {
    {"LayerNormalization", "XWw", "axis epsilon stash_type", .run = layer_norm},
    {"RMSNormalization", "XW", "axis epsilon stash_type", .run = rms_norm, .since = 23},
    {"SimplifiedLayerNormalization", "XW", "axis epsilon stash_type", .run = rms_norm,
     .limits = "ONNX Runtime's, and no part of the standard"},
    {0},
};

static void skip_norm(onnx_call *c, bool centred) {
    enum { INPUT, SKIP, GAMMA, BETA };
    ct_tensor x = input(c, INPUT), bias = input(c, centred ? BETA + 1 : BETA);
    /* The bias comes first, so that it joins the product that made x. */
    ct_tensor sum = ct_add(with_bias(x, bias), input(c, SKIP));
    norm n = norm_of(c, centred, sum, fused_epsilon);
    n.scale = input(c, GAMMA);
    if (centred) n.bias = input(c, BETA);
    c->out[0] = normalized(&n);
    give_statistics(c, &n, 2);
    c->out[3] = sum;
}

static void skip_layer_norm(onnx_call *c) { skip_norm(c, true); }
static void skip_rms_norm(onnx_call *c) { skip_norm(c, false); }

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, EMBED_GAMMA, EMBED_BETA, MASK, POSITION_IDS };

static bool check_embeddings(const onnx_call *c) {
    ct_tensor ids = input(c, IDS);
    if (has_input(c, SEGMENT_IDS) != has_input(c, SEGMENTS))
        invalid(c, "it needs both segment_ids and segment_embedding, or neither");
    if (!has_rank(c, ids, 2, "input_ids") || !has_rank(c, input(c, WORDS), 2, "word_embedding") ||
        !has_rank(c, input(c, POSITIONS), 2, "position_embedding"))
        return false;
    if (!has_input(c, POSITION_IDS) && ct_dim(ids, 1) > ct_dim(input(c, POSITIONS), 0))
        invalid(c, "there are %" PRId64 " tokens, but position_embedding has only %" PRId64 " rows",
                ct_dim(ids, 1), ct_dim(input(c, POSITIONS), 0));
    return has_shape(c, input(c, SEGMENT_IDS), ct_shape(ids), "segment_ids") &&
           has_shape(c, input(c, MASK), ct_shape(ids), "mask") && !ct_failed(c->ct);
}

static ct_tensor sum_of_embeddings(const onnx_call *c) {
    ct_tensor words = ct_take(input(c, WORDS), input(c, IDS), 0);
    ct_tensor positions = has_input(c, POSITION_IDS)
                              ? ct_take(input(c, POSITIONS), input(c, POSITION_IDS), 0)
                              : ct_slice(input(c, POSITIONS), 0, 0, ct_dim(words, 1));
    ct_tensor sum = ct_add(words, positions);
    if (!has_input(c, SEGMENTS)) return sum;
    return ct_add(sum, ct_take(input(c, SEGMENTS), input(c, SEGMENT_IDS), 0));
}

/* The number of ones in each row of the mask, and 0 if there is no mask. */
static ct_tensor mask_index(const onnx_call *c) {
    if (!has_input(c, MASK)) return ct_full(c->ct, CT_I32, CT_DIMS(ct_dim(input(c, IDS), 0)), 0);
    ct_tensor mask = input(c, MASK);
    return ct_sum(ct_cast(ct_equal(mask, ct_scalar_like(mask, 1)), CT_I32), CT_DIMS(1), false);
}

static void embed_layer_norm(onnx_call *c) {
    if (!check_embeddings(c)) return;
    norm n = norm_of(c, true, sum_of_embeddings(c), fused_epsilon);
    n.scale = input(c, EMBED_GAMMA);
    n.bias = input(c, EMBED_BETA);
    c->out[0] = normalized(&n);
    if (wants_output(c, 1)) c->out[1] = mask_index(c);
    c->out[2] = n.x;
}

const onnx_op onnx_microsoft_layer_norm_ops[] = {
    {"SkipLayerNormalization", "XXWww", "epsilon", .run = skip_layer_norm},
    {"SkipSimplifiedLayerNormalization", "XXWw", "epsilon", .run = skip_rms_norm},
    {"EmbedLayerNormalization", "SsWWwWWms", "epsilon mask_index_type", .run = embed_layer_norm},
    {0},
};
