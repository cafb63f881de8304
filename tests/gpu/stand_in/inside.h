/* What the stand-in's parts share. */
#ifndef COTAN_TESTS_GPU_STAND_IN_INSIDE_H
#define COTAN_TESTS_GPU_STAND_IN_INSIDE_H

#include "stand_in.h"

#include <cuda.h>
#include <stdint.h>

_Noreturn void break_rule(const char *function, const char *rule);
#define REQUIRE(rule) ((rule) ? (void)0 : break_rule(__func__, #rule))

/* The status that the test has asked this function to give, or 0. */
int asked_failure(const char *function);
#define MAY_FAIL()                                                                                 \
    do {                                                                                           \
        int failure = asked_failure(__func__);                                                     \
        if (failure) return failure;                                                               \
    } while (0)

bool has_context(void);
/* Whether this thread may allocate or wait: it has a context, and captures no stream. */
bool may_block(void);
/* Whether the bytes lie in one allocation, from an address with this alignment. */
bool is_on_device(const void *address, size_t bytes, size_t alignment);

/* Zeroed, and counted as live. */
void *new_handle(size_t bytes);
int drop_handle(void *handle);

/* Queues or captures `run`, with a copy of its argument. Only there can device memory be used. */
void put_on_stream(CUstream stream, void (*run)(const void *), const void *arg, size_t bytes);

float rounded_to_tf32(float x);

/* What the stand-in's NVRTC makes: a header, and then a shared library for the host. */
typedef struct kernel_image {
    char magic[8];
    int sm;
    bool is_ptx;
    size_t bytes;
    char library[];
} kernel_image;

#define IMAGE_MAGIC "standin"

/* These two are as in shim.inc. */
typedef struct kernel_entry {
    void (*run)(void);
    void (*call)(void (*run)(void), const uint64_t *parameters);
    size_t parameters;
} kernel_entry;

typedef struct running_thread {
    unsigned block, thread;
    void (*barrier)(void);
} running_thread;

/* threads.c */
void run_block(const kernel_entry *k, running_thread *now, unsigned threads,
               const uint64_t *parameters);

#endif
