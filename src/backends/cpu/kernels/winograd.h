/* Winograd's method for 3x3 convolutions of stride 1, in 16 multiplications for the plain sum's 36.
 *
 * The output is cut into tiles of 2x2 pixels. A tile, the 4x4 pixels under it and the 3x3 weights
 * are each spread over 16 points, and at each point the convolution is a product of matrices:
 * [tiles, outputs] = [tiles, inputs] [inputs, outputs]. Any one of the three members comes from
 * spreading the other two, multiplying, and gathering by the transpose of its own spreading.
 * Larger tiles would save more, but they lose digits. */
#ifndef COTAN_BACKENDS_CPU_WINOGRAD_H
#define COTAN_BACKENDS_CPU_WINOGRAD_H

#include "backends/cpu/kernels/pack.h"
#include "device/kernel.h"

enum { POINTS = 16 };

typedef struct tiled_axis {
    int64_t in, out, pad, tiles;
} tiled_axis;

/* A forward convolution. The input gradient is one too, of dy by the weights flipped. */
typedef struct tiling {
    tiled_axis down, across;
    int64_t inputs, outputs; /* channels */
} tiling;

/* A matrix for each point, each laid out as `panels` are. */
typedef struct planes {
    real *data;
    int64_t step, pitch, next;
} planes;

/* A box of the work. Tiles are counted in row-major order through the whole batch. */
typedef struct tile_box {
    range tiles, inputs, outputs;
} tile_box;

typedef struct tile_extent {
    int64_t tiles, inputs, outputs;
} tile_extent;

/* ---- Transforms ---- */

/* `zeros` is a pixel of the box's channels, for padding. */
void SYMBOL(spread_inputs)(planes to, const tiling *t, tile_box b, const real *x,
                           const real *zeros);
void SYMBOL(spread_outputs)(planes to, const tiling *t, tile_box b, const real *dy,
                            const real *zeros);
/* In place, on `count` elements of each plane. Tap (i, j) starts in plane 4 * i + j. */
void SYMBOL(spread_weights)(planes w, int64_t count);

/* These two say whether all that they gathered was finite. `bias` may be NULL. */
bool SYMBOL(gather_outputs)(real *y, const tiling *t, tile_box b, planes from, const real *bias,
                            const ending *e);
bool SYMBOL(gather_weights)(real *dw, const tiling *t, tile_box b, planes from);

/* ---- Plans ---- */

typedef struct winograd {
    conv_kind kind;
    epilogue epilogue;
    tiling tiling;
    tile_extent whole, parts, block;
    int tasks;
    /* With no data. The right operand is `weights`, or in the weight gradient `outputs`. */
    planes inputs, outputs, weights;
    int64_t weight_blocks; /* that a task holds at once */
    const int64_t *a_rows, *a_depth, *c_rows;
    const real *zeros;
    /* In elements. Scratch memory holds each task's planes, then the later layers of dw. */
    int64_t task_size, layer_size;
    kernel direct;
} winograd;

void SYMBOL(run_winograd)(const void *params, const launch *l);

/* The part of one task. */
static inline tile_box winograd_part(const winograd *p, int task) {
    tile_extent n = p->parts;
    return (tile_box){
        .tiles = split_range(p->whole.tiles, 1, n.tiles, task / n.outputs / n.inputs),
        .inputs = split_range(p->whole.inputs, LANES, n.inputs, task / n.outputs % n.inputs),
        .outputs = split_range(p->whole.outputs, PANEL, n.outputs, task % n.outputs),
    };
}

#endif
