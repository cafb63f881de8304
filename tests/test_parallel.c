/* What a parallel function sends and holds, and how it fails. */
#include "support/parallel_runs.h"
#include "support/support.h"

#include <string.h>

static void expect_clean(job_end end) {
    if (*end.message) fail_test("%s", end.message);
}

static void expect_end(job_end end, bool ended, const char *part) {
    if (end.ended != ended || !strstr(end.message, part))
        fail_test("the job %s with \"%s\", where \"%s\" is expected",
                  end.ended ? "was ended" : "finished", end.message, part);
}

/* ---- Traffic and memory ---- */

typedef struct watch {
    training training;
    traffic step;     /* Of rank 0, in its second step. */
    int64_t elements; /* That it holds of all the variables. */
    int64_t whole_elements, predicted_bytes;
} watch;

static void watch_step(ct_mesh *mesh, void *user) {
    watch *w = user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_function step = training_step(ct, mesh, &w->training);
    take_step(step, mesh, &w->training, 0);
    traffic before = *traffic_of(mesh);
    take_step(step, mesh, &w->training, 1);
    if (ct_mesh_rank(mesh, NULL)) return;

    w->step = *traffic_of(mesh);
    for (int i = 0; i <= CTI_RECEIVE; i++) {
        w->step.started[i] -= before.started[i];
        w->step.bytes[i] -= before.bytes[i];
    }
    ct_value variables = ct_variables(step), batch = training_batch(ct, &w->training, 0);
    for (size_t i = 0; i < ct_length(variables); i++) {
        ct_tensor part = ct_read_part(ct_at(variables, i), NULL);
        w->elements += part.context ? ct_count(part) : 0;
        w->whole_elements += ct_count(ct_at(variables, i));
    }
    ct_prediction p = CT_PREDICTION_DEFAULTS;
    ct_strategy(step, (ct_value[]){ct_at(batch, 0), ct_at(batch, 1)}, 2, &p);
    w->predicted_bytes = p.variable_bytes;
}

static watch watched(int ranks, const char *axes, training t) {
    watch w = {.training = t};
    expect_clean(run_ranks(ranks, axes, watch_step, &w));
    assert_int_equal(w.predicted_bytes, 8 * w.elements);
    return w;
}

/* Of small_mlp: all its parameters, and the three matrices that are large enough to shard. */
enum { LARGE = 24 * 64 + 2 * 64 * 64, PARAMETERS = LARGE + 64 * 10 + 3 * 64 + 10 };
/* The ranks' agreement, the count of labels, and the loss. */
enum { MOST_OTHER_BYTES = 256 };

TEST(data_parallelism_sends_the_gradients_and_little_else) {
    watch w = watched(3, "data", training_of(&small_mlp, 7));
    assert_in_range(w.step.bytes[CTI_ALL_REDUCE], 8 * PARAMETERS,
                    8 * PARAMETERS + MOST_OTHER_BYTES);
    assert_int_equal(w.step.started[CTI_ALL_REDUCE], 3);
    assert_int_equal(w.elements, w.whole_elements);
    const small_model *others[] = {&small_mlp, &small_gpt, &small_cnn};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        w = watched(3, "data", training_of(others[i], 7));
        for (int kind = CTI_ALL_GATHER; kind <= CTI_RECEIVE; kind++)
            assert_int_equal(w.step.started[kind], 0);
    }
}

TEST(buckets_travel_while_the_backward_pass_goes_on) {
    training t = training_of(&small_gpt, 8);
    t.options.bucket_bytes = 0;
    watch alone = watched(2, "data", t);
    t.options.bucket_bytes = 8192;
    watch bucketed = watched(2, "data", t);
    assert_int_equal(bucketed.step.bytes[CTI_ALL_REDUCE], alone.step.bytes[CTI_ALL_REDUCE]);
    assert_in_range(bucketed.step.started[CTI_ALL_REDUCE], 8,
                    alone.step.started[CTI_ALL_REDUCE] / 2);
    assert_in_range(bucketed.step.most_in_flight, 2, 5);
    assert_true(bucketed.step.polls > bucketed.step.started[CTI_ALL_REDUCE]);
}

