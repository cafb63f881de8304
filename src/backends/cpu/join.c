/* The result is a matrix whose rows start at the joined axis, and each part is a strip of its
 * columns. A task fills a few rows at a time, so that strips which share a cache line find it. */
#include "backends/cpu/join.h"

#include "backends/cpu/move.h"
#include "base/parallel.h"
#include "base/util.h"
#include "ops/ops.h"

enum { BAND_BYTES = 16 << 10, ZEROS = -1 };

typedef struct strip {
    int input; /* Or ZEROS. */
    int64_t start, width;
} strip;

typedef struct joining {
    strip *strips;
    int strip_count, output;
    int64_t rows, width, band;
    size_t element;
    int tasks;
} joining;

typedef struct job {
    const joining *joining;
    void *const *buffers;
} job;

static block block_at(const job *j, int buffer, int64_t width, int64_t row, int64_t column) {
    size_t offset = (size_t)(row * width + column) * j->joining->element;
    return (block){(char *)j->buffers[buffer] + offset, {width, 1}};
}

/* Columns `left` to `right` - 1 of some rows. */
static void fill_band(const job *j, int64_t row, int64_t rows, int64_t left, int64_t right) {
    const joining *p = j->joining;
    int64_t zero = 0;
    for (const strip *s = p->strips; s < p->strips + p->strip_count; s++) {
        int64_t from = max_i64(left, s->start), to = min_i64(right, s->start + s->width);
        if (from >= to) continue;
        block part = s->input == ZEROS ? (block){&zero, {0, 0}}
                                       : block_at(j, s->input, s->width, row, from - s->start);
        move_block(block_at(j, p->output, p->width, row, from), part,
                   (block_size){rows, to - from, p->element});
    }
}

/* The tasks share out the rows, or if those are few, the columns. */
static void run_task(void *arg, int task) {
    const job *j = arg;
    const joining *p = j->joining;
    bool by_rows = p->rows >= 8 * (int64_t)p->tasks;
    int64_t shared = by_rows ? p->rows : p->width;
    int64_t from = part_start(shared, p->tasks, task), to = part_start(shared, p->tasks, task + 1);
    int64_t end = by_rows ? to : p->rows;
    for (int64_t row = by_rows ? from : 0; row < end; row += p->band)
        fill_band(j, row, min_i64(p->band, end - row), by_rows ? 0 : from, by_rows ? p->width : to);
}

static void run(const void *params, const launch *l) {
    const joining *p = params;
    parallel_run(p->tasks, run_task, &(job){p, l->buffers});
}

static void add_strip(joining *p, int input, int64_t width) {
    p->strips[p->strip_count++] = (strip){input, p->width, width};
    p->width += width;
}

bool is_joining(const ir_node *node) {
    return node->op == &op_pad || node->op == &op_concat || node->op == &op_join;
}

bool lower_joining(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out) {
    const ir_type *type = &node->outputs[0]->type;
    pad_attrs around = node->op == &op_pad
                           ? *(const pad_attrs *)node->attrs
                           : (pad_attrs){((const concat_attrs *)node->attrs)->axis, 0, 0};
    joining *p = ARENA_NEW(a, joining, 1);
    strip *strips = ARENA_NEW(a, strip, node->input_count + 2);
    if (!p || !strips) return false;
    *p = (joining){strips, .output = node->input_count,
                   .rows = shape_product(&type->shape, 0, (int)around.axis),
                   .element = ct_dtype_size(type->dtype),
                   .tasks = moving_tasks(type_bytes(type), cpu->threads)};

    int64_t unit = shape_product(&type->shape, (int)around.axis + 1, type->shape.rank);
    add_strip(p, ZEROS, around.before * unit);
    for (int i = 0; i < node->input_count; i++)
        add_strip(p, i, node->inputs[i]->type.shape.dims[around.axis] * unit);
    add_strip(p, ZEROS, around.after * unit);
    p->band = ceil_div(BAND_BYTES, max_i64(p->width, 1) * (int64_t)p->element);
    *out = (kernel){.name = node->op->name, .run = run, .params = p};
    return true;
}
