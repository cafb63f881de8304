/* JPEG, through libjpeg-turbo. */
#include "image_decoder.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* These need stdio.h, and each other, in this order. */
#include <jpeglib.h>

#include <jerror.h>

/* Encoders write about ten scans. Each is a pass over the image, and may take only a few bytes. */
enum { CMYK = 4, MOST_SHRINK = 8, MOST_SCANS = 500 };

typedef struct jpeg_reader {
    struct jpeg_decompress_struct jpeg; /* First, so that a callback finds the rest. */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    image_decoder *d;
} jpeg_reader;

static void on_error(j_common_ptr jpeg) {
    jpeg_reader *r = (jpeg_reader *)jpeg;
    char message[JMSG_LENGTH_MAX];
    r->errors.format_message(jpeg, message);
    switch (r->errors.msg_code) {
    case JERR_OUT_OF_MEMORY: decoder_out_of_memory(r->d); break;
    case JWRN_JPEG_EOF: decoder_fail(r->d, CT_ERROR_FILE, "truncated"); break;
    case JERR_BAD_PRECISION:
    case JERR_SOF_UNSUPPORTED: decoder_fail(r->d, CT_ERROR_UNSUPPORTED, "%s", message); break;
    default: decoder_fail(r->d, CT_ERROR_FILE, "damaged: %s", message);
    }
    longjmp(r->escape, 1);
}

/* After most warnings the library would make up pixels. These few come from sloppy encoders. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                    code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    jpeg_reader *r = (jpeg_reader *)jpeg;
    if (r->jpeg.input_scan_number <= MOST_SCANS) return;
    decoder_fail(r->d, CT_ERROR_LIMIT, "it has more than %d scans", MOST_SCANS);
    longjmp(r->escape, 1);
}

static int orientation_of(j_decompress_ptr jpeg) {
    static const char prefix[] = "Exif\0";
    for (jpeg_saved_marker_ptr m = jpeg->marker_list; m; m = m->next)
        if (m->data_length >= sizeof prefix && memcmp(m->data, prefix, sizeof prefix) == 0)
            return exif_orientation(m->data + sizeof prefix, m->data_length - sizeof prefix);
    return 0;
}

static int shrink_for(j_decompress_ptr jpeg, int64_t shortest) {
    int64_t side = jpeg->image_width < jpeg->image_height ? jpeg->image_width : jpeg->image_height;
    int shrink = shortest ? MOST_SHRINK : 1;
    while (shrink > 1 && side < shrink * shortest) shrink /= 2;
    return shrink;
}

/* In place. The inks are stored inverted, as Photoshop writes them. */
static void cmyk_to_rgb(const image *im) {
    for (int64_t i = 0; i < im->width * im->height; i++) {
        int light = im->pixels[i * CMYK + RGB];
        for (int c = 0; c < RGB; c++)
            im->pixels[i * RGB + c] = (uint8_t)((im->pixels[i * CMYK + c] * light + 127) / 255);
    }
}

static bool read_image(image_decoder *d, j_decompress_ptr jpeg) {
    jpeg_mem_src(jpeg, d->bytes, d->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    d->orientation = orientation_of(jpeg);

    int channels = jpeg->num_components == CMYK ? CMYK : RGB;
    int shrink = shrink_for(jpeg, d->shortest);
    if (!decoder_allocate(d, jpeg->image_width, jpeg->image_height, shrink, channels)) return false;
    jpeg->out_color_space = channels == CMYK ? JCS_CMYK : JCS_RGB;
    jpeg->scale_num = 1, jpeg->scale_denom = (unsigned)shrink;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = d->out->pixels + jpeg->output_scanline * d->out->width * channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_decompress(jpeg);
    if (channels == CMYK) cmyk_to_rgb(d->out);
    return true;
}

static bool try_reading(jpeg_reader *r) {
    if (setjmp(r->escape)) return false;
    jpeg_create_decompress(&r->jpeg);
    r->jpeg.progress = &r->progress;
    return read_image(r->d, &r->jpeg);
}

bool decode_jpeg(image_decoder *d) {
    jpeg_reader r = {.progress.progress_monitor = on_progress, .d = d};
    r.jpeg.err = jpeg_std_error(&r.errors);
    r.errors.error_exit = on_error;
    r.errors.emit_message = on_message;
    bool read = try_reading(&r);
    jpeg_destroy_decompress(&r.jpeg);
    return read;
}
