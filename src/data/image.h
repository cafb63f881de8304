/* PNG and JPEG images, as 8-bit RGB. Nothing here uses a context, so any thread may call it. */
#ifndef COTAN_DATA_IMAGE_H
#define COTAN_DATA_IMAGE_H

#include <cotan/types.h>

enum { RGB = 3, MOST_PIXELS = 250000000 };

/* In pixels, whose edges lie at whole numbers. */
typedef struct image_box {
    double left, top, width, height;
} image_box;

typedef struct image {
    uint8_t *pixels; /* [height, width, RGB] */
    int64_t width, height;
    /* A JPEG may have been shrunk while it was decoded. These are its own size, and the part of
     * `pixels` that it covers, which leaves out less than one pixel at an edge. */
    int64_t full_width, full_height;
    image_box covered;
} image;

typedef struct image_fault {
    ct_status code;
    bool foreign;   /* It shows no sign of being an image. */
    bool of_system; /* The file may well be sound. */
    char cause[256];
} image_fault;

/* image_read.c */

/* Reads an image, and turns it upright. Unless `shortest` is 0, a JPEG may be shrunk as far as
 * leaves that many pixels on its shorter side. On success, the caller frees `out->pixels`. */
bool image_read(const char *path, int64_t shortest, image *out, image_fault *fault);
/* Whether image_read would succeed, at less cost. */
bool image_check(const char *path, image_fault *fault);

/* image_resize.c */

typedef enum image_filter { FILTER_BILINEAR, FILTER_BICUBIC } image_filter;

static inline const char *filter_name(image_filter filter) {
    return filter == FILTER_BICUBIC ? "bicubic" : "bilinear";
}

/* Gives `out`, which has its width and height, pixels from a region of the full-sized image. The
 * caller frees them. It fails only for lack of memory. */
bool image_resize(const image *in, image_box region, image_filter filter, image *out);

#endif
