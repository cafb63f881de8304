/* A kernel is a piece of work whose shapes are fixed and whose buffers are not. It is immutable, so
 * several runs may use it at once. */
#ifndef COTAN_DEVICE_KERNEL_H
#define COTAN_DEVICE_KERNEL_H

#include "base/error.h"

/* What one run hands a kernel. */
typedef struct launch {
    /* The inputs, then the outputs. Each is dense, and aligned to its element size. */
    void *const *buffers;
    /* `scratch_bytes` of uninitialised memory, aligned to a cache line. */
    void *scratch;
    /* For operators marked OP_FALLIBLE. Other kernels cannot fail. */
    error *error;
    struct box_heap *heap; /* Only for the kernels that exec has itself. */
    /* A kernel that checks its data need not wait for the outcome; see device_queue. */
    bool unattended;
} launch;

/* For a device with a queue. */
typedef enum kernel_flag {
    KERNEL_QUEUED = 1 << 0, /* If it is unattended, it only puts work on the queue. */
    KERNEL_CHECKS = 1 << 1, /* That work may reject its data. */
    /* It may write its results even though some data has been rejected. */
    KERNEL_UNGUARDED = 1 << 2,
    KERNEL_ON_HOST = 1 << 3 /* The device has none for this node, so it is the CPU's. */
} kernel_flag;

typedef struct kernel {
    const char *name;
    void (*run)(const void *params, const launch *l);
    const void *params;
    size_t scratch_bytes;
    /* Whether an output may be the very buffer of an input of its size. NULL means never. */
    bool (*may_overwrite)(const void *params, int input, int output);
    unsigned flags;
} kernel;

#endif
