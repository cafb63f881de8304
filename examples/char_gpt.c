/* Trains a small GPT on the bytes of a file, and then writes more in its style:
 * char_gpt FILE [STEPS [PAGE]]. PAGE gets a report on the training step, in HTML. */
#include <cotan/cotan.h>

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 256, CONTEXT = 64, WIDTH = 64, HEADS = 4, BLOCKS = 2, BATCH = 16 };
enum { USUAL_STEPS = 3000, SAMPLE_LENGTH = 400, LONGEST_TEXT = 1 << 28 };

/* (inner, x) -> x + inner(x) */
static ct_value add_residual(const ct_value *args, void *user) {
    (void)user;
    return ct_add(args[1], ct_call1(args[0], args[1]));
}

static ct_function residual(ct_context *ct, const ct_function *layers, size_t count) {
    ct_function inner = ct_sequential(ct, layers, count);
    return ct_bind(ct_function_new(ct, 2, add_residual, NULL, NULL), &inner, 1);
}

/* Variables are saved by name, so each layer has its own. */
typedef struct name {
    char text[32];
} name;

static name name_in(int block, const char *part) {
    name n;
    snprintf(n.text, sizeof n.text, "block%d.%s", block, part);
    return n;
}

static ct_function block(int i, ct_tensor key) {
    ct_context *ct = key.context;
    ct_rotary_options rotary = CT_ROTARY_DEFAULTS;
    ct_attention_layer_options options = CT_ATTENTION_LAYER_DEFAULTS;
    options.causal = true;
    options.rotary = &rotary;
    ct_function attend[] = {
        ct_layer_norm_layer(name_in(i, "attention_norm").text, key, WIDTH, NULL),
        ct_attention_layer(name_in(i, "attention").text, ct_key_split(key, 0), WIDTH, HEADS,
                           &options),
    };
    ct_function feed[] = {
        ct_layer_norm_layer(name_in(i, "feed_norm").text, key, WIDTH, NULL),
        ct_linear_layer(name_in(i, "up").text, ct_key_split(key, 1), WIDTH, 4L * WIDTH, NULL),
        ct_activation_layer(ct, ct_gelu_tanh),
        ct_linear_layer(name_in(i, "down").text, ct_key_split(key, 2), 4L * WIDTH, WIDTH, NULL),
    };
    return ct_sequential(ct, (ct_function[]){residual(ct, attend, 2), residual(ct, feed, 4)}, 2);
}

/* From bytes [..., tokens] to the logits of the byte after each, [..., tokens, BYTES]. */
static ct_function gpt(ct_tensor key) {
    ct_function layers[BLOCKS + 3];
    layers[0] = ct_embedding_layer("embedding", ct_key_split(key, 0), BYTES, WIDTH, NULL);
    for (int i = 1; i <= BLOCKS; i++) layers[i] = block(i, ct_key_split(key, i));
    layers[BLOCKS + 1] = ct_layer_norm_layer("norm", key, WIDTH, NULL);
    layers[BLOCKS + 2] = ct_linear_layer("out", ct_key_split(key, BLOCKS + 1), WIDTH, BYTES, NULL);
    return ct_sequential(key.context, layers, BLOCKS + 3);
}

/* (text, key): the loss on a batch of random excerpts. */
static ct_value loss(const ct_value *args, void *model) {
    ct_tensor text = args[0], draws = ct_random_uniform(args[1], CT_F64, CT_DIMS(BATCH, 1));
    ct_tensor starts = ct_cast(ct_scale(draws, (double)(ct_count(text) - CONTEXT)), CT_I64);
    ct_tensor at = ct_add(starts, ct_iota(text.context, CT_DIMS(CONTEXT + 1)));
    ct_tensor excerpts = ct_take(text, at, 0);
    ct_tensor logits = ct_call1(*(ct_function *)model, ct_slice(excerpts, 1, 0, CONTEXT));
    return ct_cross_entropy(logits, ct_slice(excerpts, 1, 1, CONTEXT + 1), NULL);
}

static void explain(ct_function step, const ct_value args[2], const char *path) {
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.profile_runs = 4;
    const char *page = ct_report_text(ct_explain(step, args, 2, &options), CT_REPORT_HTML);
    if (ct_failed(step.context)) return;
    FILE *file = fopen(path, "w");
    bool written = file && fputs(page, file) >= 0;
    if ((file && fclose(file) != 0) || !written)
        ct_fail(step.context, CT_ERROR_FILE, "%s: %s", path, strerror(errno));
}

