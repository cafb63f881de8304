/* Max and average pooling and their gradients, a vector of channels at a time.
 *
 * Each task owns a range of the output's pixels. For a gradient it visits, in order, every window
 * that reaches into its range, so overlapping windows need no lock and the split changes no bit. */
#include "backends/cpu/kernels/variant.h"
#include "base/parallel.h"
#include "base/util.h"

enum {
    /* Below this many elements read, a task does not repay waking a thread. */
    TASK_ELEMENTS = 1 << 14,
    /* Taps in a partial sum, which bounds the error of a large window's mean. */
    SUM_BLOCK = 64
};

typedef struct pool_params {
    pool_problem problem;
    int64_t in_pixels, out_pixels; /* of one image */
    int64_t scratch_taps;          /* the room for each task's list of taps */
    int tasks;
    void (*task)(void *job, int index);
} pool_params;

typedef struct pool_job {
    const pool_params *params;
    const real *x, *dy;
    real *out;
    int64_t *scratch;
} pool_job;

/* One window, by the offsets of its pixels' first channels. */
typedef struct taps {
    const int64_t *offsets; /* into x and dx, rising, without the padding */
    int64_t count;
    int64_t output; /* into y and dy */
    /* A gradient is stored if no other window has these taps, and else added to [first, end). */
    bool exclusive;
    int64_t first, end;
} taps;

static inline bool is_gradient(pool_kind kind) {
    return kind == POOL_MAX_GRAD || kind == POOL_AVG_GRAD;
}

/* ---- One window ---- */

ALWAYS_INLINE vec window_max(const taps *t, const real *x, int lanes) {
    vec best = vec_load_lanes(x + t->offsets[0], lanes);
    for (int64_t i = 1; i < t->count; i++)
        best = vec_max(vec_load_lanes(x + t->offsets[i], lanes), best);
    return best;
}

ALWAYS_INLINE vec window_mean(const taps *t, const real *x, int lanes) {
    vec total = vec_zero();
    for (int64_t start = 0; start < t->count; start += SUM_BLOCK) {
        vec sum = vec_zero();
        for (int64_t i = start; i < min_i64(start + SUM_BLOCK, t->count); i++)
            sum += vec_load_lanes(x + t->offsets[i], lanes);
        total += sum;
    }
    return total / (real)t->count;
}

ALWAYS_INLINE void give(const taps *t, int64_t i, real *dx, vec share, int lanes) {
    int64_t offset = t->offsets[i];
    if (t->exclusive)
        vec_store_part(dx + offset, share, lanes);
    else if (offset >= t->first && offset < t->end)
        vec_store_part(dx + offset, vec_load_lanes(dx + offset, lanes) + share, lanes);
}

ALWAYS_INLINE void give_to_winner(const taps *t, const real *x, vec dy, real *dx, int lanes) {
    vec best = window_max(t, x, lanes);
    mask unclaimed = (mask)dy;
    for (int64_t i = 0; i < t->count; i++) {
        vec value = vec_load_lanes(x + t->offsets[i], lanes);
        mask wins = vec_eq(value, best) | vec_is_nan(value);
        give(t, i, dx, (vec)(unclaimed & wins), lanes);
        unclaimed &= ~wins;
    }
}

ALWAYS_INLINE void pool_lanes(pool_kind kind, const pool_job *j, const taps *t, int64_t channel,
                              int lanes) {
    real *out = j->out + channel;
    if (kind == POOL_MAX) {
        vec_store_part(out + t->output, window_max(t, j->x + channel, lanes), lanes);
    } else if (kind == POOL_AVG) {
        vec_store_part(out + t->output, window_mean(t, j->x + channel, lanes), lanes);
    } else if (kind == POOL_MAX_GRAD) {
        give_to_winner(t, j->x + channel, vec_load_lanes(j->dy + t->output + channel, lanes), out,
                       lanes);
    } else {
        vec share = vec_load_lanes(j->dy + t->output + channel, lanes) / (real)t->count;
        for (int64_t i = 0; i < t->count; i++) give(t, i, out, share, lanes);
    }
}