TEST(sharding_divides_what_a_rank_holds) {
    training t = training_of(&small_mlp, 8);
    t.options.sharded = CT_SHARD_STATE;
    watch w = watched(4, "data", t);
    assert_int_equal(w.whole_elements - w.elements, 2 * LARGE * 3 / 4);
    assert_int_equal(w.step.bytes[CTI_REDUCE_SCATTER], 8 * LARGE);
    assert_int_equal(w.step.bytes[CTI_ALL_GATHER], 8 * LARGE);

    /* The first layer's weights are not needed for the backward pass. */
    t.options.sharded = CT_SHARD_PARAMETERS;
    w = watched(4, "data", t);
    assert_int_equal(w.whole_elements - w.elements, 3 * LARGE * 3 / 4);
    assert_int_equal(w.step.bytes[CTI_ALL_GATHER], 8 * (2 * LARGE - 24 * 64));
}

/* The next layer's rows follow, as do the bias and the moments. One sum joins the two layers. */
TEST(one_placement_gives_a_column_and_then_a_row_split) {
    training t = training_of(&small_mlp, 7);
    t.places = true;
    watch w = watched(2, "model", t);
    assert_int_equal(w.whole_elements - w.elements, 3 * (24 * 64 + 64 + 64 * 64) / 2);
    assert_in_range(w.step.bytes[CTI_ALL_REDUCE], 8 * 7 * 64, 8 * 7 * 64 + MOST_OTHER_BYTES);
    assert_int_equal(w.step.started[CTI_ALL_GATHER] + w.step.started[CTI_ALL_TO_ALL], 0);
}

static double arena_bytes(const char *axes) {
    training t = training_of(&small_gpt, 64);
    ct_value batch = training_batch(cx, &t, 0), args[] = {ct_at(batch, 0), ct_at(batch, 1)};
    ct_function step = training_step(cx, ct_mesh_new(cx, axes), &t);
    ct_explain_options timed = CT_EXPLAIN_DEFAULTS;
    timed.profile_runs = 1;
    ct_explain(step, args, 2, &timed);
    expect_error(CT_ERROR_UNSUPPORTED, "cannot be profiled");
    ct_report report = ct_explain(step, args, 2, NULL);
    assert_non_null(strstr(ct_report_text(report, CT_REPORT_HTML), "</html>"));
    return ct_report_figure(report, "arena_bytes");
}

TEST(a_report_shows_one_ranks_program) {
    assert_true(arena_bytes("data=4") < 0.35 * arena_bytes("data=1"));
}

/* ---- Marks ---- */

typedef struct marked {
    const ct_mesh *mesh;
    ct_variable up, down;
} marked;

static ct_value marked_loss(const ct_value *args, void *user) {
    const marked *m = user;
    ct_tensor hidden = ct_shard(ct_tanh(ct_matmul(args[0], m->up)), m->mesh, "model", -1);
    return total(ct_sin(ct_shard(ct_matmul(hidden, m->down), m->mesh, "model", CT_REPLICATED)));
}

static ct_function marked_gradient(marked *m, const ct_mesh *mesh) {
    *m = (marked){mesh,
                  ct_parameter_new("up", ct_random_normal(ct_key(cx, 1), CT_F64, CT_DIMS(5, 9))),
                  ct_parameter_new("down", ct_random_normal(ct_key(cx, 2), CT_F64, CT_DIMS(9, 4)))};
    return grad_wrt(function_of(1, marked_loss, m), CT_WRT_PARAMETERS);
}

