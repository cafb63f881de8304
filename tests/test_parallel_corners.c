/* Parallel programs that could be right and yet not split, or split and yet compute differently. */
#include "support/parallel_runs.h"
#include "support/support.h"

#include <stdio.h>

enum { ROWS = 48, WIDTH = 32, LAYERS = 4, STEPS = 2 };

typedef struct corner {
    /* Gets the tuple of the weights, and the batch. */
    ct_callback loss;
    ct_dtype dtype;
    ct_trainer_options trainer;
    ct_parallel_options options;
    bool lbfgs;
    const char *disable;

    double error;
    traffic traffic;          /* Of the first rank's steps. */
    int64_t held[MOST_RANKS]; /* How many of the variables' elements. */
} corner;

static corner corner_of(ct_callback loss) {
    return (corner){loss, CT_F64, CT_TRAINER_DEFAULTS, .options = CT_PARALLEL_DEFAULTS};
}

static ct_tensor normal(uint64_t seed, ct_dtype dtype, int64_t rows) {
    return ct_random_normal(ct_key(cx, seed), dtype, CT_DIMS(rows, WIDTH));
}

static ct_function step_of(const corner *c) {
    ct_variable weights[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        weights[i] = ct_parameter_new(name, ct_scale(normal((uint64_t)i, c->dtype, WIDTH), 0.2));
    }
    ct_value all = ct_tuple(cx, weights, LAYERS);
    ct_function loss = ct_bind(function_of(2, c->loss, NULL), &all, 1);
    ct_sgd_options sgd = CT_SGD_DEFAULTS;
    sgd.learning_rate = sgd.momentum = 0.5;
    ct_function step =
        c->lbfgs ? ct_lbfgs(loss, NULL) : ct_trainer(loss, ct_sgd(cx, &sgd), &c->trainer);
    ct_jit_options how = CT_JIT_DEFAULTS;
    how.disable = c->disable;
    return c->disable ? ct_jit_with(step, &how) : step;
}

static double largest_gap(ct_value actual, ct_value expected) {
    double gap = 0;
    for (size_t i = 0; i < ct_length(expected); i++) {
        ct_tensor difference = ct_abs(ct_sub(ct_at(actual, i), ct_at(expected, i)));
        double here = ct_item(ct_max(difference, CT_ALL_AXES, false));
        gap = isnan(here) ? INFINITY : fmax(gap, here);
    }
    return gap;
}

static void run_corner(ct_mesh *mesh, void *user) {
    corner *c = user;
    int64_t rank = ct_mesh_rank(mesh, NULL);
    cx = ct_mesh_context(mesh);
    ct_function whole = step_of(c), split = ct_parallel(step_of(c), mesh, &c->options);
    ct_tensor x = normal(99, c->dtype, ROWS);
    for (int i = 0; i < STEPS; i++) {
        ct_call1(split, x);
        ct_call1(whole, x);
    }
    if (!rank) c->traffic = *traffic_of(mesh);
    ct_value variables = ct_variables(split);
    for (size_t i = 0; i < ct_length(variables); i++) {
        ct_tensor part = ct_read_part(ct_at(variables, i), NULL);
        if (part.context && ct_count(part) > 1) c->held[rank] += ct_count(part);
    }
    ct_unshard(variables);
    if (!rank) c->error = largest_gap(variables, ct_variables(whole));
}

static corner expect_same(corner c, int ranks, const char *axes) {
    expect_job_ok(run_ranks(ranks, axes, run_corner, &c));
    if (!(c.error <= (c.dtype == CT_F64 ? 1e-12 : 1e-6)))
        fail_test("on %s, the variables are off by %g", axes, c.error);
    return c;
}

static ct_tensor layer(ct_value weights, size_t i, ct_tensor x) {
    return ct_tanh(ct_matmul(x, ct_at(weights, i)));
}

static ct_tensor all_layers(const ct_value *args) {
    ct_tensor x = args[1];
    for (size_t i = 0; i < LAYERS; i++) x = layer(args[0], i, x);
    return x;
}

static ct_tensor mean_square(ct_tensor x) { return ct_mean(ct_square(x), CT_ALL_AXES, false); }

static ct_value plain(const ct_value *args, void *user) {
    (void)user;
    return mean_square(all_layers(args));
}

/* ---- Options of compiled functions ---- */

/* A share has too few rows to be rounded on its own account. The whole batch has enough. */
TEST(products_round_to_bf16_as_in_one_process) {
    corner c = corner_of(plain);
    c.dtype = CT_F32;
    c.trainer.precision = CT_PRECISION_BF16;
    expect_same(c, 3, "data");
    expect_same(c, 2, "stage");
    c.trainer.accumulate = STEPS;
    expect_same(c, 3, "data");
}

