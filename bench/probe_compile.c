/* The time to trace, differentiate, optimise and plan large programs. */
#include "probes.h"
#include "workloads.h"

#include <stdio.h>

/* (function, arguments...) */
static void compile_afresh(const ct_value *in) {
    ct_clear_caches(in[0].context);
    ct_compile(in[0], in + 1, ct_arity(in[0]));
}

static void report(const char *label, const ct_value *in, double seconds) {
    printf("\"%s, s\": %g", label, best_seconds(in[0].context, compile_afresh, in, seconds));
}

/* One long chain, all of whose activations are alive when the backward pass starts. */
static ct_value chain(const ct_value *in, void *user) {
    enum { OPERATORS_PER_LINK = 4 };
    ct_tensor w = in[0], x = w;
    for (int i = 0; i < *(const int *)user; i += OPERATORS_PER_LINK)
        x = ct_add(x, ct_tanh(ct_mul(ct_matmul(x, w), x)));
    return ct_sum(x, CT_ALL_AXES, false);
}

static void report_chain(ct_context *ct, const char *label, int operators, double seconds) {
    ct_function gradient = ct_grad(ct_function_new(ct, 1, chain, &operators, NULL), NULL);
    report(label, (ct_value[]){gradient, ct_full(ct, CT_F32, CT_DIMS(8, 8), 0)}, seconds);
}

/* (layers, x) */
static ct_value stacked(const ct_value *in, void *user) {
    (void)user;
    ct_tensor x = in[1];
    for (size_t i = 0; i < ct_length(in[0]); i++) x = ct_tanh(ct_call1(ct_at(in[0], i), x));
    return ct_sum(x, CT_ALL_AXES, false);
}

/* Many parameters, each with its optimizer's update. A layer traces to about 100 nodes. */
static void report_layers(ct_context *ct, const char *label, size_t count, double seconds) {
    ct_value *layers = ct_alloc(ct, count, sizeof *layers);
    for (size_t i = 0; layers && i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "layer%zu", i);
        layers[i] = ct_linear_layer(name, ct_key(ct, i), 8, 8, NULL);
    }
    ct_function loss = ct_bind(ct_function_new(ct, 2, stacked, NULL, NULL),
                               (ct_value[]){ct_tuple(ct, layers, count)}, 1);
    ct_free(ct, layers);
    ct_function step = ct_trainer(loss, ct_adamw(ct, NULL), NULL);
    report(label, (ct_value[]){step, ct_full(ct, CT_F32, CT_DIMS(8, 8), 0)}, seconds);
}

void probe_compile(ct_context *ct, double seconds) {
    double each = seconds / 5;
    model m = deep_gpt(ct_key(ct, 0), 48);
    ct_function step = ct_trainer(m.loss, ct_adamw(ct, NULL), NULL);
    report("step of a 48-layer gpt", (ct_value[]){step, m.batch[0], m.batch[1]}, each);
    printf(", ");
    report_chain(ct, "gradient of 10,000 operators", 10000, each);
    printf(", ");
    report_chain(ct, "gradient of 100,000 operators", 100000, each);
    printf(", ");
    report_layers(ct, "step of 100 small layers", 100, each);
    printf(", ");
    report_layers(ct, "step of 1,000 small layers", 1000, each);
}
