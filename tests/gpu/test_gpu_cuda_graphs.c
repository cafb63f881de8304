/* Runs that are replayed as one CUDA graph, against the CPU. */
#include "backends/gpu/gpu.h"
#include "core/context.h"
#include "gpu/support/gpu.h"

#include <pthread.h>
#include <string.h>

static runtime usual;
static struct tally { int launches, captures, replays; } seen;

static bool launch_and_count(runtime *r, const gpu_launch *l) {
    seen.launches++;
    return usual.launch(r, l);
}

static bool capture_and_count(runtime *r) {
    seen.captures++;
    return usual.begin_graph(r);
}

static bool replay_and_count(runtime *r, void *graph) {
    seen.replays++;
    return usual.launch_graph(r, graph);
}

/* With one processor, even small work is offered to the libraries. */
static int open_and_watch(void **state) {
    if (open_gpu(state)) return 1;
    runtime *r = ((gpu *)gx->device)->runtime;
    usual = *r;
    r->processors = 1;
    r->launch = launch_and_count;
    r->begin_graph = capture_and_count;
    r->launch_graph = replay_and_count;
    return 0;
}

/* Besides the graph, one launch takes the arguments to its stage, and one the results from it. */
static void expect_one_graph(void) {
    assert_int_equal(seen.captures, 0);
    assert_int_equal(seen.replays, 1);
    assert_in_range(seen.launches, 1, 2);
}

/* ---- Training ---- */

enum { BATCH = 16, SIDE = 8, CHANNELS = 4, FILTERS = 8, HIDDEN = 32, CLASSES = 5, PARAMETERS = 4 };

typedef struct model {
    ct_context *context;
    ct_variable parameters[PARAMETERS];
    ct_function step;
} model;

static ct_value loss_of(const ct_value *in, void *user) {
    const ct_variable *p = ((model *)user)->parameters;
    ct_tensor h = ct_reshape(ct_tanh(ct_conv(in[0], ct_read(p[0]), NULL)), CT_DIMS(BATCH, -1));
    h = ct_tanh(ct_add(ct_matmul(h, ct_read(p[1])), ct_read(p[2])));
    return ct_cross_entropy(ct_matmul(h, ct_read(p[3])), in[1], NULL);
}

static void make_model(model *m, ct_context *in) {
    static const char *const names[] = {"filters", "hidden", "bias", "out"};
    const ct_dims shapes[] = {CT_DIMS(3, 3, CHANNELS, FILTERS),
                              CT_DIMS((int64_t)(SIDE - 2) * (SIDE - 2) * FILTERS, HIDDEN),
                              CT_DIMS(HIDDEN), CT_DIMS(HIDDEN, CLASSES)};
    uint64_t seed = 1;
    m->context = in;
    for (int i = 0; i < PARAMETERS; i++)
        m->parameters[i] =
            ct_parameter_new(names[i], random_tensor(in, &seed, CT_F32, shapes[i], -0.2, 0.2));
    ct_sgd_options options = CT_SGD_DEFAULTS;
    options.learning_rate = 0.1;
    options.momentum = 0.9;
    m->step = ct_trainer(ct_function_new(in, 2, loss_of, m, NULL), ct_sgd(in, &options), NULL);
}

/* On new tensors, which outlive the step, so that each batch has another address. */
static ct_tensor train(const model *m, uint64_t seed, int64_t last_label) {
    ct_tensor x =
        random_tensor(m->context, &seed, CT_F32, CT_DIMS(BATCH, SIDE, SIDE, CHANNELS), -1, 1);
    int64_t labels[BATCH];
    for (int i = 0; i < BATCH; i++) labels[i] = random_below(&seed, CLASSES);
    labels[BATCH - 1] = last_label;
    ct_tensor y = ct_tensor_new(m->context, CT_I64, CT_DIMS(BATCH), labels);
    seen = (struct tally){0};
    return call2(m->step, x, y);
}

typedef struct twins {
    model here, there;
    uint64_t steps;
} twins;

static void train_both(twins *t) {
    ct_tensor expected = train(&t->here, ++t->steps, 0);
    ct_tensor actual = train(&t->there, t->steps, 0);
    expect_ok(gx);
    expect_close(actual, expected, 1e-4, "the loss");
}

/* By then the optimizer's state exists, and a run has been seen twice at the same addresses. */
static void warm_up(twins *t) {
    make_model(&t->here, cx);
    make_model(&t->there, gx);
    for (int i = 0; i < 3; i++) train_both(t);
    assert_string_equal(take_hosted_operators(), "");
}

static void expect_same_parameters(const twins *t) {
    for (int i = 0; i < PARAMETERS; i++) {
        ct_scope scope = ct_scope_open(gx);
        expect_close(ct_read(t->there.parameters[i]), ct_read(t->here.parameters[i]), 1e-4,
                     "a parameter");
        ct_scope_close(scope);
    }
}

TEST(a_training_step_is_one_graph) {
    twins t = {0};
    warm_up(&t);
    for (int i = 0; i < 3; i++) {
        train_both(&t);
        expect_one_graph();
    }
    expect_same_parameters(&t);
}

TEST(a_label_out_of_range_in_a_graph_is_named_and_changes_nothing) {
    twins t = {0};
    warm_up(&t);
    train(&t.there, 99, 77);
    assert_int_equal(seen.replays, 1);
    assert_int_equal(ct_error_code(gx), CT_ERROR_INDEX);
    assert_non_null(strstr(ct_error_message(gx), "77"));
    ct_clear_error(gx);
    expect_same_parameters(&t);
    train_both(&t);
    expect_one_graph();
    expect_same_parameters(&t); /* So the momenta are right too. */
}

