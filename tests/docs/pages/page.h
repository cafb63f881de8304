/* What the manual's fragments take for granted. A page's program defines run_page. */
#ifndef COTAN_TESTS_PAGE_H
#define COTAN_TESTS_PAGE_H

#include <cotan/cotan.h>
#include <cotan/io.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ct_context *ct;
static ct_tensor key;

#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition)
#define NEAR(x, expected) CHECK(fabs(ct_item(x) - (expected)) < 1e-5)

static void check(bool holds, const char *file, int line, const char *condition) {
    if (holds && !ct_failed(ct)) return;
    fprintf(stderr, "%s:%d: %s\n", file, line, ct_failed(ct) ? ct_error_message(ct) : condition);
    exit(EXIT_FAILURE);
}

static inline ct_tensor total(ct_tensor x) { return ct_sum(x, CT_ALL_AXES, false); }

static inline ct_tensor integers(ct_dims values) {
    return ct_tensor_new(ct, CT_I64, CT_DIMS(values.count), values.values);
}

/* Points f32[8,4] and labels i64[8], and a classifier for them. */
typedef struct classifying {
    ct_value batch[2];
    ct_function model, loss;
} classifying;

static inline ct_value classifier_loss(const ct_value *in, void *user) {
    return ct_cross_entropy(ct_call1(in[0], in[1]), in[2], NULL);
}

static inline classifying small_task(void) {
    ct_function layers[] = {ct_linear_layer("encoder.up", key, 4, 16, NULL),
                            ct_activation_layer(ct, ct_tanh),
                            ct_linear_layer("out", ct_key_split(key, 1), 16, 2, NULL)};
    ct_function model = ct_sequential(ct, layers, 3);
    return (classifying){
        {ct_random_normal(key, CT_F32, CT_DIMS(8, 4)), integers(CT_DIMS(0, 1, 0, 1, 0, 1, 0, 1))},
        model,
        ct_bind(ct_function_new(ct, 3, classifier_loss, NULL, NULL), &model, 1)};
}

static inline bool lowers_loss(ct_function step, const ct_value *batch) {
    double first = ct_item(ct_call(step, batch, 2)), last = first;
    for (int i = 0; i < 8; i++) last = ct_item(ct_call(step, batch, 2));
    return last < first;
}

/* The same batch, several times. */
typedef struct loader {
    const ct_value *batch;
    int left;
} loader;

static inline bool next_batch(loader *data, ct_value *batch) {
    memcpy(batch, data->batch, 2 * sizeof *batch);
    return data->left-- > 0;
}

static void run_page(void);

int main(void) {
    ct = ct_context_new(NULL);
    key = ct_key(ct, 0);
    run_page();
    CHECK(!ct_failed(ct));
    ct_context_free(ct);
}

#endif
