/* Images as a source. A row's class is the first folder in its path. */
#include "tune/image_folder.h"
#include "tune/image_plan.h"
#include "tune/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>
#include <zlib.h>

/* A JPEG is shrunk in decoding only where that saves real time, and only to a size from which the
 * resize still does most of the filtering. */
static const double SMALLEST_DECODED = 720, DECODED_OVER_RESIZED = 2.5;
/* Of each side. */
static const double SMALLEST_RANDOM_CROP = 0.7;

typedef struct image_source {
    source base;
    image_folder folder;
    image_input input;
    image_plan plan;
    ct_dtype target; /* Or CT_NO_DTYPE. */
} image_source;

/* The region to keep. */

/* From 0 to 1. */
static double next_uniform(uint64_t *state) { return (double)(next_bits(state) >> 11) * 0x1p-53; }

/* The longer side is rounded down, as in torchvision and transformers. */
static image_size resized_size(const image_plan *p, image_size full) {
    image_size to = p->resized;
    if (full.height == p->size.height && full.width == p->size.width) return full;
    if (p->stretch) return to;
    if (full.width * to.height > full.height * to.width)
        return (image_size){to.height, full.width * to.height / full.height};
    return (image_size){full.height * to.width / full.width, to.width};
}

static image_box middle_crop(const image_plan *p, image_size full) {
    image_size resized = resized_size(p, full);
    double x = (double)full.width / (double)resized.width,
           y = (double)full.height / (double)resized.height;
    int64_t left = (resized.width - p->size.width) / 2, top = (resized.height - p->size.height) / 2;
    return (image_box){(double)left * x, (double)top * y, (double)p->size.width * x,
                       (double)p->size.height * y};
}

/* It has the shape of the middle crop, any size up to the largest that fits, and any place. */
static image_box random_crop(image_box middle, image_size full, uint64_t *random) {
    double width = (double)full.width, height = (double)full.height;
    double zoom = fmin(width / middle.width, height / middle.height) *
                  (1 - (1 - SMALLEST_RANDOM_CROP) * next_uniform(random));
    image_box crop = {0, 0, middle.width * zoom, middle.height * zoom};
    crop.left = (width - crop.width) * next_uniform(random);
    crop.top = (height - crop.height) * next_uniform(random);
    return crop;
}

/* Batches. */

static void describe(const source *base, batch *b) {
    const image_source *s = (const image_source *)base;
    int64_t n = b->count, c = s->input.channels, h = s->plan.size.height, w = s->plan.size.width;
    const field layouts[] = {
        [CHANNELS_FIRST] = {.rank = 4, .shape = {n, c, h, w}},
        [CHANNELS_LAST] = {.rank = 4, .shape = {n, h, w, c}},
        [NO_CHANNELS] = {.rank = 3, .shape = {n, h, w}},
        [FLAT] = {.rank = 2, .shape = {n, c * h * w}},
    };
    b->fields[0] = layouts[s->input.layout];
    b->fields[0].name = s->input.port->name;
    b->fields[0].dtype = s->input.bytes ? CT_U8 : CT_F32;
    b->fields[1] = (field){.dtype = s->target, .rank = 1, .shape = {n}};
    b->field_count = s->target == CT_NO_DTYPE ? 1 : 2;
}

