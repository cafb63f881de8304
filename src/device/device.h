/* What the compiler needs from a back end: memory, and a kernel for each node.
 *
 * A buffer is always named by an address in the host's memory. If the device has memory of its own,
 * the bytes at that address are the buffer's *mirror*, which takes no pages until it is used, and
 * is only brought up to date on request. So the host can keep its own records in any buffer. */
#ifndef COTAN_DEVICE_DEVICE_H
#define COTAN_DEVICE_DEVICE_H

#include "device/kernel.h"
#include "ir/ir.h"

typedef struct device device;

typedef struct row_copy {
    void *to;
    const void *from; /* NULL for zeros. */
    size_t bytes;
    bool swaps; /* What was at `to` goes to `from`, which is then not const. */
} row_copy;

/* What a device adds whose memory is its own. It does its work in order, while the host goes on.
 * Once a kernel has rejected its data, all that are not KERNEL_UNGUARDED do nothing, until the host
 * has asked. */
typedef struct device_queue {
    bool (*owns)(device *d, const void *address);
    /* Update the mirror from the buffer, and the other way round. Both ignore other memory. */
    void (*to_mirror)(device *d, const void *buffer, size_t bytes);
    void (*from_mirror)(device *d, const void *buffer, size_t bytes);
    /* Up to COPIES_AT_ONCE copies within the device, as one piece of work. */
    void (*copy_several)(device *d, const row_copy *copies, int count);
    /* Compiles the kernels that have been lowered, which cannot run before. */
    bool (*compile)(device *d);
    void (*wait)(device *d);
    /* Waits, and tells whether data has been rejected since the last call. */
    bool (*has_rejected)(device *d);
    /* Keeps what `work` queues, without running it. NULL if it cannot, which is no error. */
    object *(*record)(device *d, void (*work)(void *), void *arg);
    /* False, with nothing queued, if the recording has gone stale. */
    bool (*replay)(device *d, const object *recording);
    /* Gives back the memory that it keeps for reuse. */
    void (*trim)(device *d);
} device_queue;

enum { COPIES_AT_ONCE = 16 };

/* A back end's own struct starts with this one. */
struct device {
    object object;
    char name[64];
    /* Whether it takes fused nodes. If not, every operator is lowered on its own. */
    bool fuses;
    const device_queue *queue; /* NULL if the host can use its buffers as they are. */
    /* How many blocks of rows it can work on side by side, the cache that each has to itself, and
     * the device as one of them sees it. With no workers, nothing runs in blocks. */
    int workers;
    int64_t worker_cache_bytes;
    device *worker;

    /* Aligned to a cache line. NULL, with an error, on failure. */
    void *(*allocate)(device *d, size_t bytes);
    void (*deallocate)(device *d, void *buffer, size_t bytes);
    void (*clear)(device *d, void *buffer, size_t bytes);
    /* Either side may be the host's memory or the device's. They do not overlap. */
    void (*copy)(device *d, void *to, const void *from, size_t bytes);
    /* Many small ones, on the calling thread. That may be any, even while a plan runs. */
    void (*copy_rows)(device *d, const row_copy *rows, size_t count);

    /* Whether it has a kernel for a node that would otherwise be decomposed. */
    bool (*keeps)(device *d, const ir_node *node);
    /* How many elements a matmul's right operand has once it is packed, or 0 if packing it ahead
     * does not pay. That may depend on its rows, but the size must not. It may be NULL. */
    int64_t (*packed_size)(device *d, const ir_node *matmul);
    /* The kernel's buffers are the node's inputs and outputs, of which at least one output has
     * elements, unless the operator is fallible. Its parameters go into the arena, and may point
     * into the node's module. */
    bool (*lower)(device *d, const ir_node *node, arena *a, kernel *out);
    /* The same for op_row_update. `formula` runs its region on the worker, and has that region's
     * parameters and results as its buffers. It needs a worker, and may be NULL. */
    bool (*lower_row_update)(device *d, const ir_node *node, const kernel *formula, arena *a,
                             kernel *out);
};

static inline void to_mirror(device *d, const void *at, size_t bytes) {
    if (d->queue) d->queue->to_mirror(d, at, bytes);
}
static inline void from_mirror(device *d, const void *at, size_t bytes) {
    if (d->queue) d->queue->from_mirror(d, at, bytes);
}

#endif
