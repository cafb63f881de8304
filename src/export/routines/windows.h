/* Convolutions and pooling. */

/* It slides over x[batch, in..., channels] to give y[batch, out..., channels]. Along an axis, tap t
 * of output o is at input o * stride + t * dilation - pad. */
typedef struct window {
    long batch, in[3], out[3], size[3], stride[3], dilation[3], pad[3];
} window;

static inline long count_outputs(const window *w) {
    return w->batch * w->out[0] * w->out[1] * w->out[2];
}

static inline long count_taps(const window *w) { return w->size[0] * w->size[1] * w->size[2]; }

/* The input pixel under each tap of an output pixel, or -1 for padding. */
static void list_sources(long *sources, const window *w, long pixel) {
    long first[3];
    for (int i = 2; i >= 0; pixel /= w->out[i--])
        first[i] = pixel % w->out[i] * w->stride[i] - w->pad[i];
    for (long i = 0, z = first[0]; i < w->size[0]; i++, z += w->dilation[0])
        for (long j = 0, y = first[1]; j < w->size[1]; j++, y += w->dilation[1])
            for (long k = 0, x = first[2]; k < w->size[2]; k++, x += w->dilation[2]) {
                const bool inside =
                    z >= 0 && z < w->in[0] && y >= 0 && y < w->in[1] && x >= 0 && x < w->in[2];
                *sources++ = inside ? ((pixel * w->in[0] + z) * w->in[1] + y) * w->in[2] + x : -1;
            }
}

/* The weights are [taps, inputs, groups * outputs], where `inputs` and `outputs` count the channels
 * of one group. It takes `block` output pixels at a time, and has room for their sources and for
 * their patches[block, taps, inputs]. */
typedef struct convolution {
    window window;
    long groups, inputs, outputs, block;
    long *sources;
    void *patches, *panel;
} convolution;

/* Lists the sources of the block that starts at this pixel, and tells how many pixels it has. */
static long start_block(const convolution *c, long first) {
    const long count = MIN(c->block, count_outputs(&c->window) - first);
    for (long i = 0; i < count; i++)
        list_sources(c->sources + i * count_taps(&c->window), &c->window, first + i);
    return count;
}

static void gather_patches_T(const convolution *c, const T *x, long count, long group) {
    T *to = c->patches;
    const size_t bytes = (size_t)c->inputs * sizeof(T);
    for (long i = 0; i < count * count_taps(&c->window); i++, to += c->inputs) {
        if (c->sources[i] < 0)
            memset(to, 0, bytes);
        else
            memcpy(to, x + (c->sources[i] * c->groups + group) * c->inputs, bytes);
    }
}

KERNEL void conv_T(T *y, const T *x, const T *w, const convolution *c) {
    const long depth = count_taps(&c->window) * c->inputs, width = c->groups * c->outputs;
    for (long first = 0; first < count_outputs(&c->window); first += c->block) {
        const long count = start_block(c, first);
        for (long g = 0; g < c->groups; g++) {
            const factor_T patches = {c->patches, depth, 1},
                           weights = {w + g * c->outputs, width, 1};
            T *to = y + first * width + g * c->outputs;
            gather_patches_T(c, x, count, g);
            multiply_T((product_T){to, width, patches, weights, count, c->outputs, depth, false},
                       c->panel);
        }
    }
}

/* It adds to dx. */
KERNEL void conv_input_grad_T(T *dx, const T *dy, const T *w, const convolution *c) {
    const long taps = count_taps(&c->window), depth = taps * c->inputs,
               width = c->groups * c->outputs;
    T *patches = c->patches;
    for (long first = 0; first < count_outputs(&c->window); first += c->block) {
        const long count = start_block(c, first);
        for (long g = 0; g < c->groups; g++) {
            const factor_T slopes = {dy + first * width + g * c->outputs, width, 1};
            const factor_T weights = {w + g * c->outputs, 1, width};
            multiply_T(
                (product_T){patches, depth, slopes, weights, count, depth, c->outputs, false},
                c->panel);
            for (long i = 0; i < count * taps; i++)
                if (c->sources[i] >= 0)
                    store_row_T(dx + (c->sources[i] * c->groups + g) * c->inputs,
                                patches + i * c->inputs, c->inputs, true);
        }
    }
}

KERNEL void conv_weight_grad_T(T *dw, const T *x, const T *dy, const convolution *c) {
    const long depth = count_taps(&c->window) * c->inputs, width = c->groups * c->outputs;
    for (long first = 0; first < count_outputs(&c->window); first += c->block) {
        const long count = start_block(c, first);
        for (long g = 0; g < c->groups; g++) {
            const factor_T patches = {c->patches, 1, depth};
            const factor_T slopes = {dy + first * width + g * c->outputs, width, 1};
            T *to = dw + g * c->outputs;
            gather_patches_T(c, x, count, g);
            multiply_T((product_T){to, width, patches, slopes, depth, c->outputs, count, first > 0},
                       c->panel);
        }
    }
}

/* It has room for the sources of one window. */
typedef struct pooling {
    window window;
    long channels;
    long *sources;
} pooling;

/* Keeps those sources of an output pixel that are not padding, and tells how many they are. */
static long list_real_sources(const pooling *p, long pixel) {
    long count = 0;
    list_sources(p->sources, &p->window, pixel);
    for (long i = 0; i < count_taps(&p->window); i++)
        if (p->sources[i] >= 0) p->sources[count++] = p->sources[i];
    return count;
}

/* Where the window's first NaN is, or else its first maximum. */
static long find_winner_T(const pooling *p, const T *x, long count, long channel) {
    long best = p->sources[0] * p->channels + channel;
    for (long i = 1; i < count && !isnan(x[best]); i++) {
        const long at = p->sources[i] * p->channels + channel;
        if (!(x[at] <= x[best])) best = at;
    }
    return best;
}

/* What `values` has at the winners in x. */
KERNEL void max_pool_T(T *y, const T *x, const T *values, const pooling *p) {
    for (long pixel = 0; pixel < count_outputs(&p->window); pixel++) {
        const long count = list_real_sources(p, pixel);
        for (long c = 0; c < p->channels; c++) *y++ = values[find_winner_T(p, x, count, c)];
    }
}

/* It adds to dx. */
KERNEL void max_pool_grad_T(T *dx, const T *x, const T *dy, const pooling *p) {
    for (long pixel = 0; pixel < count_outputs(&p->window); pixel++) {
        const long count = list_real_sources(p, pixel);
        for (long c = 0; c < p->channels; c++) dx[find_winner_T(p, x, count, c)] += *dy++;
    }
}

KERNEL void avg_pool_T(T *y, const T *x, const pooling *p) {
    for (long pixel = 0; pixel < count_outputs(&p->window); pixel++) {
        const long count = list_real_sources(p, pixel);
        for (long c = 0; c < p->channels; c++)
            *y++ = sum_listed_T(x + c, p->channels, p->sources, count) / (T)count;
    }
}

/* It adds to dx. */
KERNEL void avg_pool_grad_T(T *dx, const T *dy, const pooling *p) {
    for (long pixel = 0; pixel < count_outputs(&p->window); pixel++, dy += p->channels) {
        const long count = list_real_sources(p, pixel);
        for (long i = 0; i < count; i++)
            for (long c = 0; c < p->channels; c++)
                dx[p->sources[i] * p->channels + c] += dy[c] / (T)count;
    }
}
