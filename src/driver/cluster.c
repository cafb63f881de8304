/* Measures the constants of the cost model. All ranks work at once, as they will in training. Each
 * time is a mean over the ranks, so all choose the same number of rounds and get the same figures.
 */
#include "base/clock.h"
#include "base/float_mode.h"
#include "core/arguments.h"
#include "core/mesh.h"

#include <cotan/cotan.h>
#include <math.h>

enum {
    MATRIX_SIZE = 384,
    STREAMED_FLOATS = 1 << 23, /* Too many for a cache. */
    SUMMED_FLOATS = 1 << 20,
    MOST_ROUNDS = 1 << 20
};

/* Of the last batch of rounds, which takes at least as long as all before it. */
static const double least_seconds = 0.06;

typedef struct errand {
    const ct_mesh *mesh;
    ct_function function; /* If there is none, the errand is the transfer. */
    cti_transfer transfer;
} errand;

static void run_errand(const errand *e) {
    if (e->function.context)
        ct_drop(ct_call(e->function, NULL, 0));
    else
        mesh_start(e->mesh, &e->transfer);
}

/* The first round only warms up. A rank that has failed still takes part, and stops the others. */
static double seconds_for(const errand *e) {
    for (int64_t rounds = 1;; rounds *= 2) {
        double start = seconds_now();
        for (int64_t i = 0; i < rounds; i++) run_errand(e);
        int64_t sums[] = {1 + (int64_t)(1e9 * (seconds_now() - start)), ct_failed(e->mesh->ct)};
        mesh_start(e->mesh, &(cti_transfer){CTI_ALL_REDUCE, CT_I64, WHOLE_MESH, sums, .count = 2});
        double seconds = 1e-9 * (double)sums[0] / (double)e->mesh->transport.ranks;
        if (sums[1] || rounds == MOST_ROUNDS || (rounds > 1 && seconds >= least_seconds))
            return seconds / (double)rounds;
    }
}

static ct_value multiply(const ct_value *v, void *user) {
    (void)user;
    return ct_matmul(v[0], v[1]);
}

static ct_value add_in_place(const ct_value *v, void *user) {
    (void)user;
    ct_assign(v[0], ct_add(v[0], v[1]));
    return CT_NONE;
}

/* For a compiled function of two variables of this shape. */
static double seconds_to_compute(const ct_mesh *m, ct_callback body, ct_dims dims) {
    ct_scope scope = ct_scope_open(m->ct);
    ct_variable operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = ct_variable_new("operand", ct_full(m->ct, CT_F32, dims, 1));
    ct_function f = ct_jit(ct_bind(ct_function_new(m->ct, 2, body, NULL, NULL), operands, 2));
    double seconds = seconds_for(&(errand){m, .function = f});
    ct_scope_close(scope);
    return seconds;
}

static double seconds_to_sum(const ct_mesh *m, int axis, void *floats, int64_t count) {
    return seconds_for(
        &(errand){m, .transfer = {CTI_ALL_REDUCE, CT_F32, axis, floats, .count = count}});
}

/* An all-reduce of b bytes over n ranks takes 2 (n - 1) / n b / bandwidth + 2 ceil(log2 n) latency.
 * Noise may make the small one seem as slow as the large one. */
static void measure_axis(const ct_mesh *m, int axis, void *floats, ct_cluster *out) {
    double n = (double)m->sizes[axis];
    double small = seconds_to_sum(m, axis, floats, 1);
    double large = seconds_to_sum(m, axis, floats, SUMMED_FLOATS);
    out->latency[axis] = small / (2 * ceil(log2(n)));
    out->bandwidth[axis] =
        2 * (n - 1) / n * SUMMED_FLOATS * sizeof(float) / fmax(large - small, large / 10);
}

static void measure(const ct_mesh *m, void *floats, ct_cluster *out) {
    bool recording = ct_record(m->ct, false);
    out->flops = 2 * pow(MATRIX_SIZE, 3) /
                 seconds_to_compute(m, multiply, CT_DIMS(MATRIX_SIZE, MATRIX_SIZE));
    /* Two arrays are read, and one is written. */
    out->memory_bandwidth = 3.0 * STREAMED_FLOATS * sizeof(float) /
                            seconds_to_compute(m, add_in_place, CT_DIMS(STREAMED_FLOATS));
    ct_record(m->ct, recording);
    for (int axis = 0; axis < m->axes; axis++)
        if (m->sizes[axis] > 1) measure_axis(m, axis, floats, out);
}

bool ct_measure_cluster(const ct_mesh *mesh, ct_cluster *out) {
    QUIET_FLOATS();
    const char *who = "measure_cluster";
    if (!mesh) return false;
    ct_context *ct = mesh->ct;
    ct_cluster figures = CT_CLUSTER_DEFAULTS;
    if (!out) ct_fail(ct, CT_ERROR_ARGUMENT, "%s: there is no place for the figures", who);
    if (ct->trace) ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it cannot be called while tracing", who);
    cti_read_options(ct, who, out, &figures);

    void *floats = ct_alloc(ct, SUMMED_FLOATS, sizeof(float));
    bool ready = cti_mesh_agree(mesh, who);
    if (ready) measure(mesh, floats, &figures);
    ct_free(ct, floats);
    return ready && cti_mesh_agree(mesh, who) && write_sized(ct, who, out, &figures);
}
