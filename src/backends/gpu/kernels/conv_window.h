/* A window's geometry in a kernel's text, for convolutions and pooling. Spatial axis i has the
 * numbers in_i, out_i, size_i, stride_i, dilation_i and pad_i. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_CONV_WINDOW_H
#define COTAN_BACKENDS_GPU_KERNELS_CONV_WINDOW_H

#include "backends/gpu/kernels/matmul.h"

typedef struct window_writer {
    lowering *lowering;
    const window *window;
    int first_axis; /* Nothing slides along those before it, so they are left out. */
} window_writer;

window_writer window_writer_for(lowering *l, const window *w);
void name_window(const window_writer *w, named_numbers *numbers);
/* Names NAME_i for each axis. */
void name_axes(const window_writer *w, named_numbers *numbers, const char *name,
               const int64_t *values);
/* It bounds the node's offsets, and the coordinates that any tap has. */
int64_t window_reach(const window_writer *w);

/* The pattern once for each axis, with the axis for each `@`. */
const char *for_axes(const window_writer *w, const char *pattern);
/* Statements that take `index` apart, by the sizes SIZES_i, into NAME_i and what is left, NAME. */
const char *coordinates_of(const window_writer *w, const char *index, const char *sizes,
                           const char *name);
/* The reverse, as an expression: from `outer`, and from NAME_i. */
const char *index_of(const window_writer *w, const char *outer, const char *sizes,
                     const char *name);

/* As window_source. The statements give pixel_i, tap_i and the input's coordinates under_i. The
 * expressions then say whether that is not padding, and which pixel it is. */
const char *find_source(const window_writer *w, const char *out_pixel, const char *tap);
const char *has_source(const window_writer *w);
const char *source_pixel(const window_writer *w);

/* As window_target, from the image's number `pixel`, under_i and tap_i, which may be past the
 * window's end. The statements give the output's coordinates over_i. */
const char *find_target(const window_writer *w);
const char *has_target(const window_writer *w);
const char *target_pixel(const window_writer *w);

#endif
