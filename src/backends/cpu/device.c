#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels/caches.h"
#include "backends/cpu/move.h"
#include "backends/cpu/rows.h"
#include "base/parallel.h"
#include "base/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void *allocate(device *d, size_t bytes) { return pool_alloc(d->object.env, bytes); }
static void deallocate(device *d, void *buffer, size_t bytes) {
    pool_free(d->object.env, buffer, bytes);
}

typedef struct filling {
    char *to;
    const char *from; /* NULL for zeros. */
    int64_t bytes;
    int tasks;
} filling;

static void fill_part(void *arg, int task) {
    const filling *f = arg;
    int64_t start = part_start(f->bytes, f->tasks, task);
    size_t bytes = (size_t)(part_start(f->bytes, f->tasks, task + 1) - start);
    if (f->from)
        memcpy(f->to + start, f->from + start, bytes);
    else
        memset(f->to + start, 0, bytes);
}

/* In new memory, most of the time goes to page faults, which threads share as well. This may be
 * called outside a plan, where they are asleep, so it starts them only for much more work. */
static void fill(const device *d, void *to, const void *from, size_t bytes) {
    enum { WAKING_FACTOR = 8 };
    int threads = ((const cpu_device *)d)->threads;
    filling f = {to, from, (int64_t)bytes, moving_tasks(bytes / WAKING_FACTOR, threads)};
    if (f.tasks == 1) {
        fill_part(&f, 0);
        return;
    }
    int hosts_threads = parallel_set_threads(threads);
    parallel_run(f.tasks, fill_part, &f);
    parallel_set_threads(hosts_threads);
}

static void clear(device *d, void *buffer, size_t bytes) { fill(d, buffer, NULL, bytes); }
static void copy(device *d, void *to, const void *from, size_t bytes) { fill(d, to, from, bytes); }

/* All architectures' levels in one order, so that a limit means something on every machine. */
static int rank_of(const char *name) {
    static const char *const names[] = {"reference", "generic",     "neon", "avx2",
                                        "avx512",    "avx512_bf16", "amx"};
    for (int rank = 0; rank < (int)COUNT_OF(names); rank++)
        if (strcmp(name, names[rank]) == 0) return rank;
    return -1;
}

/* The test for AMX changes the process, so that level must be asked for, and one above the limit is
 * not even tested. */
static const cpu_level *best_level(const char *limit) {
    int highest = rank_of(limit ? limit : "avx512_bf16");
    for (const cpu_level *level = cpu_levels; level < cpu_levels + cpu_level_count; level++)
        if (rank_of(level->name) <= highest && level->supported()) return level;
    return NULL;
}

static const object_class cpu_class = {"a device", NULL};

device *cpu_device_new(env *e, const char *limit, int64_t threads) {
    if (limit && rank_of(limit) < 0)
        fail(&e->error, CT_ERROR_ARGUMENT,
             "there is no CPU level \"%s\"; set COTAN_CPU or the context's option to amx, "
             "avx512_bf16, avx512, avx2, neon, generic or reference",
             limit);
    if (threads < 0 || threads > MAX_THREADS)
        fail(&e->error, CT_ERROR_ARGUMENT, "cannot run on %" PRId64 " threads; give 1 to %d, or 0",
             threads, MAX_THREADS);
    cpu_device *cpu = failed(&e->error) ? NULL : object_new(e, &cpu_class, 2 * sizeof *cpu);
    if (!cpu) return NULL;

    cpu->level = best_level(limit);
    cpu->threads = threads ? (int)threads : parallel_default_threads();
    if (!cpu->level) cpu->threads = 1;
    device *d = &cpu->device;
    snprintf(d->name, sizeof d->name, "cpu %s, %d thread%s",
             cpu->level ? cpu->level->name : "reference", cpu->threads,
             cpu->threads == 1 ? "" : "s");
    d->fuses = cpu->level;
    d->allocate = allocate;
    d->deallocate = deallocate;
    d->clear = clear;
    d->copy = copy;
    d->copy_rows = cpu_copy_rows;
    d->keeps = cpu_keeps;
    d->packed_size = cpu_packed_size;
    d->lower = cpu_lower;
    d->lower_row_update = cpu_lower_row_update;
    d->workers = cpu->threads;
    d->worker_cache_bytes = cpu_caches().l2;

    cpu_device *worker = cpu + 1;
    d->worker = &worker->device;
    *worker = *cpu;
    worker->threads = worker->device.workers = 1;
    return d;
}
