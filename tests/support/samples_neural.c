#include "support/samples.h"

static ct_tensor key_for(ct_tensor x) { return ct_key(x.context, 5); }

static ct_tensor softmax(ct_tensor x) { return ct_softmax(x, -1); }
static ct_tensor log_softmax(ct_tensor x) { return ct_log_softmax(x, 0); }
static ct_tensor dropout(ct_tensor x) { return ct_dropout(x, key_for(x), 0.3); }

/* With the usual epsilon, a row of nearly equal numbers is too steep for finite differences. */
static const ct_norm_options mild = {sizeof mild, 0.1, -1, 0.1};

static ct_tensor layer_norm(const ct_tensor *in) {
    return ct_layer_norm(in[0], in[1], in[2], &mild);
}
static ct_tensor rms_norm(ct_tensor x, ct_tensor scale) { return ct_rms_norm(x, scale, &mild); }
static ct_tensor group_norm(ct_tensor x) { return ct_group_norm(x, 2, CT_NONE, CT_NONE, &mild); }
static ct_tensor batch_norm(ct_tensor x) {
    return ct_batch_norm(x, CT_NONE, CT_NONE, CT_NONE, CT_NONE, true, &mild);
}
static ct_tensor fixed_batch_norm(const ct_tensor *in) {
    return ct_batch_norm(in[0], CT_NONE, CT_NONE, in[1], in[2], false, &mild);
}

static ct_tensor attention(const ct_tensor *in) { return ct_attention(in[0], in[1], in[2], NULL); }
static ct_tensor masked_attention(const ct_tensor *in) {
    ct_attention_options o = {sizeof o, .mask = in[3], .causal = true};
    o.dropout = 0.25;
    o.dropout_key = key_for(in[0]);
    return ct_attention(in[0], in[1], in[2], &o);
}
static ct_tensor rotary(ct_tensor x, ct_tensor positions) { return ct_rotary(x, positions, NULL); }

static ct_tensor cross_entropy(ct_tensor x, ct_tensor targets) {
    return ct_cross_entropy(x, targets, NULL);
}
static ct_tensor weighted_cross_entropy(const ct_tensor *in) {
    ct_cross_entropy_options o = {sizeof o, CT_REDUCE_MEAN, 1, in[2], 0.2};
    return ct_cross_entropy(in[0], in[1], &o);
}
static ct_tensor squared_error(ct_tensor a, ct_tensor b) { return ct_squared_error(a, b, NULL); }
static ct_tensor huber_loss(ct_tensor a, ct_tensor b) { return ct_huber_loss(a, b, 1, NULL); }
static ct_tensor binary_cross_entropy(ct_tensor a, ct_tensor b) {
    return ct_binary_cross_entropy(a, b, NULL);
}
static ct_tensor kl_divergence(ct_tensor a, ct_tensor b) { return ct_kl_divergence(a, b, NULL); }

const sample neural_samples[] = {
    {"softmax", softmax, .inputs = MATRICES ";x[2,0];x[2,4100]"},
    {"log_softmax", log_softmax, .inputs = MATRICES ";x[5]"},
    {"dropout", dropout, .inputs = "x[];x[0,3];x[2,19]"},
    {"layer_norm", .general = layer_norm,
     .inputs = "x[1]x[]x[];x[0,3]x[3]x[3];x[2,0]x[0]x[];x[5,19]x[19]x[19];x[2,4100]x[]x[]"},
    {"rms_norm", .binary = rms_norm, .inputs = "x[2,3,7]x[7]"},
    {"group_norm", group_norm, .inputs = "x[1,2];x[0,3,4];x[2,3,5,6]"},
    {"batch_norm", batch_norm, .inputs = "x[2,0];x[3,2,5];x[700,3]"},
    {"fixed_batch_norm", .general = fixed_batch_norm, .inputs = "x[2,3,5]x[5]p[5]"},
    {"attention", .general = attention,
     .inputs = "x[1,1]x[1,1]x[1,1];x[0,2]x[3,2]x[3,2];x[2,0]x[3,0]x[3,2];x[2,2]x[0,2]x[0,2];"
               "x[2,4,3,5]x[2,2,19,5]x[2,2,19,2]"},
    {"masked_attention", .general = masked_attention,
     .inputs = "x[2,5,3]x[1,4,3]x[1,4,2]b[2,5,4];x[2,3,3]x[2,4,3]x[2,4,2]x[3,4]"},
    {"rotary", .binary = rotary, .inputs = "x[2]x[];x[3,0]i[3];x[2,3,10]i[3]"},
    {"cross_entropy", .binary = cross_entropy,
     .inputs = "x[3]i[];x[6,4]i[6];x[2,3,5]i[2,3];x[2,4100]i[2];x[2,5]p[2,5]"},
    {"weighted_cross_entropy", .general = weighted_cross_entropy,
     .inputs = "x[9,4]i[9]p[4];x[2,4,3]i[2,4]p[]"},
    {"squared_error", .binary = squared_error, .inputs = "x[]x[];x[4,3]x[4,3]"},
    {"huber_loss", .binary = huber_loss, .inputs = "x[4,3]x[4,3]"},
    {"binary_cross_entropy", .binary = binary_cross_entropy, .inputs = "x[4,3]p[4,3]"},
    {"kl_divergence", .binary = kl_divergence, .inputs = "x[4,3]p[4,3]"},
    {.name = NULL},
};
