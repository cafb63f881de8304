/* Pooling and its gradients against plain loops, on every level and in both float types. */
#include "kernels/support.h"

/* ---- The specification ---- */

static int64_t volume(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

/* The input pixel under a tap of an output pixel, or -1 for padding. Both count in row-major order.
 */
static int64_t tap_pixel(const window *w, int64_t output, int64_t tap) {
    int64_t pixel = 0, stride = 1;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        int64_t at = output % w->out[axis] * w->stride[axis] +
                     tap % w->size[axis] * w->dilation[axis] - w->pad[axis];
        if (at < 0 || at >= w->in[axis]) return -1;
        pixel += at * stride;
        stride *= w->in[axis];
        output /= w->out[axis];
        tap /= w->size[axis];
    }
    return output * stride + pixel;
}

/* An element of the result, with what bounds its rounding error. */
typedef struct expected {
    double value, magnitude;
    int terms;
} expected;

static void add_term(expected *e, double term) {
    *e = (expected){e->value + term, e->magnitude + fabs(term), e->terms + 1};
}

typedef struct pool_case {
    const variant *v;
    pool_problem p;
    buffer x, dy;
} pool_case;

static void reference_window(const pool_case *c, const int64_t *pixels, int64_t count,
                             int64_t output, expected *want) {
    int64_t channels = c->p.channels;
    for (int64_t k = 0; k < channels; k++) {
        int64_t out = output * channels + k, winner = pixels[0] * channels + k;
        double dy = get_real(c->v, c->dy.data, out), best = get_real(c->v, c->x.data, winner);
        for (int64_t i = 0; i < count; i++) {
            int64_t in = pixels[i] * channels + k;
            double x = get_real(c->v, c->x.data, in);
            if (!isnan(best) && (isnan(x) || x > best)) best = x, winner = in;
            if (c->p.kind == POOL_AVG) add_term(&want[out], x / (double)count);
            if (c->p.kind == POOL_AVG_GRAD) add_term(&want[in], dy / (double)count);
        }
        if (c->p.kind == POOL_MAX) add_term(&want[out], best);
        if (c->p.kind == POOL_MAX_GRAD) add_term(&want[winner], dy);
    }
}

static void reference(const pool_case *c, expected *want) {
    const window *w = &c->p.window;
    int64_t *pixels = test_malloc((size_t)volume(w->size) * sizeof(int64_t));
    for (int64_t output = 0; output < w->batch * volume(w->out); output++) {
        int64_t count = 0;
        for (int64_t tap = 0; tap < volume(w->size); tap++)
            if ((pixels[count] = tap_pixel(w, output, tap)) >= 0) count++;
        reference_window(c, pixels, count, output, want);
    }
    test_free(pixels);
}

/* ---- Checking one problem ---- */

static buffer run_pool(const pool_case *c, int threads) {
    pool_kind kind = c->p.kind;
    buffer out = buffer_new(kind == POOL_MAX || kind == POOL_AVG ? c->dy.bytes : c->x.bytes);
    void *buffers[] = {kind == POOL_AVG_GRAD ? c->dy.data : c->x.data,
                       kind == POOL_MAX_GRAD ? c->dy.data : out.data, out.data};
    env e = env_make(NULL);
    arena a = {.env = &e};
    kernel k;
    assert_true(c->v->kernels->pool(&c->p, threads, &a, &k));
    run_kernel(&k, buffers);
    arena_free(&a);
    return out;
}

/* Each term may cost a rounding here and one in the reference. A lone maximum is exact. */
static void check_elements(const pool_case *c, buffer out) {
    int64_t count = (int64_t)(out.bytes / c->v->size);
    bool divides = c->p.kind == POOL_AVG || c->p.kind == POOL_AVG_GRAD;
    expected *want = test_calloc((size_t)count, sizeof(expected));
    reference(c, want);
    for (int64_t i = 0; i < count; i++) {
        double got = get_real(c->v, out.data, i), value = want[i].value;
        double bound = (want[i].terms - !divides) * c->v->epsilon * want[i].magnitude;
        if (isnan(value) ? isnan(got) : got == value) continue;
        if (isfinite(value) && fabs(got - value) <= bound) continue;
        fail_msg("%s f%zu, kind %d, %d channels, element %d: %.17g, not %.17g", c->v->level,
                 8 * c->v->size, c->p.kind, (int)c->p.channels, (int)i, got, value);
    }
    test_free(want);
}

