/* How the ranks of a mesh reach one another. */
#ifndef COTAN_PRIVATE_TRANSPORT_H
#define COTAN_PRIVATE_TRANSPORT_H

#include <cotan/mesh.h>

typedef enum cti_transfer_kind {
    /* `data` has `count` elements, which give way to their sums over the group. */
    CTI_ALL_REDUCE,
    /* `data` has room for each rank's `counts`, in order. This rank's own are in their place. */
    CTI_ALL_GATHER,
    /* `data` has a run of `counts` for each rank. The sums of this rank's run end up first. */
    CTI_REDUCE_SCATTER,
    /* The same runs go to their ranks, and `received` gets `received_counts` from each. */
    CTI_ALL_TO_ALL,
    /* `count` elements to or from `peer`, paired by `tag`, which may be negative. Those with one
     * tag arrive in order. Sending copies them, and never waits. */
    CTI_SEND,
    CTI_RECEIVE
} cti_transfer_kind;

/* Only sums look at the elements, and never at halves or bools. The arrays of counts last until the
 * transfer has finished. */
typedef struct cti_transfer {
    int64_t kind, dtype;
    int64_t axis; /* Of the mesh, or -1 for all of it. */
    void *data, *received;
    int64_t count;
    const int64_t *counts, *received_counts;
    int64_t peer; /* A place in the group. */
    /* A collective with a tag other than 0 may go on after `start`, until `finish` gets that tag.
     * All else is complete when `start` returns. */
    int64_t tag;
} cti_transfer;

/* Only the thread that uses the context calls these. One that cannot do its work ends the job.
 * `open`, `poll` and `close` may be NULL. */
typedef struct cti_transport {
    size_t size;
    void *user;
    int64_t rank, ranks;
    /* Called once, on every rank, before any transfer. */
    void (*open)(void *user, const int64_t *sizes, int64_t axes);
    void (*start)(void *user, const cti_transfer *transfer);
    void (*finish)(void *user, int64_t tag);
    /* Called between kernels, so that transfers make progress. */
    void (*poll)(void *user);
    /* Shows the message with this rank's number, and ends every rank. It returns only in tests. */
    void (*end_job)(void *user, const char *message);
    /* The last call, even if `open` never came. `error` is the context's pending message, or NULL.
     * If another rank still waits for this one, the job must end. */
    void (*close)(void *user, const char *error);
} cti_transport;

/* ct_mesh_new, on the ranks of a transport, which may be NULL. */
CT_API ct_mesh *cti_mesh_over(ct_context *ct, const char *axes, const cti_transport *transport);

/* Returns true on every rank, once all have called it with the same `what` and no pending error. If
 * all have an error, it returns false. Otherwise it ends the job with a message. */
CT_API bool cti_mesh_agree(const ct_mesh *mesh, const char *what);

#endif