/* Rec. 601's weights, in Pillow's fixed point. */
static uint8_t grey_of(const uint8_t *rgb) {
    return (uint8_t)((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

static void store(const image_source *s, const image *im, bool flip, void *data, int64_t index) {
    int64_t channels = s->input.channels, area = im->width * im->height;
    bool last = s->input.layout == CHANNELS_LAST;
    for (int64_t c = 0; c < channels; c++) {
        double scale = 1 / (255 * s->plan.deviation[c]),
               shift = s->plan.mean[c] / s->plan.deviation[c];
        int64_t at = index * channels * area + (last ? c : c * area);
        for (int64_t y = 0; y < im->height; y++)
            for (int64_t x = 0; x < im->width; x++, at += last ? channels : 1) {
                const uint8_t *rgb =
                    im->pixels + (y * im->width + (flip ? im->width - 1 - x : x)) * RGB;
                uint8_t value = channels == 1 ? grey_of(rgb) : rgb[c];
                if (s->input.bytes)
                    ((uint8_t *)data)[at] = value;
                else
                    ((float *)data)[at] = (float)(value * scale - shift);
            }
    }
}

static bool fill_row(const image_source *s, const batch *b, int64_t index, image_fault *fault) {
    const image_plan *p = &s->plan;
    int64_t row = b->rows[index];
    double side = fmax((double)p->resized.height, (double)p->resized.width);
    int64_t shortest = (int64_t)fmax(SMALLEST_DECODED, DECODED_OVER_RESIZED * side);
    image whole, cut = {.width = p->size.width, .height = p->size.height};
    if (!image_read(s->folder.images[row].path, shortest, &whole, fault)) return false;

    uint64_t random = b->seed ^ ((uint64_t)row + 1) * 0xd6e8feb86659fd93u;
    bool flip = next_uniform(&random) < 0.5 && b->random_flips;
    image_size full = {whole.full_height, whole.full_width};
    image_box region = middle_crop(p, full);
    if (b->random_crops) region = random_crop(region, full, &random);
    bool resized = image_resize(&whole, region, p->filter, &cut);
    if (resized)
        store(s, &cut, flip, b->fields[0].data, index);
    else
        *fault = (image_fault){CT_ERROR_MEMORY, .cause = "out of memory for the resized image"};
    free(whole.pixels);
    free(cut.pixels);
    return resized;
}

static ct_status fill(const source *base, const batch *b, char *fault) {
    const image_source *s = (const image_source *)base;
    for (int64_t i = 0; i < b->count; i++) {
        const folder_entry *entry = &s->folder.images[b->rows[i]];
        image_fault why;
        if (!fill_row(s, b, i, &why)) {
            snprintf(fault, FAULT_SIZE, "%s: %s", entry->path, why.cause);
            return why.code;
        }
        if (s->target == CT_I64) ((int64_t *)b->fields[1].data)[i] = entry->label;
        if (s->target == CT_F32) ((float *)b->fields[1].data)[i] = (float)entry->label;
    }
    return CT_OK;
}

static const char *name_of(const source *base, int64_t row) {
    return image_name(&((const image_source *)base)->folder, (size_t)row);
}

static void close_images(source *base) {
    image_source *s = (image_source *)base;
    image_folder_close(&s->folder);
    ct_free(s->folder.ct, s);
}

/* Opening. */

/* A byte that is not UTF-8 is spelled \xNN, so that two such names stay apart. */
static int64_t add_class(classes *c, const char *name) {
    char label[4 * NAME_MAX + 1];
    size_t length = 0;
    for (const char *end = strchr(name, '/'); name < end && length + 4 < sizeof label;) {
        int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)name, end - name, &code);
        char *to = label + length;
        length += (size_t)(size > 0 ? snprintf(to, 5, "%.*s", (int)size, name)
                                    : snprintf(to, 5, "\\x%02x", (unsigned char)*name));
        name += size > 0 ? size : 1;
    }
    return classes_add(c, label, length);
}

static bool label_images(const image_source *s, const task *t, classes *c, const char *path) {
    folder_entry *images = s->folder.images;
    for (size_t i = 0; i < s->folder.count; i++) {
        images[i].label = add_class(c, image_name(&s->folder, i));
        if (images[i].label < 0) return blame_file(t->ct, path);
    }
    if (!classes_settle(c)) return false;
    for (size_t i = 0; i < s->folder.count; i++)
        images[i].label = classes_number(c, images[i].label);
    size_t count = class_count(t);
    return t->options.loss != CT_LOSS_BCE || count <= 2 ||
           fail_on_file(t->ct, path, CT_ERROR_ARGUMENT,
                        "BCE takes two classes, and there are %zu; use --loss cross-entropy",
                        count);
}

static bool choose_target(image_source *s, const task *t, const char *path) {
    if (t->purpose == TO_PREDICT) return true;
    s->target = t->options.loss == CT_LOSS_BCE ? CT_F32 : CT_I64;
    return t->options.loss == CT_LOSS_BCE || t->options.loss == CT_LOSS_CROSS_ENTROPY ||
           fail_on_file(t->ct, path, CT_ERROR_ARGUMENT,
                        "folders of images are classes, so use --loss cross-entropy");
}

static uint64_t fingerprint_of(const image_folder *f) {
    uLong sum = 0;
    for (size_t i = 0; i < f->count; i++) {
        sum = crc32_z(sum, (const Bytef *)image_name(f, i), strlen(image_name(f, i)) + 1);
        sum = crc32_z(sum, (const Bytef *)&f->images[i].size, sizeof(uint64_t));
    }
    return sum;
}

source *open_images(const task *t, const char *path, bool deciding) {
    static const source_kind kind = {describe, fill, NULL, name_of, close_images};
    image_source *s = ct_alloc(t->ct, 1, sizeof *s);
    if (!s) return NULL;
    s->folder.ct = t->ct;
    bool ok = choose_target(s, t, path) && plan_images(t, deciding, &s->input, &s->plan) &&
              image_folder_open(&s->folder, t, path);
    if (ok && s->target != CT_NO_DTYPE) {
        classes *c = classes_new(t, deciding);
        ok = c && label_images(s, t, c, path);
        classes_free(c);
    }
    if (!ok) {
        close_images(&s->base);
        return NULL;
    }
    s->base = (source){&kind, (int64_t)s->folder.count, .fingerprint = fingerprint_of(&s->folder)};
    return &s->base;
}
