#include "backends/gpu/gpu.h"
#include "backends/gpu/open.h"
#include "base/util.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Entering and leaving ---- */

static bool is_forked(const gpu *g) { return g->process != getpid(); }

/* In a forked child, the lock may be held by a thread that is not there. */
bool gpu_enter(gpu *g) {
    if (is_forked(g))
        return fail(
            &g->fault, CT_ERROR_DEVICE,
            "%s: a forked child cannot use its parent's device; fork before making a context",
            g->device.name);
    pthread_mutex_lock(&g->lock);
    if (!g->depth++ && g->runtime->enter) g->runtime->enter(g->runtime);
    return true;
}

void gpu_leave_quietly(gpu *g) {
    if (is_forked(g)) return;
    if (!--g->depth && g->runtime->leave) g->runtime->leave(g->runtime);
    pthread_mutex_unlock(&g->lock);
}

static bool report_fault(gpu *g) {
    if (!failed(&g->fault)) return true;
    fail(&g->device.object.env->error, g->fault.code, "%s", g->fault.message);
    g->fault.code = CT_OK;
    return false;
}

bool gpu_leave(gpu *g) {
    bool ok = report_fault(g);
    gpu_leave_quietly(g);
    return ok;
}

/* ---- The queue ---- */

/* Only the context's thread changes the books, so it can read them without the lock. */
static bool owns(device *d, const void *address) {
    return address_of_mirror((gpu *)d, address).memory;
}

static void wait_for_queue(device *d) {
    gpu *g = (gpu *)d;
    if (gpu_enter(g)) gpu_wait(g);
    gpu_leave(g);
}

static bool has_rejected(device *d) {
    gpu *g = (gpu *)d;
    uint32_t rejected = 0;
    gpu_copy(d, &rejected, g->rejected, sizeof rejected);
    if (rejected) gpu_copy(d, g->rejected, &(uint32_t){0}, sizeof rejected);
    return rejected;
}

typedef struct recording {
    object object;
    gpu *gpu;
    void *graph;
    uint64_t generation;
} recording;

static void destroy_recording(object *o) {
    const recording *r = (recording *)o;
    if (!r->graph || is_forked(r->gpu)) return;
    gpu_enter(r->gpu);
    gpu_wait(r->gpu);
    r->gpu->runtime->drop_graph(r->gpu->runtime, r->graph);
    gpu_leave(r->gpu);
}

static const object_class recording_class = {"a recording", destroy_recording};

/* It keeps the lock, so that nothing from another thread is recorded. */
static object *record(device *d, void (*work)(void *), void *arg) {
    gpu *g = (gpu *)d;
    runtime *rt = g->runtime;
    recording *r = rt->begin_graph ? object_new(d->object.env, &recording_class, sizeof *r) : NULL;
    if (!r) return NULL;
    r->gpu = g;
    r->generation = g->memory.generation;
    if (gpu_enter(g) && rt->begin_graph(rt)) {
        work(arg);
        r->graph = rt->end_graph(rt);
    }
    if (gpu_leave(g) && r->graph && !failed(&d->object.env->error)) return &r->object;
    release(r);
    return NULL;
}

static bool replay(device *d, const object *recorded) {
    gpu *g = (gpu *)d;
    const recording *r = (const recording *)recorded;
    if (r->generation != g->memory.generation) return false;
    if (gpu_enter(g)) g->runtime->launch_graph(g->runtime, r->graph);
    gpu_leave(g);
    return true;
}

static const device_queue queue = {
    owns,           gpu_to_mirror, gpu_from_mirror, gpu_copy_several, gpu_compile,
    wait_for_queue, has_rejected,  record,          replay,           gpu_trim,
};

/* ---- Opening and closing ---- */

static void destroy_gpu(object *o) {
    gpu *g = (gpu *)o;
    if (g->runtime && is_forked(g)) {
        mem_free(o->env, g->runtime);
        g->runtime = NULL; /* The driver's state is the parent's. */
    }
    if (g->runtime) {
        gpu_enter(g);
        gpu_wait(g);
        if (g->pinned) g->runtime->unpin(g->runtime, g->pinned);
    }
    gpu_free_programs(g);
    gpu_free_memory(g);
    if (g->runtime) {
        gpu_leave_quietly(g);
        g->runtime->close(g->runtime);
        pthread_mutex_destroy(&g->lock);
    }
    release(g->cpu);
}

static const object_class gpu_class = {"a device", destroy_gpu};

static bool read_number(const char *digits, int *number) {
    if (!digits || !isdigit((unsigned char)*digits)) return false;
    char *end;
    long value = strtol(digits, &end, 10);
    if (*end || value > INT_MAX) return false;
    *number = (int)value;
    return true;
}

/* Among the ranks on this machine. A context is made before its mesh, so only the launcher knows.
 */
static int local_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                        "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"};
    int rank = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (read_number(getenv(names[i]), &rank)) break;
    return rank;
}

/* Whether the name is KIND or KIND:NUMBER. */
static bool names_kind(const char *name, const char *kind, device_choice *choice) {
    size_t length = strlen(kind);
    if (strncmp(name, kind, length) != 0) return false;
    *choice = (device_choice){local_rank(), .wraps = !name[length]};
    return choice->wraps ||
           (name[length] == ':' && read_number(name + length + 1, &choice->number));
}

static runtime *open_runtime(gpu *g, const char *name) {
    env *e = g->device.object.env;
    device_choice choice;
    if (names_kind(name, "cuda", &choice)) return cuda_open(e, &g->fault, choice);
    if (names_kind(name, "opencl", &choice)) return opencl_open(e, &g->fault, choice);
    fail(&g->fault, CT_ERROR_ARGUMENT,
         "there is no device \"%.80s\"; choose cpu, cuda or opencl, or one of several as in cuda:1",
         name);
    return NULL;
}

static void make_lock(pthread_mutex_t *lock) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &kind);
    pthread_mutexattr_destroy(&kind);
}

static bool set_up(gpu *g) {
    enum { LARGEST_SHARED = 1 << 18 };
    device *d = &g->device;
    make_lock(&g->lock);
    g->largest_shared = LARGEST_SHARED;
    snprintf(d->name, sizeof d->name, "%s", g->runtime->name);
    d->fuses = g->cpu->fuses; /* The CPU must be able to stand in for any node. */
    d->queue = &queue;
    d->allocate = gpu_allocate;
    d->deallocate = gpu_deallocate;
    d->clear = gpu_clear;
    d->copy = gpu_copy;
    d->copy_rows = gpu_copy_rows;
    d->keeps = gpu_keeps;
    d->lower = gpu_lower;
    g->rejected = gpu_allocate(d, sizeof *g->rejected);
    if (!g->rejected || !copies_open(g) || !row_copies_open(g) || !gpu_compile(d)) return false;
    gpu_copy(d, g->rejected, &(uint32_t){0}, sizeof *g->rejected);
    return !failed(&d->object.env->error);
}

device *gpu_open(const char *name, device *cpu) {
    env *e = cpu->object.env;
    gpu *g = object_new(e, &gpu_class, sizeof *g);
    if (!g) return NULL;
    g->cpu = retain(cpu);
    g->process = getpid();
    g->programs.arena.env = e;
    g->runtime = open_runtime(g, name);
    if (g->runtime && set_up(g)) return &g->device;
    report_fault(g);
    release(g);
    return NULL;
}
