/* faults SCENARIO: ways for a job to begin and to end. test_endings.py says what must come of each.
 */
#include "core/mesh.h"
#include "job.h"

static ct_context *ct;
static ct_mesh *mesh;

/* A timeout other than 0 is for rank 1 alone. */
static void join(const char *axes, double timeout) {
    ct_mpi_options options = CT_MPI_DEFAULTS;
    MPI_Init(NULL, NULL);
    if (timeout && world_rank() == 1) options.timeout = timeout;
    MPI_Barrier(MPI_COMM_WORLD);
    mesh = ct_mpi_mesh(ct, MPI_COMM_WORLD, axes, &options);
}

static void part(void) {
    ct_context_free(ct);
    MPI_Finalize();
}

static void start(cti_transfer t) { mesh->transport.start(mesh->transport.user, &t); }

static float zeros[1 << 18];

static cti_transfer sum_of(int64_t count, int64_t axis, int64_t tag) {
    return (cti_transfer){CTI_ALL_REDUCE, CT_F32, axis, zeros, .count = count, .tag = tag};
}

static cti_transfer letter(cti_transfer_kind kind, int64_t peer, int64_t count, int64_t tag) {
    return (cti_transfer){kind,           CT_F32,       WHOLE_MESH, zeros,
                          .count = count, .peer = peer, .tag = tag};
}

static void fail_here(void) { ct_fail(ct, CT_ERROR_FILE, "no data for rank %d", world_rank()); }

/* ---- These end quietly ---- */

static void world_owns_mpi(void) {
    int finalised = 0;
    REQUIRE(ct_mpi_local_ranks() == 3);
    ct_context *second = new_context();
    REQUIRE(ct_mesh_size(ct_mpi_world(ct, NULL), NULL) == 3);
    mesh = ct_mpi_world(second, "model");
    ct_context_free(ct);
    REQUIRE(cti_mesh_agree(mesh, "the mesh that is left"));
    ct_context_free(second);
    MPI_Finalized(&finalised);
    REQUIRE(finalised);

    ct = new_context();
    REQUIRE(!ct_mpi_world(ct, NULL) && ct_mpi_local_ranks() == 0);
    require_error(ct, "mpi_world: MPI has been finalised");
    ct_context_free(ct);
}

static void bad_arguments(void) {
    REQUIRE(!ct_mpi_mesh(ct, MPI_COMM_WORLD, NULL, NULL));
    require_error(ct, "mpi_mesh: MPI is not initialised");
    MPI_Init(NULL, NULL);
    REQUIRE(!ct_mpi_mesh(ct, MPI_COMM_WORLD, NULL, &(ct_mpi_options){sizeof(ct_mpi_options), -1}));
    require_error(ct, "the timeout must be above 0 seconds, not -1");
    REQUIRE(!ct_mpi_mesh(ct, MPI_COMM_NULL, NULL, NULL));
    require_error(ct, "MPI_COMM_NULL");
    REQUIRE(!ct_mpi_world(ct, "data=7") && ct_failed(ct));
    ct_clear_error(ct);
    REQUIRE(!ct_mpi_world(NULL, NULL));
    REQUIRE(cti_mesh_agree(ct_mpi_world(ct, NULL), "at last"));
    part();
}

/* More communicators than MPICH has, unless closed meshes give theirs back. */
static void many_meshes(void) {
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 2100; i++) {
        REQUIRE(ct_mpi_mesh(ct, MPI_COMM_SELF, NULL, NULL));
        ct_context_free(ct);
        ct = new_context();
    }
    part();
}

/* With a letter that nobody reads, and one context that outlives MPI. */
static void all_fail(void) {
    join(NULL, 0);
    start(letter(CTI_SEND, (world_rank() + 1) % 3, COUNT_OF(zeros), 1));
    fail_here();
    if (world_rank() == 1) {
        MPI_Finalize();
        ct_context_free(ct);
    } else {
        part();
    }
}

