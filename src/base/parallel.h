/* The parallel loop, on OpenMP so that a host program shares its thread pool with us.
 *
 * Work is split into tasks ahead of time, and a result must depend only on that split. How many
 * threads then turn up (one, inside a host's parallel region or a forked child) changes no bit. */
#ifndef COTAN_BASE_PARALLEL_H
#define COTAN_BASE_PARALLEL_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_THREADS = 1024 };

/* The bytes to leave between small arrays that different tasks sweep again and again. A core
 * prefetches past the end of its own, as far as a page, and would take its neighbour's lines. */
enum { TASK_GAP = 4096 };

int parallel_default_threads(void);
/* Sets how many threads the calling thread's loops start, and returns how many that was. */
int parallel_set_threads(int threads);

/* Runs task(arg, 0) to task(arg, tasks - 1), on a thread each where it can, and waits for them. A
 * task must not wait for another. A single task runs on the caller's thread at no cost. All
 * treat subnormal numbers as the caller does. */
void parallel_run(int tasks, void (*task)(void *arg, int index), void *arg);

/* Calls `body` with the other threads standing by, which makes its parallel loops much cheaper to
 * start. It runs inside an OpenMP region, so it should not call the host. */
void parallel_keep_threads(void (*body)(void *arg), void *arg);
/* Whether this thread has started threads for a single loop since it last asked. */
bool parallel_was_used(void);

/* Where part `index` starts when `count` items are split evenly into `parts`. */
static inline int64_t part_start(int64_t count, int64_t parts, int64_t index) {
    return count / parts * index + (index < count % parts ? index : count % parts);
}

#endif
