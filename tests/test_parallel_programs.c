/* Any strategy at all must give one process's results. So every operator's samples, and random
 * programs, run under random ones, on meshes with stages and micro-batches too. $COTAN_PROGRAMS
 * sets how many programs. */
#include "support/instances.h"
#include "support/parallel_runs.h"
#include "support/recipes.h"
#include "support/syntax.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct arrangement {
    int ranks;
    const char *axes;
    int64_t micro_batches, schedule, chunks;
} arrangement;

static const arrangement arrangements[] = {
    {3, "data", 1, CT_PIPELINE_1F1B, 1},
    {4, "data=2 model=2", 1, CT_PIPELINE_1F1B, 1},
    {6, "model=3 data=2", 2, CT_PIPELINE_1F1B, 1},
    {4, "data=2 stage=2", 3, CT_PIPELINE_1F1B, 1},
    {6, "stage=3 model=2", 2, CT_PIPELINE_GPIPE, 2},
};

/* A call, and all that its function points to. */
typedef struct call {
    ct_function f;
    ct_value args[MAX_INPUTS];
    size_t count;
    ct_value variables; /* A tuple. */
    instance instance;
    recipe recipe;
    world world;
} call;

typedef struct trial {
    /* Makes the call anew, in `cx`. */
    void (*make)(const struct trial *t, call *out);
    const void *subject;
    uint64_t seed;
    const arrangement *arrangement;
    double errors[MOST_RANKS];
} trial;

/* Two lines in three get random choices. The others are left to propagation. */
static char *scrambled(const char *strategy, const char *axes, uint64_t seed) {
    static const char *const choices[] = {"0", "0", "1", "1", "2", "3", "4", "sum", NULL, NULL};
    static const char *const names[] = {"data", "model"};
    char *chars = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&chars, &size);
    for (const char *line = strategy; *line; line += strcspn(line, "\n") + 1) {
        if (*line != 'v' && *line != 'o') {
            fprintf(out, "%.*s\n", (int)strcspn(line, "\n"), line);
        } else if (random_below(&seed, 3)) {
            size_t kind = strcspn(line, " ") + 1;
            fprintf(out, "%.*s", (int)(kind + strcspn(line + kind, " \n")), line);
            for (size_t i = 0; i < COUNT_OF(names); i++) {
                const char *choice = choices[random_below(&seed, COUNT_OF(choices))];
                if (choice && strstr(axes, names[i])) fprintf(out, " %s=%s", names[i], choice);
            }
            fputc('\n', out);
        }
    }
    fclose(out);
    return chars;
}

static double largest_error(ct_value actual, ct_value expected) {
    double worst = 0;
    if (ct_kind_of(expected) == CT_KIND_TUPLE) {
        for (size_t i = 0; i < ct_length(expected); i++)
            worst = fmax(worst, largest_error(ct_at(actual, i), ct_at(expected, i)));
        return worst;
    }
    if (ct_failed(cx)) return INFINITY;
    if (ct_kind_of(expected) == CT_KIND_NONE) return 0;
    if (ct_count(actual) != ct_count(expected)) return INFINITY;
    double *a = elements_of(actual), *b = elements_of(expected);
    for (int64_t i = 0; i < ct_count(expected); i++) {
        double gap = fabs(a[i] - b[i]) / fmax(1, fabs(b[i]));
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
            worst = fmax(worst, isnan(gap) ? INFINITY : gap);
    }
    free(a);
    free(b);
    return worst;
}

static ct_function randomly_parallel(const trial *t, const ct_mesh *mesh, const call *c) {
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.micro_batches = t->arrangement->micro_batches;
    o.schedule = t->arrangement->schedule;
    o.chunks = t->arrangement->chunks;
    if (t->seed % 2) o.bucket_bytes = 256;
    const char *usual = ct_strategy(ct_parallel(c->f, mesh, &o), c->args, c->count, NULL);
    char *strategy = scrambled(usual, t->arrangement->axes, t->seed);
    o.strategy = t->seed % 7 ? strategy : NULL;
    ct_function f = ct_parallel(c->f, mesh, &o);
    free(strategy);
    return f;
}

static ct_value outcome_of(ct_function f, const call *c) {
    ct_value result = ct_call(f, c->args, c->count);
    ct_unshard(c->variables);
    return ct_pair(result, c->variables);
}

