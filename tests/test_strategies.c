/* The search, and strategies as text. */
#include "driver/parallel.h"
#include "parallel/prepare.h"
#include "parallel/strategy.h"
#include "support/parallel_runs.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Planning looks at no elements, and these have none until something reads them. */
static ct_variable unfilled(const char *name, int64_t rows, int64_t columns) {
    ct_variable v = ct_variable_like(name, CT_F32, ct_full(cx, CT_F32, CT_DIMS(rows, columns), 0));
    ct_set_trainable(v, true);
    return v;
}

static ct_value two_layers(const ct_value *args, void *user) {
    (void)user;
    return total(ct_square(ct_matmul(ct_relu(ct_matmul(args[2], args[0])), args[1])));
}

static ct_function two_layer_loss(int64_t width, int64_t hidden) {
    ct_value weights[] = {unfilled("up", width, hidden), unfilled("down", hidden, width)};
    return ct_bind(function_of(3, two_layers, NULL), weights, 2);
}

static void expect_line(const char *text, const char *line) {
    expect_ok(cx);
    if (!strstr(text, line)) fail_test("there is no \"%s\" in\n%s", line, text);
}

/* ---- Against brute force ---- */

typedef struct enumeration {
    strategy *s;
    double limit, least;
    long count;
} enumeration;

static void add_unit_costs(const strategy *s, const unit *u, double *seconds, double *bytes) {
    *seconds += work_seconds(&s->costs, u);
    *bytes += held_bytes(&s->costs, u);
    for (int i = 0; i < u->inputs.count; i++)
        *seconds += route_seconds(&s->costs, port_at(&u->inputs, i));
}

/* Every choice of every unit, by the cost model alone. Costs only grow, so a start that is too dear
 * already is cut off. A variable's new value counts at the end. */
static void enumerate(enumeration *e, int next, double seconds, double bytes) {
    const unit_graph *g = &e->s->graph;
    if (bytes > e->limit || seconds >= e->least) return;
    if (next == g->units.count) {
        for (int i = 0; i < g->variables.count; i++)
            add_unit_costs(e->s, unit_at(&g->variables, i), &seconds, &(double){0});
        e->least = fmin(e->least, seconds);
        return;
    }
    unit *u = unit_at(&g->units, next);
    for (int choice = PARTIAL_SUM; choice < MAX_FACTORS; choice++) {
        bool exists = choice == PARTIAL_SUM ? u->rule.linear : choice < 0 || has_factor(u, choice);
        if (!exists || (u->kind == UNIT_ARGUMENT && choice != REPLICATED)) continue;
        u->choice[0] = choice;
        double more_seconds = 0, more_bytes = 0;
        if (u->kind == UNIT_VARIABLE)
            more_bytes = held_bytes(&e->s->costs, u);
        else
            add_unit_costs(e->s, u, &more_seconds, &more_bytes);
        e->count++;
        enumerate(e, next + 1, seconds + more_seconds, bytes + more_bytes);
    }
}

static void compare_with_brute_force(ct_function f, ct_tensor x, const ct_cluster *cluster,
                                     int64_t limit) {
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.search = true;
    o.cluster = cluster;
    o.micro_batches = 1;
    o.memory_limit = limit;
    tuple *args = tuple_of_handles(cx, &x, 1, "test");
    trace t;
    snapshot *traced_call =
        snapshot_begin(cx, &t, (function *)handle_get(cx, f, "test"), args, RECORDED_AS_CONSTANTS);
    prepare_module(cx, traced_call->module, &(compilation){0}, false);
    snapshot_end(cx, &t, traced_call, NULL, NULL);
    arena a = {.env = &cx->env};
    strategy s;
    assert_true(strategy_find(&s, &a, ct_mesh_new(cx, "model=4"), &o, traced_call->module,
                              &traced_call->captures));

    s.costs.settled = false;
    enumeration e = {&s, limit ? (double)limit : INFINITY, .least = 1.001 * s.prediction.seconds};
    enumerate(&e, 0, 0, 0);
    assert_true(s.optimal && e.count > 100);
    if (!(fabs(e.least - s.prediction.seconds) <= 1e-12 * e.least))
        fail_test("the search found %.9g s, and brute force %.9g s", s.prediction.seconds, e.least);
    arena_free(&a);
    release(traced_call);
    release(args);
}

