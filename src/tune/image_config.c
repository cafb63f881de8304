/* A plan for images as JSON: the recipe's, transformers' preprocessor_config.json, and the
 * "pretrained_cfg" of timm's config.json. A key that is null counts as absent. */
#include "tune/image_plan.h"

#include "data/json_file.h"

#include <string.h>

/* Pillow's numbers for its two sharper filters. */
enum { PILLOW_LANCZOS = 1, PILLOW_BICUBIC = 3 };
/* From this size up, ConvNeXt is trained on stretched images. */
enum { UNCROPPED_SIZE = 384 };

typedef struct config {
    const task *t;
    const char *path;
    const json_t *json;
} config;

static const json_t *get(const config *c, const char *key) {
    const json_t *value = json_object_get(c->json, key);
    return json_is_null(value) ? NULL : value;
}

static bool is_off(const config *c, const char *key) { return json_is_false(get(c, key)); }

static bool starts_with(const config *c, const char *key, const char *start) {
    const char *text = json_string_value(get(c, key));
    return text && strncmp(text, start, strlen(start)) == 0;
}

static bool refuse(const config *c, const char *key, const char *wanted) {
    return fail_on_file(c->t->ct, c->path, CT_ERROR_FILE, "its \"%s\" is not %s", key, wanted);
}

/* One number, a list that ends with the height and the width, or an object. */
static bool read_size(const config *c, const char *key, image_size *out) {
    const json_t *value = get(c, key), *height = value, *width = value;
    if (!value) return true;
    size_t count = json_array_size(value);
    if (count) {
        height = json_array_get(value, count > 1 ? count - 2 : 0);
        width = json_array_get(value, count - 1);
    } else if (json_is_object(value)) {
        const json_t *edge = json_object_get(value, "shortest_edge");
        height = json_is_number(edge) ? edge : json_object_get(value, "height");
        width = json_is_number(edge) ? edge : json_object_get(value, "width");
    }
    double h = json_number_value(height), w = json_number_value(width);
    if (h < 1 || w < 1 || h * w > MOST_PIXELS) return refuse(c, key, "the size of an image");
    *out = (image_size){(int64_t)h, (int64_t)w};
    return true;
}

static bool read_channels(const config *c, const char *key, double out[RGB]) {
    const json_t *value = get(c, key);
    size_t count = json_array_size(value);
    for (size_t i = 0; value && i < RGB; i++) {
        const json_t *number =
            count == 1 || count == RGB ? json_array_get(value, i % count) : value;
        if (!json_is_number(number)) return refuse(c, key, "one number or three");
        out[i] = json_number_value(number);
    }
    return true;
}

static bool read_factor(const config *c, const char *key, double least, double *out) {
    if (get(c, key)) *out = json_number_value(get(c, key));
    return *out >= least || refuse(c, key, "a usable factor");
}

/* The crop is to keep "crop_pct" of each side. */
static bool add_margin(const config *c, image_size *size) {
    double share = 1;
    if (!read_factor(c, "crop_pct", 0.1, &share)) return false;
    *size = (image_size){(int64_t)((double)size->height / share),
                         (int64_t)((double)size->width / share)};
    return true;
}

/* In older files "size" is one number, whose meaning depends on the kind of model. */
static bool stretches(const config *c, bool crops) {
    const json_t *size = get(c, "size");
    if (!json_is_number(size)) return !json_is_number(json_object_get(size, "shortest_edge"));
    const char *kind =
        get(c, "image_processor_type") ? "image_processor_type" : "feature_extractor_type";
    if (starts_with(c, kind, "DeiT") || starts_with(c, kind, "Beit")) return true;
    return !crops && !get(c, "crop_pct");
}

static bool read_geometry(const config *c, image_plan *p) {
    bool crops = get(c, "crop_size") && !is_off(c, "do_center_crop");
    bool resizes = get(c, "size") && !(crops && is_off(c, "do_resize"));
    if (!crops && !resizes) return true;
    if (!read_size(c, resizes ? "size" : "crop_size", &p->resized)) return false;
    p->size = p->resized;
    p->stretch = resizes && stretches(c, crops);
    if (crops) return read_size(c, "crop_size", &p->size) && add_margin(c, &p->resized);
    if (get(c, "crop_pct") && p->size.height >= UNCROPPED_SIZE) p->stretch = true;
    return p->stretch || is_off(c, "do_center_crop") || add_margin(c, &p->resized);
}

