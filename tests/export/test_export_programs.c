/* The random programs of test_programs.c and test_control_programs.c, exported, against the
 * library. $COTAN_PROGRAMS sets how many of each, and $COTAN_FIRST_PROGRAM the first seed. */
#include "export/built.h"
#include "support/recipes.h"
#include "support/syntax.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_counted(void) { return getenv("COTAN_PROGRAMS"); }

static int last_program(int usual_count) {
    return first_program() + (is_counted() ? program_count() : usual_count);
}

/* It exports first, since the library's run changes the variables. */
static void compare(ct_function f, const ct_value *args, size_t count, size_t results,
                    double tolerance, int seed) {
    enum { BOUND = 64 };
    char name[32];
    snprintf(name, sizeof name, "program %d", seed);
    built b = build_function(f, args, count, results, BOUND);
    for (int run = 0; run < 2; run++) {
        ct_value expected = ct_call(ct_jit(f), args, count), actual;
        int status = run_built(&b, args, count, expected, &actual);
        if (status) fail_test("%s ends with status %d", name, status);
        expect_close(actual, tensors_in(expected), tolerance, name);
    }
    close_built(&b);
}

/* ---- Without control flow ---- */

static ct_value outcome_of_recipe(const ct_value *args, void *user) {
    const recipe *r = user;
    ct_function f = function_of(RECIPE_ARITY, run_recipe, user);
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    ct_value result = ct_call(r->smooth ? ct_value_and_grad(f, &all) : f, args, RECIPE_ARITY);
    return ct_tuple(
        cx, (ct_value[]){result, ct_read(args[RECIPE_INPUTS]), ct_read(args[RECIPE_INPUTS + 1])},
        3);
}

static void give_variables(ct_value *args) {
    args[RECIPE_INPUTS] = ct_variable_new("v", args[RECIPE_INPUTS]);
    args[RECIPE_INPUTS + 1] = ct_variable_new("w", args[RECIPE_INPUTS + 1]);
}

TEST(programs_and_their_gradients_match_the_library) {
    for (int seed = first_program(); seed < last_program(12); seed++) {
        ct_scope scope = ct_scope_open(cx);
        ct_dtype dtype = seed % 2 ? CT_F32 : CT_F64;
        recipe r = {(uint64_t)seed, seed % 4 == 0};
        ct_function f = function_of(RECIPE_ARITY, outcome_of_recipe, &r);
        ct_value args[RECIPE_ARITY];
        make_arguments(cx, r.seed, dtype, args);
        give_variables(args);
        size_t results = ct_length(tensors_in(ct_call(ct_jit(f), args, RECIPE_ARITY)));
        compare(f, args, RECIPE_ARITY, results, dtype == CT_F32 ? 1e-4 : 1e-12, seed);
        ct_scope_close(scope);
    }
}

/* ---- With control flow ---- */

enum { ARITY = INPUTS + VARIABLES };

typedef struct trial {
    syntax program;
    double start[ARITY][WIDTH];
    world world;
    ct_function function;
} trial;

static ct_value score_of(const ct_value *args, void *user) {
    const trial *t = user;
    for (int i = 0; i < VARIABLES; i++) ct_assign(t->world.variables[i], args[INPUTS + i]);
    ct_tensor result = ct_call(t->function, args, INPUTS);
    return total(ct_add(ct_sin(result), ct_cos(t->world.variables[0])));
}

static void check_trial(trial *t, int seed) {
    ct_tensor start[ARITY];
    for (int i = 0; i < ARITY; i++)
        start[i] = ct_tensor_new(cx, CT_F64, CT_DIMS(WIDTH), t->start[i]);
    t->world = (world){{ct_variable_new("v", start[0]), ct_variable_new("w", start[0])},
                       .marks_functions = seed % 3 == 0};
    t->function = program_function(&t->program, &t->world);
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    compare(ct_value_and_grad(function_of(ARITY, score_of, t), &all), start, ARITY, 1 + ARITY,
            1e-10, seed);
}

static bool has_new_kind(const census *with, const census *before) {
    for (int kind = 0; kind < TERM_KINDS; kind++)
        if ((with->kinds[kind] && !before->kinds[kind]) ||
            (with->flagged[kind] && !before->flagged[kind]))
            return true;
    return with->nested_derivatives && !before->nested_derivatives;
}

/* Unless a count is given, it takes only the programs that bring something new. */
TEST(so_do_branches_loops_and_recursion) {
    static trial t;
    census seen = {0};
    for (int seed = first_program(); seed < last_program(300); seed++) {
        uint64_t draws = (uint64_t)seed;
        generate_program(&t.program, next_random(&draws));
        for (term *each = t.program.terms; each < t.program.terms + t.program.count; each++)
            if (each->kind == REPORT) each->kind = PRODUCT;
        ct_scope scope = ct_scope_open(cx);
        ct_copy_to(random_tensor(cx, &draws, CT_F64, CT_DIMS(ARITY, WIDTH), -1.5, 1.5), t.start,
                   sizeof t.start);
        census with = seen;
        if (interpret_program(&t.program, (const double *)t.start, &with).margin > 1e-4 &&
            (is_counted() || has_new_kind(&with, &seen))) {
            seen = with;
            check_trial(&t, seed);
        }
        ct_scope_close(scope);
    }
    for (int kind = 0; kind < TERM_KINDS && !is_counted(); kind++)
        if (!seen.kinds[kind] && kind != REPORT)
            fail_test("no program ran a term of kind %d", kind);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EXPORT_CASE(programs_and_their_gradients_match_the_library),
        EXPORT_CASE(so_do_branches_loops_and_recursion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
