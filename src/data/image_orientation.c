/* A camera stores its pixels as the sensor lay, and says in an EXIF tag how to turn them. */
#include "image_decoder.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_SIZE = 8, ENTRY_SIZE = 12, ORIENTATION_TAG = 0x112, TYPE_LONG = 4, STRIP = 128 };

/* What makes an image upright: the mirrors apply after the transpose. */
static const struct turn {
    bool transpose, mirror_x, mirror_y;
} turns[] = {
    [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
    [5] = {true, false, false}, [6] = {true, true, false}, [7] = {true, true, true},
    [8] = {true, false, true},
};

/* The data starts with "MM" if it is big-endian, and else with "II". */
static size_t number_at(const uint8_t *tiff, size_t offset, size_t size) {
    size_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | tiff[offset + (tiff[0] == 'M' ? i : size - 1 - i)];
    return value;
}

/* The header leads to a count of entries, each a tag, a type, a count and a value. */
int exif_orientation(const uint8_t *tiff, size_t size) {
    if (size < HEADER_SIZE) return 0;
    size_t at = number_at(tiff, 4, 4);
    if (at > size - 2) return 0;
    size_t count = number_at(tiff, at, 2);
    for (at += 2; count > 0 && size - at >= ENTRY_SIZE; count--, at += ENTRY_SIZE) {
        if (number_at(tiff, at, 2) != ORIENTATION_TAG) continue;
        size_t value = number_at(tiff, at + 8, number_at(tiff, at + 2, 2) == TYPE_LONG ? 4 : 2);
        return value < sizeof turns / sizeof *turns ? (int)value : 0;
    }
    return 0;
}

static image transposed_sizes(const image *im) {
    const image_box *b = &im->covered;
    return (image){.width = im->height,
                   .height = im->width,
                   .full_width = im->full_height,
                   .full_height = im->full_width,
                   .covered = {b->top, b->left, b->height, b->width}};
}

/* In upright strips, so that a transpose reads each line of the cache once. */
static void gather(const uint8_t *first, int64_t right, int64_t down, const image *to) {
    for (int64_t left = 0; left < to->width; left += STRIP) {
        int64_t end = left + STRIP < to->width ? left + STRIP : to->width;
        for (int64_t y = 0; y < to->height; y++)
            for (int64_t x = left; x < end; x++)
                memcpy(to->pixels + (y * to->width + x) * RGB, first + (y * down + x * right) * RGB,
                       RGB);
    }
}

bool turn_upright(image *im, int orientation) {
    if (orientation <= 1) return true;
    struct turn turn = turns[orientation];
    image up = turn.transpose ? transposed_sizes(im) : *im;
    up.pixels = malloc((size_t)(up.width * up.height * RGB));
    if (!up.pixels) return false;

    int64_t first = 0, right = turn.transpose ? im->width : 1,
            down = turn.transpose ? 1 : im->width;
    if (turn.mirror_x) {
        first += (up.width - 1) * right, right = -right;
        up.covered.left = (double)up.width - up.covered.width;
    }
    if (turn.mirror_y) {
        first += (up.height - 1) * down, down = -down;
        up.covered.top = (double)up.height - up.covered.height;
    }
    gather(im->pixels + first * RGB, right, down, &up);
    free(im->pixels);
    *im = up;
    return true;
}
