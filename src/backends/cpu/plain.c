/* Threads share the plain kernels of take and its transposes, each filling its own part of the
 * result. So they share the clearing of an embedding's gradient too, and change no bit. */
#include "backends/cpu/plain.h"

#include "backends/cpu/move.h"
#include "base/parallel.h"
#include "base/util.h"
#include "core/reference.h"
#include "ops/indexing.h"

typedef struct plain {
    const ir_node *node;
    const phased_kernel *phases;
    int tasks;
} plain;

typedef struct job {
    const plain *plain;
    const kernel_args *args;
} job;

static void run_task(void *arg, int task) {
    const job *j = arg;
    int64_t count = type_count(j->args->out->type), tasks = j->plain->tasks;
    j->plain->phases->fill(j->args, part_start(count, tasks, task),
                           part_start(count, tasks, task + 1));
}

static void run(const void *params, const launch *l) {
    const plain *p = params;
    const ir_node *node = p->node;
    array in[OP_MAX_INPUTS], out[OP_MAX_OUTPUTS];
    for (int i = 0; i < node->input_count; i++)
        in[i] = (array){&node->inputs[i]->type, l->buffers[i]};
    for (int i = 0; i < node->output_count; i++)
        out[i] = (array){&node->outputs[i]->type, l->buffers[node->input_count + i]};
    kernel_args args = {node->op, node->attrs, in, out, l->error, l->scratch};
    if (p->tasks == 1)
        run_reference(&args);
    else if (p->phases->prepare(&args))
        parallel_run(p->tasks, run_task, &(job){p, &args});
}

static bool overwrites_first(const void *params, int input, int output) {
    return ((const plain *)params)->node->op->flags & OP_IN_PLACE && !input && !output;
}

static size_t scratch_bytes(const ir_node *node) {
    if (!node->op->scratch_bytes) return 0;
    const ir_type *types[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) types[i] = &node->inputs[i]->type;
    return node->op->scratch_bytes(types, node->attrs);
}

static const phased_kernel *phases_of(const op_def *op) {
    if (op == &op_take) return &take_phases;
    return op == &op_untake || op == &op_add_untaken ? &untake_phases : NULL;
}

bool lower_plain(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out) {
    if (!has_reference(node->op))
        return fail(ir_error(node->parent->module), CT_ERROR_UNSUPPORTED,
                    "%s has no kernel for the CPU", node->op->name);
    plain p = {node, phases_of(node->op), 1};
    if (p.phases) p.tasks = moving_tasks(type_bytes(&node->outputs[0]->type), cpu->threads);
    *out = (kernel){.name = node->op->name,
                    .run = run,
                    .params = arena_copy(a, &p, 1, sizeof p),
                    .scratch_bytes = scratch_bytes(node),
                    .may_overwrite = overwrites_first};
    return out->params;
}
