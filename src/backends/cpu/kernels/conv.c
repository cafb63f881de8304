/* The forward convolution and its input gradient, as products of patches by packed weights. A task
 * packs each block as it needs it, which costs little more than reading a shared copy would. */
#include "backends/cpu/kernels/conv_passes.h"
#include "backends/cpu/kernels/pack.h"
#include "backends/cpu/kernels/variant.h"

typedef struct plan {
    conv_problem problem;
    conv_split split;
    const pass *passes;
    int64_t pass_count, chunk_count; /* The most of any pass. */
    int64_t block_columns, column_blocks;
    caches caches;
    int tasks;
    /* In elements. A task's scratch memory holds a block of weights and its stage. */
    int64_t packed_size, task_size;
} plan;

/* In a narrow product each lane adds only its share of the depth. */
static int64_t block_depth(const plan *p, const pass *s) {
    int64_t lanes = p->split.form == PRODUCT_NARROW ? LANES : 1;
    return depth_block(p->caches, s->patches.patch_size / lanes) * lanes;
}

/* One task's view of the job. */
typedef struct worker {
    const plan *plan;
    void *const *buffers;
    real *packed, *stage;
    const real *packed_from; /* The first weight of the block that is packed. */
} worker;

/* ---- Weights ---- */

/* Part of the matrix of one group's weights in a pass. */
typedef struct weight_block {
    int64_t group;
    range depth, columns;
} weight_block;

static void pack_narrow(real *to, panels layout, matrix from, int64_t depth, int64_t columns) {
    for (int64_t j = 0; j < columns; j++)
        for (int64_t k = 0; k < depth; k++) to[j * layout.next + k] = *matrix_from(from, k, j).data;
}

/* The block's weights from row `k` of the depth on, as far as the end of that tap. */
static matrix weights_at(const worker *w, const pass *s, weight_block b, int64_t k) {
    const conv_problem *c = &w->plan->problem;
    int64_t tap = s->first_tap + s->tap_offsets[k / s->patches.group_channels];
    matrix m = {(const real *)w->buffers[1] + tap + b.group * (c->out_channels / c->groups),
                c->out_channels, c->kind == CONV_INPUT_GRAD};
    return matrix_from(m, k % s->patches.group_channels, b.columns.start);
}

/* Channels that the stage adds get weights of zero. */
static void pack_block(const worker *w, const pass *s, weight_block b, panels layout) {
    const conv_split *split = &w->plan->split;
    int64_t tap_depth = s->patches.group_channels, end = b.depth.start + b.depth.count;
    if (tap_depth > split->left_channels)
        memset(w->packed, 0, (size_t)(b.depth.count * b.columns.count) * sizeof(real));
    for (int64_t k = b.depth.start; k < end; k = round_up(k + 1, tap_depth)) {
        real *to = w->packed + (k - b.depth.start) * layout.pitch;
        int64_t rows = min_i64(split->left_channels - k % tap_depth, end - k);
        (split->form == PRODUCT_NARROW ? pack_narrow : SYMBOL(pack_panels))(
            to, layout, weights_at(w, s, b, k), rows, b.columns.count);
    }
}

static void multiply_weights(worker *w, const pass *s, weight_block b, product *block) {
    bool narrow = block->form == PRODUCT_NARROW;
    block->b = narrow ? (panels){w->packed, 1, block->depth}
                      : packed_panels(w->packed, block->depth, block->columns);
    matrix from = block->depth > 0 ? weights_at(w, s, b, b.depth.start) : (matrix){0};
    bool packs = from.data && from.data != w->packed_from;
    if (packs) w->packed_from = from.data;
    if (packs && !narrow && !from.transposed) {
        /* These taps follow each other, so the first rows can pack them as they go. */
        SYMBOL(multiply_matrix)(block, from, false, w->packed);
        return;
    }
    if (packs) pack_block(w, s, b, block->b);
    SYMBOL(multiply)(block);
}

/* ---- Running ---- */

/* One chunk by one block of a group's columns, through the whole depth. */
static void run_block(worker *w, const pass *s, const chunk *c, const real *input, int64_t index) {
    const plan *p = w->plan;
    epilogue e = p->problem.epilogue;
    int64_t group = index / p->column_blocks, column = index % p->column_blocks * p->block_columns;
    int64_t channel = group * p->split.columns + column, depth = s->patches.patch_size;
    real *result = w->buffers[product_inputs(e)];
    product block = {
        .form = p->split.form,
        .rows = c->pixels,
        .columns = min_i64(p->block_columns, p->split.columns - column),
        .a = input + group * p->split.left_channels,
        .a_rows = s->patches.pixel_offsets,
        .c = result + s->origin + chunk_offset(c, s->out_pitch) + channel,
        .c_rows = s->out_offsets,
        .bias = e.bias ? (const real *)w->buffers[2] + channel : NULL,
    };
    /* A pass with no taps still has its zeros to write. */
    int64_t k = 0, step = block_depth(p, s);
    do {
        block.depth = min_i64(step, depth - k);
        block.a_depth = s->patches.patch_offsets + k;
        if (k + block.depth == depth) block.ending = ending_of(e, w->buffers);
        weight_block b = {group, {k, block.depth}, {column, block.columns}};
        multiply_weights(w, s, b, &block);
        block.accumulate = true;
        k += block.depth;
    } while (k < depth);
}

