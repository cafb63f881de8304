/* The forward convolution and its input gradient, as products of patches by packed weights.
 *
 * The input gradient is itself a convolution of dy, by the weights flipped and transposed. With a
 * stride it is several: the pixels of dx whose positions leave the same remainder meet the same
 * taps. Each such class gets a pass of its own, so nothing is multiplied by the gaps. Those passes
 * pad dy with zeros, so a weight that is not finite also makes NaNs at the borders of dx. */
#include "backends/cpu/kernels/conv.h"

#include "backends/cpu/kernels/pack.h"
#include "backends/cpu/kernels/variant.h"

/* A convolution by some of the taps, into some of the result's pixels. */
typedef struct pass {
    patches patches;
    /* Where tap t of the patches is in the weights: first_tap + tap_offsets[t]. */
    int64_t first_tap;
    const int64_t *tap_offsets;
    /* Where a chunk's pixel i is in the result: origin + the chunk's offset + out_offsets[i]. */
    int64_t origin, out_pitch[AXES];
    const int64_t *out_offsets;
    /* In elements: where the packed weights are in scratch memory, and the size of a group's. */
    int64_t packed_start, packed_size;
    int64_t block_depth, block_columns, column_blocks;
} pass;

typedef struct plan {
    conv_problem problem;
    conv_split split;
    pass *passes;
    int64_t pass_count;
    int tasks, packing_tasks;
    /* In elements. Scratch memory holds all the packed weights, then each task's stage. */
    int64_t packed_size, stage_size;
} plan;

/* ---- Running ---- */

static panels packed_weights(const job *j, const pass *s, int64_t group) {
    const real *data = (real *)j->launch->scratch + s->packed_start + group * s->packed_size;
    const conv_split *split = &j->plan->split;
    if (split->form == PRODUCT_NARROW) return (panels){data, 1, s->patches.patch_size};
    return packed_panels(data, s->patches.patch_size, split->columns);
}

static void pack_narrow(real *to, panels layout, matrix from, int64_t depth, int64_t columns) {
    for (int64_t j = 0; j < columns; j++)
        for (int64_t k = 0; k < depth; k++) to[j * layout.next + k] = *matrix_from(from, k, j).data;
}

/* Packs a range of the channels that the pass sums over, for every tap and group. */
static void pack_pass(const job *j, const pass *s, range channels) {
    const conv_problem *c = &j->plan->problem;
    conv_split split = j->plan->split;
    bool transposed = c->kind == CONV_INPUT_GRAD;
    for (int64_t group = 0; group < split.products; group++) {
        const real *w = (const real *)j->launch->buffers[1] + group * (c->out_channels / c->groups);
        panels layout = packed_weights(j, s, group);
        for (int64_t tap = 0; tap < s->patches.patch_size / split.left_channels; tap++) {
            matrix from = {w + s->first_tap + s->tap_offsets[tap], c->out_channels, transposed};
            real *to =
                (real *)layout.data + (tap * split.left_channels + channels.start) * layout.pitch;
            (split.form == PRODUCT_NARROW ? pack_narrow : SYMBOL(pack_panels))(
                to, layout, matrix_from(from, channels.start, 0), channels.count, split.columns);
        }
    }
}

static void pack_task(void *arg, int task) {
    const job *j = arg;
    const plan *p = j->plan;
    range mine = split_range(p->passes->patches.group_channels, LINE_REALS, p->packing_tasks, task);
    if (mine.count == 0) return;
    for (int64_t i = 0; i < p->pass_count; i++) pack_pass(j, &p->passes[i], mine);
}

