/* The table of samples, with gradients, against the plain kernels.
 *
 * Each kernel's text takes PoCL a good part of a second. So samples are compiled in batches, and
 * unless $COTAN_EVERY_CASE is set, each takes one of its shapes, in the main types. */
#include "base/text.h"
#include "gpu/support/gpu.h"
#include "ir/dtype.h"
#include "support/instances.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 24, SMALL = 512 };

/* These have only the CPU's kernels. */
static const char left_to_cpu[] = "lu lu_solve cholesky cofactors random_permutation";

typedef struct batch {
    instance items[BATCH]; /* On the GPU. */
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
    return ct_tuple(gx, results, b->count);
}

static void flush(batch *b) {
    ct_scope scope = ct_scope_open(gx);
    ct_value inputs[BATCH];
    for (size_t i = 0; i < b->count; i++)
        inputs[i] = ct_tuple(gx, b->items[i].in, b->items[i].count);
    ct_value results = ct_call1(ct_jit(ct_function_new(gx, 1, run_batch, b, NULL)),
                                ct_tuple(gx, inputs, b->count));
    expect_ok(gx);
    for (size_t i = 0, count = b->count; i < count; i++) {
        const instance *x = &b->items[i];
        double tolerance = tolerance_for(x->dtype);
        b->count = 0;
        expect_close(ct_at(ct_at(results, i), 0), ct_at(b->expected[i], 0), tolerance, x->name);
        if (ct_dtype_is_float(x->dtype))
            expect_close(ct_at(ct_at(results, i), 1), ct_at(b->expected[i], 1),
                         (dtype_is_half(x->dtype) ? 2 : 10) * tolerance, x->name);
        ct_drop(b->expected[i]);
        for (size_t k = 0; k < x->count; k++) ct_drop(x->in[k]);
    }
    ct_scope_close(scope);
}

static void add_to_batch(const instance *x) {
    ct_scope scope = ct_scope_open(gx);
    instance *there = &pending.items[pending.count];
    *there = instance_in(gx, x);
    for (size_t k = 0; k < x->count; k++) there->in[k] = ct_keep(there->in[k]);
    ct_scope_close(scope);
    pending.expected[pending.count++] = ct_keep(value_and_slopes(x, x->in));
    expect_ok(plain);
    if (pending.count == BATCH) flush(&pending);
}

/* ---- Which shapes ---- */

static const sample *last_taken;

static bool takes_every_case(void) { return getenv("COTAN_EVERY_CASE"); }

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

static void check_table(ct_dtype dtype, void (*choose)(const instance *x)) {
    plain = counted_context(&memory, "reference", 1);
    last_taken = NULL;
    pending.count = 0;
    each_instance(plain, dtype, choose);
    if (pending.count) flush(&pending);
    ct_context_free(plain);
    char hosted[1024], *rest;
    snprintf(hosted, sizeof hosted, "%s", take_hosted_operators());
    for (char *name = strtok_r(hosted, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        if (!is_listed(left_to_cpu, name)) fail_test("%s ran on the CPU", name);
}

TEST(floats_agree_with_the_reference_on_infinities_and_nans_too) {
    check_table(CT_F32, with_special_values);
    check_table(CT_F64, with_special_values);
}

TEST(so_do_the_other_types) {
    for (ct_dtype dtype = CT_U8; dtype < CT_F32; dtype++)
        if (takes_every_case() || dtype == CT_I32 || dtype == CT_U64)
            check_table(dtype, if_typical);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(floats_agree_with_the_reference_on_infinities_and_nans_too),
        GPU_CASE(so_do_the_other_types),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