/* The passes take turns at a chunk, since they read much the same part of dy. */
static void run_chunk(worker *w, int64_t index, range blocks) {
    const plan *p = w->plan;
    for (const pass *s = p->passes; s < p->passes + p->pass_count; s++) {
        if (index >= s->patches.chunk_count) continue;
        chunk c = SYMBOL(find_chunk)(&s->patches, index);
        const real *input = SYMBOL(open_chunk)(&s->patches, &c, w->buffers[0], w->stage);
        for (int64_t i = 0; i < blocks.count; i++) run_block(w, s, &c, input, blocks.start + i);
    }
}

static void run_task(void *arg, int task) {
    const job *j = arg;
    const plan *p = j->plan;
    real *scratch = (real *)j->launch->scratch + task * p->task_size;
    worker w = {p, j->launch->buffers, scratch, scratch + p->packed_size, NULL};
    int64_t blocks = p->split.products * p->column_blocks; /* in a chunk */
    range mine = split_range(p->chunk_count * blocks, 1, p->tasks, task);
    for (int64_t i = mine.start, end = i + mine.count; i < end;) {
        range some = {i % blocks, min_i64(end - i, blocks - i % blocks)};
        run_chunk(&w, i / blocks, some);
        i += some.count;
    }
}

static void run(const void *params, const launch *l) {
    job j = {params, l};
    parallel_run(j.plan->tasks, run_task, &j);
}

/* ---- Planning ---- */

static void plan_blocks(plan *p) {
    caches c = p->caches = cpu_caches();
    int64_t depth = 0, stage_size = 0;
    for (const pass *s = p->passes; s < p->passes + p->pass_count; s++) {
        depth = max_i64(depth, block_depth(p, s));
        stage_size = max_i64(stage_size, s->patches.stage_size);
        p->chunk_count = max_i64(p->chunk_count, s->patches.chunk_count);
    }
    p->block_columns = column_block(c, p->split.columns, depth);
    /* With too few chunks to share evenly, the tasks share the columns too. */
    int64_t whole = p->chunk_count * p->split.products;
    if (whole / 4 < p->tasks) {
        int64_t parts = max_i64(p->tasks / common_divisor(whole, p->tasks), 1);
        parts *= ceil_div(ceil_div(p->split.columns, p->block_columns), parts);
        p->block_columns = round_up(ceil_div(p->split.columns, parts), PANEL);
    }
    p->column_blocks = ceil_div(p->split.columns, p->block_columns);
    p->tasks = (int)min_i64(p->tasks, whole * p->column_blocks);

    p->packed_size = packed_size(depth, p->block_columns);
    p->task_size = p->packed_size + stage_size + GAP_REALS;
}

static bool prepare_direct(const conv_problem *problem, int threads, arena *a, kernel *out) {
    if (problem->kind == CONV_WEIGHT_GRAD)
        return SYMBOL(prepare_weight_grad)(problem, threads, a, out);
    plan *p = ARENA_NEW(a, plan, 1);
    if (!p) return false;
    bool forward = problem->kind == CONV_FORWARD;
    p->problem = *problem;
    if (!forward) p->problem.epilogue = (epilogue){0};
    p->split = split_conv(problem);
    p->tasks = conv_tasks(problem, threads);
    p->passes = SYMBOL(plan_passes)(problem, p->tasks, a, &p->pass_count);
    if (!p->passes) return false;
    plan_blocks(p);
    *out = (kernel){
        .name = forward ? "conv" : "conv_input_grad",
        .run = run,
        .params = p,
        .scratch_bytes = (size_t)(p->tasks * p->task_size) * sizeof(real),
    };
    return true;
}

bool SYMBOL(prepare_conv)(const conv_problem *problem, int threads, arena *a, kernel *out) {
    int64_t groups = problem->groups;
    if (groups > 1 && problem->in_channels == groups && problem->out_channels == groups)
        return SYMBOL(prepare_depthwise)(problem, threads, a, out);
    return prepare_direct(problem, threads, a, out) &&
           SYMBOL(prefer_winograd)(problem, threads, a, out);
}
