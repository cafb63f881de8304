/* Stages, and what their schedules hold and wait. */
#include "support/parallel_runs.h"
#include "support/support.h"

#include <stdio.h>

enum { LAYERS = 8, WIDTH = 16 };

typedef struct chain {
    ct_variable weights[LAYERS];
    int marks_every; /* Layers, or 0 for no marks. */
    bool skips;      /* The first layer's result and weights are used again at the end. */
} chain;

static ct_value chain_loss(const ct_value *args, void *user) {
    const chain *c = user;
    ct_tensor x = args[0], first = CT_NONE;
    for (int i = 0; i < LAYERS; i++) {
        if (i && c->marks_every && i % c->marks_every == 0) x = ct_next_stage(x);
        x = ct_tanh(ct_matmul(x, c->weights[i]));
        if (!i) first = x;
    }
    if (c->skips) x = ct_matmul(ct_add(x, first), c->weights[0]);
    return ct_mean(ct_square(x), CT_ALL_AXES, false);
}

static ct_function chain_step(chain *c) {
    for (int i = 0; i < LAYERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        ct_tensor w = ct_random_normal(ct_key(cx, (uint64_t)i), CT_F64, CT_DIMS(WIDTH, WIDTH));
        c->weights[i] = ct_parameter_new(name, ct_scale(w, 0.3));
    }
    ct_sgd_options sgd = CT_SGD_DEFAULTS;
    sgd.learning_rate = 0.5;
    return ct_trainer(function_of(1, chain_loss, c), ct_sgd(cx, &sgd), NULL);
}

static ct_tensor inputs(int64_t rows) {
    return ct_random_normal(ct_key(cx, 99), CT_F64, CT_DIMS(rows, WIDTH));
}

typedef struct run {
    chain chain;
    ct_parallel_options options;
    int64_t rows;
    struct {
        double error;
        unsigned layers; /* A bit for each whose weights it holds. */
        size_t workspace;
        int64_t sends;
    } ranks[MOST_RANKS];
} run;

static void run_stage(ct_mesh *mesh, void *user) {
    run *r = user;
    int64_t rank = ct_mesh_rank(mesh, NULL);
    cx = ct_mesh_context(mesh);
    chain split = r->chain, whole = r->chain;
    ct_function step = ct_parallel(chain_step(&split), mesh, &r->options);
    ct_tensor x = inputs(r->rows);
    ct_clear_caches(cx); /* So that the workspace is no spare block. */
    ct_compile(step, &x, 1);
    memory_of(mesh)->largest = 0;
    ct_call1(step, x);
    r->ranks[rank].workspace = memory_of(mesh)->largest;
    r->ranks[rank].sends = traffic_of(mesh)->started[CTI_SEND];
    for (int i = 0; i < LAYERS; i++)
        if (ct_read_part(split.weights[i], NULL).context) r->ranks[rank].layers |= 1U << i;

    ct_function reference = chain_step(&whole);
    ct_call1(reference, x);
    r->ranks[rank].error = fabs(ct_item(ct_call1(step, x)) - ct_item(ct_call1(reference, x)));
}

static run pipeline(int stages, chain c, int64_t rows, int64_t schedule, int64_t chunks) {
    run r = {c, CT_PARALLEL_DEFAULTS, .rows = rows};
    r.options.micro_batches = 8;
    r.options.schedule = schedule;
    r.options.chunks = chunks;
    job_end end = run_ranks(stages, "stage", run_stage, &r);
    if (*end.message) fail_test("%s", end.message);
    for (int i = 0; i < stages; i++) assert_true(r.ranks[i].error < 1e-13);
    return r;
}

