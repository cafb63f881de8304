/* What the operators on images share. ONNX's images are [batch, channels, spatial...] and Cotan's
 * have their channels last, so an operator transposes on the way in and out. The compiler cancels
 * the transposes between layers. */
#ifndef COTAN_ONNX_OPS_WINDOW_H
#define COTAN_ONNX_OPS_WINDOW_H

#include "onnx/ops/shapes.h"

enum { MAX_SPATIAL_AXES = CT_MAX_RANK - 2 };

/* The attributes that read_sliding takes, other than auto_pad and ceil_mode. */
#define WINDOW_ATTRIBUTES "kernel_shape strides dilations pads"
#define WINDOW_LIMITS "1 to 3 spatial axes"

typedef enum auto_pad { PAD_NOTSET, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } auto_pad;

typedef struct sliding_axis {
    int64_t image, size, stride, dilation, before, after;
    int64_t places; /* How many the window takes. Set by fit_sliding. */
} sliding_axis;

/* A window that slides over an image. Its numbers are small enough to multiply in pairs. */
typedef struct sliding {
    int rank;
    sliding_axis axes[MAX_SPATIAL_AXES];
    auto_pad padding;
    bool ceil_mode;
    int64_t taps, places; /* Over all axes. Set by fit_sliding. */
} sliding;

/* From a window's first tap to its last. */
static inline int64_t reach_of(const sliding_axis *a) { return (a->size - 1) * a->dilation; }

/* window.c */

/* Whether `x` has a batch, channels and at least one spatial axis. If not, that is an error. */
bool is_image(const onnx_call *c, ct_tensor x);
/* The shape after its first two axes. */
ct_dims spatial_shape(ct_tensor x);
/* The product of those sizes. */
int64_t pixel_count(ct_tensor x);
/* `x` as [batch, channels, spatial...]. */
ct_tensor as_image(ct_tensor x, int64_t batch, int64_t channels, ct_dims spatial);
ct_tensor channels_last(ct_tensor x);
ct_tensor channels_first(ct_tensor x);
/* Whether `x` is a vector of this length. If not, that is an error which calls it `what`. */
bool is_vector_of(const onnx_call *c, ct_tensor x, int64_t length, const char *what);

/* Reads and checks the node's attributes, for these spatial sizes of the image and the window. */
bool read_sliding(const onnx_call *c, ct_dims image, ct_dims size, sliding *w);
/* Pads as auto_pad says, and counts the taps and the places. */
bool fit_sliding(const onnx_call *c, sliding *w);
/* Shares the padding between the two ends of an axis. */
void split_padding(sliding_axis *a, int64_t total, auto_pad padding);
/* Refuses more spatial axes than Cotan's kernels have. */
bool window_options(const onnx_call *c, const sliding *w, ct_window_options *out);
/* `x` as [batch, channels, the places along each axis...]. */
ct_tensor as_places(ct_tensor x, int64_t batch, int64_t channels, const sliding *w);
/* i64 [taps, places]: where each tap lies along one spatial axis. Padding is outside the image. */
ct_tensor tap_positions(ct_context *ct, const sliding *w, int axis);

/* conv.c */

/* The node's convolution, from floats in ONNX's layouts to a result in it. `bias` may be CT_NONE.
 */
ct_tensor convolve(const onnx_call *c, ct_tensor x, ct_tensor weights, ct_tensor bias);

#endif