static void run_marked(ct_mesh *mesh, void *user) {
    cx = ct_mesh_context(mesh);
    marked m;
    ct_function f = marked_gradient(&m, mesh);
    ct_tensor x = ct_random_normal(ct_key(cx, 3), CT_F64, CT_DIMS(3, 5));
    ct_tensor whole = ct_at(ct_at(ct_call1(f, x), 0), 1);
    ct_tensor split = ct_at(ct_at(ct_call1(ct_parallel(f, mesh, NULL), x), 0), 1);
    ct_part up = CT_PART_DEFAULTS, down = CT_PART_DEFAULTS;
    ct_read_part(m.up, &up);
    ct_read_part(m.down, &down);
    double *out = ((double(*)[3])user)[ct_mesh_rank(mesh, NULL)];
    out[0] = ct_item(ct_max(ct_abs(ct_sub(split, whole)), CT_ALL_AXES, false));
    out[1] = (double)up.ranges[1].start;
    out[2] = (double)down.ranges[0].stop;
}

TEST(a_mark_on_an_activation_splits_the_weights_around_it) {
    double seen[2][3];
    expect_clean(run_ranks(2, "model", run_marked, seen));
    assert_true(seen[0][0] < 1e-13 && seen[1][0] < 1e-13);
    assert_true(seen[0][1] == 0 && seen[0][2] == 5 && seen[1][1] == 5 && seen[1][2] == 9);
}

static ct_value largest(const ct_value *args, void *user) {
    (void)user;
    return ct_max(args[0], CT_DIMS(0), false);
}

static void run_largest(ct_mesh *mesh, void *user) {
    cx = ct_mesh_context(mesh);
    ct_tensor x = tensor_of(CT_F64, CT_DIMS(3, 3),
                            NUMBERS(1, -5, -INFINITY, 2, -4, -INFINITY, NAN, -6, -INFINITY));
    ct_tensor y = ct_call1(ct_parallel(function_of(1, largest, NULL), mesh, NULL), x);
    ct_copy_to(y, ((double(*)[3])user)[ct_mesh_rank(mesh, NULL)], 3 * sizeof(double));
}

TEST(a_maximum_across_ranks_keeps_nans_and_ignores_empty_shares) {
    double seen[4][3];
    expect_clean(run_ranks(4, "data", run_largest, seen));
    for (int i = 0; i < 4; i++)
        assert_true(isnan(seen[i][0]) && seen[i][1] == -4 && seen[i][2] == -INFINITY);
}

/* ---- Variables ---- */

static void read_sharded(ct_mesh *mesh, void *user) {
    (void)user;
    cx = ct_mesh_context(mesh);
    marked m;
    ct_call1(ct_parallel(marked_gradient(&m, mesh), mesh, NULL),
             ct_full(cx, CT_F64, CT_DIMS(3, 5), 1));
    ct_read(m.up);
}

TEST(a_sharded_variable_cannot_be_read_elsewhere) {
    expect_end(run_ranks(2, "model", read_sharded, NULL), false, "\"up\" is sharded");
}

/* Steps take turns between two strategies and the plain function. */
static void change_strategies(ct_mesh *mesh, void *user) {
    cx = ct_mesh_context(mesh);
    training t = training_of(&small_gpt, 6);
    ct_function step = training_step(cx, NULL, &t);
    ct_parallel_options sharded = t.options, placed = t.options;
    sharded.sharded = CT_SHARD_PARAMETERS;
    sharded.chunks = 2;
    placed.placements = (ct_placement[]){{"*.up.weight", "data", 1}};
    placed.placement_count = 1;
    ct_function steps[] = {ct_parallel(step, mesh, &sharded), ct_parallel(step, mesh, &placed),
                           step};
    for (int i = 0; i < TRAINING_STEPS; i++) {
        if (i % 3 == 2) ct_unshard(ct_variables(step));
        if (i == 4 && ct_mesh_rank(mesh, NULL) == 1) ct_clear_caches(cx);
        ((double(*)[TRAINING_STEPS])user)[ct_mesh_rank(mesh, NULL)][i] =
            take_step(steps[i % 3], mesh, &t, i);
    }
}

TEST(variables_move_when_another_function_needs_them_elsewhere) {
    training t = training_of(&small_gpt, 6);
    double expected[TRAINING_STEPS + 1], seen[4][TRAINING_STEPS];
    train_model(cx, NULL, &t, expected);
    expect_clean(run_ranks(4, "data=2 stage=2", change_strategies, seen));
    for (int i = 0; i < TRAINING_STEPS; i++) assert_true(fabs(seen[3][i] - expected[i]) < 1e-10);
}