TEST(equal_layers_are_shared_out_equally) {
    run r = pipeline(4, (chain){0}, 64, CT_PIPELINE_1F1B, 1);
    for (int i = 0; i < 4; i++) assert_int_equal(r.ranks[i].layers, 3U << 2 * i);
    /* One activation and one gradient for each micro-batch. The last stage also sends the loss. */
    assert_int_equal(r.ranks[0].sends, 8);
    assert_int_equal(r.ranks[1].sends, 16);
    assert_int_equal(r.ranks[3].sends, 8 + 3);

    r = pipeline(2, (chain){0}, 64, CT_PIPELINE_1F1B, 2);
    assert_int_equal(r.ranks[0].layers, 0x33);
    assert_int_equal(r.ranks[1].layers, 0xcc);
}

TEST(marks_set_the_stages) {
    run r = pipeline(2, (chain){.marks_every = 6}, 64, CT_PIPELINE_1F1B, 1);
    assert_int_equal(r.ranks[0].layers, 0x3f);
    assert_int_equal(r.ranks[1].layers, 0xc0);

    chain c = {.marks_every = 3};
    ct_tensor x = inputs(8);
    ct_strategy(ct_parallel(chain_step(&c), ct_mesh_new(cx, "stage=2"), NULL), &x, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "ct_next_stage");
}

/* They go straight to the stage that needs them, past the one in between. */
TEST(skip_connections_and_tied_weights_cross_stages) {
    run r = pipeline(3, (chain){.marks_every = 3, .skips = true}, 64, CT_PIPELINE_1F1B, 1);
    assert_int_equal(r.ranks[0].layers, 0x07);
    assert_int_equal(r.ranks[0].sends, 8 + 8 + 1);
    assert_int_equal(r.ranks[1].sends, 16);
}

/* Stage s of S holds S - s micro-batches, where GPipe holds all eight. For each it keeps its two
 * layers' inputs. A few more values come and go. */
TEST(one_forward_one_backward_holds_fewer_activations) {
    enum { ROWS = 8192, ACTIVATION = ROWS / 8 * WIDTH * 8 };
    run gpipe = pipeline(4, (chain){0}, ROWS, CT_PIPELINE_GPIPE, 1);
    run turns = pipeline(4, (chain){0}, ROWS, CT_PIPELINE_1F1B, 1);
    for (size_t s = 1; s < 3; s++) {
        assert_in_range(gpipe.ranks[s].workspace, 8 * 2 * ACTIVATION, (8 * 2 + 4) * ACTIVATION);
        assert_in_range(turns.ranks[s].workspace, (4 - s) * 2 * ACTIVATION,
                        ((4 - s) * 2 + 4) * ACTIVATION);
    }
    for (int s = 0; s < 4; s++) assert_true(turns.ranks[s].workspace < gpipe.ranks[s].workspace);
}

/* The first layer needs no gradient of its input, and the last stage has the loss. So the stages
 * are not quite equal, as they are in test_timetable.c. */
TEST(the_predicted_bubble_is_near_that_of_theory) {
    ct_cluster free_messages = {sizeof free_messages, 1e9, 1e15, {0}, {1e15}};
    chain c = {0};
    ct_function step = chain_step(&c);
    ct_tensor x = inputs(64);
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.cluster = &free_messages;
    for (o.chunks = 1; o.chunks <= 2; o.chunks++)
        for (o.micro_batches = 4; o.micro_batches <= 16; o.micro_batches *= 2) {
            ct_prediction p = CT_PREDICTION_DEFAULTS;
            ct_strategy(ct_parallel(step, ct_mesh_new(cx, "stage=4"), &o), &x, 1, &p);
            double theory = 3.0 / (double)(o.chunks * o.micro_batches + 3);
            if (!(fabs(p.bubble - theory) < 1.0 / (3 * LAYERS)))
                fail_test("with %d chunks and %d parts the bubble is %g, not %g", (int)o.chunks,
                          (int)o.micro_batches, p.bubble, theory);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(equal_layers_are_shared_out_equally),
        CASE(marks_set_the_stages),
        CASE(skip_connections_and_tied_weights_cross_stages),
        CASE(one_forward_one_backward_holds_fewer_activations),
        CASE(the_predicted_bubble_is_near_that_of_theory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
