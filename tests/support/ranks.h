/* Ranks as threads of one process, so that tests of parallel programs need no MPI.
 *
 * The transport is stricter than a real one. It ends the job if the ranks of a group disagree about
 * a transfer, if a buffer is touched while it is in flight, or if all that are left wait. Once the
 * job has ended, every transfer returns at once. */
#ifndef COTAN_TESTS_RANKS_H
#define COTAN_TESTS_RANKS_H

#include <cotan-private/transport.h>
#include <cotan/context.h>
#include <cotan/mesh.h>

typedef struct job_end {
    bool ended; /* By end_job, or by a rank that left while others waited. */
    char message[1024];
} job_end;

/* Runs `body` on each rank, each with a new one-thread context (ct_mesh_context(mesh)), which it
 * frees afterwards. An error left pending on a rank is reported in `message` too, with `ended`
 * false unless the job ended. So are leaks, and transfers that were never completed. The message is
 * "" if all went well. Bodies must not call cmocka; they write into per-rank slots of `user`. */
job_end run_ranks(int ranks, const char *axes, void (*body)(ct_mesh *mesh, void *user), void *user);

/* For a body: leaves an error pending unless the condition holds. */
#define RANK_CHECK(ct, condition)                                                                  \
    ((condition) ? CT_NONE : ct_fail(ct, CT_ERROR_INTERNAL, "line %d: %s", __LINE__, #condition))

/* These fail the test unless the job went well, or its message holds `part`. */
void expect_job_ok(job_end end);
void expect_job_end(job_end end, bool ended, const char *part);

/* What one rank has asked of its transport so far. The sums of cti_mesh_agree are among them. */
typedef struct traffic {
    /* By cti_transfer_kind. The bytes are those at `data`. */
    int64_t started[CTI_RECEIVE + 1], bytes[CTI_RECEIVE + 1];
    int64_t most_in_flight; /* Of the collectives with a tag. */
    int64_t polls;
} traffic;

/* Only the rank itself may use these. The second is its context's allocator, as in support.h. */
const traffic *traffic_of(const ct_mesh *mesh);
struct counter *memory_of(const ct_mesh *mesh);

#endif