/* ---- Faults ---- */

typedef enum fault {
    BAD_LABEL,
    OTHER_RATE,
    OTHER_ROWS,
    OTHER_START,
    BAD_SHAPE,
    BAD_SHAPES,
    LEAVES
} fault;

static void run_faulty(ct_mesh *mesh, void *user) {
    cx = ct_mesh_context(mesh);
    fault f = *(fault *)user;
    bool odd = ct_mesh_rank(mesh, NULL) == 1;
    ct_sgd_options sgd = CT_SGD_DEFAULTS;
    sgd.learning_rate = odd && f == OTHER_RATE ? 0.2 : 0.1;
    ct_function loss = small_mlp.loss(cx, CT_F64);
    ct_function step = ct_parallel(ct_trainer(loss, ct_sgd(cx, &sgd), NULL), mesh, NULL);
    ct_variable first = ct_at(ct_variables(loss), 0);
    if (odd && f == OTHER_START) ct_assign(first, ct_zeros_like(first));

    int64_t rows = odd && f == OTHER_ROWS ? 4 : 3;
    int64_t features = (odd && f == BAD_SHAPE) || f == BAD_SHAPES ? 5 : 24;
    ct_tensor labels = tensor_of(CT_I64, CT_DIMS(4), NUMBERS(0, f == BAD_LABEL ? 77 : 1, 2, 3));
    for (int i = 0; i < (odd && f == LEAVES ? 1 : 2); i++)
        call2(step, ct_full(cx, CT_F64, CT_DIMS(rows, features), 1), ct_slice(labels, 0, 0, rows));
}

static job_end end_with(fault f) { return run_ranks(3, "data", run_faulty, &f); }

TEST(a_fault_on_one_rank_ends_the_job_with_its_cause) {
    expect_end(end_with(BAD_LABEL), true, "rank 1 failed: ");
    expect_end(end_with(BAD_LABEL), true, "label 77");
    expect_end(end_with(BAD_SHAPE), true, "f64[3,5]");
    expect_end(end_with(OTHER_RATE), true, "different programs");
    expect_end(end_with(OTHER_ROWS), true, "different programs");
    expect_end(end_with(OTHER_START), true, "different variables");
    expect_end(end_with(LEAVES), true, "rank 1");
}

TEST(an_error_that_every_rank_has_is_only_an_error) {
    expect_end(end_with(BAD_SHAPES), false, "f64[3,5]");
}

typedef struct shortage {
    long after; /* Allocations. */
    bool struck;
} shortage;

static void run_short_of_memory(ct_mesh *mesh, void *user) {
    shortage *s = user;
    training t = training_of(&small_mlp, 5);
    t.options.shares = t.options.search = true;
    t.options.micro_batches = 2;
    t.options.sharded = CT_SHARD_STATE;
    counter *c = memory_of(mesh);
    if (ct_mesh_rank(mesh, NULL) == 1) c->fail_at = c->calls + s->after;
    ct_function step = training_step(ct_mesh_context(mesh), mesh, &t);
    take_step(step, mesh, &t, 0);
    ct_unshard(ct_variables(step));
    if (c->fail_at) s->struck = c->calls >= c->fail_at;
}

/* The transport would report a deadlock, and the ranks' allocators a leak. */
TEST(any_allocation_may_fail_on_one_rank) {
    for (shortage s = {1, true}; s.struck; s.after += 1 + s.after / 100) {
        job_end end = run_ranks(4, "data=2 stage=2", run_short_of_memory, &s);
        if (s.struck && !strstr(end.message, "out of memory"))
            fail_test("after %ld allocations: \"%s\"", s.after, end.message);
        if (!s.struck) expect_clean(end);
    }
}

/* ---- Bad arguments ---- */

