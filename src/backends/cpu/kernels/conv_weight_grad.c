/* The weight gradient of a convolution: the transposed patches times dy. The patches' two tables of
 * offsets change places, and the pixels become the depth. That is usually by far the longest side,
 * so the threads mostly take different chunks and their results are added afterwards. */
#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/finish.h"
#include "backends/cpu/kernels/pack.h"

typedef struct plan {
    patches patches;
    conv_split split;
    int64_t out_channels;
    int64_t dy_pitch[AXES];
    const int64_t *dw_rows;
    grid grid;
    int tasks;
    right_blocks block;
    /* In elements. Scratch memory holds each task's stage and packed dy, then the later layers of
     * dw, one for each part of the depth. */
    int64_t task_size, layer_size;
} plan;

/* ---- Running ---- */

static real *result_layer(const plan *p, const launch *l, int layer) {
    if (layer == 0) return l->buffers[2];
    return (real *)l->scratch + p->tasks * p->task_size + (layer - 1) * p->layer_size;
}

/* `whole` is the product of one chunk and group, and `dy` its right operand. */
static void run_blocks(const plan *p, const product *whole, matrix dy, real *scratch) {
    for (int64_t column = 0; column < whole->columns; column += p->block.columns) {
        for (int64_t k = 0; k < whole->depth; k += p->block.depth) {
            product block = *whole;
            block.columns = min_i64(p->block.columns, whole->columns - column);
            block.depth = min_i64(p->block.depth, whole->depth - k);
            block.a_depth += k;
            block.c += column;
            block.accumulate |= k > 0;
            SYMBOL(multiply_matrix)(&block, matrix_from(dy, k, column), p->block.in_place, scratch);
        }
    }
}

static void run_task(void *arg, int task) {
    const job *j = arg;
    const plan *p = j->plan;
    const patches *x = &p->patches;
    grid g = p->grid;
    int layer = task / (g.rows * g.columns);
    range rows = split_range(x->patch_size, TILE_ROWS, g.rows, task / g.columns % g.rows);
    range columns = split_range(p->split.columns, PANEL, g.columns, task % g.columns);
    range chunks = split_range(x->chunk_count, 1, g.depth, layer);
    real *stage = (real *)j->launch->scratch + task * p->task_size;
    matrix dy = {j->launch->buffers[1], p->out_channels, false};

    for (int64_t i = 0; i < chunks.count; i++) {
        chunk c = SYMBOL(find_chunk)(x, chunks.start + i);
        const real *input = SYMBOL(open_chunk)(x, &c, j->launch->buffers[0], stage);
        for (int64_t group = 0; group < p->split.products; group++) {
            int64_t channel = group * p->split.columns + columns.start;
            product whole = {
                .form = p->split.form,
                .rows = rows.count,
                .columns = columns.count,
                .depth = c.pixels,
                .a = input + group * p->split.left_channels,
                .a_rows = x->patch_offsets + rows.start,
                .a_depth = x->pixel_offsets,
                .c = result_layer(p, j->launch, layer) + channel,
                .c_rows = p->dw_rows + rows.start,
                .accumulate = i > 0,
            };
            matrix right = matrix_from(dy, chunk_offset(&c, p->dy_pitch), channel);
            run_blocks(p, &whole, right, stage + x->stage_size);
        }
    }
}

static void run(const void *params, const launch *l) {
    const plan *p = params;
    parallel_run(p->tasks, run_task, &(job){p, l});
    if (p->grid.depth == 1) return;
    partial_sums sums = {
        .out = result_layer(p, l, 0),
        .others = result_layer(p, l, 1),
        .count = p->patches.patch_size * p->out_channels,
        .other_count = p->grid.depth - 1,
        .step = p->layer_size,
    };
    SYMBOL(add_partial_sums)(&sums, p->tasks);
}

/* ---- Planning ---- */

/* The depth steps from pixel to pixel, and each step may take a cache line. Those of a tile should
 * stay in L1 while the panels pass, so they must be few, and not keep to a few of its sets. */
static bool plan_chunks(plan *p, int tasks, arena *a) {
    patches *x = &p->patches;
    int64_t step = x->axes[AXES - 1].stride * x->channels, line = LINE_REALS;
    x->enough_pixels =
        min_i64(x->enough_pixels, cpu_caches().l1 / 4 / REAL_SIZE / min_i64(step, line));
    if (step % (4 * line) == 0 && (p->split.columns > PANEL || p->split.products > 1))
        x->staged_channels += line;
    int64_t tiles = ceil_div(p->split.columns, PANEL) * ceil_div(x->group_channels, TILE_ROWS);
    return SYMBOL(plan_patches)(x, tasks, tiles, a);
}

static void plan_blocks(plan *p, int tasks) {
    const patches *x = &p->patches;
    extent whole = {x->patch_size, p->split.columns, x->pixel_count};
    p->grid = SYMBOL(choose_grid)(whole, x->chunk_pixels, tasks);
    p->tasks = p->grid.rows * p->grid.columns * p->grid.depth;

    extent part = largest_part(whole, x->chunk_pixels, p->grid);
    part.depth = x->chunk_pixels;
    p->block = SYMBOL(plan_right_blocks)(part, (matrix){.pitch = p->out_channels});
    if (part.columns > PANEL)
        p->block.depth = min_i64(p->block.depth, even_block(part.depth, x->enough_pixels, 1));
    p->task_size = x->stage_size + p->block.scratch_size + GAP_REALS;
    p->layer_size = round_up(x->patch_size * p->out_channels, LINE_REALS);
}

static bool plan_offsets(plan *p, arena *a) {
    int64_t sizes[AXES];
    for (int i = 0; i < AXES; i++) sizes[i] = p->patches.axes[i].out;
    dense_pitches(p->dy_pitch, sizes, 1);
    int64_t *rows = ARENA_NEW(a, int64_t, p->patches.patch_size);
    if (!rows) return false;
    for (int64_t i = 0; i < p->patches.patch_size; i++) rows[i] = i * p->out_channels;
    p->dw_rows = rows;
    return true;
}

bool SYMBOL(prepare_weight_grad)(const conv_problem *problem, int threads, arena *a, kernel *out) {
    plan *p = ARENA_NEW(a, plan, 1);
    if (!p) return false;
    int tasks = conv_tasks(problem, threads);
    p->patches = SYMBOL(input_patches)(problem);
    p->split = split_conv(problem);
    p->out_channels = problem->out_channels;
    if (!plan_chunks(p, tasks, a) || !plan_offsets(p, a)) return false;
    plan_blocks(p, tasks);
    int64_t scratch = p->tasks * p->task_size + (p->grid.depth - 1) * p->layer_size;
    *out = (kernel){
        .name = "conv_weight_grad",
        .run = run,
        .params = p,
        .scratch_bytes = (size_t)scratch * sizeof(real),
    };
    return true;
}
