/* Checks the kernels of convolutions against a plain loop. */
#ifndef COTAN_TESTS_KERNELS_CONVOLUTIONS_H
#define COTAN_TESTS_KERNELS_CONVOLUTIONS_H

#include "kernels/products.h"

static inline int64_t volume(const int64_t sizes[SPATIAL_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* The input pixel under a tap of an output pixel, or -1 for padding. */
static inline int64_t input_pixel(const window *w, int64_t pixel, int64_t tap) {
    int64_t index = 0, pitch = 1;
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        int64_t at =
            pixel % w->out[i] * w->stride[i] + tap % w->size[i] * w->dilation[i] - w->pad[i];
        if (at < 0 || at >= w->in[i]) return -1;
        index += at * pitch;
        pitch *= w->in[i];
        pixel /= w->out[i];
        tap /= w->size[i];
    }
    return index + pixel * pitch;
}

/* The terms of one tap of one output pixel. Each ties an element of x, one of w and one of y. */
static inline void add_tap(const conv_problem *p, int64_t pixel, int64_t tap, const double *left,
                           const double *right, sum *out) {
    int64_t from = input_pixel(&p->window, pixel, tap);
    int64_t group_in = p->in_channels / p->groups, group_out = p->out_channels / p->groups;
    if (from < 0 && p->kind == CONV_INPUT_GRAD) return;
    for (int64_t o = 0; o < p->out_channels; o++) {
        int64_t first_x = from * p->in_channels + o / group_out * group_in;
        int64_t y = pixel * p->out_channels + o;
        for (int64_t i = 0; i < group_in; i++) {
            int64_t x = first_x + i, w = (tap * group_in + i) * p->out_channels + o;
            switch (p->kind) {
            case CONV_FORWARD: add_term(&out[y], (from < 0 ? 0 : left[x]) * right[w]); break;
            case CONV_INPUT_GRAD: add_term(&out[x], left[y] * right[w]); break;
            case CONV_WEIGHT_GRAD: add_term(&out[w], (from < 0 ? 0 : left[x]) * right[y]); break;
            }
        }
    }
}

static inline void reference(const void *problem, const double *left, const double *right,
                             sum *out) {
    const conv_problem *p = problem;
    for (int64_t pixel = 0; pixel < p->window.batch * volume(p->window.out); pixel++)
        for (int64_t tap = 0; tap < volume(p->window.size); tap++)
            add_tap(p, pixel, tap, left, right, out);
}

static inline bool prepare(const variant *v, const void *problem, int threads, arena *a,
                           kernel *out) {
    return v->kernels->conv(problem, threads, a, out);
}

static inline void describe(const conv_problem *p, char *text, size_t size) {
    const window *w = &p->window;
    int used =
        snprintf(text, size, "kind %d, batch %d, channels %d to %d in %d groups", (int)p->kind,
                 (int)w->batch, (int)p->in_channels, (int)p->out_channels, (int)p->groups);
    for (int i = 0; i < SPATIAL_AXES; i++)
        used += snprintf(text + used, size - (size_t)used,
                         "; %d to %d, size %d, stride %d, dilation %d, pad %d", (int)w->in[i],
                         (int)w->out[i], (int)w->size[i], (int)w->stride[i], (int)w->dilation[i],
                         (int)w->pad[i]);
}

static inline conv_problem of_kind(conv_problem p, conv_kind kind) {
    p.kind = kind;
    if (kind != CONV_FORWARD) p.epilogue = (epilogue){0};
    return p;
}

static inline product_case conv_case(const conv_problem *p) {
    const window *w = &p->window;
    int64_t x = w->batch * volume(w->in) * p->in_channels;
    int64_t y = w->batch * volume(w->out) * p->out_channels;
    int64_t weights = volume(w->size) * p->in_channels / p->groups * p->out_channels;
    const int64_t counts[][3] = {[CONV_FORWARD] = {x, weights, y},
                                 [CONV_INPUT_GRAD] = {y, weights, x},
                                 [CONV_WEIGHT_GRAD] = {x, y, weights}};
    product_case c = {
        .problem = p,
        .prepare = prepare,
        .reference = reference,
        .left_count = counts[p->kind][0],
        .right_count = counts[p->kind][1],
        .out_count = counts[p->kind][2],
        .channels = p->out_channels,
        .epilogue = p->epilogue,
        /* The input gradient pads dy with zeros, which a weight that is not finite would spoil. */
        .finite_right = p->kind == CONV_INPUT_GRAD,
    };
    describe(p, c.name, sizeof c.name);
    return c;
}

static inline void check_kind(conv_problem p, conv_kind kind, input_values values,
                              const int *threads) {
    p = of_kind(p, kind);
    product_case c = conv_case(&p);
    check_case(&c, values, threads);
}

static inline void check(conv_problem p, input_values values, const int *threads) {
    check_kind(p, CONV_FORWARD, values, threads);
    check_kind(p, CONV_INPUT_GRAD, values, threads);
    check_kind(p, CONV_WEIGHT_GRAD, values, threads);
}

typedef struct side {
    int64_t in, size, stride, dilation, before, after;
} side;

static const side unit = {1, 1, 1, 1, 0, 0};

static inline window make_window(int64_t batch, const side sides[SPATIAL_AXES]) {
    window w = {.batch = batch};
    for (int i = 0; i < SPATIAL_AXES; i++) {
        side s = sides[i];
        w.in[i] = s.in;
        w.out[i] = (s.before + s.in + s.after - (s.size - 1) * s.dilation - 1) / s.stride + 1;
        w.size[i] = s.size;
        w.stride[i] = s.stride;
        w.dilation[i] = s.dilation;
        w.pad[i] = s.before;
    }
    return w;
}

/* A square image, padded by half the window. */
static inline conv_problem layer(int64_t batch, int64_t pixels, int64_t in_channels,
                                 int64_t out_channels, int64_t size, int64_t stride) {
    side s = {pixels, size, stride, 1, size / 2, size / 2};
    return (conv_problem){
        .window = make_window(batch, (side[]){unit, s, s}),
        .in_channels = in_channels,
        .out_channels = out_channels,
        .groups = 1,
        .epilogue = {true, ACTIVATION_RELU, NO_RESIDUAL, false},
    };
}

#endif
