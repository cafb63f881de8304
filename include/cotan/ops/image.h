/* Convolution, pooling and resizing, on floats. Images are channels-last, with 1 to 3 spatial axes:
 * [batch, spatial..., channels]. */
#ifndef COTAN_OPS_IMAGE_H
#define COTAN_OPS_IMAGE_H

#include <cotan/types.h>

/* How a window slides. Entry i of each array is for spatial axis i. */
typedef struct ct_window_options {
    size_t size;
    /* 0 means 1 for a convolution, and the window's size for pooling. */
    int64_t stride[3];
    int64_t dilation[3];
    int64_t pad_before[3];
    int64_t pad_after[3];
    /* Convolutions only: the channels split into this many independent groups. */
    int64_t groups;
    /* ct_conv_transpose only: added to the result's size. Less than the stride or the dilation. */
    int64_t output_padding[3];
    /* Pooling only: keep a last window that overhangs, unless it starts past the image. */
    bool ceil_mode;
    /* ct_avg_pool only: the padding counts as zeros. What overhangs it never counts. */
    bool count_padding;
} ct_window_options;

#define CT_WINDOW_DEFAULTS                                                                         \
    {                                                                                              \
        sizeof(ct_window_options), {0, 0, 0}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}, 1, {0, 0, 0},       \
            false, false                                                                           \
    }

/* The weights are [window..., channels / groups, output channels]. */
CT_API ct_tensor ct_conv(ct_tensor x, ct_tensor weights, const ct_window_options *options);
/* The transpose of ct_conv with the same weights and options, so the weights are
 * [window..., output channels / groups, channels]. An axis of size n gets the size
 * (n - 1) * stride + (window - 1) * dilation + 1 - pad_before - pad_after + output_padding. */
CT_API ct_tensor ct_conv_transpose(ct_tensor x, ct_tensor weights,
                                   const ct_window_options *options);

/* Padding never wins. A NaN does. The gradient goes to a window's first maximum. */
CT_API ct_tensor ct_max_pool(ct_tensor x, ct_dims window, const ct_window_options *options);
/* For the mean of a whole image use ct_mean, and for a result of a given size, CT_RESIZE_AREA. */
CT_API ct_tensor ct_avg_pool(ct_tensor x, ct_dims window, const ct_window_options *options);

typedef enum ct_resize_filter {
    CT_RESIZE_NEAREST, /* This one takes any element type. */
    CT_RESIZE_LINEAR,
    CT_RESIZE_CUBIC,
    /* Adaptive average pooling: the mean of the pixels that a new pixel overlaps, when both images
     * cover the same area. The options only give it its size. */
    CT_RESIZE_AREA
} ct_resize_filter;

/* Where new pixel i lies among the old ones, as an axis goes from n pixels to m. */
typedef enum ct_resize_grid {
    CT_GRID_HALF_PIXEL,    /* (i + 0.5) / scale - 0.5 */
    CT_GRID_ALIGN_CORNERS, /* i * (n - 1) / (m - 1), and 0 if m is 1 */
    CT_GRID_ASYMMETRIC,    /* i / scale */
    CT_GRID_CENTERED       /* (i + 0.5 - m / 2) / scale - 0.5 + n / 2 */
} ct_resize_grid;

typedef enum ct_rounding {
    CT_ROUND_HALF_DOWN,
    CT_ROUND_HALF_UP,
    CT_ROUND_DOWN,
    CT_ROUND_UP
} ct_rounding;

/* The defaults are ONNX's. PyTorch's "nearest" is CT_GRID_ASYMMETRIC with CT_ROUND_DOWN, and its
 * "nearest-exact" is CT_ROUND_HALF_UP. Its antialiasing also sets `exclude_outside`, and a
 * `cubic_coefficient` of -0.5. */
typedef struct ct_resize_options {
    size_t size;
    /* In place of the sizes, which become n * scale, rounded down. Otherwise a scale is m / n. */
    double scales[3];
    int64_t grid;             /* A ct_resize_grid. */
    int64_t rounding;         /* A ct_rounding, for CT_RESIZE_NEAREST. */
    double cubic_coefficient; /* The cubic filter's slope at a distance of 1, from -3 to 0. */
    /* Widens a linear or cubic filter by 1 / scale along an axis that shrinks. */
    bool antialias;
    /* Leaves out what a filter would read past the border, which is otherwise the border's pixel.
     */
    bool exclude_outside;
    /* In place of the grid: where each new pixel of an axis lies among the old ones. That axis
     * needs its size, and may have a scale as well, for antialiasing. A position that is over half
     * a pixel outside the image is moved in to that distance. */
    const double *positions[3];
} ct_resize_options;

#define CT_RESIZE_DEFAULTS                                                                         \
    {                                                                                              \
        sizeof(ct_resize_options), {0, 0, 0}, CT_GRID_HALF_PIXEL, CT_ROUND_HALF_DOWN, -0.75,       \
            false, false, {                                                                        \
            NULL, NULL, NULL                                                                       \
        }                                                                                          \
    }

/* `sizes` has an entry for each spatial axis, or is CT_NO_DIMS if the options give scales. */
CT_API ct_tensor ct_resize(ct_tensor x, ct_dims sizes, ct_resize_filter filter,
                           const ct_resize_options *options);

#endif
