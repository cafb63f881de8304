#include "support/batches.h"

#include "base/util.h"
#include "ir/dtype.h"
#include "support/instances.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 24, SMALL = 512 };

typedef struct batch {
    ct_context *context;
    batch_runner *run;
    instance items[BATCH]; /* In that context. */
    ct_value expected[BATCH];
    size_t count;
} batch;

static batch pending;
static ct_context *plain;

/* As in test_samples.c. */
static double tolerance_for(ct_dtype dtype) {
    if (dtype_is_half(dtype)) return ldexp(4, 1 - dtype_digits(dtype));
    return dtype == CT_F32 ? 3e-5 : 1e-13;
}

static ct_value value_and_slopes(const instance *x, const ct_value *in) {
    ct_value y = run_sample(in, (void *)x);
    if (!ct_dtype_is_float(x->dtype)) return ct_pair(y, CT_NONE);
    return ct_pair(
        y, ct_call(grad_wrt(function_for(x, linear_objective), CT_WRT_ARGUMENTS), in, x->count));
}

static ct_value run_batch(const ct_value *args, void *user) {
    const batch *b = user;
    ct_value results[BATCH];
    for (size_t i = 0; i < b->count; i++) {
        ct_value in[MAX_INPUTS];
        for (size_t k = 0; k < b->items[i].count; k++) in[k] = ct_at(ct_at(*args, i), k);
        results[i] = value_and_slopes(&b->items[i], in);
    }
    return ct_tuple(b->context, results, b->count);
}

/* Returns the position after them. */
static size_t expect_next(ct_value all, size_t at, ct_value expected, double tolerance,
                          const char *name) {
    ct_value tensors = tensors_in(expected);
    for (size_t i = 0; i < ct_length(tensors); i++)
        expect_close(ct_at(all, at++), ct_at(tensors, i), tolerance, name);
    return at;
}

static void flush(batch *b) {
    ct_context *in = b->context;
    ct_scope scope = ct_scope_open(in);
    ct_value inputs[BATCH];
    for (size_t i = 0; i < b->count; i++)
        inputs[i] = ct_tuple(in, b->items[i].in, b->items[i].count);
    ct_value results =
        tensors_in(b->run(ct_function_new(in, 1, run_batch, b, NULL),
                          ct_tuple(in, inputs, b->count), ct_tuple(plain, b->expected, b->count)));
    expect_ok(in);
    for (size_t i = 0, at = 0; i < b->count; i++) {
        const instance *x = &b->items[i];
        double tolerance = tolerance_for(x->dtype);
        at = expect_next(results, at, ct_at(b->expected[i], 0), tolerance, x->name);
        at = expect_next(results, at, ct_at(b->expected[i], 1),
                         (dtype_is_half(x->dtype) ? 2 : 10) * tolerance, x->name);
        ct_drop(b->expected[i]);
        for (size_t k = 0; k < x->count; k++) ct_drop(x->in[k]);
    }
    b->count = 0;
    ct_scope_close(scope);
}

static void add_to_batch(const instance *x) {
    ct_scope scope = ct_scope_open(pending.context);
    instance *there = &pending.items[pending.count];
    *there = instance_in(pending.context, x);
    for (size_t k = 0; k < x->count; k++) there->in[k] = ct_keep(there->in[k]);
    ct_scope_close(scope);
    pending.expected[pending.count++] = ct_keep(value_and_slopes(x, x->in));
    expect_ok(plain);
    if (pending.count == BATCH) flush(&pending);
}

/* ---- Which shapes ---- */

static const sample *last_taken;

bool takes_every_case(void) { return getenv("COTAN_EVERY_CASE"); }

/* The first shape of a sample that is neither trivial nor large. */
static bool is_typical(const instance *x) {
    enum { TRIVIAL = 4 };
    bool is_last = !strchr(x->sample->inputs, ';');
    if (last_taken == x->sample || (!is_last && (x->largest <= TRIVIAL || x->largest > SMALL)))
        return false;
    last_taken = x->sample;
    return true;
}

static void if_typical(const instance *x) {
    if (takes_every_case() || is_typical(x)) add_to_batch(x);
}

/* The kernels are those of the ordinary numbers. */
static void with_special_values(const instance *x) {
    if (!takes_every_case() && !is_typical(x)) return;
    add_to_batch(x);
    if (x->sample->ordinary_only || x->largest > SMALL) return;
    double huge = x->dtype == CT_F32 ? 1e30 : 1e300;
    instance rounds[] = {
        instance_with(x, NUMBERS(INFINITY, -0.0, -INFINITY, 0, NAN), "infinities and NaNs"),
        instance_with(x, NUMBERS(1.37 * huge, 0, -0.59 * huge, -0.0), "huge numbers"),
    };
    for (size_t i = 0; i < COUNT_OF(rounds); i++) add_to_batch(&rounds[i]);
}

void check_samples_in_batches(ct_context *in, ct_dtype dtype, batch_runner *run) {
    plain = counted_context(&memory, "reference", 1);
    last_taken = NULL;
    pending = (batch){in, run, .count = 0};
    each_instance(plain, dtype, dtype >= CT_F32 ? with_special_values : if_typical);
    if (pending.count) flush(&pending);
    ct_context_free(plain);
}
