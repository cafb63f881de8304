/* Random programs with branches, loops, closures, recursion, assignments and inner derivatives,
 * against an interpreter and against finite differences. $COTAN_PROGRAMS sets how many, and
 * $COTAN_FIRST_PROGRAM the first seed. */
#include "support/passes.h"
#include "support/syntax.h"
#include "support/taped.h"
#include "support/workspace.h"

#include <stdio.h>

enum { ARITY = INPUTS + VARIABLES };

/* A hundred times the step of the differences, so that no step crosses into another branch. */
static const double least_margin = 1e-4;
static const double tolerance = 1e-10;

typedef struct trial {
    char name[32];
    int seed;
    syntax program;
    outcome expected;
    /* The inputs, then the first values of the variables. */
    ct_tensor start[ARITY];
    world world;
    ct_function function;
} trial;

static void prepare(trial *t, int seed, census *seen) {
    snprintf(t->name, sizeof t->name, "program %d", seed);
    t->seed = seed;
    uint64_t state = (uint64_t)seed;
    generate_program(&t->program, next_random(&state));
    double start[ARITY][WIDTH];
    for (int i = 0; i < ARITY; i++) {
        t->start[i] = random_tensor(cx, &state, CT_F64, CT_DIMS(WIDTH), -1.5, 1.5);
        ct_copy_to(t->start[i], start[i], sizeof start[i]);
    }
    for (int i = 0; i < VARIABLES; i++)
        t->world.variables[i] = ct_variable_new("v", t->start[INPUTS + i]);
    t->world.reports = 0;
    t->world.marks_functions = false;
    t->expected = interpret_program(&t->program, (const double *)start, seen);
    t->function = program_function(&t->program, &t->world);
}

static void expect_every_construct(const census *seen) {
    for (int kind = 0; kind < TERM_KINDS; kind++)
        if (!seen->kinds[kind]) fail_test("no program ran a term of kind %d", kind);
    static const term_kind with_flags[] = {WHILE, SCAN, CALL, RECURSION, GRAD};
    for (size_t i = 0; i < COUNT_OF(with_flags); i++)
        assert_in_range(seen->flagged[with_flags[i]], 1, seen->kinds[with_flags[i]] - 1);
    assert_in_range(seen->whiles_without_steps, 1, seen->kinds[WHILE] / 2);
    assert_in_range(seen->scans_without_steps, 1, seen->kinds[SCAN] / 2);
    assert_true(seen->nested_derivatives > 0);
}

static void check_programs(void (*check)(trial *t)) {
    trial t;
    census seen = {0};
    int count = program_count(), skipped = 0;
    for (int i = 0; i < count; i++) {
        ct_scope scope = ct_scope_open(cx);
        census with_this = seen;
        prepare(&t, first_program() + i, &with_this);
        if (t.expected.margin < least_margin) {
            skipped++;
        } else {
            check(&t);
            seen = with_this;
        }
        ct_clear_caches(cx);
        ct_scope_close(scope);
    }
    /* A few programs, as when one failure is run again, make no statistics. */
    if (count < 300) return;
    assert_in_range(skipped, 0, count / 50);
    expect_every_construct(&seen);
}

static void expect_vector(const trial *t, ct_tensor actual, const double *expected) {
    expect_close(actual, ct_tensor_new(cx, CT_F64, CT_DIMS(WIDTH), expected), tolerance, t->name);
}

static void expect_effects(const trial *t) {
    for (int i = 0; i < VARIABLES; i++)
        expect_vector(t, t->world.variables[i], t->expected.variables[i]);
    expect_close(ct_scalar(cx, CT_F64, t->world.reports),
                 ct_scalar(cx, CT_F64, t->expected.reports), tolerance, t->name);
}

static void expect_outcome(const trial *t, ct_function f) {
    expect_vector(t, ct_call(f, t->start, INPUTS), t->expected.result);
    expect_effects(t);
}

static void check_eager(trial *t) { expect_outcome(t, t->function); }

static void check_compiled(trial *t) { expect_outcome(t, ct_jit(t->function)); }

static ct_value call_on_variables(const trial *t, ct_function f, const ct_tensor *inputs) {
    ct_value args[ARITY];
    for (int i = 0; i < ARITY; i++)
        args[i] = i < INPUTS ? inputs[i] : t->world.variables[i - INPUTS];
    return ct_call(f, args, ARITY);
}

