/* A row-sparse update. Each task has its own distinct ids, and goes through them a block at a time:
 * it fetches their rows, adds up their gradients, runs the formula and writes the rows back. */
#include "backends/cpu/id_groups.h"
#include "backends/cpu/move.h"
#include "backends/cpu/rows.h"
#include "base/parallel.h"
#include "base/util.h"
#include "ops/row_fusions.h"

#include <string.h>

/* A block of rows in a task's scratch, which is one of the formula's buffers. */
typedef struct row_block {
    size_t offset, row_bytes;
    int buffer;
} row_block;

typedef struct updating {
    const ir_node *node;
    device *device;
    kernel formula;
    row_summer *sum_rows;
    int tasks;
    /* A task's scratch holds the formula's, the addresses of its buffers, and then the blocks: one
     * for each table, one for the gradients, and one for each result. */
    row_block *blocks;
    int block_count;
    size_t addresses_offset, task_bytes;
    size_t terms_offset, groups_offset; /* Of what they share, after those. */
} updating;

typedef struct job {
    const updating *updating;
    const launch *launch;
} job;

/* What one task works with. */
typedef struct share {
    const updating *updating;
    void *const *buffers;
    char *scratch;
    const id_groups *groups;
    row_terms terms;
} share;

static inline char *row_in_block(const share *s, const row_block *b, int64_t row) {
    return s->scratch + b->offset + (size_t)row * b->row_bytes;
}

/* A table that is written is read from its output, so that only one copy of a row is fetched. */
static inline char *row_in_table(const share *s, int number, int64_t id) {
    const ir_node *node = s->updating->node;
    int buffer = number < node->output_count ? node->input_count + number : table_input(number);
    return (char *)s->buffers[buffer] + (size_t)id * s->updating->blocks[number].row_bytes;
}

/* Most rows are a few lines, and copying those needs no call. */
static inline void copy_row(char *to, const char *from, size_t bytes) {
    size_t done = 0;
    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE)
        memcpy(to + done, from + done, CACHE_LINE);
    if (done < bytes) memcpy(to + done, from + done, bytes - done);
}

/* The next block's rows come from memory meanwhile. */
static void fill_blocks(const share *s, int64_t first, int64_t count) {
    const updating *u = s->updating;
    const id_groups *g = s->groups;
    int tables = (int)row_update_of(u->node)->tables;
    for (int64_t row = 0, group = first; row < count; row++, group++) {
        int64_t later = g->ids[min_i64(group + count, g->count - 1)];
        for (int i = 0; i < tables; i++) {
            const row_block *b = &u->blocks[i];
            prefetch_row(row_in_table(s, i, later), b->row_bytes);
            copy_row(row_in_block(s, b, row), row_in_table(s, i, g->ids[group]), b->row_bytes);
        }
        u->sum_rows(row_in_block(s, &u->blocks[tables], row), &s->terms, g->starts[group],
                    g->starts[group + 1]);
    }
}

static void write_back(const share *s, int64_t first, int64_t count) {
    const updating *u = s->updating;
    for (int i = 0, outputs = u->node->output_count; i < outputs; i++) {
        const row_block *b = &u->blocks[u->block_count - outputs + i];
        for (int64_t row = 0; row < count; row++)
            copy_row(row_in_table(s, i, s->groups->ids[first + row]), row_in_block(s, b, row),
                     b->row_bytes);
    }
}

/* The formula also runs on the rows that a short block leaves over, so those must hold something.
 */
static launch prepare_formula(const share *s, const launch *l) {
    const updating *u = s->updating;
    const row_update_attrs *a = row_update_of(u->node);
    void **addresses = (void **)(s->scratch + u->addresses_offset);
    for (const row_block *b = u->blocks; b < u->blocks + u->block_count; b++)
        addresses[b->buffer] =
            memset(s->scratch + b->offset, 0, (size_t)a->block_rows * b->row_bytes);
    for (int i = first_captured(a), at = (int)a->tables + 1; i < u->node->input_count; i++)
        addresses[at++] = l->buffers[i];
    return (launch){addresses, s->scratch, .error = l->error};
}