/* Another scale than 1/255 is folded into the mean and the deviation. */
static bool read_normalisation(const config *c, image_plan *p) {
    double factor = 1.0 / 255;
    if (!read_channels(c, "image_mean", p->mean) || !read_channels(c, "image_std", p->deviation) ||
        !read_factor(c, "rescale_factor", 1e-9, &factor))
        return false;
    double scale = is_off(c, "do_rescale") ? 255 : 255 * factor;
    bool normalises = !is_off(c, "do_normalize");
    for (int i = 0; i < RGB; i++) {
        p->mean[i] = (normalises ? p->mean[i] : 0) / scale;
        p->deviation[i] = (normalises ? p->deviation[i] : 1) / scale;
    }
    return true;
}

static bool read_transformers(const config *c, image_plan *p) {
    static const char *const unknown_steps[] = {"do_flip_channel_order", "do_pad", "include_top",
                                                "rescale_offset"};
    for (size_t i = 0; i < sizeof unknown_steps / sizeof *unknown_steps; i++)
        if (json_is_true(get(c, unknown_steps[i])))
            task_note(c->t, "%s asks for \"%s\", which Cotan does not do.", c->path,
                      unknown_steps[i]);
    json_int_t filter = json_integer_value(get(c, "resample"));
    if (filter == PILLOW_BICUBIC || filter == PILLOW_LANCZOS) p->filter = FILTER_BICUBIC;
    return read_geometry(c, p) && read_normalisation(c, p);
}

static bool read_timm(const config *c, image_plan *p) {
    if (starts_with(c, "interpolation", "bicubic")) p->filter = FILTER_BICUBIC;
    p->stretch = starts_with(c, "crop_mode", "squash");
    if (!read_size(c, "input_size", &p->size)) return false;
    if (get(c, "crop_pct")) p->resized = p->size;
    return add_margin(c, &p->resized) && read_channels(c, "mean", p->mean) &&
           read_channels(c, "std", p->deviation);
}

static bool read_preprocessor(const task *t, image_plan *plan, const char *path) {
    json_t *json = read_json_file(t->ct, path);
    if (json) read_transformers(&(config){t, path, json}, plan);
    json_decref(json);
    return !ct_failed(t->ct);
}

bool read_plan_config(const task *t, image_plan *plan, char path[PATH_MAX]) {
    if (task_find_file(t, "preprocessor_config.json", path))
        return read_preprocessor(t, plan, path);
    /* A file of so common a name may be anything, so one that is no JSON is no error. */
    json_t *json = task_find_file(t, "config.json", path) ? read_json_if_any(t->ct, path, 0) : NULL;
    config timm = {t, path, json_object_get(json, "pretrained_cfg")};
    if (json_is_object(timm.json))
        read_timm(&timm, plan);
    else
        *path = 0;
    json_decref(json);
    return !ct_failed(t->ct);
}

bool read_plan_recipe(const task *t, const json_t *json, image_plan *plan) {
    const config c = {t, t->model_path, json};
    plan->stretch = json_is_true(get(&c, "stretch"));
    if (starts_with(&c, "filter", "bicubic")) plan->filter = FILTER_BICUBIC;
    return read_size(&c, "size", &plan->size) && read_size(&c, "resize", &plan->resized) &&
           read_channels(&c, "mean", plan->mean) && read_channels(&c, "deviation", plan->deviation);
}

json_t *plan_recipe(const image_plan *plan) {
    const double *m = plan->mean, *d = plan->deviation;
    return json_pack("{s[II] s[II] sb ss s[fff] s[fff]}", "size", (json_int_t)plan->size.height,
                     (json_int_t)plan->size.width, "resize", (json_int_t)plan->resized.height,
                     (json_int_t)plan->resized.width, "stretch", plan->stretch, "filter",
                     filter_name(plan->filter), "mean", m[0], m[1], m[2], "deviation", d[0], d[1],
                     d[2]);
}
