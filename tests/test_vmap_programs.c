/* ct_vmap on every operator's samples and on random programs with control flow, against a loop over
 * the samples. $COTAN_SAMPLE, $COTAN_PROGRAMS and $COTAN_FIRST_PROGRAM narrow or widen a run. */
#include "support/instances.h"
#include "support/mapped.h"
#include "support/syntax.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No scan of a program has as many steps. */
enum { SAMPLES = 5 };
static const double tolerance = 1e-10;

/* ---- Operators ---- */

/* Each sample has the elements of x further rotated, and floats a little smaller. */
static ct_tensor variations_of(ct_tensor x) {
    ct_tensor each[SAMPLES] = {x};
    int64_t count = ct_count(x);
    for (int i = 1; i < SAMPLES; i++) {
        ct_tensor flat = ct_reshape(each[i - 1], CT_DIMS(count));
        if (count) flat = ct_slice(ct_tile(flat, 0, 2), 0, 1, count + 1);
        if (ct_dtype_is_float(ct_dtype_of(x))) flat = ct_scale(flat, 0.93);
        each[i] = ct_reshape(flat, ct_shape(x));
    }
    return ct_stack(each, SAMPLES, 0);
}

static ct_value result_and_gradients(const ct_value *in, void *user) {
    const instance *x = user;
    ct_function gradient = grad_wrt(function_for(x, objective), CT_WRT_ARGUMENTS);
    return ct_pair(run_sample(in, user), ct_call(gradient, in, x->count));
}

/* The cases that docs/vmap.md lists as running once for each sample. */
static bool may_loop(const instance *x, unsigned mapped, const char *ir) {
    const char *name = x->sample->name;
    if (strcmp(name, "weighted_cross_entropy") == 0) return mapped & 4;
    if (strcmp(name, "update_at") == 0) return !ct_count(x->in[2]);
    return strcmp(name, "masked_attention") == 0 /* It has dropout. */ ||
           count_nodes(ir, "random_permutation") || count_nodes(ir, "bag_numbers") ||
           count_nodes(ir, "merge_rows") || count_nodes(ir, "last_positions");
}

static void check_subset(const instance *x, ct_function f, ct_function compiled, unsigned mapped) {
    ct_tensor args[MAX_INPUTS];
    for (size_t i = 0; i < x->count; i++)
        args[i] = mapped >> i & 1 ? variations_of(x->in[i]) : x->in[i];
    char name[256], *ir;
    snprintf(name, sizeof name, "%s, mapping %#x", x->name, mapped);
    ct_value actual = call_and_dump(vmap_over(f, mapped), args, "vectorize", &ir);
    if (ct_failed(cx)) fail_test("%s: %s", name, ct_error_message(cx));
    expect_close(actual, loop_over(compiled, mapped, args), tolerance, name);
    if (count_nodes(ir, "scan") && !may_loop(x, mapped, ir)) fail_test("%s: it loops", name);
    free(ir);
}

static void check_instance(const instance *x) {
    enum { LARGEST = 600, LARGEST_ELEMENTWISE = 7, MOST_FOR_ALL_SUBSETS = 3 };
    bool is_elementwise = false;
    for (const sample *s = elementwise_samples; s->name; s++) is_elementwise |= s == x->sample;
    if (x->largest > (is_elementwise ? LARGEST_ELEMENTWISE : LARGEST)) return;
    ct_function f = function_for(x, result_and_gradients), compiled = ct_jit(f);
    unsigned all = (1U << x->count) - 1;
    for (unsigned mapped = 1; mapped <= all; mapped++)
        if (x->count <= MOST_FOR_ALL_SUBSETS || mapped == all || !(mapped & (mapped - 1)))
            check_subset(x, f, compiled, mapped);
}

TEST(every_operator_and_its_gradient_match_a_loop) {
    each_instance(cx, CT_F64, check_instance);
    each_instance(cx, CT_I32, check_instance);
}

/* ---- Programs ---- */

enum { ARITY = INPUTS + VARIABLES };

typedef struct trial {
    char name[32];
    syntax program;
    world world;
    ct_function function;
    unsigned mapped;
    ct_value args[ARITY]; /* The inputs, then the variables. */
    ct_tensor expected;
} trial;

