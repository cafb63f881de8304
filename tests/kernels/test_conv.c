#include "kernels/convolutions.h"

/* The padding may be wider than the window, and the stride may leave input unread. */
static side random_side(rng *r, int64_t most_taps, bool padded) {
    side s = {.size = rng_between(r, 1, most_taps)};
    s.stride = rng_between(r, 1, 4);
    s.dilation = rng_between(r, 1, 3);
    s.before = padded ? rng_between(r, 0, 4) : 0;
    s.after = padded ? rng_between(r, 0, 4) : 0;
    int64_t least = max_i64(1, (s.size - 1) * s.dilation + 1 - s.before - s.after);
    s.in = least + rng_between(r, 0, 5);
    return s;
}

static conv_problem random_problem(rng *r, int axes) {
    static const int64_t channels[] = {1, 1, 2, 3, 5, 8, 17};
    side sides[SPATIAL_AXES] = {unit, unit, unit};
    bool padded = rng_between(r, 0, 2) > 0;
    for (int i = SPATIAL_AXES - axes; i < SPATIAL_AXES; i++)
        sides[i] = random_side(r, 5 - axes, padded);
    conv_problem p = {.window = make_window(rng_between(r, 1, 3), sides)};
    p.groups = rng_between(r, 0, 1) ? 1 : rng_between(r, 2, 3);
    p.in_channels = p.groups * channels[rng_next(r) % COUNT_OF(channels)];
    p.out_channels = p.groups * channels[rng_next(r) % COUNT_OF(channels)];
    p.epilogue = random_epilogue(r);
    return p;
}

static void random_windows(void **state) {
    (void)state;
    rng r = {1};
    for (int i = 0; i < 80; i++) check(random_problem(&r, 1), FRACTIONS, THREADS(1));
    for (int i = 0; i < 40; i++) check(random_problem(&r, 2), FRACTIONS, THREADS(1));
    for (int i = 0; i < 15; i++) check(random_problem(&r, 3), INTEGERS, THREADS(1));
}

static void nans_and_infinities(void **state) {
    (void)state;
    rng r = {2};
    for (int i = 0; i < 30; i++) check(random_problem(&r, 1 + i % 2), SPECIALS, THREADS(1));
}

static void usual_layers(void **state) {
    (void)state;
    check(layer(5, 19, 1, 16, 5, 1), INTEGERS, THREADS(1, 2));
    check(layer(3, 13, 16, 16, 3, 1), FRACTIONS, THREADS(2, 3));
    check(layer(5, 14, 16, 32, 3, 2), INTEGERS, THREADS(1, 3));
    check(layer(7, 15, 32, 64, 1, 2), INTEGERS, THREADS(2));
    /* The weight gradient stages these channels further apart. */
    check(layer(3, 9, 64, 72, 1, 2), INTEGERS, THREADS(1));
    check(layer(2, 11, 64, 72, 3, 2), INTEGERS, THREADS(1, 64));
}

/* A chunk can end along any axis, and the last one is short. */
static void chunks_along_each_axis(void **state) {
    (void)state;
    const side few = {3, 2, 1, 1, 1, 0}, many = {1031, 3, 1, 2, 3, 1}, some = {401, 2, 2, 1, 0, 0};
    const window windows[] = {
        make_window(2, (side[]){unit, few, many}),   make_window(2, (side[]){unit, many, few}),
        make_window(1, (side[]){some, few, few}),    make_window(131, (side[]){unit, few, few}),
        make_window(13, (side[]){unit, unit, some}),
    };
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        conv_problem p = {.window = windows[i], .in_channels = 3, .out_channels = 2, .groups = 1};
        check(p, INTEGERS, THREADS(1, 3));
    }
}

/* Few pixels and many weights: the threads share the channels. */
static void many_channels(void **state) {
    (void)state;
    check(layer(1, 2, 83, 263, 3, 1), INTEGERS, THREADS(1, 4, 64));
    check(layer(1, 2, 353, 521, 1, 1), INTEGERS, THREADS(1, 3));
}

