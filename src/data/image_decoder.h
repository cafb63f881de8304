/* What the decoders of images share. Both libraries report an error by a long jump, so whatever
 * must be freed afterwards is held outside the function that they jump back to. */
#ifndef COTAN_DATA_IMAGE_DECODER_H
#define COTAN_DATA_IMAGE_DECODER_H

#include "image.h"

typedef struct image_decoder {
    uint8_t *bytes; /* The whole file. */
    size_t size;
    int64_t shortest;
    image *out;      /* As it is stored. The caller frees its pixels, even on failure. */
    int orientation; /* As in EXIF, or 0. */
    image_fault *fault;
} image_decoder;

/* image_png.c and image_jpeg.c */
bool decode_png(image_decoder *d);
bool decode_jpeg(image_decoder *d);

/* image_read.c */

/* These two return false. */
bool decoder_fail(const image_decoder *d, ct_status code, const char *format, ...) CT_PRINTF(3, 4);
bool decoder_out_of_memory(const image_decoder *d);
/* Sets the sizes, and allocates `channels` bytes for each pixel of the shrunk image. */
bool decoder_allocate(const image_decoder *d, int64_t width, int64_t height, int shrink,
                      int channels);

/* image_orientation.c */

/* From the TIFF structure that EXIF data is. 0 if it has none, or is damaged. */
int exif_orientation(const uint8_t *tiff, size_t size);
/* It fails only for lack of memory. */
bool turn_upright(image *im, int orientation);

#endif
