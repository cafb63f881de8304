/* A stand-in for NVIDIA's driver, NVRTC, cuBLASLt and cuDNN, so that Cotan's CUDA code runs where
 * there is no GPU. It is one library, under all four names, built against the real headers.
 *
 * It is as unhelpful as their documentation allows. Work is put off until the host waits, the host
 * cannot touch device memory, and a call that breaks a rule aborts the process, as does a leak. It
 * shows that the calls mean what they should, and cannot show that NVIDIA's code accepts them. */
#ifndef COTAN_TESTS_GPU_STAND_IN_STAND_IN_H
#define COTAN_TESTS_GPU_STAND_IN_STAND_IN_H

#include <stdbool.h>
#include <stddef.h>

typedef struct stand_in_machine {
    int driver_version, devices, sm;
    size_t memory_bytes, taken_bytes; /* All there is, and what other processes hold. */
    bool lacks_epilogues;             /* cuBLASLt has no algorithm with a bias. */
    /* This function gives this status, and spoils a capture. */
    const char *failing;
    int status;
    bool fails_only_in_capture;
} stand_in_machine;

#define STAND_IN_DEFAULTS                                                                          \
    { .driver_version = 13000, .devices = 1, .sm = 90, .memory_bytes = (size_t)4 << 30 }

typedef struct stand_in_counts {
    _Atomic long live; /* Handles, descriptors and allocations. */
    _Atomic long ptx_loads, graph_launches, products, convolutions, winograd;
} stand_in_counts;

extern stand_in_machine stand_in;
extern stand_in_counts stand_in_count;

#endif