static void groups(void **state) {
    (void)state;
    conv_problem p = layer(2, 13, 12, 12, 3, 1);
    p.groups = 12;
    check(p, INTEGERS, THREADS(1, 3));
    p = layer(1, 11, 22, 134, 3, 2);
    p.groups = 2;
    check(p, INTEGERS, THREADS(2, 5));
}

static conv_problem depthwise(conv_problem p, int64_t channels) {
    p.in_channels = p.out_channels = p.groups = channels;
    return p;
}

/* Channels from part of a vector to several tiles. */
static void depthwise_windows(void **state) {
    (void)state;
    rng r = {3};
    for (int i = 0; i < 30; i++)
        check(depthwise(random_problem(&r, 1 + i % 2), 2 + 5 * i % 71),
              i % 3 ? FRACTIONS : SPECIALS, THREADS(1));
    check(depthwise(random_problem(&r, 3), 19), INTEGERS, THREADS(1));
    check(depthwise(layer(2, 17, 1, 1, 3, 2), 150), INTEGERS, THREADS(1, 3));
    check(depthwise(layer(1, 11, 1, 1, 5, 1), 133), INTEGERS, THREADS(1, 4));
    /* Channels that go in slices, and a window longer than a chain of additions. */
    check(depthwise(layer(1, 6, 1, 1, 7, 1), 411), INTEGERS, THREADS(1, 64));
    check(depthwise(layer(1, 8, 1, 1, 15, 1), 3), INTEGERS, THREADS(1));
}

/* Bands of each height by taps in runs of each length, in images and in single lines. */
static void depthwise_runs(void **state) {
    (void)state;
    rng r = {5};
    for (int i = 0; i < 32; i++) {
        int64_t size = 3 + 2 * (i % 4);
        side line = {7 + i / 4, size, 1, 1, i % 5, size / 2};
        side image[] = {unit, line, random_side(&r, 3, true)}, signal[] = {unit, unit, line};
        conv_problem p = {.window = make_window(2, i % 7 ? image : signal)};
        p.epilogue = random_epilogue(&r);
        check(depthwise(p, 2 + 7 * i % 41), i % 3 ? FRACTIONS : SPECIALS, THREADS(1));
    }
}

/* Chunks that end along each axis, and more of them than the weight gradient adds up at once. */
static void depthwise_chunks(void **state) {
    (void)state;
    const side few = {3, 2, 1, 1, 1, 0}, many = {1031, 3, 1, 1, 3, 1}, some = {433, 3, 2, 1, 1, 0};
    const window windows[] = {
        make_window(2, (side[]){unit, few, many}),  make_window(2, (side[]){unit, many, few}),
        make_window(1, (side[]){some, few, few}),   make_window(1, (side[]){unit, few, some}),
        make_window(267, (side[]){unit, few, few}),
    };
    for (size_t i = 0; i < COUNT_OF(windows); i++)
        check(depthwise((conv_problem){.window = windows[i]}, 5), INTEGERS, THREADS(1, 2, 3, 64));
}

/* Few channels on one side and whole vectors of them on the other, or more. */
static void narrow_results(void **state) {
    (void)state;
    rng r = {4};
    for (int i = 0; i < 18; i++) {
        conv_problem p = random_problem(&r, 1 + i / 12);
        int64_t many = i % 4 < 2 ? 16 : 19;
        p.in_channels = p.groups * (i % 2 ? many : 1 + i % 3);
        p.out_channels = p.groups * (i % 2 ? 1 + i % 3 : many);
        check(p, i % 5 ? FRACTIONS : SPECIALS, THREADS(1));
    }
    check(layer(2, 15, 3, 32, 3, 2), INTEGERS, THREADS(1, 3));
    /* Deep enough for several blocks. */
    check(layer(1, 3, 1024, 1, 3, 1), INTEGERS, THREADS(1, 2));
    check(layer(1, 3, 1021, 2, 3, 1), INTEGERS, THREADS(1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_windows),    cmocka_unit_test(nans_and_infinities),
        cmocka_unit_test(usual_layers),      cmocka_unit_test(chunks_along_each_axis),
        cmocka_unit_test(many_channels),     cmocka_unit_test(groups),
        cmocka_unit_test(depthwise_windows), cmocka_unit_test(depthwise_runs),
        cmocka_unit_test(depthwise_chunks),  cmocka_unit_test(narrow_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