static row_terms terms_of(const updating *u, const launch *l, const id_groups *groups) {
    const row_update_attrs *a = row_update_of(u->node);
    const ir_type *source = &u->node->inputs[term_input(a, UPDATE_SOURCE)]->type;
    row_terms all = {.source = l->buffers[term_input(a, UPDATE_SOURCE)],
                     .weights = l->buffers[term_input(a, UPDATE_WEIGHTS)],
                     .origins = l->buffers[term_input(a, UPDATE_ORIGINS)],
                     .weighting = (row_weighting)a->weighting,
                     .width = row_width(source),
                     .count = type_count(&u->node->inputs[1]->type)};
    ordering own = {groups->order, groups->starts[0], groups->starts[groups->count]};
    return order_terms(all, source->dtype, own, (char *)l->scratch + u->terms_offset);
}

static void update_groups(void *arg, int task, const id_groups *groups) {
    const updating *u = ((const job *)arg)->updating;
    const launch *l = ((const job *)arg)->launch;
    const share s = {u, l->buffers, (char *)l->scratch + (size_t)task * u->task_bytes, groups,
                     terms_of(u, l, groups)};
    launch formula = prepare_formula(&s, l);
    int64_t block_rows = row_update_of(u->node)->block_rows;
    for (int64_t first = 0; first < groups->count; first += block_rows) {
        int64_t count = min_i64(block_rows, groups->count - first);
        fill_blocks(&s, first, count);
        u->formula.run(u->formula.params, &formula);
        write_back(&s, first, count);
    }
}

static void run(const void *params, const launch *l) {
    const updating *u = params;
    const ir_node *node = u->node;
    for (int i = 0; i < node->output_count; i++) {
        void *before = l->buffers[table_input(i)], *after = l->buffers[node->input_count + i];
        if (after != before)
            u->device->copy(u->device, after, before, type_bytes(&node->outputs[i]->type));
    }
    with_id_groups((id_array){l->buffers[1], type_count(&node->inputs[1]->type)}, u->tasks,
                   (char *)l->scratch + u->groups_offset, update_groups, &(job){u, l});
}

static bool overwrites_own_table(const void *params, int input, int output) {
    (void)params;
    return input == table_input(output);
}

static void add_block(updating *u, const ir_value *value, int buffer) {
    u->blocks[u->block_count++] = (row_block){u->task_bytes, row_bytes(&value->type), buffer};
    u->task_bytes += align_up(type_bytes(&value->type), CACHE_LINE);
}

static void lay_out_task(updating *u) {
    const ir_region *r = ir_region_of(u->node, 0);
    size_t addresses = (size_t)(r->params.count + r->results.count) * sizeof(void *);
    u->addresses_offset = align_up(u->formula.scratch_bytes, CACHE_LINE);
    u->task_bytes = u->addresses_offset + align_up(addresses, CACHE_LINE);
    for (int i = 0; i <= row_update_of(u->node)->tables; i++) add_block(u, ir_param(r, i), i);
    for (int i = 0; i < r->results.count; i++) add_block(u, ir_result(r, i), r->params.count + i);
    u->task_bytes += TASK_GAP;
}

bool cpu_lower_row_update(device *d, const ir_node *node, const kernel *formula, arena *a,
                          kernel *out) {
    const cpu_device *cpu = (const cpu_device *)d;
    const row_update_attrs *attrs = row_update_of(node);
    const ir_type *source = &node->inputs[term_input(attrs, UPDATE_SOURCE)]->type;
    int64_t count = type_count(&node->inputs[1]->type);
    updating u = {node,
                  d,
                  *formula,
                  kernels_for(cpu->level, source->dtype)->sum_rows,
                  moving_tasks((size_t)(count * attrs->tables) * row_bytes(source), cpu->threads),
                  .blocks = ARENA_NEW(a, row_block, attrs->tables + 1 + node->output_count)};
    if (!u.blocks) return false;
    lay_out_task(&u);
    u.terms_offset = (size_t)u.tasks * u.task_bytes;
    u.groups_offset =
        u.terms_offset + ordered_terms_bytes(count, (row_weighting)attrs->weighting, source->dtype);
    *out = (kernel){.name = node->op->name,
                    .run = run,
                    .params = arena_copy(a, &u, 1, sizeof u),
                    .scratch_bytes = u.groups_offset + grouping_scratch_bytes(count, u.tasks),
                    .may_overwrite = overwrites_own_table};
    return out->params;
}
