/* Runs a convolution by Winograd's method. A task spreads all that it needs for itself, a block at
 * a time, so nothing is shared and nothing the size of an image is stored.
 *
 * The transforms subtract, which turns an infinity into a NaN, and their sums may overflow. So a
 * result that is not all finite is computed again by the direct kernel. */
#include "backends/cpu/kernels/winograd.h"

#include <stdatomic.h>

typedef struct job {
    const winograd *plan;
    const launch *launch;
    atomic_bool spoilt;
} job;

/* One task's view of the job. */
typedef struct worker {
    const winograd *plan;
    void *const *buffers;
    tile_box part;
    planes inputs, outputs, weights;
    real *x, *y; /* The images, as the tiling has them. */
} worker;

/* The block at `start`, which is empty past the end of the part. */
static range block_at(range part, int64_t start, int64_t size) {
    return (range){start, max_i64(0, min_i64(size, part.start + part.count - start))};
}

/* Sets the range b.axis to each block of the worker's part in turn. */
#define EACH_BLOCK(w, b, axis)                                                                     \
    for ((b).axis = block_at((w)->part.axis, (w)->part.axis.start, (w)->plan->block.axis);         \
         (b).axis.count > 0; (b).axis = block_at((w)->part.axis, (b).axis.start + (b).axis.count,  \
                                                 (w)->plan->block.axis))

/* Some channels of consecutive pixels. */
typedef struct stretch {
    const real *data;
    int64_t pixels, pitch, channels;
} stretch;

/* A block's share of the batch that starts with `image`. It is taken from a row of tiles past the
 * next block, so that even a block which is only part of a row has been covered when it starts. */
static stretch stretch_ahead(const worker *w, range tiles, stretch image) {
    const tiling *t = &w->plan->tiling;
    int64_t end = w->part.tiles.start + w->part.tiles.count;
    int64_t first = min_i64(end, tiles.start + tiles.count + t->across.tiles);
    double pixels_a_tile = (double)image.pixels / (double)(t->down.tiles * t->across.tiles);
    int64_t start = (int64_t)(pixels_a_tile * (double)first);
    image.data += start * image.pitch;
    image.pixels = (int64_t)(pixels_a_tile * (double)min_i64(end, first + tiles.count)) - start;
    return image;
}

ALWAYS_INLINE void prefetch_share(stretch s, int point) {
    for (int64_t i = s.pixels * point / POINTS; i < s.pixels * (point + 1) / POINTS; i++)
        for (int64_t c = 0; c < s.channels; c += LINE_REALS)
            __builtin_prefetch(s.data + i * s.pitch + c, 0, 2);
}

/* The transforms have too little arithmetic to hide a wait for memory, so the pixels of later
 * blocks are asked for between the products. */
static void multiply_points(const worker *w, tile_box b, extent size, planes right, planes result,
                            bool accumulate) {
    const tiling *t = &w->plan->tiling;
    stretch x = {w->x + b.inputs.start, t->down.in * t->across.in, t->inputs, b.inputs.count};
    stretch y = {w->y + b.outputs.start, t->down.out * t->across.out, t->outputs, b.outputs.count};
    x = stretch_ahead(w, b.tiles, x);
    y = stretch_ahead(w, b.tiles, y);
    product point = {
        .rows = size.rows,
        .columns = size.columns,
        .depth = size.depth,
        .a_rows = w->plan->a_rows,
        .a_depth = w->plan->a_depth,
        .c_rows = w->plan->c_rows,
        .accumulate = accumulate,
    };
    for (int i = 0; i < POINTS; i++) {
        point.a = w->inputs.data + i * w->inputs.step;
        point.b = (panels){right.data + i * right.step, right.pitch, right.next};
        point.c = result.data + i * result.step;
        prefetch_share(x, i);
        prefetch_share(y, i);
        SYMBOL(multiply)(&point);
    }
}

/* ---- The forward convolution and the input gradient ---- */

static void pack_weights(const worker *w, tile_box b, planes to) {
    const tiling *t = &w->plan->tiling;
    bool flipped = w->plan->kind == CONV_INPUT_GRAD;
    panels layout = {NULL, to.pitch, to.next};
    for (int64_t tap = 0; tap < 9; tap++) {
        int64_t start = (flipped ? 8 - tap : tap) * t->inputs * t->outputs;
        matrix from = {(const real *)w->buffers[1] + start, flipped ? t->inputs : t->outputs,
                       flipped};
        from = matrix_from(from, b.inputs.start, b.outputs.start);
        real *plane = to.data + (tap / 3 * 4 + tap % 3) * to.step;
        SYMBOL(pack_panels)(plane, layout, from, b.inputs.count, b.outputs.count);
    }
    for (int64_t j = 0; j < b.outputs.count; j += PANEL, to.data += to.next)
        SYMBOL(spread_weights)(to, b.inputs.count * to.pitch);
}

