/* A whole training step: that it learns, allocates nothing, repeats its bits, and survives faults.
 */
#include "support/support.h"

#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 8, CLASSES = 4 };

typedef struct model {
    ct_function conv, out, step;
    ct_tensor batch[2];
} model;

static ct_value loss(const ct_value *batch, void *user) {
    const model *m = user;
    ct_tensor x = ct_max_pool(ct_relu(ct_call1(m->conv, batch[0])), CT_DIMS(2, 2), NULL);
    return ct_cross_entropy(ct_call1(m->out, ct_reshape(x, CT_DIMS(ct_dim(x, 0), -1))), batch[1],
                            NULL);
}

/* Random images with random labels, to be learnt by heart. */
static void set_up(model *m, ct_context *in, int64_t images, int64_t channels) {
    uint64_t seed = 1;
    ct_scope scope = ct_scope_open(in);
    m->conv = ct_keep(ct_conv_layer("conv", ct_key(in, 1), 1, channels, CT_DIMS(3, 3), NULL));
    m->out = ct_keep(ct_linear_layer("out", ct_key(in, 2), 9 * channels, CLASSES, NULL));
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = 0.02;
    m->step =
        ct_keep(ct_trainer(ct_function_new(in, 2, loss, m, NULL), ct_adamw(in, &adamw), NULL));
    m->batch[0] = ct_keep(random_tensor(in, &seed, CT_F32, CT_DIMS(images, SIDE, SIDE, 1), -1, 1));
    m->batch[1] = ct_keep(random_tensor(in, &seed, CT_U8, CT_DIMS(images), 0, CLASSES));
    ct_scope_close(scope);
}

static double train(const model *m, int steps) {
    double last = NAN;
    for (int i = 0; i < steps; i++) {
        ct_scope scope = ct_scope_open(m->step.context);
        last = ct_item(ct_call(m->step, m->batch, 2));
        ct_scope_close(scope);
    }
    return last;
}

TEST(a_network_learns) {
    model m;
    set_up(&m, cx, 32, 8);
    assert_true(fabs(train(&m, 1) - log(CLASSES)) < 0.2);
    assert_true(train(&m, 100) < 0.02);
}

TEST(a_step_allocates_nothing_from_its_second_run_on) {
    model m;
    set_up(&m, cx, 64, 16);
    train(&m, 1);
    long calls = memory.calls;
    assert_true(train(&m, 20) > 0);
    assert_int_equal(memory.calls, calls);
}

static double loss_after(const char *cpu, int threads, int64_t images, int steps) {
    ct_context *in = counted_context(&memory, cpu, threads);
    model m;
    set_up(&m, in, images, 16);
    double last = train(&m, steps);
    ct_context_free(in);
    return last;
}

TEST(training_follows_the_reference_and_repeats_its_bits) {
    double expected = loss_after("reference", 1, 16, 5);
    assert_true(fabs(loss_after(NULL, 2, 16, 5) - expected) < 1e-5);
    assert_true(fabs(loss_after("generic", 1, 16, 5) - expected) < 1e-5);
    assert_true(loss_after(NULL, 3, 256, 5) == loss_after(NULL, 3, 256, 5));
}

TEST(a_forked_child_gets_the_same_bits) {
    double expected = loss_after(NULL, 2, 256, 2);
    pid_t child = fork();
    if (!child) {
        alarm(300); /* The fault to catch is a hang. */
        _exit(loss_after(NULL, 2, 256, 2) == expected ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_step_on_a_bad_batch_leaves_no_mark) {
    model m, undisturbed;
    set_up(&m, cx, 2, 2);
    set_up(&undisturbed, cx, 2, 2);
    train(&m, 2);
    call2(m.step, m.batch[0], VECTOR(CT_U8, 1, CLASSES));
    expect_error(CT_ERROR_INDEX, "label 4 at position 1 is out of range for 4 classes");
    call2(m.step, m.batch[0], VECTOR(CT_U8, 1, 2, 3));
    expect_error(CT_ERROR_ARGUMENT, "the logits f32[2,4] and the labels u8[3]");
    ct_fail(cx, CT_ERROR_FILE, "an error from elsewhere");
    train(&m, 1);
    expect_error(CT_ERROR_FILE, "elsewhere");
    assert_true(train(&m, 3) == train(&undisturbed, 5));
}

TEST(any_allocation_may_fail) {
    counter c = {0};
    ct_context *in = counted_context(&c, NULL, 1);
    model m;
    set_up(&m, in, 2, 2);
    double expected = train(&m, 2);
    ct_context_free(in);

    for (long total_calls = c.calls, n = 1; n <= total_calls; n++) {
        c = (counter){.fail_at = n};
        in = counted_context(&c, NULL, 1);
        set_up(&m, in, 2, 2);
        if (!ct_failed(in)) {
            /* A step that ran out of memory must have done nothing, so that it can be tried again.
             */
            assert_true(isnan(train(&m, 1)));
            assert_int_equal(ct_error_code(in), CT_ERROR_MEMORY);
            ct_clear_error(in);
            assert_true(train(&m, 2) == expected);
        } else {
            assert_int_equal(ct_error_code(in), CT_ERROR_MEMORY);
        }
        ct_context_free(in);
        assert_int_equal(c.live, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_network_learns),
        CASE(a_step_allocates_nothing_from_its_second_run_on),
        CASE(training_follows_the_reference_and_repeats_its_bits),
        CASE(a_forked_child_gets_the_same_bits),
        CASE(a_step_on_a_bad_batch_leaves_no_mark),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
