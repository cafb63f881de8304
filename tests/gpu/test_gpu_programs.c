/* The random programs of test_programs.c and test_control_programs.c. $COTAN_PROGRAMS sets how many
 * of each, and $COTAN_FIRST_PROGRAM the first seed. */
#include "gpu/support/gpu.h"
#include "support/recipes.h"
#include "support/syntax.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_counted(void) { return getenv("COTAN_PROGRAMS"); }

static int last_program(int usual_count) {
    return first_program() + (is_counted() ? program_count() : usual_count);
}

/* ---- Without control flow ---- */

/* The result, and what the variables hold afterwards. */
static ct_value outcome_in(ct_context *in, recipe *r, ct_dtype dtype) {
    ct_value args[RECIPE_ARITY];
    make_arguments(in, r->seed, dtype, args);
    for (int i = RECIPE_INPUTS; i < RECIPE_ARITY; i++) args[i] = ct_variable_new("v", args[i]);
    ct_function f = ct_function_new(in, RECIPE_ARITY, run_recipe, r, NULL);
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    ct_value result =
        ct_call(r->smooth ? ct_value_and_grad(f, &all) : ct_jit(f), args, RECIPE_ARITY);
    return ct_pair(result, ct_tuple(in, args + RECIPE_INPUTS, RECIPE_VARIABLES));
}

TEST(programs_and_their_gradients_match_the_reference) {
    ct_context *plain = counted_context(&memory, "reference", 1);
    for (int seed = first_program(); seed < last_program(12); seed++) {
        char name[32];
        snprintf(name, sizeof name, "program %d", seed);
        ct_scope ours = ct_scope_open(gx), theirs = ct_scope_open(plain);
        ct_dtype dtype = seed % 2 ? CT_F32 : CT_F64;
        recipe r = {(uint64_t)seed, seed % 4 == 0};
        if (seed == last_program(12) - 3) specialise_all_kernels();
        expect_close(outcome_in(gx, &r, dtype), outcome_in(plain, &r, dtype),
                     dtype == CT_F32 ? 1e-4 : 1e-12, name);
        ct_scope_close(ours);
        ct_scope_close(theirs);
    }
    ct_context_free(plain);
}

/* ---- With control flow ---- */

enum { ARITY = INPUTS + VARIABLES };

typedef struct trial {
    syntax program;
    double start[ARITY][WIDTH];
    world world;
    ct_function function;
} trial;

/* A number from the result and a variable, given the inputs and the variables' first values. */
static ct_value score_of(const ct_value *args, void *user) {
    const trial *t = user;
    for (int i = 0; i < VARIABLES; i++) ct_assign(t->world.variables[i], args[INPUTS + i]);
    ct_tensor result = ct_call(t->function, args, INPUTS);
    return total(ct_add(ct_sin(result), ct_cos(t->world.variables[0])));
}

/* The result, the gradients, and the effects, in `cx`. */
static ct_value outcome_of(trial *t) {
    ct_tensor start[ARITY];
    for (int i = 0; i < ARITY; i++)
        start[i] = ct_tensor_new(cx, CT_F64, CT_DIMS(WIDTH), t->start[i]);
    t->world =
        (world){{ct_variable_new("v", start[INPUTS]), ct_variable_new("w", start[INPUTS + 1])},
                .reports = 0};
    t->function = program_function(&t->program, &t->world);
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    ct_value both = ct_call(ct_value_and_grad(function_of(ARITY, score_of, t), &all), start, ARITY);
    return ALL_OF(both, t->world.variables[0], t->world.variables[1],
                  ct_scalar(cx, CT_F64, t->world.reports));
}

static bool has_new_kind(const census *with, const census *before) {
    for (int kind = 0; kind < TERM_KINDS; kind++)
        if (with->kinds[kind] && !before->kinds[kind]) return true;
    return false;
}

/* Unless a count is given, it takes only the programs that bring a new kind of term. */
TEST(so_do_branches_loops_recursion_and_host_calls) {
    static trial t;
    census seen = {0};
    ct_context *cpu = cx;
    for (int seed = first_program(); seed < last_program(300); seed++) {
        char name[32];
        snprintf(name, sizeof name, "control program %d", seed);
        uint64_t draws = (uint64_t)seed;
        generate_program(&t.program, next_random(&draws));
        ct_scope ours = ct_scope_open(gx), theirs = ct_scope_open(cpu);
        ct_copy_to(random_tensor(cpu, &draws, CT_F64, CT_DIMS(ARITY, WIDTH), -1.5, 1.5), t.start,
                   sizeof t.start);
        census with = seen;
        if (interpret_program(&t.program, (const double *)t.start, &with).margin > 1e-4 &&
            (is_counted() || has_new_kind(&with, &seen))) {
            seen = with;
            cx = cpu;
            ct_value expected = outcome_of(&t);
            work_on_gpu();
            expect_close(outcome_of(&t), expected, 1e-10, name);
        }
        ct_scope_close(ours);
        ct_scope_close(theirs);
    }
    for (int kind = 0; kind < TERM_KINDS && !is_counted(); kind++)
        if (!seen.kinds[kind]) fail_test("no program ran a term of kind %d", kind);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(programs_and_their_gradients_match_the_reference),
        GPU_CASE(so_do_branches_loops_recursion_and_host_calls),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
