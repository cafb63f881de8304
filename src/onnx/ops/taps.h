/* Reading an image between its pixels, at points that tensors give. Each point is a weighted sum of
 * a few pixels, its taps, so it has a gradient for the image and for its own position. */
#ifndef COTAN_ONNX_OPS_TAPS_H
#define COTAN_ONNX_OPS_TAPS_H

#include "onnx/ops/window.h"

typedef enum tap_filter { TAPS_LINEAR, TAPS_NEAREST, TAPS_CUBIC } tap_filter;

/* What lies outside the image. A mirror stands at its border, or on its outermost pixels. */
typedef enum tap_border { TAPS_ZEROS, TAPS_EDGE, TAPS_MIRROR, TAPS_MIRROR_ON_PIXELS } tap_border;

typedef struct tap_set {
    tap_filter filter;
    tap_border border;
    /* Each is [points..., taps], or broadcasts to that. */
    ct_tensor pixels, weights, inside;
} tap_set;

/* `images` is i64, broadcasts to [points...], and says which of a batch each point reads. */
tap_set taps_begin(ct_tensor images, ct_dtype dtype, tap_filter filter, tap_border border);
/* Call it for each spatial axis in turn. `positions` are in pixels, and broadcast to [points...].
 */
void taps_add_axis(tap_set *t, ct_tensor positions, int64_t size);
/* From `rows` [batch * pixels, channels], each tap times its weight: [points..., taps, channels].
 */
ct_tensor taps_read(const tap_set *t, ct_tensor rows);
/* An image of ONNX's as such rows, in the type that as_reals gives. */
ct_tensor pixel_rows(ct_tensor image);

#endif
