/* Convolutions in which each channel is a group of its own, with vectors along the channels.
 *
 * The result is made a chunk at a time. A table points to each pixel in the box of the source that
 * the chunk reads, and to a pixel of zeros for the padding. So the image is never copied, and
 * borders, strides and dilations are all the same to the micro-kernel.
 *
 * A tile is a few pixels one above the other. It goes through all the channels before it moves to
 * the right, so each line of the image is one stream of memory, which the processor foresees.
 *
 * The input gradient's source is dy. With a stride, the pixels of dx whose positions leave the same
 * remainders meet the same taps, and each such phase is a product of its own. The weight gradient
 * has the forward chunks, with the taps as the rows and the pixels as the depth. */
#ifndef COTAN_BACKENDS_CPU_DEPTHWISE_H
#define COTAN_BACKENDS_CPU_DEPTHWISE_H

#include "backends/cpu/kernels/blocking.h"
#include "device/kernel.h"

/* ---- The micro-kernel ---- */

/* A pixel of a chunk, or a tap of the window. The source's pixel at which the two meet is in the
 * table at the sum of their entries. */
typedef struct site {
    int64_t entry;
    int64_t offset; /* in the result or in the weights */
} site;

/* They come in runs of `run` neighbours in the table, whose innermost axis is the vertical one. */
typedef struct sites {
    const site *list;
    int64_t count, run;
} sites;

static inline sites some_sites(sites s, int64_t start, int64_t most) {
    return (sites){s.list + start, min_i64(most, s.count - start), s.run};
}

/* Pixels come in runs of up to TALLEST_BAND, and taps in runs of 3, 5 or 7. The longest chain of
 * additions in a register is a whole number of each of the latter. */
enum { TALLEST_BAND = 4, LONGEST_RUN = 7, LONGEST_CHAIN = 210 };

/* For each channel, c[row] = start + the sum over the depth of table[row + depth] * b[depth], where
 * start is c[row] when accumulating, else the bias, else 0. The depth may be 0. */
typedef struct channel_product {
    const real *const *table;
    sites rows, depth;
    range channels;
    const real *b, *bias;
    real *c;
    bool accumulate;
} channel_product;

void SYMBOL(multiply_channels)(const channel_product *whole);

/* ---- The plan ---- */

enum { DEPTH_AXIS, HEIGHT_AXIS, WIDTH_AXIS };
enum { MOST_PLACES = 256 }; /* in a chunk */

/* Place i is pixel i * phases + remainder of the result, and reads the source from pixel
 * i * step + first on, and `reach` more. A chunk has `span` places, and its box `box` pixels. */
typedef struct chunk_axis {
    int64_t source, result; /* Their lengths. */
    int64_t phases, step, first, reach;
    int64_t span, chunks, box;
} chunk_axis;

typedef struct phase {
    int64_t remainder[SPATIAL_AXES];
    sites taps;
} phase;

typedef struct depthwise_plan {
    conv_problem problem;
    chunk_axis axes[SPATIAL_AXES];
    const phase *phases;
    const real *zeros;
    int64_t phase_count, chunk_count;
    int64_t band;  /* How many lines are gone through together. */
    int64_t slice; /* How many channels. */
    int tasks;
    /* In elements. Scratch memory holds each task's table. For the weight gradient there follow
     * each task's recent sums, and then the totals of all tasks but the first. */
    int64_t table_size, layer_size;
} depthwise_plan;

void SYMBOL(run_depthwise)(const void *params, const launch *l);

#endif
