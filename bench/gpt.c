/* Decoders whose output shares the embedding's weights. */
#include "parts.h"

enum { TOKENS = 128 };

typedef struct transformer_block {
    ct_function attention_norm, attention, feed_norm, up, down;
} transformer_block;

typedef struct transformer {
    ct_variable positions;
    ct_function embedding, norm;
    int depth;
    bool marks_blocks;
    transformer_block blocks[MAX_DEPTH];
} transformer;

static ct_function norm_layer(layer_list *all, int64_t width) {
    return listed(all, ct_layer_norm_layer(all->name, all->key, width, NULL));
}

static transformer_block new_block(layer_list *all, int64_t width, int64_t heads) {
    ct_attention_layer_options o = CT_ATTENTION_LAYER_DEFAULTS;
    o.causal = true;
    transformer_block b;
    b.attention_norm = norm_layer(all, width);
    b.attention = listed(all, ct_attention_layer(all->name, all->key, width, heads, &o));
    b.feed_norm = norm_layer(all, width);
    b.up = linear_layer(all, width, 4 * width);
    b.down = linear_layer(all, 4 * width, width);
    return b;
}

static ct_value run_block(const ct_value *args, void *user) {
    const transformer_block *b = user;
    ct_tensor x = ct_add(args[0], ct_call1(b->attention, ct_call1(b->attention_norm, args[0])));
    ct_tensor hidden = ct_gelu_tanh(ct_call1(b->up, ct_call1(b->feed_norm, x)));
    return ct_add(x, ct_call1(b->down, hidden));
}

static ct_value gpt_loss(const ct_value *batch, void *user) {
    transformer *net = user;
    ct_tensor x = ct_add(ct_call1(net->embedding, batch[0]), net->positions);
    for (int i = 0; i < net->depth; i++) {
        ct_function block = ct_function_new(x.context, 1, run_block, &net->blocks[i], NULL);
        x = ct_call1(net->marks_blocks ? ct_recompute(block) : block, x);
    }
    ct_variable table = ct_at(ct_bound(net->embedding), 0);
    ct_tensor logits = ct_matmul(ct_call1(net->norm, x), ct_transpose(table, CT_DIMS(1, 0)));
    return ct_cross_entropy(logits, batch[1], NULL);
}

static model language_model(ct_tensor key, int64_t vocabulary, int64_t width, int64_t heads,
                            int depth, int64_t batch, bool marks_blocks) {
    ct_context *ct = key.context;
    ct_layer_options small = CT_LAYER_DEFAULTS;
    small.weight_init = ct_init_normal(ct, 0.02);
    layer_list all = no_layers(key);
    transformer net = {.depth = depth, .marks_blocks = marks_blocks};
    net.positions = listed(&all, ct_parameter_init(all.name, all.key, CT_F32,
                                                   CT_DIMS(TOKENS, width), small.weight_init));
    net.embedding = listed(&all, ct_embedding_layer(all.name, all.key, vocabulary, width, &small));
    for (int i = 0; i < depth; i++) net.blocks[i] = new_block(&all, width, heads);
    net.norm = norm_layer(&all, width);
    return (model){
        .loss = loss_function(ct, gpt_loss, &net, sizeof net),
        .variables = variables_of(&all),
        .batch = {random_labels(key, INPUTS_KEY, vocabulary, CT_DIMS(batch, TOKENS)),
                  random_labels(key, TARGETS_KEY, vocabulary, CT_DIMS(batch, TOKENS))},
    };
}

model deep_gpt(ct_tensor key, int depth) {
    return language_model(key, 256, 256, 4, depth, 8, false);
}
model marked_gpt(ct_tensor key, int depth) {
    return language_model(key, 256, 256, 4, depth, 8, true);
}
model gpt(ct_tensor key) { return deep_gpt(key, 4); }
model gpt82m(ct_tensor key) { return language_model(key, 50257, 768, 12, 6, 4, false); }
model shallow_gpt(ct_tensor key) { return language_model(key, 256, 32, 4, 2, 2, false); }
model shallow_gpt82m(ct_tensor key) { return language_model(key, 5003, 24, 12, 1, 1, false); }