TEST(dead_code_can_be_switched_off) {
    corner c = corner_of(plain);
    c.disable = "dead_code";
    expect_same(c, 4, "data=2 stage=2");
}

/* ---- Operators that keep the batch split ---- */

/* Constant indices would be folded into plain positions. */
static ct_tensor columns(ct_tensor x, int64_t count) {
    return ct_at(ct_top_k(x, 1, count, true), 1);
}

static ct_value gathers(const ct_value *args, void *user) {
    (void)user;
    ct_tensor y = all_layers(args), best = ct_at(ct_top_k(y, 1, 3, true), 0);
    ct_tensor chosen = ct_mul(best, ct_gather(y, columns(args[1], 3), 1));
    return mean_square(ct_add(chosen, ct_gather_nd(y, ct_unsqueeze(columns(y, 3), 2), 1)));
}

static ct_value scatters(const ct_value *args, void *user) {
    (void)user;
    ct_tensor y = all_layers(args), at = columns(args[1], 2), part = ct_slice(y, 1, 0, 2);
    y = ct_scatter_add(y, at, part, 1);
    return mean_square(ct_scatter_reduce(y, at, ct_sin(part), 1, CT_COMBINE_MAXIMUM));
}

static ct_value updates(const ct_value *args, void *user) {
    (void)user;
    ct_tensor y = all_layers(args), start = ct_scalar(cx, CT_I64, 5);
    y = ct_update_at(y, 1, start, ct_sin(ct_slice(y, 1, 0, 2)));
    return mean_square(ct_depend(y, layer(args[0], 0, y)));
}

static ct_value factors(const ct_value *args, void *user) {
    (void)user;
    ct_tensor m = ct_reshape(all_layers(args), CT_DIMS(ROWS, 4, -1));
    m = ct_add(ct_scale(ct_matmul(m, ct_swap_axes(m, 1, 2)), 0.1), ct_eye(cx, CT_F64, 4, 4, 0));
    return ct_add(mean_square(ct_det(m)), mean_square(ct_solve(m, ct_cholesky(m, NULL), NULL)));
}

TEST(gathers_scatters_and_factorisations_work_on_their_own_rows) {
    static const ct_callback losses[] = {gathers, scatters, updates, factors};
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        corner c = corner_of(losses[i]);
        c.options.micro_batches = 2;
        traffic t = expect_same(c, 5, "data").traffic;
        if (t.started[CTI_ALL_GATHER] || t.started[CTI_REDUCE_SCATTER] || t.started[CTI_ALL_TO_ALL])
            fail_test("loss %zu moves rows", i);
    }
}

/* ---- Loops ---- */

static ct_value repeat_layer(const ct_value *args, void *user) {
    const bool *marks = user;
    return ct_pair(layer(args[0], 1, *marks ? ct_next_stage(args[1]) : args[1]), CT_NONE);
}

static ct_tensor scanned(const ct_value *args, int64_t length, bool marks) {
    ct_scan_options o = CT_SCAN_DEFAULTS;
    o.length = length;
    ct_function body = ct_bind(function_of(3, repeat_layer, &marks), args, 1);
    return mean_square(ct_at(ct_scan(body, layer(args[0], 0, args[1]), CT_NONE, &o), 0));
}

static ct_value short_loop(const ct_value *args, void *user) {
    (void)user;
    return scanned(args, 5, false);
}

static ct_value long_loop(const ct_value *args, void *user) {
    (void)user;
    return scanned(args, 9, false);
}

static ct_value marked_loop(const ct_value *args, void *user) {
    (void)user;
    return scanned(args, 5, true);
}

TEST(a_sharded_weight_is_gathered_before_a_loop_and_not_at_each_step) {
    corner few = corner_of(short_loop), many = corner_of(long_loop);
    few.options.sharded = many.options.sharded = CT_SHARD_PARAMETERS;
    int64_t gathered = expect_same(few, 2, "data").traffic.started[CTI_ALL_GATHER];
    assert_true(gathered > 0);
    assert_int_equal(expect_same(many, 2, "data").traffic.started[CTI_ALL_GATHER], gathered);
}

static ct_value apply_layer(const ct_value *args, void *user) {
    (void)user;
    return ct_pair(ct_tanh(ct_matmul(args[0], args[1])), CT_NONE);
}

static ct_value through_stack(const ct_value *args, void *user) {
    (void)user;
    return mean_square(
        ct_at(ct_scan(function_of(2, apply_layer, NULL), args[1], ct_read(args[0]), NULL), 0));
}