ALWAYS_INLINE void pool_window(pool_kind kind, const pool_job *j, const taps *t, int64_t channels) {
    int64_t c = 0;
    for (; c + LANES <= channels; c += LANES) pool_lanes(kind, j, t, c, LANES);
    if (c < channels) pool_lanes(kind, j, t, c, (int)(channels - c));
}

/* ---- 2x2 windows that tile the input ---- */

static bool is_tiled(const window *w) {
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int64_t side = axis == 0 ? 1 : 2;
        if (w->size[axis] != side || w->stride[axis] != side || w->dilation[axis] != 1 ||
            w->pad[axis] != 0 || w->in[axis] != side * w->out[axis])
            return false;
    }
    return true;
}

/* Line r of the output comes from lines 2r and 2r + 1 of the input, across images too. */
ALWAYS_INLINE void pool_tiled(pool_kind kind, pool_job j, int index) {
    const pool_params *p = j.params;
    int64_t channels = p->problem.channels, width = p->problem.window.out[2];
    int64_t line = 2 * width * channels, lines = p->problem.window.batch * p->out_pixels / width;
    int64_t end = part_start(lines, p->tasks, index + 1);
    for (int64_t r = part_start(lines, p->tasks, index); r < end; r++)
        for (int64_t column = 0; column < width; column++) {
            int64_t top = 2 * (r * line + column * channels);
            int64_t offsets[] = {top, top + channels, top + line, top + line + channels};
            taps t = {offsets, 4, (r * width + column) * channels, .exclusive = true};
            pool_window(kind, &j, &t, channels);
        }
}

/* ---- Any windows ---- */

/* A position in the output. */
typedef struct place {
    int64_t image, at[SPATIAL_AXES];
} place;

static place place_of(const window *w, int64_t pixel) {
    place p;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        p.at[axis] = pixel % w->out[axis];
        pixel /= w->out[axis];
    }
    p.image = pixel;
    return p;
}

static inline void advance(const window *w, place *p) {
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        if (++p->at[axis] < w->out[axis]) return;
        p->at[axis] = 0;
    }
    p->image++;
}

/* The input positions that a window covers along an axis, padding left out. */
typedef struct span {
    int64_t first, end, step;
} span;

static inline span span_of(const window *w, const place *p, int axis) {
    int64_t step = w->dilation[axis], first = p->at[axis] * w->stride[axis] - w->pad[axis];
    int64_t end = min_i64(first + (w->size[axis] - 1) * step + 1, w->in[axis]);
    if (first < 0) first += ceil_div(-first, step) * step;
    return (span){first, end, step};
}

static inline int64_t list_taps(const pool_problem *problem, const place *p, int64_t *offsets) {
    const window *w = &problem->window;
    span d = span_of(w, p, 0), h = span_of(w, p, 1), v = span_of(w, p, 2);
    int64_t count = 0;
    for (int64_t z = d.first; z < d.end; z += d.step)
        for (int64_t y = h.first; y < h.end; y += h.step) {
            int64_t line = ((p->image * w->in[0] + z) * w->in[1] + y) * w->in[2];
            for (int64_t x = v.first; x < v.end; x += v.step)
                offsets[count++] = (line + x) * problem->channels;
        }
    return count;
}

/* Visits the windows of output pixels [from, to) that reach into the input's [first, end). */
ALWAYS_INLINE void pool_windows(pool_kind kind, const pool_job *j, int64_t *offsets, int64_t from,
                                int64_t to, int64_t first, int64_t end) {
    pool_problem problem = j->params->problem;
    place p = place_of(&problem.window, from);
    for (int64_t pixel = from; pixel < to; pixel++, advance(&problem.window, &p)) {
        int64_t count = list_taps(&problem, &p, offsets);
        taps t = {offsets, count, pixel * problem.channels, false, first, end};
        if (offsets[0] < end && offsets[count - 1] >= first)
            pool_window(kind, j, &t, problem.channels);
    }
}

