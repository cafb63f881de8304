/* Random programs with branches, loops, closures, recursion, assignments and inner derivatives,
 * against an interpreter and against finite differences. $COTAN_PROGRAMS sets how many, and
 * $COTAN_FIRST_PROGRAM the first seed. */
#include "support/syntax.h"

#include <stdio.h>

enum { ARITY = INPUTS + VARIABLES };

/* A hundred times the step of the differences, so that no step crosses into another branch. */
static const double least_margin = 1e-4;
static const double tolerance = 1e-10;

typedef struct trial {
    char name[32];
    syntax program;
    outcome expected;
    /* The inputs, then the first values of the variables. */
    ct_tensor start[ARITY];
    ct_variable variables[VARIABLES];
    ct_function function;
} trial;

static void prepare(trial *t, int seed, census *seen) {
    snprintf(t->name, sizeof t->name, "program %d", seed);
    uint64_t state = (uint64_t)seed;
    generate_program(&t->program, next_random(&state));
    double start[ARITY][WIDTH];
    for (int i = 0; i < ARITY; i++) {
        t->start[i] = random_tensor(cx, &state, CT_F64, CT_DIMS(WIDTH), -1.5, 1.5);
        ct_copy_to(t->start[i], start[i], sizeof start[i]);
    }
    for (int i = 0; i < VARIABLES; i++)
        t->variables[i] = ct_variable_new("v", t->start[INPUTS + i]);
    t->expected = interpret_program(&t->program, (const double *)start, seen);
    t->function = program_function(&t->program, t->variables);
}

static void expect_every_construct(const census *seen) {
    for (int kind = 0; kind < TERM_KINDS; kind++)
        if (!seen->kinds[kind]) fail_test("no program ran a term of kind %d", kind);
    static const term_kind with_flags[] = {WHILE, SCAN, CALL, RECURSION};
    for (size_t i = 0; i < COUNT_OF(with_flags); i++)
        assert_in_range(seen->flagged[with_flags[i]], 1, seen->kinds[with_flags[i]] - 1);
    assert_in_range(seen->whiles_without_steps, 1, seen->kinds[WHILE] / 2);
    assert_in_range(seen->scans_without_steps, 1, seen->kinds[SCAN] / 2);
    assert_true(seen->nested_derivatives > 0);
}

static void check_programs(int count, void (*check)(trial *t)) {
    static trial t;
    census seen = {0};
    int skipped = 0;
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
    if (count < 100) return;
    assert_in_range(skipped, 0, count / 50);
    expect_every_construct(&seen);
}

static void expect_vector(const trial *t, ct_tensor actual, const double *expected) {
    expect_close(actual, ct_tensor_new(cx, CT_F64, CT_DIMS(WIDTH), expected), tolerance, t->name);
}

static void expect_variables(const trial *t) {
    for (int i = 0; i < VARIABLES; i++) expect_vector(t, t->variables[i], t->expected.variables[i]);
}

static void expect_outcome(const trial *t, ct_function f) {
    expect_vector(t, ct_call(f, t->start, INPUTS), t->expected.result);
    expect_variables(t);
}

static void check_eager(trial *t) { expect_outcome(t, t->function); }

static void check_compiled(trial *t) { expect_outcome(t, ct_jit(t->function)); }

/* One number from the result and the last variables. It starts by setting the variables from its
 * arguments, so that it is a function of those alone. */
static ct_value objective(const ct_value *args, void *user) {
    const trial *t = user;
    for (int i = 0; i < VARIABLES; i++) ct_assign(t->variables[i], args[INPUTS + i]);
    ct_tensor sum = ct_sin(ct_call(t->function, args, INPUTS));
    /* The other variable is left out, so that some assignments get no gradient. */
    return total(ct_add(sum, ct_cos(t->variables[0])));
}

static void check_derivatives(trial *t) {
    expect_derivatives(ct_jit(function_of(ARITY, objective, t)), t->start, 2, t->name);
}

static ct_value summed(const ct_value *args, void *user) {
    const trial *t = user;
    return total(ct_call(t->function, args, INPUTS));
}

static void check_effects(trial *t) {
    ct_call(grad_wrt(function_of(INPUTS, summed, t), CT_WRT_ARGUMENTS), t->start, INPUTS);
    expect_variables(t);
}

TEST(eager_programs_match_the_interpreter) { check_programs(program_count(), check_eager); }

TEST(compiled_programs_match_the_interpreter) { check_programs(program_count(), check_compiled); }

TEST(a_gradient_assigns_what_its_function_does) { check_programs(program_count(), check_effects); }

TEST(two_derivatives_match_finite_differences) {
    check_programs(program_count(), check_derivatives);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(eager_programs_match_the_interpreter),
        CASE(compiled_programs_match_the_interpreter),
        CASE(a_gradient_assigns_what_its_function_does),
        CASE(two_derivatives_match_finite_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