static void train_stack(ct_mesh *mesh, void *user) {
    enum { DEPTH = 16 };
    (void)user;
    cx = ct_mesh_context(mesh);
    ct_tensor layers =
        ct_reshape(normal(1, CT_F64, (int64_t)DEPTH * WIDTH), CT_DIMS(DEPTH, WIDTH, WIDTH));
    ct_variable weights = ct_parameter_new("layers", ct_scale(layers, 0.2));
    ct_function loss = ct_bind(function_of(2, through_stack, NULL), &weights, 1);
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.sharded = CT_SHARD_PARAMETERS;
    ct_call1(ct_parallel(ct_trainer(loss, ct_adam(cx, NULL), NULL), mesh, &o),
             normal(2, CT_F64, ROWS));
    const traffic *t = traffic_of(mesh);
    RANK_CHECK(cx, t->started[CTI_ALL_GATHER] >= DEPTH && t->started[CTI_REDUCE_SCATTER] == DEPTH);
    RANK_CHECK(cx, !t->started[CTI_ALL_TO_ALL]);
}

TEST(a_sharded_stack_is_gathered_one_layer_at_a_time) {
    expect_job_ok(run_ranks(2, "data", train_stack, NULL));
}

/* ---- Pipelines ---- */

static ct_value block(const ct_value *args, void *user) {
    (void)user;
    return ct_tanh(ct_matmul(ct_sin(args[1]), args[0]));
}

static ct_value recomputed(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = args[1];
    for (size_t i = 0; i < LAYERS; i++)
        x = call2(ct_recompute(function_of(2, block, NULL)), ct_at(args[0], i), x);
    return mean_square(x);
}

/* The cheapest cut is between a block's sine and its product. */
TEST(what_is_computed_again_stays_with_its_weights) {
    corner c = expect_same(corner_of(recomputed), 2, "stage");
    assert_int_equal(c.held[0], c.held[1]);
}

static ct_value prepares_weights_first(const ct_value *args, void *user) {
    ct_tensor weights[LAYERS];
    for (size_t i = 0; i < LAYERS; i++) weights[i] = ct_sin(ct_at(args[0], i));
    return plain((ct_value[]){ct_tuple(cx, weights, LAYERS), args[1]}, user);
}

static ct_value penalises_weights_last(const ct_value *args, void *user) {
    ct_tensor loss = plain(args, user);
    for (size_t i = 0; i < LAYERS; i++) loss = ct_add(loss, mean_square(ct_at(args[0], i)));
    return loss;
}

TEST(work_on_weights_alone_goes_with_their_layers) {
    static const ct_callback losses[] = {prepares_weights_first, penalises_weights_last};
    int64_t activations = expect_same(corner_of(plain), 2, "stage").traffic.bytes[CTI_SEND];
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        corner c = expect_same(corner_of(losses[i]), 2, "stage");
        assert_int_equal(c.held[0], c.held[1]);
        assert_true(c.traffic.bytes[CTI_SEND] <
                    activations + (int64_t)sizeof(double[WIDTH][WIDTH]));
    }
}

TEST(a_pipeline_refuses_what_one_stage_would_run_alone) {
    corner c = corner_of(marked_loop);
    expect_job_end(run_ranks(2, "stage", run_corner, &c), false, "cannot cut a branch, a loop");
    c = corner_of(plain);
    c.trainer.accumulate = 2;
    expect_job_end(run_ranks(2, "stage", run_corner, &c), false, "use micro_batches");
    c.lbfgs = true;
    expect_job_end(run_ranks(2, "stage", run_corner, &c), false, "inside a branch or a loop");
}

/* ---- Agreement ---- */

static void start_with_own_frozen_weight(ct_mesh *mesh, void *user) {
    cx = ct_mesh_context(mesh);
    ct_function step = step_of(user);
    ct_tensor x = normal(99, CT_F64, ROWS);
    ct_variable first = ct_at(ct_compile(step, &x, 1), 0);
    ct_assign(first, normal((uint64_t)ct_mesh_rank(mesh, NULL), CT_F64, WIDTH));
    ct_set_trainable(first, false);
    ct_call1(ct_parallel(step, mesh, NULL), x);
}

TEST(frozen_parameters_must_be_the_same_on_every_rank) {
    corner c = corner_of(plain);
    expect_job_end(run_ranks(2, "data", start_with_own_frozen_weight, &c), true,
                   "different variables");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(products_round_to_bf16_as_in_one_process),
        CASE(dead_code_can_be_switched_off),
        CASE(gathers_scatters_and_factorisations_work_on_their_own_rows),
        CASE(a_sharded_weight_is_gathered_before_a_loop_and_not_at_each_step),
        CASE(a_sharded_stack_is_gathered_one_layer_at_a_time),
        CASE(what_is_computed_again_stays_with_its_weights),
        CASE(work_on_weights_alone_goes_with_their_layers),
        CASE(a_pipeline_refuses_what_one_stage_would_run_alone),
        CASE(frozen_parameters_must_be_the_same_on_every_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