/* One chunk by one block of a group's columns, through the whole depth. */
static void run_block(const job *j, const pass *s, const chunk *c, const real *input,
                      int64_t index) {
    const plan *p = j->plan;
    epilogue e = p->problem.epilogue;
    int64_t group = index / s->column_blocks, column = index % s->column_blocks * s->block_columns;
    int64_t channel = group * p->split.columns + column, depth = s->patches.patch_size;
    real *result = j->launch->buffers[product_inputs(e)];
    product block = {
        .form = p->split.form,
        .rows = c->pixels,
        .columns = min_i64(s->block_columns, p->split.columns - column),
        .a = input + group * p->split.left_channels,
        .a_rows = s->patches.pixel_offsets,
        .b = packed_weights(j, s, group),
        .c = result + s->origin + chunk_offset(c, s->out_pitch) + channel,
        .c_rows = s->out_offsets,
        .bias = e.bias ? (const real *)j->launch->buffers[2] + channel : NULL,
    };
    block.b.data += column / PANEL * block.b.next;
    /* A pass with no taps still has its zeros to write. */
    int64_t k = 0;
    do {
        block.depth = min_i64(s->block_depth, depth - k);
        block.a_depth = s->patches.patch_offsets + k;
        k += block.depth;
        if (k == depth) block.ending = ending_of(e, j->launch->buffers);
        SYMBOL(multiply)(&block);
        block.b.data += block.depth * block.b.pitch;
        block.accumulate = true;
    } while (k < depth);
}

static void run_pass(const job *j, const pass *s, int task) {
    const plan *p = j->plan;
    real *stage = (real *)j->launch->scratch + p->packed_size + task * p->stage_size;
    int64_t blocks = p->split.products * s->column_blocks; /* in a chunk */
    range mine = split_range(s->patches.chunk_count * blocks, 1, p->tasks, task);
    for (int64_t i = mine.start, end = i + mine.count; i < end;) {
        chunk c = SYMBOL(find_chunk)(&s->patches, i / blocks);
        const real *input = SYMBOL(open_chunk)(&s->patches, &c, j->launch->buffers[0], stage);
        for (int64_t stop = min_i64(end, round_up(i + 1, blocks)); i < stop; i++)
            run_block(j, s, &c, input, i % blocks);
    }
}

static void run_task(void *arg, int task) {
    const job *j = arg;
    for (int64_t i = 0; i < j->plan->pass_count; i++) run_pass(j, &j->plan->passes[i], task);
}

static void run(const void *params, const launch *l) {
    job j = {params, l};
    parallel_run(j.plan->packing_tasks, pack_task, &j);
    parallel_run(j.plan->tasks, run_task, &j);
}

/* ---- Planning ---- */

/* What a pass does along one axis: its tap t is tap first_tap + t * tap_step of the weights, and
 * its output o is pixel first_pixel + o * pixel_step of the result, which has `pixels`. */
typedef struct selection {
    int64_t first_tap, tap_step, first_pixel, pixel_step, pixels;
} selection;

/* Turns an axis of the forward convolution into that of the pass which gives dx at `remainder`,
 * remainder + stride and so on. Tap t reaches those from dy if the stride divides
 * remainder + pad - t * dilation, which holds for taps at regular steps. */
static selection reverse_axis(axis *x, int64_t remainder) {
    int64_t divisor = common_divisor(x->stride, x->dilation), step = x->stride / divisor;
    int64_t last = x->size - 1;
    while (last >= 0 && (remainder + x->pad - last * x->dilation) % x->stride != 0) last--;
    selection s = {last, -step, remainder, x->stride, x->in};
    *x = (axis){
        .in = x->out,
        .out = ceil_div(x->in - remainder, x->stride),
        .size = last < 0 ? 0 : last / step + 1,
        .stride = 1,
        .dilation = x->dilation / divisor,
        .pad = (last * x->dilation - x->pad - remainder) / x->stride,
    };
    return s;
}

static int64_t passes_along(const conv_problem *c, const axis *x) {
    return c->kind == CONV_INPUT_GRAD ? min_i64(x->stride, x->in) : 1;
}