TEST(the_search_finds_the_optimum_of_small_graphs) {
    static const int64_t sizes[] = {8, 64, 512};
    uint64_t seed = 1;
    for (int i = 0; i < 12; i++) {
        int64_t rows = sizes[random_below(&seed, 3)], width = sizes[random_below(&seed, 3)];
        int64_t hidden = sizes[random_below(&seed, 3)];
        ct_cluster cluster = CT_CLUSTER_DEFAULTS;
        cluster.bandwidth[0] = pow(10, 8 + random_below(&seed, 4));
        cluster.latency[0] = pow(10, -5 - random_below(&seed, 3));
        ct_function f = two_layer_loss(width, hidden);
        ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(rows, width), 0);
        /* Room for the activations, and for five eighths of the weights. */
        int64_t limit = i % 2 ? 4 * (rows * (width + hidden) + 2 * width * hidden * 5 / 8) : 0;
        compare_with_brute_force(i % 4 < 2 ? f : ct_trainer(f, ct_sgd(cx, NULL), NULL), x, &cluster,
                                 limit);
    }
}

/* ---- What it picks ---- */

static const char *searched(int64_t rows, int64_t width, int64_t hidden, int64_t limit,
                            ct_prediction *p) {
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.search = true;
    o.memory_limit = limit;
    ct_function step = ct_trainer(two_layer_loss(width, hidden), ct_adamw(cx, NULL), NULL);
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(rows, width), 0);
    return ct_strategy(ct_parallel(step, ct_mesh_new(cx, "ranks=4"), &o), &x, 1, p);
}

TEST(small_weights_and_a_big_batch_get_data_parallelism) {
    const char *text = searched(16384, 32, 32, 0, NULL);
    expect_line(text, "variable up # f32[32,32]\nvariable down # f32[32,32]\n");
    expect_line(text, "f32[16384/ranks,32] f32[32,32] -> f32[16384/ranks,32]");
    expect_line(text, "f32[16384/ranks,32] f32[16384/ranks,32] -> f32[32,32]+ranks");
}

/* With the optimizer's moments, the weights take 96 MB. */
TEST(a_wide_perceptron_that_does_not_fit_gets_columns_and_then_rows) {
    ct_prediction p = CT_PREDICTION_DEFAULTS;
    const char *text = searched(64, 512, 8192, 32 << 20, &p);
    expect_line(text, "f32[64,512] f32[512,8192/ranks] -> f32[64,8192/ranks]");
    expect_line(text, "f32[64,8192/ranks] f32[8192/ranks,512] -> f32[64,512]+ranks");
    assert_in_range(p.variable_bytes, 24 << 20, 25 << 20);
    assert_in_range(p.bytes, p.variable_bytes + 1, 32 << 20);

    searched(64, 512, 8192, 16 << 20, NULL);
    expect_error(CT_ERROR_LIMIT, "no strategy was found that fits in 16777216 bytes");
}

/* ---- Saving and loading ---- */

static const char *strategy_for(ct_function step, int64_t rows, int64_t tokens, ct_prediction *p) {
    ct_tensor ids = ct_full(cx, CT_I64, CT_DIMS(rows, tokens), 0);
    return ct_strategy(step, (ct_value[]){ids, ids}, 2, p);
}

/* Without remarks. The caller frees it. */
static char *choices_in(const char *text) {
    expect_ok(cx);
    char *bare = malloc(strlen(text) + 1), *end = bare;
    for (; *text; text += strcspn(text, "\n") + 1)
        if (*text != '#') end += sprintf(end, "%.*s\n", (int)strcspn(text, "#\n"), text);
    *end = 0;
    return bare;
}

static void expect_same_choices(const char *text, const char *expected) {
    char *a = choices_in(text), *b = choices_in(expected);
    assert_string_equal(a, b);
    free(a);
    free(b);
}

static const ct_cluster quick_network = {sizeof quick_network, 1e8, 1e10, {0}, {1e10, 1e10}};

static training searching_gpt(void) {
    training t = training_of(&small_gpt, 8);
    t.options.search = true;
    t.options.cluster = &quick_network;
    return t;
}

