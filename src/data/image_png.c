/* PNG, through libpng. The values are the stored ones, whatever gamma or profile the file names. */
#include "image_decoder.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { RGBA = 4, LONGEST_SIDE = 1000000 };

typedef struct png_reader {
    image_decoder *d;
    size_t at;
    bool out_of_memory;
} png_reader;

static void on_error(png_structp png, const char *message) {
    const png_reader *r = png_get_error_ptr(png);
    if (r->out_of_memory)
        decoder_out_of_memory(r->d);
    else
        decoder_fail(r->d, CT_ERROR_FILE, "damaged: %s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message) { (void)png, (void)message; }

/* So that a lack of memory is not taken for damage. */
static void *allocate(png_structp png, png_alloc_size_t size) {
    void *block = malloc(size);
    if (!block) ((png_reader *)png_get_mem_ptr(png))->out_of_memory = true;
    return block;
}

static void read_bytes(png_structp png, png_bytep to, size_t size) {
    png_reader *r = png_get_io_ptr(png);
    if (size > r->d->size - r->at) {
        decoder_fail(r->d, CT_ERROR_FILE, "truncated");
        png_longjmp(png, 1);
    }
    memcpy(to, r->d->bytes + r->at, size);
    r->at += size;
}

/* From RGBA to RGB, in place. */
static void lay_on_white(const image *im) {
    for (int64_t i = 0; i < im->width * im->height; i++) {
        int alpha = im->pixels[i * RGBA + RGB];
        for (int c = 0; c < RGB; c++)
            im->pixels[i * RGB + c] =
                (uint8_t)((im->pixels[i * RGBA + c] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
}

static bool read_image(image_decoder *d, png_structp png, png_infop info) {
    /* Of the chunks that the pixels do not need, only eXIf is parsed. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    /* libpng has the same limit on a side, but would call the file damaged. */
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    if (png_get_image_width(png, info) > LONGEST_SIDE ||
        png_get_image_height(png, info) > LONGEST_SIDE)
        return decoder_fail(d, CT_ERROR_LIMIT, "a side has more than %d pixels", LONGEST_SIDE);
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    int channels = png_get_channels(png, info);
    if (!decoder_allocate(d, png_get_image_width(png, info), png_get_image_height(png, info), 1,
                          channels))
        return false;
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < d->out->height; y++)
            png_read_row(png, d->out->pixels + y * d->out->width * channels, NULL);
    png_read_end(png, info);
    if (channels == RGBA) lay_on_white(d->out);

    png_bytep exif;
    png_uint_32 size;
    if (png_get_eXIf_1(png, info, &size, &exif)) d->orientation = exif_orientation(exif, size);
    return true;
}

static bool try_reading(png_reader *r, png_structp png, png_infop info) {
    if (setjmp(png_jmpbuf(png))) return false;
    png_set_read_fn(png, r, read_bytes);
    return read_image(r->d, png, info);
}

bool decode_png(image_decoder *d) {
    png_reader r = {.d = d};
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &r, on_error, on_warning, &r,
                                               allocate, NULL);
    png_infop info = png_create_info_struct(png);
    bool read = info ? try_reading(&r, png, info) : decoder_out_of_memory(d);
    png_destroy_read_struct(&png, &info, NULL);
    return read;
}