static void run_trial(ct_mesh *mesh, void *user) {
    trial *t = user;
    cx = ct_mesh_context(mesh);
    call whole = {.variables = ct_tuple(cx, NULL, 0)}, split = whole;
    t->make(t, &whole);
    t->make(t, &split);
    ct_value expected = outcome_of(ct_jit(whole.f), &whole);
    ct_value actual = outcome_of(randomly_parallel(t, mesh, &split), &split);
    /* In a pipeline, each call of the host is made on one stage. */
    bool has_stages = strstr(t->arrangement->axes, "stage");
    t->errors[ct_mesh_rank(mesh, NULL)] =
        fmax(largest_error(actual, expected),
             has_stages ? 0 : fabs(split.world.reports - whole.world.reports));
}

static void check_trial(trial t, const char *name, double tolerance) {
    const arrangement *a = t.arrangement = &arrangements[t.seed % COUNT_OF(arrangements)];
    job_end end = run_ranks(a->ranks, a->axes, run_trial, &t);
    if (*end.message) fail_test("%s, seed %d, on %s: %s", name, (int)t.seed, a->axes, end.message);
    for (int i = 0; i < a->ranks; i++)
        if (!(t.errors[i] <= tolerance))
            fail_test("%s, seed %d, on %s: rank %d is off by %g", name, (int)t.seed, a->axes, i,
                      t.errors[i]);
}

/* ---- Samples ---- */

static ct_value with_gradient(const ct_value *in, void *user) {
    const instance *x = user;
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    ct_value gradients = ct_call(ct_value_and_grad(function_for(x, objective), &all), in, x->count);
    return ct_pair(gradients, run_sample(in, user));
}

/* The instance's context serves one thread at a time. */
static void make_sample(const trial *t, call *c) {
    static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&copying);
    c->instance = instance_in(cx, t->subject);
    pthread_mutex_unlock(&copying);
    c->count = c->instance.count;
    memcpy(c->args, c->instance.in, sizeof c->args);
    c->f = function_for(&c->instance, with_gradient);
}

static void check_sample(const instance *x) {
    static uint64_t seed;
    if (x->largest > 1 && x->largest < 2000)
        check_trial((trial){make_sample, x, .seed = (uint64_t)first_program() + seed++}, x->name,
                    1e-10);
}

TEST(every_operator_and_its_gradient_can_be_split) { each_instance(cx, CT_F64, check_sample); }

/* ---- Random programs ---- */

static void make_recipe(const trial *t, call *c) {
    c->recipe = (recipe){t->seed, t->seed % 3 == 0};
    c->count = RECIPE_ARITY;
    make_arguments(cx, t->seed, CT_F64, c->args);
    for (int i = RECIPE_INPUTS; i < RECIPE_ARITY; i++)
        c->args[i] = ct_variable_new("v", c->args[i]);
    c->variables = ct_tuple(cx, c->args + RECIPE_INPUTS, RECIPE_VARIABLES);
    c->f = function_of(RECIPE_ARITY, run_recipe, &c->recipe);
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    if (c->recipe.smooth) c->f = ct_value_and_grad(c->f, &all);
}

TEST(random_programs_can_be_split) {
    for (int seed = first_program(); seed < first_program() + program_count(); seed++)
        check_trial((trial){make_recipe, .seed = (uint64_t)seed}, "a program", 1e-10);
}

static ct_value total_of_call(const ct_value *args, void *user) {
    (void)user;
    return total(ct_sin(ct_call(args[0], args + 1, INPUTS)));
}

static void make_control(const trial *t, call *c) {
    uint64_t state = t->seed;
    c->count = INPUTS;
    for (int i = 0; i < INPUTS + VARIABLES; i++)
        c->args[i] = random_tensor(cx, &state, CT_F64, CT_DIMS(WIDTH), -1.5, 1.5);
    for (int i = 0; i < VARIABLES; i++)
        c->world.variables[i] = ct_variable_new("v", c->args[INPUTS + i]);
    c->variables = ct_tuple(cx, c->world.variables, VARIABLES);
    ct_function f = program_function(t->subject, &c->world);
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    c->f = ct_value_and_grad(ct_bind(function_of(1 + INPUTS, total_of_call, NULL), &f, 1), &all);
}

TEST(so_can_programs_with_control_flow) {
    static syntax program;
    for (int seed = first_program(); seed < first_program() + program_count() / 3; seed++) {
        uint64_t draws = (uint64_t)seed;
        generate_program(&program, next_random(&draws));
        check_trial((trial){make_control, &program, .seed = (uint64_t)seed}, "control flow", 1e-10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_operator_and_its_gradient_can_be_split),
        CASE(random_programs_can_be_split),
        CASE(so_can_programs_with_control_flow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
