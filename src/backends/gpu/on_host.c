/* The CPU's kernel for a node, run on the mirrors of its buffers. */
#include "backends/gpu/lowering.h"

typedef struct hosted {
    device *device;
    const ir_node *node;
    kernel inner;
} hosted;

static void run(const void *params, const launch *l) {
    const hosted *h = params;
    const ir_node *node = h->node;
    for (int i = 0; i < node->input_count; i++)
        gpu_to_mirror(h->device, l->buffers[i], type_bytes(&node->inputs[i]->type));
    if (!failed(l->error)) h->inner.run(h->inner.params, l);
    for (int i = 0; i < node->output_count && !failed(l->error); i++)
        gpu_from_mirror(h->device, l->buffers[node->input_count + i],
                        type_bytes(&node->outputs[i]->type));
}

static bool may_overwrite(const void *params, int input, int output) {
    const kernel *inner = &((const hosted *)params)->inner;
    return inner->may_overwrite(inner->params, input, output);
}

bool lower_on_host(gpu *g, const ir_node *node, arena *a, kernel *out) {
    hosted *h = ARENA_NEW(a, hosted, 1);
    if (!h || !g->cpu->lower(g->cpu, node, a, &h->inner)) return false;
    h->device = &g->device;
    h->node = node;
    text name = {.arena = a};
    text_add(&name, "%s on the CPU", h->inner.name);
    *out = (kernel){name.chars, run, h, h->inner.scratch_bytes, .flags = KERNEL_ON_HOST};
    if (h->inner.may_overwrite) out->may_overwrite = may_overwrite;
    return name.chars;
}