/* The first block of tiles leaves the weights spread for the others. */
static bool convolve_block(const worker *w, tile_box b) {
    const winograd *p = w->plan;
    EACH_BLOCK(w, b, inputs) {
        planes weights = w->weights;
        weights.data += b.inputs.start / p->block.inputs % p->weight_blocks * POINTS * weights.step;
        if (b.tiles.start == w->part.tiles.start) pack_weights(w, b, weights);
        SYMBOL(spread_inputs)(w->inputs, &p->tiling, b, w->x, p->zeros);
        extent size = {b.tiles.count, b.outputs.count, b.inputs.count};
        multiply_points(w, b, size, weights, w->outputs, b.inputs.start > 0);
    }
    const real *bias = p->epilogue.bias ? (const real *)w->buffers[2] + b.outputs.start : NULL;
    ending e = ending_of(p->epilogue, w->buffers);
    return SYMBOL(gather_outputs)(w->y, &p->tiling, b, w->outputs, bias, &e);
}

static bool convolve(const worker *w) {
    tile_box b = w->part;
    EACH_BLOCK(w, b, outputs) { EACH_BLOCK(w, b, tiles) if (!convolve_block(w, b)) return false; }
    return true;
}

/* ---- The weight gradient ---- */

static real *result_layer(const winograd *p, const launch *l, int64_t layer) {
    if (layer == 0) return l->buffers[2];
    return (real *)l->scratch + p->tasks * p->task_size + (layer - 1) * p->layer_size;
}

static bool correlate_block(const worker *w, tile_box b, real *dw) {
    const winograd *p = w->plan;
    EACH_BLOCK(w, b, tiles) {
        SYMBOL(spread_inputs)(w->inputs, &p->tiling, b, w->x, p->zeros);
        SYMBOL(spread_outputs)(w->outputs, &p->tiling, b, w->y, p->zeros);
        extent size = {b.inputs.count, b.outputs.count, b.tiles.count};
        multiply_points(w, b, size, w->outputs, w->weights, b.tiles.start > w->part.tiles.start);
    }
    return SYMBOL(gather_weights)(dw, &p->tiling, b, w->weights);
}

static bool correlate(const worker *w, real *dw) {
    tile_box b = w->part;
    EACH_BLOCK(w, b, inputs) {
        EACH_BLOCK(w, b, outputs) if (!correlate_block(w, b, dw)) return false;
    }
    return true;
}

static void add_layers(const winograd *p, const launch *l) {
    partial_sums sums = {
        .out = result_layer(p, l, 0),
        .others = result_layer(p, l, 1),
        .count = 9 * p->whole.inputs * p->whole.outputs,
        .other_count = p->parts.tiles - 1,
        .step = p->layer_size,
    };
    SYMBOL(add_partial_sums)(&sums, p->tasks);
}

/* ---- All three ---- */

static void run_task(void *arg, int task) {
    job *j = arg;
    const winograd *p = j->plan;
    void *const *buffers = j->launch->buffers;
    real *y = buffers[p->kind == CONV_WEIGHT_GRAD ? 1 : product_inputs(p->epilogue)];
    worker w = {p,          buffers, winograd_part(p, task), p->inputs, p->outputs, p->weights,
                buffers[0], y};
    w.inputs.data = (real *)j->launch->scratch + task * p->task_size;
    w.outputs.data = w.inputs.data + POINTS * w.inputs.step;
    w.weights.data = w.outputs.data + POINTS * w.outputs.step;
    int64_t layer = task / (p->parts.inputs * p->parts.outputs);
    bool finite = p->kind == CONV_WEIGHT_GRAD ? correlate(&w, result_layer(p, j->launch, layer))
                                              : convolve(&w);
    if (!finite) j->spoilt = true;
}

void SYMBOL(run_winograd)(const void *params, const launch *l) {
    const winograd *p = params;
    job j = {p, l, false};
    parallel_run(p->tasks, run_task, &j);
    if (j.spoilt)
        p->direct.run(p->direct.params, l);
    else if (p->kind == CONV_WEIGHT_GRAD && p->parts.tiles > 1)
        add_layers(p, l);
}
