/* What convolution and pooling share: a window that slides over a channels-last image. */
#ifndef COTAN_OPS_WINDOW_H
#define COTAN_OPS_WINDOW_H

#include "ops/ops.h"

/* An operator and the operators in its gradient all take the same attributes. */
typedef struct window_attrs {
    shape image;                                         /* [batch, spatial..., channels] */
    shape size, stride, dilation, pad_before, pad_after; /* An entry for each spatial axis. */
    int64_t groups;
} window_attrs;

extern const attr_schema window_schema;

/* Keeps every product of two of a window's numbers within 64 bits. */
enum { LARGEST_WINDOW_NUMBER = 1 << 30 };

static inline int64_t channels_of(const shape *s) { return s->dims[s->rank - 1]; }

bool check_image(const ir_type *image, const char *who, error *e);

typedef struct window_request {
    window_attrs attrs;
    ct_window_options options; /* For those that are not attributes. */
} window_request;

/* Reads and checks the options of a window of `size` over x. A stride of 0 becomes 1, or the
 * window's size for `pooling`. */
bool read_window(ct_context *ct, const char *who, const ir_type *x, const shape *size, bool pooling,
                 const ct_window_options *options, window_request *out);
/* How far the window can move along spatial axis i. Negative if it does not fit at all. */
int64_t window_travel(const window_attrs *w, int i);

/* Checks the attributes, and gives the output's shape with the image's channels. */
bool infer_window(const infer_args *a, shape *out);
/* Checks that input `index` has the shape that the attributes imply. */
bool infer_operand(const infer_args *a, int index, const shape *expected);

/* An `adapt` hook's work, given the operand that is like the image. */
ir_node *adapt_window(ir_node *part, int image_operand);

/* For attributes that inference has accepted. */
window window_of(const window_attrs *attrs);

/* Pixels and taps are numbered in row-major order, pixels across the whole batch. */
int64_t window_taps(const window *w);
/* The input pixel under a tap of an output pixel, or -1 for padding. */
int64_t window_source(const window *w, int64_t out_pixel, int64_t tap);
/* The output pixel that has this tap over an input pixel, or -1 if there is none. */
int64_t window_target(const window *w, int64_t in_pixel, int64_t tap);

#endif
