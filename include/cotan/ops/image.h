/* Convolution and pooling, on floats. */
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
} ct_window_options;

#define CT_WINDOW_DEFAULTS                                                                         \
    { sizeof(ct_window_options), {0, 0, 0}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}, 1 }

/* Images are channels-last, with 1 to 3 spatial axes: x is [batch, spatial..., channels], and the
 * weights are [window..., channels / groups, output channels]. */
CT_API ct_tensor ct_conv(ct_tensor x, ct_tensor weights, const ct_window_options *options);
/* Padding never wins. A NaN does. The gradient goes to a window's first maximum. */
CT_API ct_tensor ct_max_pool(ct_tensor x, ct_dims window, const ct_window_options *options);
/* Padding is left out of the mean. */
CT_API ct_tensor ct_avg_pool(ct_tensor x, ct_dims window, const ct_window_options *options);

#endif