static void train(ct_function model, ct_tensor text, long steps, ct_tensor key, const char *page) {
    ct_context *ct = model.context;
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = 5e-3;
    ct_function step =
        ct_trainer(ct_function_new(ct, 2, loss, &model, NULL), ct_adamw(ct, &adamw), NULL);
    if (page) explain(step, (ct_value[]){text, key}, page);
    for (long done = 1; done <= steps && !ct_failed(ct); done++) {
        ct_scope scope = ct_scope_open(ct);
        double nats = ct_item(ct_call(step, (ct_value[]){text, ct_key_split(key, done)}, 2));
        ct_scope_close(scope);
        if (!ct_failed(ct) && (done % 100 == 0 || done == steps))
            fprintf(stderr, "step %ld of %ld: %.2f bits a byte\n", done, steps, nats / log(2));
    }
}

/* (the latest bytes, key) -> the same, moved on by one. The largest logit after Gumbel noise is a
 * draw from their softmax. */
static ct_value extend(const ct_value *args, void *model) {
    static const double temperature = 0.7;
    ct_tensor logits = ct_slice(ct_call1(*(ct_function *)model, args[0]), 0, CONTEXT - 1, CONTEXT);
    ct_tensor noise = ct_log(ct_neg(ct_log(ct_random_uniform(args[1], CT_F32, CT_DIMS(BYTES)))));
    ct_tensor next = ct_argmax(ct_sub(logits, ct_scale(noise, temperature)), -1, false);
    return ct_concat((ct_tensor[]){ct_slice(args[0], 0, 1, CONTEXT), ct_cast(next, CT_U8)}, 2, 0);
}

/* Continues the text's opening. Control characters could upset a terminal, so they show as '?'. */
static void sample(ct_function model, ct_tensor text, ct_tensor key) {
    ct_context *ct = model.context;
    ct_function next = ct_jit(ct_function_new(ct, 2, extend, &model, NULL));
    ct_tensor latest = ct_slice(text, 0, 0, CONTEXT);
    unsigned char bytes[CONTEXT];
    for (int i = 0; i < SAMPLE_LENGTH && ct_copy_to(latest, bytes, sizeof bytes); i++) {
        putchar(bytes[0] >= ' ' || bytes[0] == '\n' || bytes[0] == '\t' ? bytes[0] : '?');
        latest = ct_call(next, (ct_value[]){latest, ct_key_split(key, i)}, 2);
    }
    if (!ct_failed(ct)) putchar('\n');
}

/* Reads at most the first LONGEST_TEXT bytes, so a pipe or an endless device will do too. */
static ct_tensor read_text(ct_context *ct, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) return ct_fail(ct, CT_ERROR_FILE, "%s: %s", path, strerror(errno));
    unsigned char *bytes = malloc(LONGEST_TEXT);
    size_t length = bytes ? fread(bytes, 1, LONGEST_TEXT, file) : 0;
    if (!bytes || ferror(file)) ct_fail(ct, CT_ERROR_FILE, "%s: %s", path, strerror(errno));
    if (length <= CONTEXT)
        ct_fail(ct, CT_ERROR_FILE, "%s: it has %zu bytes, but training needs more than %d", path,
                length, CONTEXT);
    ct_tensor text = ct_tensor_new(ct, CT_U8, CT_DIMS((int64_t)length), bytes);
    free(bytes);
    fclose(file);
    return text;
}

int main(int argc, char **argv) {
    char *rest = "";
    long steps = argc >= 3 ? strtol(argv[2], &rest, 10) : USUAL_STEPS;
    if (argc < 2 || argc > 4 || *rest || steps < 1) {
        fprintf(stderr, "usage: %s FILE [STEPS [PAGE]]\n", argv[0]);
        return 2;
    }
    ct_context *ct = ct_context_new(NULL);
    ct_tensor key = ct_key(ct, 0), text = read_text(ct, argv[1]);
    ct_function model = gpt(ct_key_split(key, 0));
    train(model, text, steps, ct_key_split(key, 1), argc == 4 ? argv[3] : NULL);
    sample(model, text, ct_key_split(key, 2));

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "%s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}
