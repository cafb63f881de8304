/* A channel as a mesh's transport. */
#include "channel.h"

#include <cotan/value.h>
#include <string.h>

static void make_progress(void *user) {
    channel *c = user;
    move_letters(c);
    advance_collectives(c);
}

static void finish(void *user, int64_t tag) {
    channel *c = user;
    patience p = begin_waiting("a collective", c->timeout);
    for (make_progress(c); in_flight(c, tag); make_progress(c)) keep_waiting(c, &p);
}

static void send_or_receive(channel *c, const cti_transfer *t) {
    const group *g = &c->groups[1 + t->axis];
    int peer = c->rank + ((int)t->peer - g->place) * g->stride;
    size_t bytes = (size_t)t->count * ct_dtype_size((ct_dtype)t->dtype);
    if (t->kind == CTI_SEND) {
        send_letter(c, peer, t->tag, t->data, bytes);
        return;
    }
    patience p = begin_waiting("a message", c->timeout);
    for (make_progress(c); !receive_letter(c, peer, t->tag, t->data, bytes); make_progress(c))
        keep_waiting(c, &p);
}

static void start(void *user, const cti_transfer *t) {
    channel *c = user;
    if (c->left) end_job(c->rank, "a mesh was used after MPI_Finalize");
    if (t->kind == CTI_SEND || t->kind == CTI_RECEIVE) {
        send_or_receive(c, t);
        return;
    }
    start_collective(c, t);
    if (t->tag == 0) finish(c, 0);
}

static void poll_between_kernels(void *user) {
    const channel *c = user;
    if (!c->left) make_progress(user);
}

/* A rank that differs from the mean ends the job. The sum also shows that all have come this far,
 * so that splitting the communicator, which blocks, is safe. */
static void compare_sizes(channel *c, const int64_t *sizes, int64_t axes) {
    int64_t own[CT_MAX_MESH_AXES] = {0}, sums[CT_MAX_MESH_AXES];
    memcpy(own, sizes, (size_t)axes * sizeof *sizes);
    memcpy(sums, own, sizeof own);
    start(c, &(cti_transfer){.kind = CTI_ALL_REDUCE,
                             .dtype = CT_I64,
                             .axis = -1,
                             .data = sums,
                             .count = CT_MAX_MESH_AXES});
    for (int i = 0; i < CT_MAX_MESH_AXES; i++)
        if (sums[i] != own[i] * c->ranks)
            end_job(c->rank, "the ranks asked for meshes of different shapes");
}

static void open_groups(void *user, const int64_t *sizes, int64_t axes) {
    channel *c = user;
    compare_sizes(c, sizes, axes);
    int stride = c->ranks;
    for (int axis = 0; axis < axes; axis++) {
        group *g = &c->groups[c->group_count++];
        g->size = (int)sizes[axis];
        g->stride = stride /= g->size;
        g->place = c->rank / stride % g->size;
        int first = c->rank - g->place * stride;
        must(c, MPI_Comm_split(c->groups[0].comm, first, g->place, &g->comm));
    }
}

static void end_with(void *user, const char *message) {
    const channel *c = user;
    end_job(c->rank, "%s", message);
}

cti_transport channel_transport(channel *c) {
    return (cti_transport){.size = sizeof(cti_transport),
                           .user = c,
                           .rank = c->rank,
                           .ranks = c->ranks,
                           .open = open_groups,
                           .start = start,
                           .finish = finish,
                           .poll = poll_between_kernels,
                           .end_job = end_with};
}
