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
} launch;

typedef struct kernel {
    const char *name;
    void (*run)(const void *params, const launch *l);
    const void *params;
    size_t scratch_bytes;
    /* Whether an output may be the very buffer of an input of its size. NULL means never. */
    bool (*may_overwrite)(const void *params, int input, int output);
} kernel;

#endif
