/* A pooled lookup. The tasks share out the bags, with about as many terms each. */
#include "backends/cpu/move.h"
#include "backends/cpu/rows.h"
#include "base/parallel.h"
#include "base/util.h"
#include "ops/row_fusions.h"

#include <string.h>

typedef struct pooling {
    const ir_node *node;
    row_summer *sum_rows;
    int64_t count, bags;
    size_t row_bytes;
    size_t terms_bytes; /* At the start of the scratch, to put ragged bags' terms in order. */
    int tasks;
} pooling;

typedef struct job {
    const pooling *pooling;
    const launch *launch;
    int32_t *starts;    /* Of each bag's terms, and their end. */
    int32_t *positions; /* Of the terms, bag by bag, if they are ragged. */
} job;

/* A counting sort. Each size becomes its bag's end, and then as that fills, its start. */
static void sort_by_bag(const job *j, const int64_t *bags) {
    const pooling *p = j->pooling;
    int32_t *starts = j->starts;
    memset(starts, 0, (size_t)(p->bags + 1) * sizeof *starts);
    for (int64_t i = 0; i < p->count; i++) starts[bags[i]]++;
    for (int64_t bag = 1; bag <= p->bags; bag++) starts[bag] += starts[bag - 1];
    for (int64_t i = p->count - 1; i >= 0; i--) j->positions[--starts[bags[i]]] = (int32_t)i;
}

static void share_equally(const job *j) {
    int64_t bags = j->pooling->bags, each = j->pooling->count / bags;
    for (int64_t bag = 0; bag <= bags; bag++) j->starts[bag] = (int32_t)(bag * each);
}

/* A bag costs its terms, and one more for its result. */
static int64_t first_bag(const job *j, int task) {
    const pooling *p = j->pooling;
    int64_t cost = part_start(p->count + p->bags, p->tasks, task), low = 0, high = p->bags;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (j->starts[middle] + middle < cost)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static row_terms terms_of(const job *j, int64_t first, int64_t end) {
    const ir_node *node = j->pooling->node;
    const ir_type *sums = &node->outputs[0]->type;
    const pooled_take_attrs *a = node->attrs;
    void *const *buffers = j->launch->buffers;
    row_terms all = {.source = buffers[POOLED_TABLE],
                     .weights = buffers[node->input_count - 1],
                     .origins = buffers[POOLED_IDS],
                     .weighting = (row_weighting)a->weighting,
                     .width = row_width(sums),
                     .count = j->pooling->count};
    ordering own = {j->positions, j->starts[first], j->starts[end]};
    return a->ragged ? order_terms(all, sums->dtype, own, j->launch->scratch) : all;
}

static void run_task(void *arg, int task) {
    const job *j = arg;
    const pooling *p = j->pooling;
    int64_t first = first_bag(j, task), end = first_bag(j, task + 1);
    row_terms terms = terms_of(j, first, end);
    char *out = j->launch->buffers[p->node->input_count];
    for (int64_t bag = first; bag < end; bag++)
        p->sum_rows(out + (size_t)bag * p->row_bytes, &terms, j->starts[bag], j->starts[bag + 1]);
}

static bool check_ids(const ir_node *node, const launch *l) {
    const ir_type *whole = &node->inputs[POOLED_TABLE]->type;
    array in[] = {{whole, l->buffers[POOLED_TABLE]},
                  {&node->inputs[POOLED_IDS]->type, l->buffers[POOLED_IDS]}};
    return check_indices(&(kernel_args){node->op, node->attrs, in, .error = l->error}, whole);
}

static void run(const void *params, const launch *l) {
    const pooling *p = params;
    if (!check_ids(p->node, l)) return;
    int32_t *starts = (int32_t *)((char *)l->scratch + p->terms_bytes);
    job j = {p, l, starts, starts + p->bags + 1};
    if (((const pooled_take_attrs *)p->node->attrs)->ragged)
        sort_by_bag(&j, l->buffers[POOLED_BAGS]);
    else
        share_equally(&j);
    parallel_run(p->tasks, run_task, &j);
}

bool lower_pooled_take(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out) {
    const pooled_take_attrs *attrs = node->attrs;
    const ir_type *sums = &node->outputs[0]->type;
    pooling p = {node, kernels_for(cpu->level, sums->dtype)->sum_rows,
                 type_count(&node->inputs[POOLED_IDS]->type), sums->shape.dims[0],
                 .row_bytes = row_bytes(sums)};
    int64_t sorted = attrs->ragged ? p.count : 0;
    p.terms_bytes = ordered_terms_bytes(sorted, (row_weighting)attrs->weighting, sums->dtype);
    p.tasks = moving_tasks((size_t)(p.count + p.bags) * p.row_bytes, cpu->threads);
    *out =
        (kernel){.name = node->op->name,
                 .run = run,
                 .params = arena_copy(a, &p, 1, sizeof p),
                 .scratch_bytes = p.terms_bytes + (size_t)(p.bags + 1 + sorted) * sizeof(int32_t)};
    return out->params;
}
