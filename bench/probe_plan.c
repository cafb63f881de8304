/* The time to trace a large transformer's step and search for its strategy on 1,024 ranks. */
#include "probes.h"

#include <stdio.h>

enum { LAYERS = 48, WIDTH = 2048, HEADS = 16, VOCABULARY = 32000, TOKENS = 1024, BATCH = 1024 };
enum { QUERY, KEY, VALUE, OUT, UP, DOWN, FIRST_NORM, SECOND_NORM, BLOCK_WEIGHTS };

/* Planning reads no elements, and these have none until something does. */
static ct_variable parameter_like(const char *part, int layer, ct_tensor like) {
    char name[32];
    snprintf(name, sizeof name, "block%d.%s", layer, part);
    ct_variable v = ct_variable_like(name, ct_dtype_of(like), like);
    ct_set_trainable(v, true);
    return v;
}

static ct_tensor heads_of(ct_tensor x, ct_variable weight) {
    ct_dims shape = CT_DIMS(ct_dim(x, 0), ct_dim(x, 1), HEADS, WIDTH / HEADS);
    return ct_swap_axes(ct_reshape(ct_matmul(x, weight), shape), 1, 2);
}

static ct_tensor run_block(ct_tensor x, ct_value w) {
    ct_attention_options causal = CT_ATTENTION_DEFAULTS;
    causal.causal = true;
    ct_tensor h = ct_rms_norm(x, ct_at(w, FIRST_NORM), NULL), heads[3];
    for (size_t i = QUERY; i <= VALUE; i++) heads[i] = heads_of(h, ct_at(w, i));
    h = ct_swap_axes(ct_attention(heads[QUERY], heads[KEY], heads[VALUE], &causal), 1, 2);
    x = ct_add(x, ct_matmul(ct_reshape(h, ct_shape(x)), ct_at(w, OUT)));
    h = ct_gelu(ct_matmul(ct_rms_norm(x, ct_at(w, SECOND_NORM), NULL), ct_at(w, UP)));
    return ct_add(x, ct_matmul(h, ct_at(w, DOWN)));
}

/* (table, blocks, tokens, labels) */
static ct_value loss(const ct_value *in, void *user) {
    (void)user;
    ct_tensor x = ct_take(in[0], in[2], 0);
    for (size_t i = 0; i < LAYERS; i++) x = run_block(x, ct_at(in[1], i));
    return ct_cross_entropy(ct_matmul(x, ct_swap_axes(in[0], 0, 1)), in[3], NULL);
}

static ct_function new_step(ct_context *ct) {
    static const char *const parts[] = {"query", "key",  "value", "out",
                                        "up",    "down", "norm1", "norm2"};
    ct_tensor square = ct_full(ct, CT_F32, CT_DIMS(WIDTH, WIDTH), 0);
    ct_tensor up = ct_full(ct, CT_F32, CT_DIMS(WIDTH, 4 * (int64_t)WIDTH), 0);
    ct_tensor scale = ct_full(ct, CT_F32, CT_DIMS(WIDTH), 0);
    ct_tensor likes[] = {square, square, square, square, up, ct_swap_axes(up, 0, 1), scale, scale};
    ct_value blocks[LAYERS], weights[BLOCK_WEIGHTS];
    for (int i = 0; i < LAYERS; i++) {
        for (int j = 0; j < BLOCK_WEIGHTS; j++) weights[j] = parameter_like(parts[j], i, likes[j]);
        blocks[i] = ct_tuple(ct, weights, BLOCK_WEIGHTS);
    }
    ct_value bound[] = {
        parameter_like("table", 0, ct_full(ct, CT_F32, CT_DIMS(VOCABULARY, WIDTH), 0)),
        ct_tuple(ct, blocks, LAYERS)};
    ct_function f = ct_bind(ct_function_new(ct, 4, loss, NULL, NULL), bound, 2);
    return ct_trainer(f, ct_adamw(ct, NULL), NULL);
}

/* (function, tokens, labels) */
static void plan(const ct_value *in) { ct_strategy(in[0], in + 1, 2, NULL); }

/* Its variables alone take 30 GB. */
void probe_plan(ct_context *ct, double seconds) {
    static const char *const meshes[] = {"data=1024", "data=128 model=8",
                                         "data=32 stage=8 model=4"};
    enum { MESHES = sizeof meshes / sizeof *meshes };
    ct_function step = new_step(ct);
    ct_tensor tokens = ct_full(ct, CT_I32, CT_DIMS(BATCH, TOKENS), 0);
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.search = true;
    o.memory_limit = INT64_C(16) << 30;
    for (int i = 0; i < MESHES; i++) {
        ct_value in[] = {ct_parallel(step, ct_mesh_new(ct, meshes[i]), &o), tokens, tokens};
        printf("%s\"48 layers on %s, s\": %g", i ? ", " : "", meshes[i],
               best_seconds(ct, plan, in, seconds / MESHES));
    }
}
