/* An image as the matrix of its patches, one row an output pixel, without building that matrix.
 *
 * The output is cut into chunks, which are boxes of consecutive pixels. Element (pixel, tap,
 * channel) of a chunk is at the sum of two offsets, which is how a product reads its left operand.
 * Where there is padding, the part of the image under one chunk is first staged in a small buffer
 * with its zeros, so that no offset needs a check. */
#ifndef COTAN_BACKENDS_CPU_PATCHES_H
#define COTAN_BACKENDS_CPU_PATCHES_H

#include "backends/cpu/kernels/blocking.h"
#include "base/arena.h"

/* The batch counts as the first axis, with a window of one tap. */
enum { AXES = 1 + SPATIAL_AXES };

/* As in `window`, except that `pad` may be negative and `size` may be 0. */
typedef struct axis {
    int64_t in, out, size, stride, dilation, pad;
} axis;

typedef struct patches {
    /* These are given. A pixel has `channels`, which zeros extend to `staged_channels`, and a patch
     * has the first `group_channels` of those. */
    axis axes[AXES];
    int64_t channels, staged_channels, group_channels;
    int64_t enough_pixels; /* for a chunk to repay its pass over the weights */

    int64_t pixel_count, patch_size;
    /* A chunk spans part of one axis, 1 along those before it and all of those after it. So the
     * offsets of a short chunk are the first of a full one's. */
    int64_t span[AXES], chunk_count, chunk_pixels;
    int64_t stage_size; /* in elements, and 0 if the image is read where it lies */
    int64_t image_pitch[AXES], pitch[AXES]; /* of the image, and of what the offsets point into */
    const int64_t *pixel_offsets, *patch_offsets;
} patches;

typedef struct chunk {
    int64_t start[AXES], span[AXES], pixels;
} chunk;

/* The given fields for a convolution's input. */
patches SYMBOL(input_patches)(const conv_problem *p);
/* Fills in the rest, with chunks enough for `tasks` to share if each can be cut into `pieces`.
 * False if allocation fails. */
bool SYMBOL(plan_patches)(patches *p, int tasks, int64_t pieces, arena *a);

chunk SYMBOL(find_chunk)(const patches *p, int64_t index);
/* Returns what the chunk's offsets start from: `stage`, now filled, or a place in `image`. */
const real *SYMBOL(open_chunk)(const patches *p, const chunk *c, const real *image, real *stage);

/* The offsets of the points of a box, in row-major order. NULL if allocation fails. */
int64_t *SYMBOL(box_offsets)(const int64_t span[AXES], const int64_t pitch[AXES], arena *a);

/* The pitches of a dense array [sizes..., channels]. */
static inline void dense_pitches(int64_t pitch[AXES], const int64_t sizes[AXES], int64_t channels) {
    for (int i = AXES - 1; i >= 0; i--)
        pitch[i] = i == AXES - 1 ? channels : pitch[i + 1] * sizes[i + 1];
}

static inline int64_t chunk_offset(const chunk *c, const int64_t pitch[AXES]) {
    int64_t offset = 0;
    for (int i = 0; i < AXES; i++) offset += c->start[i] * pitch[i];
    return offset;
}

#endif
