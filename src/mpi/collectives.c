/* Starting collectives and seeing them through. None blocks, so that a wait can be given up. */
#include "collective.h"

#include <cotan/value.h>
#include <limits.h>

/* Unsigned sums have the bits of signed ones, and anything else is only moved. */
static MPI_Datatype datatype_of(ct_dtype dtype) {
    if (dtype == CT_F32) return MPI_FLOAT;
    if (dtype == CT_F64) return MPI_DOUBLE;
    switch (ct_dtype_size(dtype)) {
    case 1: return MPI_UINT8_T;
    case 2: return MPI_UINT16_T;
    case 4: return MPI_UINT32_T;
    default: return MPI_UINT64_T;
    }
}

/* With no `counts`, `count` elements are shared out evenly. */
static void cut_runs(const channel *c, runs *r, int members, const int64_t *counts, int64_t count) {
    for (int i = 0; i < members; i++) {
        int64_t length = counts ? counts[i] : count / members + (i < count % members);
        if (length > INT_MAX - r->total)
            end_job(c->rank, "a collective has more than the %d elements that MPI can count",
                    INT_MAX);
        r->starts[i] = r->total;
        r->counts[i] = (int)length;
        r->total += r->counts[i];
    }
}

static collective *new_collective(channel *c, const cti_transfer *t) {
    group *g = &c->groups[1 + t->axis];
    size_t n = (size_t)g->size;
    collective *k = take_buffer(c, sizeof *k + 2 * n * sizeof(MPI_Request) + 4 * n * sizeof(int));
    MPI_Request *requests = (MPI_Request *)(k + 1);
    int *numbers = (int *)(requests + 2 * n);
    *k = (collective){.transfer = *t,
                      .group = g,
                      .number = g->started++,
                      .datatype = datatype_of((ct_dtype)t->dtype),
                      .runs = {numbers, numbers + n, 0},
                      .received_runs = {numbers + 2 * n, numbers + 3 * n, 0},
                      .requests = requests};
    cut_runs(c, &k->runs, g->size, t->kind == CTI_ALL_REDUCE ? NULL : t->counts, t->count);
    if (t->kind == CTI_ALL_TO_ALL) cut_runs(c, &k->received_runs, g->size, t->received_counts, 0);
    /* An empty tensor may have any address, but MPI wants two that differ. */
    if (!k->runs.total) k->transfer.data = &k->runs;
    if (!k->received_runs.total) k->transfer.received = &k->received_runs;
    return k;
}

static int start_in_mpi(collective *k) {
    const runs *r = &k->runs, *in = &k->received_runs;
    void *data = k->transfer.data;
    void *in_place = MPI_IN_PLACE; /* NOLINT(performance-no-int-to-ptr) */
    MPI_Datatype type = k->datatype;
    MPI_Comm comm = k->group->comm;
    MPI_Request *request = &k->requests[k->request_count++];
    switch (k->transfer.kind) {
    case CTI_ALL_REDUCE:
        return MPI_Iallreduce(in_place, data, r->total, type, MPI_SUM, comm, request);
    case CTI_ALL_GATHER:
        return MPI_Iallgatherv(in_place, 0, type, data, r->counts, r->starts, type, comm, request);
    case CTI_REDUCE_SCATTER:
        return MPI_Ireduce_scatter(in_place, data, r->counts, type, MPI_SUM, comm, request);
    default:
        return MPI_Ialltoallv(data, r->counts, r->starts, type, k->transfer.received, in->counts,
                              in->starts, type, comm, request);
    }
}

void start_collective(channel *c, const cti_transfer *t) {
    collective *k = new_collective(c, t), **last = &c->collectives;
    while (*last) last = &(*last)->next;
    *last = k;
    if (goes_direct(k))
        start_direct(c, k);
    else
        must(c, start_in_mpi(k));
}

/* One at a time, since MPI_Testall would hide the reason for a failure. */
static bool requests_are_done(const channel *c, collective *k) {
    for (; k->request_count; k->request_count--) {
        int done = 0;
        must(c, MPI_Test(&k->requests[k->request_count - 1], &done, MPI_STATUS_IGNORE));
        if (!done) return false;
    }
    return true;
}

void advance_collectives(channel *c) {
    for (collective **link = &c->collectives; *link;) {
        collective *k = *link;
        if (!requests_are_done(c, k)) {
            check_attendance(c, (int)(k->group - c->groups), k->number);
            link = &k->next;
        } else if (k->addends) {
            finish_direct_sum(c, k);
        } else {
            *link = k->next;
            give_buffer_back(c, k);
        }
    }
}

bool in_flight(const channel *c, int64_t tag) {
    for (const collective *k = c->collectives; k; k = k->next)
        if (k->transfer.tag == tag) return true;
    return false;
}