/* (inputs, variables): one number from the result and one variable's last value. The other is left
 * out, so that some assignments get no gradient. */
static ct_value objective(const ct_value *args, void *user) {
    const trial *t = user;
    ct_tensor result = ct_call(t->function, args, INPUTS);
    return total(ct_add(ct_sin(result), ct_cos(args[INPUTS])));
}

/* The same with tensors for the variables to start from, so that each call starts afresh. */
static ct_value objective_from_start(const ct_value *args, void *user) {
    const trial *t = user;
    for (int i = 0; i < VARIABLES; i++) ct_assign(t->world.variables[i], args[INPUTS + i]);
    return call_on_variables(t, function_of(ARITY, objective, user), args);
}

static void check_derivatives(trial *t) {
    expect_derivatives(ct_jit(function_of(ARITY, objective_from_start, t)), t->start, 2, t->name);
}

static void check_gradient_of_variables(trial *t) {
    ct_function of_variables = grad_wrt(function_of(ARITY, objective, t), CT_WRT_ARGUMENTS);
    ct_function of_tensors =
        grad_wrt(function_of(ARITY, objective_from_start, t), CT_WRT_ARGUMENTS);
    ct_value gradients = call_on_variables(t, of_variables, t->start);
    expect_effects(t);
    expect_close(gradients, ct_call(of_tensors, t->start, ARITY), tolerance, t->name);
}

static void check_passes(trial *t) {
    ct_function f = grad_wrt(function_of(ARITY, objective_from_start, t), CT_WRT_ARGUMENTS);
    expect_close(ct_call(without_a_pass(f, t->seed), t->start, ARITY),
                 ct_call(unoptimized(f), t->start, ARITY), tolerance, t->name);
}

static void check_tape(trial *t) {
    ct_function f = function_of(ARITY, objective_from_start, t);
    expect_tape_agrees(f, t->start, EVERY_MODE, 1, tolerance, t->name);
}

static void check_marks(trial *t) {
    ct_function f = function_of(ARITY, objective_from_start, t);
    ct_value expected = ct_call(grad_wrt(f, CT_WRT_ARGUMENTS), t->start, ARITY);
    t->world.reports = 0;
    t->world.marks_functions = true;
    t->function = program_function(&t->program, &t->world);
    expect_close(ct_call(grad_wrt(f, CT_WRT_ARGUMENTS), t->start, ARITY), expected, tolerance,
                 t->name);
    expect_effects(t);
}

static void check_budget(trial *t) {
    ct_function gradient = grad_wrt(function_of(ARITY, objective_from_start, t), CT_WRT_ARGUMENTS);
    ct_value expected = ct_call(gradient, t->start, ARITY);
    t->world.reports = 0;
    ct_function tight = with_budget(gradient, least_budget(gradient, t->start, ARITY));
    expect_close(ct_call(tight, t->start, ARITY), expected, 0, t->name);
    expect_effects(t);
}

TEST(eager_programs_match_the_interpreter) { check_programs(check_eager); }

TEST(compiled_programs_match_the_interpreter) { check_programs(check_compiled); }

TEST(a_gradient_sees_variables_at_the_call_and_keeps_the_effects) {
    check_programs(check_gradient_of_variables);
}

TEST(two_derivatives_match_finite_differences) { check_programs(check_derivatives); }

TEST(the_tape_gives_the_same_gradients) { check_programs(check_tape); }

TEST(any_pass_may_be_off) { check_programs(check_passes); }

TEST(marking_every_function_changes_no_gradient_or_effect) { check_programs(check_marks); }

TEST(nor_does_the_least_memory_budget) { check_programs(check_budget); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(eager_programs_match_the_interpreter),
        CASE(compiled_programs_match_the_interpreter),
        CASE(a_gradient_sees_variables_at_the_call_and_keeps_the_effects),
        CASE(two_derivatives_match_finite_differences),
        CASE(the_tape_gives_the_same_gradients),
        CASE(marking_every_function_changes_no_gradient_or_effect),
        CASE(nor_does_the_least_memory_budget),
        CASE(any_pass_may_be_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
