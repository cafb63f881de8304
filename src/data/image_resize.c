/* An antialiased resize: when it shrinks, the filter widens to cover all the pixels. It goes along
 * the rows and then down the columns, and rounds to bytes after each, as Pillow does. */
#include "image.h"

#include <math.h>
#include <stdlib.h>

/* Leaves room in 32 bits for a byte, a sign, and the cubic's overshoot. */
enum { FRACTION_BITS = 22, ONE = 1 << FRACTION_BITS };

typedef struct span {
    int64_t first, count;
} span;

/* How the pixels along one axis are made. */
typedef struct taps {
    int64_t outputs, most;
    span *spans;      /* [outputs]: the inputs of each. */
    int32_t *weights; /* [outputs, most] */
} taps;

/* Lines of pixels: the bytes from one pixel to the next, and from one line to the next. */
typedef struct lines {
    uint8_t *start;
    int64_t step, pitch;
} lines;

/* A triangle, or Keys's cubic with a = -1/2. */
static double filter_at(image_filter filter, double distance) {
    double x = fabs(distance);
    if (filter == FILTER_BILINEAR) return x < 1 ? 1 - x : 0;
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

static void weigh(image_filter filter, double centre, double stretch, span s, int32_t *weights) {
    double offset = (double)s.first + 0.5 - centre, total = 0;
    for (int64_t k = 0; k < s.count; k++)
        total += filter_at(filter, (offset + (double)k) / stretch);
    for (int64_t k = 0; k < s.count; k++)
        weights[k] =
            (int32_t)lround(filter_at(filter, (offset + (double)k) / stretch) / total * ONE);
}

/* The outputs share `length` from `start` on, of an axis of `inputs` pixels. The filter reaches
 * outside that part, so the result is what a crop of the whole resized image would be. */
static bool make_taps(taps *t, image_filter filter, double start, double length, int64_t inputs) {
    double step = length / (double)t->outputs, stretch = fmax(step, 1);
    double reach = (filter == FILTER_BICUBIC ? 2 : 1) * stretch;
    t->most = 2 * (int64_t)ceil(reach) + 1;
    t->spans = calloc((size_t)t->outputs, sizeof *t->spans);
    t->weights = calloc((size_t)(t->outputs * t->most), sizeof *t->weights);
    if (!t->spans || !t->weights) return false;
    for (int64_t i = 0; i < t->outputs; i++) {
        double centre = start + ((double)i + 0.5) * step;
        int64_t first = (int64_t)fmax(centre - reach + 0.5, 0);
        int64_t end = (int64_t)fmin(centre + reach + 0.5, (double)inputs);
        t->spans[i] = (span){first, end - first};
        weigh(filter, centre, stretch, t->spans[i], t->weights + i * t->most);
    }
    return true;
}

static uint8_t to_byte(int32_t sum) {
    return sum < 0 ? 0 : sum >= 255 * ONE ? 255 : (uint8_t)((sum + ONE / 2) >> FRACTION_BITS);
}

/* Each line of `from` starts at the first input that the taps use. */
static void resample(const taps *t, lines from, lines to, int64_t line_count) {
    for (int64_t line = 0; line < line_count; line++)
        for (int64_t i = 0; i < t->outputs; i++) {
            span s = t->spans[i];
            const int32_t *weights = t->weights + i * t->most;
            const uint8_t *in =
                from.start + line * from.pitch + (s.first - t->spans[0].first) * from.step;
            int32_t red = 0, green = 0, blue = 0;
            for (int64_t k = 0; k < s.count; k++) {
                red += weights[k] * in[k * from.step];
                green += weights[k] * in[k * from.step + 1];
                blue += weights[k] * in[k * from.step + 2];
            }
            uint8_t *out = to.start + line * to.pitch + i * to.step;
            out[0] = to_byte(red), out[1] = to_byte(green), out[2] = to_byte(blue);
        }
}

static bool apply_taps(const image *in, const taps *x, const taps *y, const image *out) {
    span last = y->spans[y->outputs - 1];
    int64_t top = y->spans[0].first, rows = last.first + last.count - top, pitch = out->width * RGB;
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): no span is empty. */
    uint8_t *narrow = malloc((size_t)(rows * pitch));
    if (!narrow) return false;
    uint8_t *corner = in->pixels + (top * in->width + x->spans[0].first) * RGB;
    resample(x, (lines){corner, RGB, in->width * RGB}, (lines){narrow, RGB, pitch}, rows);
    resample(y, (lines){narrow, pitch, RGB}, (lines){out->pixels, pitch, RGB}, out->width);
    free(narrow);
    return true;
}

bool image_resize(const image *in, image_box region, image_filter filter, image *out) {
    double scale = in->covered.width / (double)in->full_width;
    double left = in->covered.left + region.left * scale,
           top = in->covered.top + region.top * scale;
    taps x = {.outputs = out->width}, y = {.outputs = out->height};
    out->pixels = malloc((size_t)(out->width * out->height * RGB));
    bool resized = out->pixels && make_taps(&x, filter, left, region.width * scale, in->width) &&
                   make_taps(&y, filter, top, region.height * scale, in->height) &&
                   apply_taps(in, &x, &y, out);
    free(x.spans), free(x.weights), free(y.spans), free(y.weights);
    return resized;
}
