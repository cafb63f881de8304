/* Parallel training with each rank on the GPU, against one process on the CPU. */
#include "gpu/support/gpu.h"
#include "support/parallel_runs.h"

#include <stdlib.h>

/* The test's own context is there already, so only the ranks take the device. */
static traffic train_on_gpus(const char *axes, const training *t) {
    setenv("COTAN_DEVICE", tested_device(), 1);
    return expect_same_training(2, axes, t);
}

static int end_case(void **state) {
    unsetenv("COTAN_DEVICE");
    return close_context(state);
}

TEST(uneven_shares_and_sharded_parameters_pass_through_the_host) {
    training t = training_of(&small_mlp, 7);
    t.options.shares = true;
    t.options.sharded = CT_SHARD_PARAMETERS;
    traffic seen = train_on_gpus("data", &t);
    assert_true(seen.started[CT_ALL_GATHER] && seen.started[CT_REDUCE_SCATTER] &&
                seen.started[CT_ALL_TO_ALL]);
}

TEST(so_do_a_pipelines_messages) {
    training t = training_of(&small_mlp, 8);
    t.options.micro_batches = 2;
    assert_true(train_on_gpus("stage", &t).started[CT_SEND] > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(uneven_shares_and_sharded_parameters_pass_through_the_host,
                                        open_context, end_case),
        cmocka_unit_test_setup_teardown(so_do_a_pipelines_messages, open_context, end_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