TEST(a_saved_strategy_gives_the_same_choices_at_other_sizes) {
    ct_mesh *mesh = ct_mesh_new(cx, "data=2 model=2");
    training t = searching_gpt();
    ct_prediction found = CT_PREDICTION_DEFAULTS, loaded = CT_PREDICTION_DEFAULTS;
    t.options.strategy = strategy_for(training_step(cx, mesh, &t), 16, 24, &found);
    expect_line(t.options.strategy, "# The search");
    ct_function step = training_step(cx, mesh, &t);
    assert_null(strstr(strategy_for(step, 16, 24, &loaded), "# The search"));
    assert_true(loaded.seconds == found.seconds && loaded.bytes == found.bytes);
    expect_same_choices(strategy_for(step, 16, 24, NULL), t.options.strategy);
    expect_same_choices(strategy_for(step, 37, 30, NULL), t.options.strategy);

    /* With so few rows, the passes leave other operators. And the mesh has other sizes. */
    for (t.rows = 1; t.rows <= 5; t.rows += 4) expect_same_training(6, "data=3 model=2", &t);
}

static void call_with_many_sizes(ct_mesh *mesh, void *user) {
    cx = ct_mesh_context(mesh);
    training t = searching_gpt();
    t.options.dynamic = "batch=0";
    ct_function step = training_step(cx, mesh, &t);
    take_step(step, mesh, &t, 0);
    bool *searches = ((bool(*)[2])user)[ct_mesh_rank(mesh, NULL)];
    searches[0] = strstr(strategy_for(step, 100, 8, NULL), "# The search");
    searches[1] = strstr(strategy_for(step, 8, 16, NULL), "# The search");
    t.rows = 3;
    take_step(step, mesh, &t, 1);
}

TEST(only_a_change_outside_the_dynamic_axes_searches_again) {
    bool searches[2][2];
    assert_string_equal(run_ranks(2, "data", call_with_many_sizes, searches).message, "");
    assert_true(!searches[0][0] && searches[0][1]);
}

static void expect_refusal(const char *text, const char *part) {
    training t = training_of(&small_gpt, 4);
    t.options.strategy = text;
    strategy_for(training_step(cx, ct_mesh_new(cx, "data=2"), &t), 4, 8, NULL);
    expect_error(CT_ERROR_ARGUMENT, part);
}

#define START "cotan-strategy 1\nmesh data=2\n"

TEST(bad_strategies_are_refused_with_their_line) {
    expect_refusal("", "line 1 of the strategy: it does not start with \"cotan-strategy\"");
    expect_refusal("cotan-strategy one\n", "a whole number above 0, not \"one\"");
    expect_refusal("cotan-strategy 1\nmesh model=2\nend", "this mesh has no axis \"model\"");
    expect_refusal("cotan-strategy 1\nmesh\nend", "does not list this mesh's axes");
    expect_refusal("cotan-strategy 1\nend", "the mesh must come before \"end\"");
    expect_refusal(START "variable positions data=0", "cut short");
    expect_refusal(START "\nvariable nobody\nend",
                   "line 4 of the strategy: the program has no variable");
    expect_refusal(START "variable positions data=10\nend", "not \"10\"");
    expect_refusal(START "tensor positions\nend", "no line starts with \"tensor\"");
    expect_refusal(START "end\nend", "after the end");
}

TEST(any_name_stays_one_word) {
    ct_value weights[] = {unfilled("a #b\nend%", 8, 8), unfilled("a #b\nend%", 8, 8)};
    ct_function f = ct_bind(function_of(3, two_layers, NULL), weights, 2);
    ct_mesh *mesh = ct_mesh_new(cx, "model=2");
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.strategy = "cotan-strategy 1\nmesh model=2\nvariable a%20%23b%0Aend%25:1 model=0\nend\n";
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(4, 8), 0);
    expect_line(ct_strategy(ct_parallel(f, mesh, &o), &x, 1, NULL),
                "variable a%20%23b%0Aend%25 model=1 # f32[8,8/model]\n"
                "variable a%20%23b%0Aend%25:1 model=0 # f32[8/model,8]\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_search_finds_the_optimum_of_small_graphs),
        CASE(small_weights_and_a_big_batch_get_data_parallelism),
        CASE(a_wide_perceptron_that_does_not_fit_gets_columns_and_then_rows),
        CASE(a_saved_strategy_gives_the_same_choices_at_other_sizes),
        CASE(only_a_change_outside_the_dynamic_axes_searches_again),
        CASE(bad_strategies_are_refused_with_their_line),
        CASE(any_name_stays_one_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
