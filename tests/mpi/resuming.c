/* resuming AXES FOLDER FAULT: trains the small decoder, and goes on from the checkpoint in FOLDER
 * if there is one. Rank 0 prints each step's loss. At step 7, rank 1 meets the FAULT. With "-" for
 * AXES, it is a plain program that knows no MPI. */
#include "job.h"
#include "support/parallel_models.h"

#include <cotan/io.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SAVE_EVERY = 3, FAULTY_STEP = 7 };

static training plan = {&small_gpt, CT_F64, 12, .options = CT_PARALLEL_DEFAULTS};
static ct_context *ct;
static ct_mesh *mesh;
static ct_function step;
static ct_tensor batch[2];

static void none(void) {}
static void bad_label(void) { batch[1] = ct_full(ct, CT_I64, ct_shape(batch[1]), 1000); }
static void error_between_steps(void) { ct_load_npy(ct, "no-such-batch.npy"); }
static void killed(void) { raise(SIGKILL); }

static void another_program(void) {
    plan.sgd = true;
    step = training_step(ct, mesh, &plan);
}

static const scenario faults[] = {SCENARIO(none), SCENARIO(bad_label), SCENARIO(killed),
                                  SCENARIO(error_between_steps), SCENARIO(another_program)};

static void fetch_batch(int number) {
    ct_value pair = training_batch(ct, &plan, number);
    for (size_t i = 0; i < 2; i++) batch[i] = ct_at(pair, i);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    const char *axes = argv[1], *folder = argv[2], *fault = argv[3];
    ct = new_context();
    mesh = strcmp(axes, "-") == 0 ? NULL : ct_mpi_world(ct, axes);
    int64_t rank = ct_mesh_rank(mesh, NULL);
    plan.options.sharded = CT_SHARD_PARAMETERS;
    step = training_step(ct, mesh, &plan);
    ct_variable done = ct_variable_new("done", ct_scalar(ct, CT_I32, 0));
    ct_value state = ct_pair(step, done);
    fetch_batch(0);
    ct_compile(step, batch, 2);
    if (access(folder, F_OK) == 0) ct_load_shards(folder, state, mesh, NULL);
    require_ok(ct);

    for (int i = (int)ct_item(done); i < TRAINING_STEPS && !ct_failed(ct); i++) {
        fetch_batch(i);
        if (i == FAULTY_STEP && rank == 1) run_scenario(faults, COUNT_OF(faults), fault);
        double loss = ct_item(ct_call(step, batch, 2));
        if (rank == 0) printf("step %d: %.17g\n", i, loss);
        fflush(stdout);
        ct_assign(done, ct_scalar(ct, CT_I32, i + 1));
        if ((i + 1) % SAVE_EVERY == 0) ct_save_shards(folder, state, mesh);
    }
    /* It prints no error, so any that shows is the library's doing. */
    bool failed = ct_failed(ct);
    ct_context_free(ct);
    return failed;
}