/* The last two ranks have gone before the first two start. Rank 0 still gets a letter from one. */
static void unneeded_ranks_leave(void) {
    join("stage=2 data=2", 0);
    int rank = world_rank();
    if (rank == 2) start(letter(CTI_SEND, 0, COUNT_OF(zeros), 1));
    if (rank >= 2) ct_context_free(ct);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank < 2) {
        for (int i = 0; i < 20; i++) start(sum_of(i % 2 ? 1 : COUNT_OF(zeros), 1, 0));
        if (rank == 0) start(letter(CTI_RECEIVE, 2, COUNT_OF(zeros), 1));
        ct_context_free(ct);
    }
    MPI_Finalize();
}

/* ---- These end the job ---- */

static void error_before_a_sum(void) {
    join(NULL, 0);
    start(sum_of(1, 0, 0));
    if (world_rank() == 1)
        fail_here();
    else
        start(sum_of(1, 0, 0));
    part();
}

static void error_before_the_mesh(void) {
    MPI_Init(NULL, NULL);
    if (world_rank() == 1) fail_here();
    ct_mpi_world(ct, NULL);
    part();
}

static void error_and_no_free(void) {
    join(NULL, 0);
    if (world_rank() == 1) {
        fail_here();
    } else {
        start(sum_of(COUNT_OF(zeros), 0, 7));
        mesh->transport.finish(mesh->transport.user, 7);
    }
    MPI_Finalize();
}

static void error_while_the_caller_waits(void) {
    join(NULL, 2);
    if (world_rank() == 1)
        fail_here();
    else
        MPI_Barrier(MPI_COMM_WORLD);
    part();
}

static void sender_leaves(void) {
    join(NULL, 0);
    if (world_rank() == 1) start(letter(CTI_SEND, 0, 1, 5));
    if (world_rank() == 0) start(letter(CTI_RECEIVE, 1, 1, 6));
    part();
}

static void leaves_in_a_sum(void) {
    join(NULL, 0);
    if (world_rank() == 1) start(sum_of(1, 0, 7));
    if (world_rank() != 1) MPI_Barrier(MPI_COMM_WORLD);
    part();
}

static void different_meshes(void) {
    MPI_Init(NULL, NULL);
    ct_mpi_world(ct, world_rank() ? "data=3 model=1" : "data=1 model=3");
    part();
}

static void different_letters(void) {
    join(NULL, 0);
    if (world_rank() == 1) start(letter(CTI_SEND, 0, 3, 5));
    if (world_rank() == 0) start(letter(CTI_RECEIVE, 1, 2, 5));
    part();
}

static void different_sums(void) {
    join(NULL, 0);
    /* MPICH reports a request's failure here, and would end the job in its own words. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    start(sum_of(world_rank() ? COUNT_OF(zeros) : COUNT_OF(zeros) / 2, 0, 0));
    part();
}

static void too_many_elements(void) {
    join(NULL, 0);
    start(sum_of(INT64_C(1) << 31, 0, 0));
    part();
}

static void deadlock(void) {
    join(NULL, 2);
    start(letter(CTI_RECEIVE, (world_rank() + 1) % 3, 1, 0));
    part();
}

static void used_too_late(void) {
    join(NULL, 0);
    MPI_Finalize();
    start(sum_of(1, 0, 0));
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {
        SCENARIO(world_owns_mpi),
        SCENARIO(bad_arguments),
        SCENARIO(many_meshes),
        SCENARIO(all_fail),
        SCENARIO(unneeded_ranks_leave),
        SCENARIO(error_before_a_sum),
        SCENARIO(error_before_the_mesh),
        SCENARIO(error_and_no_free),
        SCENARIO(error_while_the_caller_waits),
        SCENARIO(sender_leaves),
        SCENARIO(leaves_in_a_sum),
        SCENARIO(different_meshes),
        SCENARIO(different_letters),
        SCENARIO(different_sums),
        SCENARIO(too_many_elements),
        SCENARIO(deadlock),
        SCENARIO(used_too_late),
    };
    REQUIRE(argc == 2);
    ct = new_context();
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    return 0;
}
