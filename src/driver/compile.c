#include "base/clock.h"
#include "base/parallel.h"
#include "driver/driver.h"
#include "passes/pass.h"

static const pass *const *last_passes(const ct_context *ct, const compilation *how) {
    if (how && how->portable) return portable_passes;
    return ct->device->fuses && !(how && how->plain) ? fusing_passes : lowering_passes;
}

plan *plan_module(ct_context *ct, ir_module *m, const compilation *how) {
    if (!run_passes(ct, m, last_passes(ct, how), how)) return NULL;
    device *d = how && how->portable ? how->portable : ct->device;
    plan *p = plan_new(m, d, how ? how->memory_budget : 0);
    if (p) p->flushes = how && how->flushes;
    return p;
}

void free_workspace(ct_context *ct) {
    driver *d = ct->driver;
    if (d->workspace) ct->device->deallocate(ct->device, d->workspace, d->workspace_bytes);
    d->workspace = NULL;
}

bool run_plan(ct_context *ct, const plan *p, void *const *buffers, box_heap *kept, profile *times) {
    driver *d = ct->driver;
    size_t bytes = d->workspace_bytes;
    if (!d->workspace || bytes < p->main->workspace_bytes) {
        free_workspace(ct);
        bytes = p->main->workspace_bytes;
        d->workspace = ct->device->allocate(ct->device, bytes);
        if (!d->workspace) return plan_abandon(p);
    }
    frame f = {buffers,           d->workspace, context_error(ct), ct->max_iterations,
               ct->max_recursion, kept,         .profile = times};
    if (times) times->device = ct->device;
    d->workspace = NULL;
    int hosts_threads = parallel_set_threads(ct->threads);
    if (times) times->seconds -= seconds_now();
    bool ok = p->replayer && !times ? replayer_run(p, &f) : plan_run(p, &f);
    if (times) times->seconds += seconds_now();
    if (hosts_threads != ct->threads) parallel_set_threads(hosts_threads);
    free_workspace(ct);
    d->workspace = f.workspace;
    d->workspace_bytes = bytes;
    return ok;
}
