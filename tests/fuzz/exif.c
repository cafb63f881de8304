/* EXIF's orientation, which is the only part of an image file that Cotan parses itself. */
#include "data/image_decoder.h"
#include "fuzz/target.h"

#include <stdlib.h>

static void seed_exif(seed_sink *add) {
    static const char little[] = "II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0",
                      big[] = "MM\0*\0\0\0\x08\0\2\1\0\0\3\0\0\0\1\0\7\0\0"
                              "\1\x12\0\4\0\0\0\1\0\0\0\3";
    add((byte_span){little, sizeof little - 1}, true);
    add((byte_span){big, sizeof big - 1}, true);
}

static bool run_exif(byte_span input) {
    enum { WIDTH = 3, HEIGHT = 2 };
    int orientation = exif_orientation((const uint8_t *)input.data, input.size);
    image picture = {calloc((size_t)WIDTH * HEIGHT, RGB), WIDTH, .height = HEIGHT};
    assert_true(turn_upright(&picture, orientation));
    free(picture.pixels);
    return orientation > 0;
}

const fuzz_target exif_target = {"exif", seed_exif, .run = run_exif};
