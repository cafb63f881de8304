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
    assert_true(seen.started[CTI_ALL_GATHER] && seen.started[CTI_REDUCE_SCATTER] &&
                seen.started[CTI_ALL_TO_ALL]);
}

TEST(so_do_a_pipelines_messages) {
    training t = training_of(&small_mlp, 8);
    t.options.micro_batches = 2;
    assert_true(train_on_gpus("stage", &t).started[CTI_SEND] > 0);
}

static ct_value squares_with_ghosts(const ct_value *in, void *mesh) {
    return total(ct_square(ct_halo_exchange(ct_scale(in[0], 2), mesh, NULL, 0, NULL)));
}

/* The cell in the middle counts on both ranks, and the ghost cell that it replaces on none. */
static void differentiate_halo(ct_mesh *mesh, void *user) {
    (void)user;
    static const float cells[][3] = {{1, 2, 3}, {4, 5, 6}},
                       expected[][3] = {{8, 32, 0}, {0, 80, 48}};
    ct_context *ct = ct_mesh_context(mesh);
    int64_t rank = ct_mesh_rank(mesh, NULL);
    ct_tensor g = ct_call1(ct_grad(ct_function_new(ct, 1, squares_with_ghosts, mesh, NULL), NULL),
                           ct_tensor_new(ct, CT_F32, CT_DIMS(3), cells[rank]));
    ct_tensor error = ct_sub(g, ct_tensor_new(ct, CT_F32, CT_DIMS(3), expected[rank]));
    RANK_CHECK(ct, ct_item(total(ct_abs(error))) == 0);
}

TEST(so_do_ghost_cells_and_their_cotangents) {
    setenv("COTAN_DEVICE", tested_device(), 1);
    expect_job_ok(run_ranks(2, NULL, differentiate_halo, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(uneven_shares_and_sharded_parameters_pass_through_the_host,
                                        open_context, end_case),
        cmocka_unit_test_setup_teardown(so_do_a_pipelines_messages, open_context, end_case),
        cmocka_unit_test_setup_teardown(so_do_ghost_cells_and_their_cotangents, open_context,
                                        end_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
