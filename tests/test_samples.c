/* Every operator's samples: tuned kernels against plain ones, eager and compiled, and derivatives
 * against finite differences. */
#include "support/support.h"

#include "backends/cpu/cpu.h"
#include "ops/ops.h"
#include "support/samples.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 8 };

typedef struct instance {
    const sample *sample;
    ct_dtype dtype;
    ct_tensor in[MAX_INPUTS];
    size_t count;
    char name[200];
} instance;

static ct_tensor make_input(ct_context *in, const char **at, uint64_t *seed, ct_dtype dtype) {
    char letter = **at;
    shape s = {0};
    char *next = (char *)*at + 2;
    for (; *next != ']'; next += *next == ',') s.dims[s.rank++] = strtol(next, &next, 10);
    *at = next + 1;
    if (letter == 'b') return random_tensor(in, seed, CT_BOOL, dims_of(&s), 0, 2);
    if (letter == 'i') return random_tensor(in, seed, CT_I32, dims_of(&s), 0, 3);
    if (!ct_dtype_is_float(dtype))
        return random_tensor(in, seed, dtype, dims_of(&s), dtype == CT_U8 ? 0 : -20, 20);
    return random_tensor(in, seed, dtype, dims_of(&s), letter == 'p' ? 0.5 : -2, 2);
}

/* $COTAN_SAMPLE narrows a run to the samples whose names hold it. */
static bool is_chosen(const sample *s) {
    const char *part = getenv("COTAN_SAMPLE");
    return !part || strstr(s->name, part);
}

static void each_in_family(const sample *family, ct_context *in, ct_dtype dtype,
                           void (*check)(const instance *x)) {
    for (const sample *s = family; s->name; s++) {
        uint64_t seed = 1;
        if (!is_chosen(s)) continue;
        if (!s->integers && !ct_dtype_is_float(dtype)) continue;
        for (const char *at = s->inputs; *at; at += *at == ';') {
            ct_scope scope = ct_scope_open(in);
            instance x = {s, .dtype = dtype};
            snprintf(x.name, sizeof x.name, "%s on %.*s in %s", s->name, (int)strcspn(at, ";"), at,
                     ct_dtype_name(dtype));
            while (*at && *at != ';') x.in[x.count++] = make_input(in, &at, &seed, dtype);
            check(&x);
            ct_scope_close(scope);
        }
    }
}

static void each_instance(ct_context *in, ct_dtype dtype, void (*check)(const instance *x)) {
    static const sample *const families[] = {elementwise_samples, reduce_samples, shape_samples,
                                             linalg_samples,      image_samples,  neural_samples};
    for (size_t i = 0; i < COUNT_OF(families); i++) each_in_family(families[i], in, dtype, check);
}

static ct_value run_sample(const ct_value *in, void *user) {
    const sample *s = ((const instance *)user)->sample;
    if (s->unary) return s->unary(in[0]);
    return s->binary ? s->binary(in[0], in[1]) : s->general(in);
}

/* One float that depends on every element differently, and not linearly, so that its higher
 * derivatives go back through the gradient rule's own operators. */
static ct_value objective(const ct_value *in, void *user) {
    ct_tensor y = ct_cast(run_sample(in, user), CT_F64);
    ct_tensor phase = ct_cos(ct_cast(ct_iota(y.context, ct_shape(y)), CT_F64));
    return total(ct_sin(ct_add(ct_scale(y, 0.25), phase)));
}

static ct_function function_for(ct_context *in, const instance *x, ct_callback body) {
    return ct_function_new(in, x->count, body, (void *)x, NULL);
}

static void compare_with_reference(const instance *x) {
    ct_context *plain = x->in[0].context;
    ct_scope scope = ct_scope_open(cx);
    ct_tensor in[MAX_INPUTS] = {0};
    for (size_t i = 0; i < x->count; i++) in[i] = copy_into(cx, x->in[i]);
    /* The plain kernels round once. A tuned f32 sum of 2,501 terms of size 1 strays by 1e-5. */
    double tolerance = x->dtype == CT_F32 ? 3e-5 : 1e-13;

    ct_value expected = run_sample(x->in, (void *)x);
    expect_close(run_sample(in, (void *)x), expected, tolerance, x->name);
    expect_close(ct_call(ct_jit(function_for(cx, x, run_sample)), in, x->count), expected,
                 tolerance, x->name);
    if (ct_dtype_is_float(x->dtype))
        expect_close(
            ct_call(grad_wrt(function_for(cx, x, objective), CT_WRT_ARGUMENTS), in, x->count),
            ct_call(grad_wrt(function_for(plain, x, objective), CT_WRT_ARGUMENTS), x->in, x->count),
            10 * tolerance, x->name);
    ct_scope_close(scope);
}

TEST(every_level_agrees_with_the_reference_eager_and_compiled) {
    counter c = {0};
    ct_context *plain = counted_context(&c, "reference", 1), *usual = cx;
    for (const cpu_level *level = cpu_levels; level < cpu_levels + cpu_level_count; level++) {
        if (!level->supported()) continue;
        cx = counted_context(&c, level->name, 2);
        assert_non_null(strstr(ct_device_name(cx), level->name));
        for (ct_dtype dtype = CT_U8; dtype <= CT_F64; dtype++)
            if (!dtype_is_half(dtype)) each_instance(plain, dtype, compare_with_reference);
        ct_context_free(cx);
    }
    cx = usual;
    ct_context_free(plain);
    assert_int_equal(c.live, 0);
}

static void check_derivatives(const instance *x) {
    expect_derivatives(function_for(x->in[0].context, x, objective), x->in, 3, x->name);
}

TEST(three_derivatives_match_finite_differences) { each_instance(cx, CT_F64, check_derivatives); }

static const op_def *seen[512];

static void note(const op_def *op) {
    size_t i = 0;
    while (seen[i] && seen[i] != op) i++;
    seen[i] = op;
}

static bool note_and_lower(device *d, const ir_node *node, arena *a, kernel *out) {
    note(node->op);
    return cpu_lower(d, node, a, out);
}

static bool note_and_decompose(device *d, const ir_node *node) {
    note(node->op);
    return cpu_keeps(d, node);
}

TEST(every_kernel_has_a_sample_and_every_operator_a_rule_or_a_mark) {
    ct_context *plain = counted_context(&memory, "reference", 1);
    plain->device->lower = note_and_lower;
    plain->device->keeps = note_and_decompose;
    each_instance(plain, CT_F64, check_derivatives);
    ct_context_free(plain);

    const op_def *op;
    for (size_t i = 0; (op = op_at(i)); i++) {
        assert_ptr_equal(op_find(op->name, strlen(op->name)), op);
        if (op->verify || op->flags & OP_EFFECT) continue;
        if (!op->grad == !(op->flags & OP_NO_GRADIENT))
            fail_test("%s needs a rule or a mark", op->name);
        bool found = op == &op_constant || op->flags & OP_ALIAS;
        for (size_t j = 0; seen[j]; j++) found |= seen[j] == op;
        if (!found) fail_test("no sample runs %s", op->name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_level_agrees_with_the_reference_eager_and_compiled),
        CASE(three_derivatives_match_finite_differences),
        CASE(every_kernel_has_a_sample_and_every_operator_a_rule_or_a_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