static void expect_refusal(ct_parallel_options o, const char *axes, const char *part) {
    training t = training_of(&small_mlp, 4);
    t.options = o;
    ct_value batch = training_batch(cx, &t, 0);
    ct_function step = training_step(cx, ct_mesh_new(cx, axes), &t);
    assert_string_equal(ct_strategy(step, (ct_value[]){ct_at(batch, 0), ct_at(batch, 1)}, 2, NULL),
                        "");
    expect_error(CT_ERROR_ARGUMENT, part);
}

#define EXPECT_REFUSAL(part, setting)                                                              \
    do {                                                                                           \
        ct_parallel_options o = CT_PARALLEL_DEFAULTS;                                              \
        setting;                                                                                   \
        expect_refusal(o, "model=2 stage=2", part);                                                \
    } while (0)

static void place(ct_parallel_options *o, const ct_placement *p) {
    o->placements = p;
    o->placement_count = 1;
}

TEST(bad_options_are_refused_by_name) {
    EXPECT_REFUSAL("sharded is 3", o.sharded = 3);
    EXPECT_REFUSAL("micro_batches is -1", o.micro_batches = -1);
    EXPECT_REFUSAL("chunks is 0", o.chunks = 0);
    EXPECT_REFUSAL("needs the search", o.memory_limit = 1);
    EXPECT_REFUSAL("\"data\"", o.shares = true);
    EXPECT_REFUSAL("not \"length\"", o.dynamic = "batch=0 length");
    EXPECT_REFUSAL("rates", o.cluster = &(ct_cluster){.size = sizeof(ct_cluster)});
    EXPECT_REFUSAL("placements are NULL", o.placement_count = 1);
    EXPECT_REFUSAL("matches \"nothing\"", place(&o, &(ct_placement){"nothing", "model", 0}));
    EXPECT_REFUSAL("no axis 2 to split", place(&o, &(ct_placement){"up.weight", "model", 2}));
    EXPECT_REFUSAL("other than \"stage\"", place(&o, &(ct_placement){"up.weight", "stage", 0}));
    EXPECT_REFUSAL("\"width\"", place(&o, &(ct_placement){"up.weight", "width", 0}));
}

static ct_value sum_over_ranks(const ct_value *args, void *mesh) {
    return ct_all_reduce(args[0], mesh, NULL);
}

TEST(so_are_uses_that_would_give_wrong_results) {
    ct_mesh *one = ct_mesh_new(cx, "data=1"), *plan = ct_mesh_new(cx, "data=2");
    ct_tensor x = VECTOR(CT_F64, 1, 2);
    ct_function f = function_of(1, largest, NULL);
    EXPECT(ct_call1(ct_parallel(f, one, NULL), x), 2);
    ct_call1(grad_wrt(ct_parallel(f, one, NULL), CT_WRT_ARGUMENTS), x);
    expect_error(CT_ERROR_UNSUPPORTED, "apply ct_parallel last");
    ct_strategy(ct_parallel(function_of(1, sum_over_ranks, plan), plan, NULL), &x, 1, NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "cannot hold collective operators");
    ct_call1(ct_parallel(f, plan, NULL), x);
    expect_error(CT_ERROR_ARGUMENT, "plan");
    ct_strategy(f, &x, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "not a function from ct_parallel");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(data_parallelism_sends_the_gradients_and_little_else),
        CASE(buckets_travel_while_the_backward_pass_goes_on),
        CASE(sharding_divides_what_a_rank_holds),
        CASE(one_placement_gives_a_column_and_then_a_row_split),
        CASE(a_report_shows_one_ranks_program),
        CASE(a_mark_on_an_activation_splits_the_weights_around_it),
        CASE(a_maximum_across_ranks_keeps_nans_and_ignores_empty_shares),
        CASE(a_sharded_variable_cannot_be_read_elsewhere),
        CASE(variables_move_when_another_function_needs_them_elsewhere),
        CASE(a_fault_on_one_rank_ends_the_job_with_its_cause),
        CASE(an_error_that_every_rank_has_is_only_an_error),
        CASE(any_allocation_may_fail_on_one_rank),
        CASE(bad_options_are_refused_by_name),
        CASE(so_are_uses_that_would_give_wrong_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
