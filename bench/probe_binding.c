/* A tiny function bound to the host's arrays: u + 0.01 tanh(u W), for 8 doubles. */
#include "probes.h"

#include <stdio.h>

enum { CELLS = 8, WEIGHTS = CELLS * CELLS, CALLS = 1000 };

/* (W, u) */
static ct_value step(const ct_value *in, void *user) {
    (void)user;
    return ct_add(in[1], ct_scale(ct_tanh(ct_matmul(in[1], in[0])), 0.01));
}

/* A round takes only handles. */
static ct_binding *timed;

static void check(const ct_value *in, ct_status status) {
    if (status != CT_OK) ct_fail(in->context, status, "%s", ct_binding_error(timed));
}

static void calls(const ct_value *in) {
    for (int i = 0; i < CALLS; i++) check(in, ct_binding_call(timed));
}

static void both_ways(const ct_value *in) {
    double gradient[WEIGHTS] = {0};
    for (int i = 0; i < CALLS; i++) {
        check(in, ct_binding_forward(timed, 0));
        check(in, ct_binding_backward(timed, 0, gradient, WEIGHTS));
    }
}

/* The arrays have their elements `apart` places apart. */
static double microseconds(ct_variable weights, int64_t apart, void (*round)(const ct_value *in),
                           double seconds) {
    double host[4][2 * CELLS];
    for (int i = 0; i < 2 * CELLS; i++) host[0][i] = host[3][i] = 1;
    int64_t stride = apart * (int64_t)sizeof(double);
    ct_array u = {host[0], host[1], CT_F64, 1, {CELLS}, {stride}};
    ct_array next = {host[2], host[3], CT_F64, 1, {CELLS}, {stride}};
    ct_binding_options o = CT_BINDING_DEFAULTS;
    o.parameters = weights;
    ct_function f = ct_bind(ct_function_new(weights.context, 2, step, NULL, NULL), &weights, 1);
    timed = ct_binding_new(f, &u, 1, &next, 1, &o);
    double best = best_seconds(weights.context, round, &weights, seconds);
    ct_binding_free(timed);
    return 1e6 / CALLS * best;
}

void probe_binding(ct_context *ct, double seconds) {
    ct_variable weights = ct_parameter_new("W", ct_full(ct, CT_F64, CT_DIMS(CELLS, CELLS), 0.1));
    double each = seconds / 3;
    printf("\"call, us\": %g, ", microseconds(weights, 1, calls, each));
    printf("\"call on strided arrays, us\": %g, ", microseconds(weights, 2, calls, each));
    printf("\"forward and backward, us\": %g", microseconds(weights, 1, both_ways, each));
}