/* Ties, NaNs and infinities, often enough that a window may hold several. */
static void roughen(const variant *v, buffer b, rng *r) {
    static const double values[] = {1, 1, 1, 0, 0, -INFINITY, -INFINITY, INFINITY, NAN, NAN};
    for (int64_t i = 0; i < (int64_t)(b.bytes / v->size); i++)
        if (rng_next(r) % 2) set_real(v, b.data, i, values[rng_next(r) % COUNT_OF(values)]);
}

static void check_problem(const variant *v, window w, int64_t channels, bool rough, rng *r) {
    pool_case c = {v, {POOL_MAX, w, channels}, .x = {0}};
    c.x = buffer_random(v, w.batch * volume(w.in) * channels, r);
    c.dy = buffer_random(v, w.batch * volume(w.out) * channels, r);
    if (rough) roughen(v, c.x, r), roughen(v, c.dy, r);
    for (; c.p.kind <= POOL_AVG_GRAD; c.p.kind++) {
        buffer one = run_pool(&c, 1), many = run_pool(&c, 3);
        check_elements(&c, one);
        assert_true(memcmp(one.data, many.data, one.bytes) == 0);
        buffer_free(one);
        buffer_free(many);
    }
    buffer_free(c.x);
    buffer_free(c.dy);
}

/* ---- Windows ---- */

static window square(int64_t batch, int64_t height, int64_t width, int64_t size, int64_t stride,
                     int64_t pad) {
    int64_t margin = 2 * pad - size;
    return (window){.batch = batch,
                    .in = {1, height, width},
                    .out = {1, (height + margin) / stride + 1, (width + margin) / stride + 1},
                    .size = {1, size, size},
                    .stride = {1, stride, stride},
                    .dilation = {1, 1, 1},
                    .pad = {0, pad, pad}};
}

/* With dilation <= in and padding within the window's reach, no window is all padding. */
static window random_window(int axes, rng *r) {
    window w = square(rng_between(r, 1, 2), 1, 1, 1, 1, 0);
    for (int axis = SPATIAL_AXES - axes; axis < SPATIAL_AXES; axis++) {
        w.size[axis] = rng_between(r, 1, 3);
        w.stride[axis] = rng_between(r, 1, 3);
        w.dilation[axis] = rng_between(r, 1, 2);
        int64_t reach = (w.size[axis] - 1) * w.dilation[axis];
        w.in[axis] = reach + rng_between(r, 1, 4);
        w.pad[axis] = rng_between(r, 0, reach);
        int64_t padded = w.in[axis] + w.pad[axis] + rng_between(r, 0, reach);
        w.out[axis] = (padded - reach - 1) / w.stride[axis] + 1;
    }
    return w;
}

/* ---- The tests ---- */

static void check_random(const variant *v) {
    rng r = {1};
    for (int i = 0; i < 48; i++) {
        window w = random_window(1 + i % SPATIAL_AXES, &r);
        check_problem(v, w, rng_between(&r, 1, 19), i % 2, &r);
    }
}

/* Odd sizes leave a line and a column of the input under no window. */
static void check_halving(const variant *v) {
    rng r = {2};
    for (int64_t channels = 1; channels <= 33; channels++) {
        check_problem(v, square(2, 4, 6, 2, 2, 0), channels, channels % 2, &r);
        check_problem(v, square(2, 4 + channels % 2, 5, 2, 2, 0), channels, channels % 3, &r);
    }
}

/* Large enough for three tasks, whose ranges then end inside images and inside windows. */
static void check_large(const variant *v) {
    rng r = {3};
    check_problem(v, square(2, 28, 28, 2, 2, 0), 33, false, &r);
    check_problem(v, square(1, 23, 25, 3, 1, 1), 11, false, &r);
    check_problem(v, square(2, 25, 23, 3, 2, 1), 18, false, &r);
    check_problem(v, square(1, 50, 50, 50, 1, 0), 20, false, &r);
}

static void random_windows(void **state) { (void)state, each_variant(check_random); }
static void two_by_two_with_any_channels(void **state) { (void)state, each_variant(check_halving); }
static void threads_change_no_bit(void **state) { (void)state, each_variant(check_large); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_windows),
        cmocka_unit_test(two_by_two_with_any_channels),
        cmocka_unit_test(threads_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
