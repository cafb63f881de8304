/* The kernel of op_last_positions, by hashing in place of sorting. */
#include "backends/cpu/id_groups.h"
#include "backends/cpu/move.h"
#include "backends/cpu/plain.h"
#include "backends/cpu/rows.h"

typedef struct locating {
    int64_t count;
    int tasks;
} locating;

static void write_lasts(void *out, int task, const id_groups *g) {
    (void)task;
    for (int64_t group = 0; group < g->count; group++)
        for (int32_t i = g->starts[group], end = g->starts[group + 1]; i < end; i++)
            ((int64_t *)out)[g->order[i]] = g->order[end - 1];
}

static void run(const void *params, const launch *l) {
    const locating *p = params;
    with_id_groups((id_array){l->buffers[0], p->count}, p->tasks, l->scratch, write_lasts,
                   l->buffers[1]);
}

bool lower_last_positions(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out) {
    int64_t count = type_count(&node->inputs[0]->type);
    if (count > MOST_ROW_TERMS) return lower_plain(cpu, node, a, out);
    locating p = {count, moving_tasks(grouping_scratch_bytes(count, 1), cpu->threads)};
    *out = (kernel){.name = node->op->name,
                    .run = run,
                    .params = arena_copy(a, &p, 1, sizeof p),
                    .scratch_bytes = grouping_scratch_bytes(count, p.tasks)};
    return out->params;
}
