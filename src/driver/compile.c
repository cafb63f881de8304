#include "driver/driver.h"
#include "passes/pass.h"

plan *compile_module(ct_context *ct, ir_module *m) {
    if (!run_passes(ct, m, optimizing_passes)) return NULL;
    if (ct->device->fuses && !run_passes(ct, m, fusing_passes)) return NULL;
    return plan_new(m, ct->device);
}

void free_workspace(ct_context *ct) {
    driver *d = ct->driver;
    if (d->workspace) ct->device->deallocate(ct->device, d->workspace, d->workspace_bytes);
    d->workspace = NULL;
}

bool run_plan(ct_context *ct, const plan *p, void *const *buffers) {
    driver *d = ct->driver;
    if (!d->workspace || d->workspace_bytes < p->workspace_bytes) {
        free_workspace(ct);
        d->workspace_bytes = p->workspace_bytes;
        d->workspace = ct->device->allocate(ct->device, d->workspace_bytes);
    }
    return d->workspace && plan_run(p, &(frame){buffers, d->workspace, context_error(ct)});
}