TEST(a_step_leaves_alone_the_old_value_that_someone_holds) {
    twins t = {0};
    warm_up(&t);
    ct_tensor held = ct_read(t.there.parameters[1]), expected = ct_read(t.here.parameters[1]);
    for (int i = 0; i < 3; i++) train_both(&t);
    expect_one_graph();
    expect_close(held, expected, 1e-4, "the old value");
    expect_same_parameters(&t);
}

TEST(a_recording_is_made_again_once_memory_has_gone_back_to_the_driver) {
    twins t = {0};
    warm_up(&t);
    device *d = gx->device;
    d->deallocate(d, d->allocate(d, 3 << 20), 3 << 20);
    d->queue->trim(d);
    train_both(&t);
    assert_int_equal(seen.replays, 0);
    train_both(&t);
    assert_int_equal(seen.captures, 1);
    train_both(&t);
    expect_one_graph();
    expect_same_parameters(&t);
}

/* ---- Scans ---- */

static ct_value cell(const ct_value *in, void *user) {
    ct_tensor h = ct_tanh(ct_add(ct_matmul(in[0], *(ct_tensor *)user), in[1]));
    return ct_pair(h, h);
}

static ct_value unrolled(const ct_value *in, void *user) {
    (void)user;
    ct_tensor weights = in[0];
    ct_function step = ct_function_new(weights.context, 2, cell, &weights, NULL);
    return total(ct_square(ct_at(ct_scan(step, in[1], in[2], NULL), 1)));
}

TEST(a_scan_and_its_gradient_are_one_graph) {
    ct_grad_options options = CT_GRAD_DEFAULTS;
    options.wrt = CT_WRT_ARGUMENTS;
    ct_function here = ct_value_and_grad(function_of(3, unrolled, NULL), &options);
    ct_function there = ct_value_and_grad(ct_function_new(gx, 3, unrolled, NULL, NULL), &options);
    uint64_t seed = 2;
    for (int run = 0; run < 4; run++) {
        ct_tensor args[] = {random_tensor(cx, &seed, CT_F32, CT_DIMS(7, 7), -0.5, 0.5),
                            random_tensor(cx, &seed, CT_F32, CT_DIMS(3, 7), -1, 1),
                            random_tensor(cx, &seed, CT_F32, CT_DIMS(6, 3, 7), -1, 1)};
        ct_tensor copies[3];
        for (int i = 0; i < 3; i++) copies[i] = copy_into(gx, args[i]);
        seen = (struct tally){0};
        ct_value actual = ct_call(there, copies, 3);
        if (run > 1) expect_one_graph();
        expect_close(actual, ct_call(here, args, 3), 1e-5, "a scan");
    }
}

/* ---- The device's side ---- */

typedef struct buffers {
    device *device;
    float *from, *to;
} buffers;

static void copy_within(void *arg) {
    const buffers *b = arg;
    b->device->copy(b->device, b->to, b->from, sizeof(float));
}

static void copy_around_a_wait(void *arg) {
    copy_within(arg);
    ((buffers *)arg)->device->queue->wait(((buffers *)arg)->device);
    copy_within(arg);
}

static void copy_from_the_host(void *arg) {
    const buffers *b = arg;
    b->device->copy(b->device, b->to, &(float){3}, sizeof(float));
}

static float number_at(device *d, const float *buffer) {
    float x = 0;
    d->copy(d, &x, buffer, sizeof x);
    return x;
}

static void *copy_as_rows(void *arg) {
    const buffers *b = arg;
    b->device->copy_rows(b->device, &(row_copy){b->to, &(float){4}, sizeof(float), false}, 1);
    return NULL;
}

TEST(recording_runs_nothing_and_gives_up_quietly_on_what_needs_the_host) {
    device *d = gx->device;
    float *both = d->allocate(d, 2 * sizeof(float));
    buffers b = {d, both, both + 1};
    d->copy(d, both, (float[]){1, 2}, 2 * sizeof(float));
    assert_null(d->queue->record(d, copy_around_a_wait, &b));
    assert_null(d->queue->record(d, copy_from_the_host, &b));
    object *recording = d->queue->record(d, copy_within, &b);
    assert_non_null(recording);
    assert_true(number_at(d, b.to) == 2);

    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, copy_as_rows, &b), 0);
    pthread_join(other, NULL);
    assert_true(number_at(d, b.to) == 4);

    assert_true(d->queue->replay(d, recording));
    assert_true(number_at(d, b.to) == 1);
    release(recording);
    d->deallocate(d, both, 2 * sizeof(float));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(a_training_step_is_one_graph),
        GPU_CASE(a_label_out_of_range_in_a_graph_is_named_and_changes_nothing),
        GPU_CASE(a_step_leaves_alone_the_old_value_that_someone_holds),
        GPU_CASE(a_recording_is_made_again_once_memory_has_gone_back_to_the_driver),
        GPU_CASE(a_scan_and_its_gradient_are_one_graph),
        GPU_CASE(recording_runs_nothing_and_gives_up_quietly_on_what_needs_the_host),
    };
    if (!strncmp(tested_device(), "cuda", 4))
        return cmocka_run_group_tests(tests, open_and_watch, close_gpu);
    print_message("skipped: these need COTAN_TEST_DEVICE=cuda, on a GPU or the stand-in\n");
    return 0;
}
