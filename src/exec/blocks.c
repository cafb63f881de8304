/* A batch in blocks, as a step. Each task runs whole parts in a workspace of its own. Blocks and
 * totals are used where they lie in the node's operands. */
#include "ops/blocks.h"
#include "base/parallel.h"
#include "exec/plan.h"

static int task_count(const control *c) {
    return (int)min_i64(blocks_of(c->node)->parts, c->device->workers);
}

/* What the kernels inside are lowered for. */
static device *inner_device(const control *c) {
    return task_count(c) > 1 ? c->device->worker : c->device;
}

/* An operand's `bytes` are a row's if it is cut or joined, and a part's if it is a total. */
static void describe_operands(const ir_node *node, control_operand *operands) {
    const blocks_attrs *a = blocks_of(node);
    for (int i = 0; i < a->cut; i++)
        operands[i].bytes = type_bytes(&node->inputs[i]->type) / (size_t)a->rows;
    for (int i = 0; i < node->output_count; i++)
        operands[node->input_count + i].bytes =
            type_bytes(&node->outputs[i]->type) / (size_t)(i < a->totals ? a->parts : a->rows);
}

static size_t task_bytes(const control *c) {
    return max_size(c->procedures[0]->workspace_bytes,
                    c->procedures[c->node->regions.count - 1]->workspace_bytes);
}

const control *blocks_lower(struct plan_builder *b, device *d, const ir_node *node, arena *a,
                            kernel *out) {
    control c = {node, d, ARENA_NEW(a, const procedure *, node->regions.count),
                 .operands = ARENA_NEW(a, control_operand, node->input_count + node->output_count)};
    if (!c.procedures || !c.operands) return NULL;
    describe_operands(node, c.operands);
    for (int i = 0; i < node->regions.count; i++) {
        c.procedures[i] = procedure_for(b, inner_device(&c), ir_region_of(node, i));
        if (!c.procedures[i]) return NULL;
    }
    *out =
        (kernel){.name = node->op->name, .scratch_bytes = (size_t)task_count(&c) * task_bytes(&c)};
    return arena_copy(a, &c, 1, sizeof c);
}

typedef struct job {
    const control *control;
    const launch *launch;
    const frame *frame;
} job;

static void *address_at(const job *j, int operand, int64_t position) {
    return (char *)j->launch->buffers[operand] +
           (size_t)position * j->control->operands[operand].bytes;
}

static void bind(const job *j, int64_t part, int64_t row, void **addresses) {
    const ir_node *node = j->control->node;
    int totals = (int)blocks_of(node)->totals;
    for (int i = 0; i < totals; i++) addresses[i] = address_at(j, node->input_count + i, part);
    /* The results that are totals go into their parameters, so their own addresses are unused. */
    for (int i = 0; i < node->input_count + node->output_count; i++)
        if (i < node->input_count || i >= node->input_count + totals)
            addresses[totals + i] = address_at(j, i, row);
}

static void run_part(const job *j, int64_t part, const frame *f) {
    const control *c = j->control;
    const blocks_attrs *a = blocks_of(c->node);
    device *d = inner_device(c);
    for (int i = c->node->input_count; i < c->node->input_count + a->totals; i++)
        d->clear(d, address_at(j, i, part), c->operands[i].bytes);

    int64_t end = part_start(block_count(a), a->parts, part + 1) * a->block_rows;
    for (int64_t row = part_start(block_count(a), a->parts, part) * a->block_rows; row < end;
         row += a->block_rows) {
        const procedure *p = c->procedures[row + a->block_rows > a->rows];
        activation_record *record = procedure_start(f->workspace, p, NULL);
        bind(j, part, row, record->addresses);
        procedure_run(f, record);
    }
}

/* A profile has only the first task's kernels, so that its times add up to the run's. */
static void run_task(void *arg, int index) {
    const job *j = arg;
    frame own = *j->frame;
    own.workspace = (char *)j->launch->scratch + (size_t)index * task_bytes(j->control);
    if (index) own.profile = NULL;
    for (int64_t part = index; part < blocks_of(j->control->node)->parts;
         part += task_count(j->control))
        run_part(j, part, &own);
}

void blocks_run(const control *c, const launch *l, const frame *f) {
    parallel_run(task_count(c), run_task, &(job){c, l, f});
}
