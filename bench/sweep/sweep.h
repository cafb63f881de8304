/* cotan-sweep: single products and convolutions in f32, in Cotan and in the best libraries. */
#ifndef COTAN_BENCH_SWEEP_H
#define COTAN_BENCH_SWEEP_H

#include <cotan/cotan.h>

typedef struct product_shape {
    int64_t batch, m, n, k;
    bool transpose_a, transpose_b;
} product_shape;

/* Square images and windows, padded by half a window. */
typedef struct conv_shape {
    int64_t batch, side, inputs, outputs, window, stride, groups;
} conv_shape;

/* Each ends with a row of zeros. */
extern const product_shape product_shapes[];
extern const conv_shape conv_shapes[];

/* A product's a, b and c, or a convolution's x, weights and y. */
enum { LEFT, RIGHT, OUT, ARRAYS };

/* To compute one array from the other two, which are dense and in Cotan's layouts. For a
 * convolution's x or weights, that is their gradient. */
typedef struct task {
    const product_shape *product; /* One of these two is NULL. */
    const conv_shape *conv;
    int result;
    ct_tensor arrays[ARRAYS];
    float *data[ARRAYS]; /* Copies of them. */
} task;

/* One way to do a task. All that can be prepared is, so `run` only computes. */
typedef struct entrant {
    void (*run)(void *state);
    /* Gives the latest result in Cotan's layout, and frees the state. False if anything failed. */
    bool (*finish)(void *state, float *result);
    void *state; /* NULL if this way does not suit the task. */
} entrant;

entrant by_cotan(const task *t);
entrant by_openblas(const task *t);
entrant by_onednn_sgemm(const task *t);
/* With images channels-last, or in whatever layout oneDNN likes best. Weights always are in the
 * latter. The conversions are not timed. */
entrant by_onednn_plain(const task *t);
entrant by_onednn_blocked(const task *t);

#endif