/* False if some sample is so close to a decision that rounding could change it. */
static bool interpret_samples(trial *t) {
    double results[SAMPLES][WIDTH], all[ARITY][SAMPLES][WIDTH], start[ARITY][WIDTH];
    for (int i = 0; i < ARITY; i++)
        ct_copy_to(ct_broadcast(t->args[i], CT_DIMS(SAMPLES, WIDTH)), all[i], sizeof all[i]);
    for (int s = 0; s < SAMPLES; s++) {
        for (int i = 0; i < ARITY; i++) memcpy(start[i], all[i][s], sizeof start[i]);
        outcome o = interpret_program(&t->program, (const double *)start, &(census){0});
        if (o.margin < 1e-6) return false;
        memcpy(results[s], o.result, sizeof o.result);
    }
    t->expected = ct_tensor_new(cx, CT_F64, CT_DIMS(SAMPLES, WIDTH), results);
    return true;
}

/* Assignments are refused and reports would keep the loop, so both become arithmetic. */
static bool prepare(trial *t, int seed) {
    snprintf(t->name, sizeof t->name, "program %d", seed);
    uint64_t state = (uint64_t)seed;
    generate_program(&t->program, next_random(&state));
    for (term *each = t->program.terms; each < t->program.terms + t->program.count; each++)
        if (each->kind == ASSIGN || each->kind == REPORT) each->kind = DIFFERENCE;
    t->mapped = 1 + (unsigned)random_below(&state, 3);
    for (int i = 0; i < ARITY; i++) {
        ct_dims dims = t->mapped >> i & 1 ? CT_DIMS(SAMPLES, WIDTH) : CT_DIMS(WIDTH);
        t->args[i] = random_tensor(cx, &state, CT_F64, dims, -1.5, 1.5);
        if (i >= INPUTS)
            t->args[i] = t->world.variables[i - INPUTS] = ct_variable_new("v", t->args[i]);
    }
    t->world.marks_functions = seed % 4 == 0;
    t->function = program_function(&t->program, &t->world);
    return interpret_samples(t);
}

static ct_value loss(const ct_value *args, void *user) {
    return total(ct_sin(ct_call(((const trial *)user)->function, args, INPUTS)));
}

static ct_value total_loss(const ct_value *args, void *user) {
    ct_function losses = vmap_over(function_of(ARITY, loss, user), ((const trial *)user)->mapped);
    return total(ct_call(losses, args, ARITY));
}

static void expect_vectorized(const trial *t, ct_function f, ct_value expected) {
    char *ir, loop[32];
    ct_value actual = call_and_dump(vmap_over(f, t->mapped), t->args, "expand_vjp", &ir);
    expect_close(actual, expected, tolerance, t->name);
    snprintf(loop, sizeof loop, "length=%d,", SAMPLES);
    if (strstr(ir, loop)) fail_test("%s loops over its samples", t->name);
    free(ir);
}

static void check_program(trial *t) {
    expect_vectorized(t, t->function, t->expected);

    ct_function gradient = grad_wrt(function_of(ARITY, loss, t), CT_WRT_ARGUMENTS);
    ct_value each = loop_over(gradient, t->mapped, t->args);
    expect_vectorized(t, gradient, each);

    ct_value whole =
        ct_call(grad_wrt(function_of(ARITY, total_loss, t), CT_WRT_ARGUMENTS), t->args, ARITY);
    for (size_t i = 0; i < ARITY; i++) {
        ct_tensor part = ct_at(each, i);
        expect_close(ct_at(whole, i), t->mapped >> i & 1 ? part : ct_sum(part, CT_DIMS(0), false),
                     tolerance, t->name);
    }
}

TEST(random_programs_and_their_gradients_match_a_loop) {
    static trial t;
    int count = (program_count() + 4) / 5, skipped = 0;
    for (int i = 0; i < count; i++) {
        ct_scope scope = ct_scope_open(cx);
        if (prepare(&t, first_program() + i))
            check_program(&t);
        else
            skipped++;
        ct_clear_caches(cx);
        ct_scope_close(scope);
    }
    assert_in_range(skipped, 0, count / 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_operator_and_its_gradient_match_a_loop),
        CASE(random_programs_and_their_gradients_match_a_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