/* Sets the given fields of the patches of pass `index`, and says what it selects. */
static void select_pass(const conv_problem *c, int64_t index, patches *x, selection s[AXES]) {
    *x = SYMBOL(input_patches)(c);
    if (c->kind == CONV_FORWARD) {
        for (int i = 0; i < AXES; i++) s[i] = (selection){0, 1, 0, 1, x->axes[i].out};
        return;
    }
    x->channels = c->out_channels;
    x->group_channels = c->out_channels / c->groups;
    for (int i = AXES - 1; i >= 0; i--) {
        int64_t along = passes_along(c, &x->axes[i]);
        s[i] = reverse_axis(&x->axes[i], index % along);
        index /= along;
    }
}

static bool plan_offsets(const conv_problem *c, pass *s, const selection chosen[AXES], arena *a) {
    int64_t taps[AXES], tap_step[AXES];
    int64_t tap_pitch = c->in_channels / c->groups * c->out_channels;
    int64_t pixel_pitch = c->kind == CONV_FORWARD ? c->out_channels : c->in_channels;
    for (int i = AXES - 1; i >= 0; i--) {
        taps[i] = s->patches.axes[i].size;
        tap_step[i] = chosen[i].tap_step * tap_pitch;
        s->first_tap += chosen[i].first_tap * tap_pitch;
        s->out_pitch[i] = chosen[i].pixel_step * pixel_pitch;
        s->origin += chosen[i].first_pixel * pixel_pitch;
        if (i > 0) tap_pitch *= c->window.size[i - 1];
        pixel_pitch *= chosen[i].pixels;
    }
    s->tap_offsets = SYMBOL(box_offsets)(taps, tap_step, a);
    s->out_offsets = SYMBOL(box_offsets)(s->patches.span, s->out_pitch, a);
    return s->tap_offsets && s->out_offsets;
}

static void plan_blocks(plan *p, pass *s) {
    caches c = cpu_caches();
    /* In a narrow product each lane adds only its share of the depth. */
    int64_t lanes = p->split.form == PRODUCT_NARROW ? LANES : 1;
    s->block_depth = depth_block(c, s->patches.patch_size / lanes) * lanes;
    s->block_columns = column_block(c, p->split.columns, s->block_depth);
    /* With too few chunks to share evenly, the tasks share the columns too. */
    if (s->patches.chunk_count * p->split.products / 4 < p->tasks) {
        int64_t share = round_up(ceil_div(p->split.columns, p->tasks), PANEL);
        s->block_columns = min_i64(s->block_columns, share);
    }
    s->column_blocks = ceil_div(p->split.columns, s->block_columns);

    s->packed_start = p->packed_size;
    s->packed_size = packed_size(s->patches.patch_size, p->split.columns);
    p->packed_size += p->split.products * s->packed_size;
    p->stage_size = max_i64(p->stage_size, s->patches.stage_size);
}

static bool plan_passes(plan *p, arena *a) {
    const conv_problem *c = &p->problem;
    patches input = SYMBOL(input_patches)(c);
    p->pass_count = 1;
    for (int i = 0; i < AXES; i++) p->pass_count *= passes_along(c, &input.axes[i]);
    p->passes = ARENA_NEW(a, pass, p->pass_count);
    if (!p->passes) return false;
    for (int64_t i = 0; i < p->pass_count; i++) {
        pass *s = &p->passes[i];
        selection chosen[AXES];
        select_pass(c, i, &s->patches, chosen);
        if (!SYMBOL(plan_patches)(&s->patches, p->tasks, a)) return false;
        if (!plan_offsets(c, s, chosen, a)) return false;
        plan_blocks(p, s);
    }
    return true;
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
    if (!plan_passes(p, a)) return false;
    p->packing_tasks = useful_threads(move_cycles(2.0 * (double)p->packed_size), threads);
    *out = (kernel){
        .name = forward ? "conv" : "conv_input_grad",
        .run = run,
        .params = p,
        .scratch_bytes = (size_t)(p->packed_size + p->tasks * p->stage_size) * sizeof(real),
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
