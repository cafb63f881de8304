#include "backends/cpu/cpu.h"
#include "backends/gpu/open.h"
#include "base/float_mode.h"
#include "base/parallel.h"
#include "core/mesh.h"
#include "core/op.h"
#include "driver/driver.h"

#include <stdlib.h>
#include <string.h>

typedef struct whole_context {
    ct_context context;
    driver driver;
} whole_context;

const char *ct_version(void) { return COTAN_VERSION; }

/* The allocator is needed before there is a context in which to check the options. */
static const ct_allocator *allocator_in(const ct_context_options *options) {
    size_t needed = offsetof(ct_context_options, allocator) + sizeof(const ct_allocator *);
    const ct_allocator *a = options && options->size >= needed ? options->allocator : NULL;
    return a && a->allocate && a->release ? a : NULL;
}

static const char *setting(const char *option, const char *name) {
    const char *value = option ? option : getenv(name);
    return value && *value ? value : NULL;
}

static device *device_for(env *e, const ct_context_options *o) {
    device *cpu = cpu_device_new(e, setting(o->cpu, "COTAN_CPU"), o->threads);
    const char *name = setting(o->device, "COTAN_DEVICE");
    if (!cpu || !name || strcmp(name, "cpu") == 0) return cpu;
    device *gpu = gpu_open(name, cpu);
    release(cpu);
    return gpu;
}

static void open_device(ct_context *ct, const ct_context_options *options) {
    ct_context_options o = CT_CONTEXT_DEFAULTS;
    if (!cti_read_options(ct, "context_new", options, &o)) return;
    if (o.allocator && !allocator_in(&o)) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "context_new: the allocator needs both of its functions");
        return;
    }
    if (o.max_iterations < 0 || o.max_recursion < 0) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "context_new: a limit is negative");
        return;
    }
    ct->max_iterations = o.max_iterations;
    ct->max_recursion = o.max_recursion;
    ct->threads =
        o.threads > 0 && o.threads <= MAX_THREADS ? (int)o.threads : parallel_default_threads();
    ct->device = device_for(&ct->env, &o);
}

ct_context *ct_context_new(const ct_context_options *options) {
    QUIET_FLOATS();
    env e = env_make(allocator_in(options));
    whole_context *whole = mem_zalloc(&e, 1, sizeof *whole);
    if (!whole) return NULL;
    ct_context *ct = &whole->context;
    ct->env = e;
    ct->run_op = eager_run;
    ct->run_lookup = eager_lookup;
    ct->driver = &whole->driver;
    ct->driver->eager_arena.env = &ct->env;
    if (context_init(ct)) open_device(ct, options);
    return ct;
}

void ct_clear_caches(ct_context *ct) {
    if (!ct) return;
    jit_forget(ct);
    eager_forget(ct);
    recent_clear(&ct->driver->compiled_tapes);
    release_all(&ct->parsed_rules, 1);
    free_workspace(ct);
    if (ct->device && ct->device->queue) ct->device->queue->trim(ct->device);
    env_trim(&ct->env);
}

bool ct_check_nans(ct_context *ct, bool on) {
    if (!ct) return false;
    bool was = set_checking(ct, on);
    if (was != on) ct_clear_caches(ct);
    return was;
}

void ct_context_free(ct_context *ct) {
    if (!ct) return;
    meshes_close(ct);
    ct_clear_caches(ct);
    context_finish(ct);
    release(ct->driver->hooked);
    release(ct->driver->hook_rule);
    release(ct->device);
    env_trim(&ct->env);
    ct_allocator allocator = ct->env.allocator;
    allocator.release(allocator.user, ct);
}
