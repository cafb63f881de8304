/* The geometry of products, convolutions and pooling, as kernels of any device take it. All arrays
 * are dense and row-major. */
#ifndef COTAN_DEVICE_PROBLEM_H
#define COTAN_DEVICE_PROBLEM_H

#include <stdbool.h>
#include <stdint.h>

typedef enum activation {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_TANH,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU
} activation;

/* The last two are for a backward pass, and come with no activation. */
typedef enum residual_place {
    NO_RESIDUAL,
    RESIDUAL_BEFORE,
    RESIDUAL_AFTER,
    RESIDUAL_SCALES, /* mul_zero(product, residual) */
    RESIDUAL_GATES   /* The product where the residual is positive, and else 0. */
} residual_place;

/* What happens to a product before it leaves the cache: activation(product + bias), with a residual
 * added before or after the activation. The bias runs along the last axis, and the residual is like
 * the result. They follow the two operands in that order, where they are there. */
typedef struct epilogue {
    bool bias;
    activation activation;
    residual_place residual;
    bool slope; /* That of SiLU or a GELU is a second result. */
} epilogue;

static inline int product_inputs(epilogue e) { return 2 + e.bias + (e.residual != NO_RESIDUAL); }
static inline int product_buffers(epilogue e) { return product_inputs(e) + 1 + e.slope; }

/* c[batch, m, n] = a[batch, m, k] b[batch, k, n]. A transposed operand is stored with its last two
 * axes swapped. */
typedef struct matmul_problem {
    int64_t batch, m, n, k;
    bool transpose_a, transpose_b;
    epilogue epilogue;
    bool packed_b; /* b is as the device has packed it, and transpose_b does not count. */
} matmul_problem;

enum { SPATIAL_AXES = 3 };

/* A window that slides over x[batch, in..., channels] to give y[batch, out..., channels]. With
 * fewer spatial axes, the leading ones have size 1. Along an axis, tap t of output o is at input
 * o * stride + t * dilation - pad, and is padding where that is outside the input. */
typedef struct window {
    int64_t batch;
    int64_t in[SPATIAL_AXES], out[SPATIAL_AXES], size[SPATIAL_AXES];
    int64_t stride[SPATIAL_AXES], dilation[SPATIAL_AXES], pad[SPATIAL_AXES];
} window;

/* The three members of y = conv(x, w), each from the other two. */
typedef enum conv_kind {
    CONV_FORWARD,    /* y from (x, w). Only this one has an epilogue. */
    CONV_INPUT_GRAD, /* dx from (dy, w). */
    CONV_WEIGHT_GRAD /* dw from (x, dy). */
} conv_kind;

/* The weights are [size..., in_channels / groups, out_channels]. Padding counts as zeros. */
typedef struct conv_problem {
    conv_kind kind;
    window window;
    int64_t in_channels, out_channels, groups;
    epilogue epilogue;
    bool winograd; /* Winograd's method is allowed. */
} conv_problem;

/* A window's winner is its first NaN or else its first maximum, in row-major order of the taps.
 * Padding neither wins nor counts in a mean, and every window has a tap that is not padding. */
typedef enum pool_kind {
    POOL_MAX,      /* y from (x). */
    POOL_MAX_GRAD, /* dx from (x, dy): each dy is added at its window's winner, the rest is 0. */
    POOL_AVG,      /* y from (x). */
    POOL_AVG_GRAD  /* dx from (dy). */
} pool_kind;

typedef struct pool_problem {
    pool_kind kind;
    window window;
    int64_t channels;
} pool_problem;

#endif
