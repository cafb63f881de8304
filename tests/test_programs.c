/* Random programs, compiled with every pass and tuned kernel, against the plain kernels run one
 * operator at a time. $COTAN_PROGRAMS sets how many. */
#include "support/passes.h"
#include "support/recipes.h"

#include <stdio.h>
#include <stdlib.h>

static void compare_program(ct_context *plain, uint64_t seed) {
    char name[64];
    snprintf(name, sizeof name, "program %d", (int)seed);
    ct_dtype dtype = seed % 2 ? CT_F32 : CT_F64;
    double tolerance = dtype == CT_F32 ? 1e-4 : 1e-12;
    ct_value args[RECIPE_ARITY], plain_args[RECIPE_ARITY];
    make_arguments(cx, seed, dtype, args);
    make_arguments(plain, seed, dtype, plain_args);
    for (int i = RECIPE_INPUTS; i < RECIPE_ARITY; i++) {
        args[i] = ct_variable_new("v", args[i]);
        plain_args[i] = ct_variable_new("v", plain_args[i]);
    }

    recipe r = {seed, false};
    ct_function compiled = ct_jit(function_of(RECIPE_ARITY, run_recipe, &r));
    expect_close(ct_call(compiled, args, RECIPE_ARITY), run_recipe(plain_args, &r), tolerance,
                 name);
    for (int i = 0; i < RECIPE_ARITY; i++) expect_close(args[i], plain_args[i], tolerance, name);
}

TEST(compiled_programs_match_the_reference) {
    ct_context *plain = counted_context(&memory, "reference", 1);
    for (int seed = first_program(); seed < first_program() + program_count(); seed++) {
        ct_scope ours = ct_scope_open(cx), theirs = ct_scope_open(plain);
        compare_program(plain, (uint64_t)seed);
        ct_scope_close(ours);
        ct_scope_close(theirs);
    }
    ct_context_free(plain);
}

/* Few enough that most results stay finite. */
static ct_tensor with_specials(ct_tensor x, uint64_t *seed) {
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0};
    double *values = elements_of(x);
    for (int left = random_below(seed, 3); left; left--)
        values[random_below(seed, (int)ct_count(x))] =
            specials[random_below(seed, COUNT_OF(specials))];
    ct_tensor changed = tensor_of(CT_F64, ct_shape(x), (numbers){values, (size_t)ct_count(x)});
    free(values);
    return changed;
}

/* The result, and what the variables hold afterwards. */
static ct_value outcome_of(ct_function f, const ct_value *start) {
    ct_value args[RECIPE_ARITY];
    for (int i = 0; i < RECIPE_ARITY; i++)
        args[i] = i < RECIPE_INPUTS ? start[i] : ct_variable_new("v", start[i]);
    ct_value result = ct_call(f, args, RECIPE_ARITY);
    return ct_pair(result, ct_tuple(cx, args + RECIPE_INPUTS, RECIPE_VARIABLES));
}

TEST(optimizing_keeps_nans_and_infinities_and_any_pass_may_be_off) {
    for (int seed = first_program(); seed < first_program() + program_count(); seed++) {
        char name[64];
        snprintf(name, sizeof name, "special program %d", seed);
        ct_scope scope = ct_scope_open(cx);
        ct_value args[RECIPE_ARITY];
        uint64_t draws = (uint64_t)seed;
        make_arguments(cx, draws, CT_F64, args);
        for (int i = 0; i < RECIPE_ARITY; i++) args[i] = with_specials(args[i], &draws);

        recipe r = {(uint64_t)seed, seed % 2};
        ct_function f = function_of(RECIPE_ARITY, run_recipe, &r);
        ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
        if (r.smooth) f = ct_value_and_grad(f, &all);
        ct_value expected = outcome_of(unoptimized(f), args);
        expect_close(outcome_of(ct_jit(f), args), expected, 1e-12, name);
        expect_close(outcome_of(without_a_pass(f, seed / 2), args), expected, 1e-12, name);
        ct_scope_close(scope);
    }
}

TEST(two_derivatives_of_programs_match_finite_differences) {
    for (int seed = first_program(); seed < first_program() + (program_count() + 1) / 2; seed++) {
        char name[64];
        snprintf(name, sizeof name, "smooth program %d", seed);
        ct_scope scope = ct_scope_open(cx);
        ct_value args[RECIPE_ARITY];
        make_arguments(cx, (uint64_t)seed, CT_F64, args);
        recipe r = {(uint64_t)seed, true};
        expect_derivatives(ct_jit(function_of(RECIPE_ARITY, run_recipe, &r)), args, 2, name);
        ct_scope_close(scope);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(compiled_programs_match_the_reference),
        CASE(optimizing_keeps_nans_and_infinities_and_any_pass_may_be_off),
        CASE(two_derivatives_of_programs_match_finite_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
