#include "errors.h"
#include "image_decoder.h"
#include "input_file.h"

#include <cotan/context.h>
#include <cotan/io.h>
#include <cotan/value.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIGNATURE_ROOM = 32 };

static const struct format {
    size_t offset;
    const char *signature;
    size_t length;
    const char *name;
    bool (*decode)(image_decoder *d);
} formats[] = {
    {MAGIC(0, "\x89PNG"), "PNG", decode_png}, {MAGIC(0, "\xff\xd8\xff"), "JPEG", decode_jpeg},
    {MAGIC(8, "WEBP"), "WebP", NULL},         {MAGIC(4, "ftyphei"), "HEIC", NULL},
    {MAGIC(4, "ftypmif1"), "HEIC", NULL},     {MAGIC(4, "ftypavi"), "AVIF", NULL},
    {MAGIC(0, "GIF8"), "GIF", NULL},          {MAGIC(0, "II*\0"), "TIFF", NULL},
    {MAGIC(0, "MM\0*"), "TIFF", NULL},        {MAGIC(0, "BM"), "BMP", NULL},
};

bool decoder_fail(const image_decoder *d, ct_status code, const char *format, ...) {
    d->fault->code = code;
    va_list args;
    va_start(args, format);
    vsnprintf(d->fault->cause, sizeof d->fault->cause, format, args);
    va_end(args);
    return false;
}

bool decoder_out_of_memory(const image_decoder *d) {
    d->fault->of_system = true;
    return decoder_fail(d, CT_ERROR_MEMORY, "out of memory for the image");
}

bool decoder_allocate(const image_decoder *d, int64_t width, int64_t height, int shrink,
                      int channels) {
    if (width * height > MOST_PIXELS)
        return decoder_fail(d, CT_ERROR_LIMIT,
                            "its %" PRId64 "x%" PRId64 " pixels are more than the limit of %d",
                            width, height, MOST_PIXELS);
    *d->out = (image){.width = (width + shrink - 1) / shrink,
                      .height = (height + shrink - 1) / shrink,
                      .full_width = width,
                      .full_height = height,
                      .covered = {0, 0, (double)width / shrink, (double)height / shrink}};
    d->out->pixels = malloc((size_t)(d->out->width * d->out->height * channels));
    return d->out->pixels || decoder_out_of_memory(d);
}

static bool cannot(const image_decoder *d, const char *action) {
    char cause[128] = "unknown error";
    d->fault->of_system = is_system_fault(errno);
    strerror_r(errno, cause, sizeof cause);
    return decoder_fail(d, CT_ERROR_FILE, "cannot %s: %s", action, cause);
}

/* A file that has shrunk is taken as it is now. */
static bool read_start(image_decoder *d, int file, size_t size) {
    uint8_t *larger = realloc(d->bytes, size);
    if (!larger) return decoder_out_of_memory(d);
    d->bytes = larger;
    while (d->size < size) {
        ssize_t got = read(file, d->bytes + d->size, size - d->size);
        if (got == 0) break;
        if (got < 0 && errno != EINTR) return cannot(d, "read");
        if (got > 0) d->size += (size_t)got;
    }
    return true;
}

static bool has_at(const image_decoder *d, size_t offset, const char *text, size_t length) {
    return offset + length <= d->size && memcmp(d->bytes + offset, text, length) == 0;
}

static const struct format *format_of(const image_decoder *d) {
    for (const struct format *f = formats; f < formats + sizeof formats / sizeof *f; f++)
        if (has_at(d, f->offset, f->signature, f->length)) return f;
    return NULL;
}

/* The start comes first, so that a video among the images is not read whole. */
static bool decode_file(image_decoder *d, int file) {
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0) return cannot(d, "open");
    if (!S_ISREG(status.st_mode)) return decoder_fail(d, CT_ERROR_FILE, "it is not a regular file");
    if (status.st_size == 0) return decoder_fail(d, CT_ERROR_FILE, "the file is empty");
    if (!read_start(d, file, SIGNATURE_ROOM)) return false;

    const struct format *f = format_of(d);
    if (f && f->decode) return read_start(d, file, (size_t)status.st_size) && f->decode(d);
    if (f)
        return decoder_fail(d, CT_ERROR_UNSUPPORTED, "it is %s; convert it to PNG or JPEG",
                            f->name);
    if (has_at(d, MAGIC(0, LFS_POINTER)))
        return decoder_fail(d, CT_ERROR_FILE, "it is a Git LFS pointer; run `git lfs pull`");
    d->fault->foreign = true;
    return decoder_fail(d, CT_ERROR_FILE, "not a PNG or JPEG image");
}

static bool decode(image_decoder *d, const char *path) {
    *d->out = (image){0};
    *d->fault = (image_fault){0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool decoded = decode_file(d, file);
    if (file >= 0) close(file);
    free(d->bytes);
    return decoded;
}

bool image_read(const char *path, int64_t shortest, image *out, image_fault *fault) {
    image_decoder d = {.shortest = shortest, .out = out, .fault = fault};
    if (decode(&d, path) && (turn_upright(out, d.orientation) || decoder_out_of_memory(&d)))
        return true;
    free(out->pixels);
    return false;
}

bool image_check(const char *path, image_fault *fault) {
    image smallest;
    bool decoded = decode(&(image_decoder){.shortest = 1, .out = &smallest, .fault = fault}, path);
    free(smallest.pixels);
    return decoded;
}

ct_tensor ct_load_image(ct_context *ct, const char *path) {
    if (!path || ct_failed(ct))
        return ct_fail(ct, CT_ERROR_ARGUMENT, "load_image: the path is NULL");
    image im;
    image_fault fault;
    if (!image_read(path, 0, &im, &fault))
        return ct_fail(ct, fault.code, "%s: %s", path, fault.cause);
    ct_tensor x = ct_tensor_new(ct, CT_U8, CT_DIMS(im.height, im.width, RGB), im.pixels);
    free(im.pixels);
    return x;
}
