/* Ten training steps of each of the benchmark's workloads, at a small size, against the CPU. */
#include "bench/workloads.h"
#include "gpu/support/gpu.h"

enum { STEPS = 10 };

static const double tolerance = 1e-4;

/* In larger steps, rounding soon tips one of the few ReLUs of the small ResNet, and then any two
 * kernels for the CPU part too. */
static double rate_for(const workload *w) { return w->build == resnet ? 1e-5 : 3e-4; }

static ct_function trainer_for(const model *m, double rate) {
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = rate;
    return ct_trainer(m->loss, ct_adamw(m->loss.context, &adamw), NULL);
}

static void train(ct_function trainer, const model *m, double losses[STEPS]) {
    for (int i = 0; i < STEPS; i++) losses[i] = ct_item(ct_call(trainer, m->batch, BATCH_TENSORS));
    expect_ok(trainer.context);
}

/* Each context draws the weights and the batch for itself, so this checks the random streams too.
 */
static void check_workload(void **state) {
    const workload *w = *state;
    model there = w->build_small(ct_key(gx, 0)), here = w->build_small(ct_key(cx, 0));
    ct_function trainer = trainer_for(&there, rate_for(w));
    double actual[STEPS], expected[STEPS];
    train(trainer, &there, actual);
    train(trainer_for(&here, rate_for(w)), &here, expected);
    for (int i = 0; i < STEPS; i++)
        if (!(fabs(actual[i] - expected[i]) < tolerance * expected[i]))
            fail_test("the loss of step %d is %.7g, not %.7g", i + 1, actual[i], expected[i]);
    if (!(expected[STEPS - 1] < expected[0] * (1 - 100 * tolerance)))
        fail_test("the loss goes only from %g to %g", expected[0], expected[STEPS - 1]);

    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.ir = false;
    ct_report report = ct_explain(trainer, there.batch, BATCH_TENSORS, &options);
    assert_string_equal(take_hosted_operators(), "");
    assert_int_equal(ct_report_figure(report, "cpu_kernels"), 0);
    assert_int_equal(ct_report_figure(report, "queued_whole"), 1);
}

int main(void) {
    struct CMUnitTest tests[7];
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        tests[i] = (struct CMUnitTest){workloads[i].name, check_workload, begin_gpu_case,
                                       end_gpu_case, (void *)&workloads[i]};
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