ALWAYS_INLINE void pool_general(pool_kind kind, pool_job j, int index) {
    const pool_params *p = j.params;
    int64_t *offsets = j.scratch + index * p->scratch_taps, channels = p->problem.channels;
    int64_t pixels = p->problem.window.batch * (is_gradient(kind) ? p->in_pixels : p->out_pixels);
    int64_t from = part_start(pixels, p->tasks, index),
            to = part_start(pixels, p->tasks, index + 1);
    if (!is_gradient(kind)) {
        pool_windows(kind, &j, offsets, from, to, 0, INT64_MAX);
        return;
    }
    /* An image at a time, so that its zeros are still in the cache when they are added to. */
    for (int64_t image = from / p->in_pixels; image * p->in_pixels < to; image++) {
        int64_t first = max_i64(from, image * p->in_pixels) * channels;
        int64_t end = min_i64(to, (image + 1) * p->in_pixels) * channels;
        memset(j.out + first, 0, (size_t)(end - first) * sizeof(real));
        pool_windows(kind, &j, offsets, image * p->out_pixels, (image + 1) * p->out_pixels, first,
                     end);
    }
}

/* ---- The kernel ---- */

#define TASKS(name, kind)                                                                          \
    static void name##_tiled(void *job, int i) { pool_tiled(kind, *(pool_job *)job, i); }          \
    static void name##_general(void *job, int i) { pool_general(kind, *(pool_job *)job, i); }

TASKS(max, POOL_MAX)
TASKS(max_grad, POOL_MAX_GRAD)
TASKS(avg, POOL_AVG)
TASKS(avg_grad, POOL_AVG_GRAD)

static const struct {
    const char *name;
    int inputs;
    void (*tiled)(void *, int), (*general)(void *, int);
} kinds[] = {
    [POOL_MAX] = {"max_pool", 1, max_tiled, max_general},
    [POOL_MAX_GRAD] = {"max_pool_grad", 2, max_grad_tiled, max_grad_general},
    [POOL_AVG] = {"avg_pool", 1, avg_tiled, avg_general},
    [POOL_AVG_GRAD] = {"avg_pool_grad", 1, avg_grad_tiled, avg_grad_general},
};

/* Where a kind has x, it is the first input, and where it has dy, that is the last. */
static void run_pool(const void *params, const launch *l) {
    const pool_params *p = params;
    int inputs = kinds[p->problem.kind].inputs;
    pool_job job = {p, l->buffers[0], l->buffers[inputs - 1], l->buffers[inputs], l->scratch};
    parallel_run(p->tasks, p->task, &job);
}

bool SYMBOL(prepare_pool)(const pool_problem *p, int threads, arena *a, kernel *out) {
    pool_params *params = ARENA_NEW(a, pool_params, 1);
    if (!params) return false;
    const window *w = &p->window;
    int64_t in_pixels = 1, out_pixels = 1, most_taps = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        in_pixels *= w->in[axis];
        out_pixels *= w->out[axis];
        most_taps *= min_i64(w->size[axis], w->in[axis]);
    }
    double worth =
        (double)(w->batch * out_pixels * p->channels) * (double)most_taps / TASK_ELEMENTS;
    bool tiled = is_tiled(w);
    *params = (pool_params){
        .problem = *p,
        .in_pixels = in_pixels,
        .out_pixels = out_pixels,
        .scratch_taps = tiled ? 0 : (int64_t)align_up(most_taps, CACHE_LINE / sizeof(int64_t)),
        .tasks = (int)fmax(1, fmin(worth, threads)),
        .task = tiled ? kinds[p->kind].tiled : kinds[p->kind].general,
    };
    *out = (kernel){
        .name = kinds[p->kind].name,
        .run = run_pool,
        .params = params,
        .scratch_bytes = (size_t)(params->tasks * params->scratch_taps) * sizeof(int64_t),
    };
    return true;
}
