/* A plan starts as ImageNet's. The recipe or else a configuration file goes over that, and then the
 * model's fixed size and the options. */
#include "tune/image_plan.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Models for smaller images than this were trained on whole ones. */
enum { SMALLEST_WITH_MARGIN = 128 };

static const image_plan imagenet = {
    {224, 224}, {256, 256}, false, FILTER_BILINEAR, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};

static bool check_size(const task *t, image_size size) {
    if (size.height > 0 && size.width > 0 && size.height <= MOST_PIXELS / size.width) return true;
    ct_fail(t->ct, CT_ERROR_ARGUMENT, "an image cannot be %" PRId64 " high and %" PRId64 " wide",
            size.height, size.width);
    return false;
}

/* What was cropped away keeps its share. */
static int64_t resized_for(int64_t side, int64_t old_side, int64_t old_resized) {
    return old_resized > old_side ? (side * old_resized + old_side / 2) / old_side : side;
}

static void set_size(image_plan *p, image_size size, bool margin) {
    image_size old = margin ? p->resized : p->size;
    p->resized = (image_size){resized_for(size.height, p->size.height, old.height),
                              resized_for(size.width, p->size.width, old.width)};
    p->size = size;
}

static bool settle_size(const task *t, const image_input *in, image_size asked, bool is_default,
                        image_plan *p) {
    image_size fixed = in->size, size = asked.height ? asked : p->size;
    if (fixed.height) size.height = fixed.height;
    if (fixed.width) size.width = fixed.width;
    if (asked.height && (size.height != asked.height || size.width != asked.width))
        return fail_on_file(t->ct, t->model_path, CT_ERROR_ARGUMENT,
                            "its input \"%s\", %s, takes no images of %" PRId64 "x%" PRId64
                            "; leave out --image-size",
                            in->port->name, in->port->type, asked.height, asked.width);
    if (!check_size(t, size)) return false;
    bool small = size.height < SMALLEST_WITH_MARGIN || size.width < SMALLEST_WITH_MARGIN;
    set_size(p, size, !(is_default && small));
    return check_size(t, p->resized);
}

static void take_figures(double figures[RGB], const double *given, int64_t channels) {
    if (given) memcpy(figures, given, RGB * sizeof *figures);
    if (channels == 1 && (figures[0] != figures[1] || figures[0] != figures[2]))
        figures[0] = figures[1] = figures[2] = (figures[0] + figures[1] + figures[2]) / RGB;
}

static bool settle_figures(const task *t, const image_input *in, image_plan *p) {
    const ct_task_options *o = &t->options;
    if (in->bytes && (o->mean || o->deviation))
        return fail_on_file(
            t->ct, t->model_path, CT_ERROR_ARGUMENT,
            "its input \"%s\", %s, takes pixels as they are, with no mean or deviation",
            in->port->name, in->port->type);
    take_figures(p->mean, o->mean, in->channels);
    take_figures(p->deviation, o->deviation, in->channels);
    for (int c = 0; c < RGB; c++) {
        if (in->bytes) p->mean[c] = 0, p->deviation[c] = 1.0 / 255;
        if (!(p->deviation[c] > 0 && isfinite(p->deviation[c]) && isfinite(p->mean[c])))
            ct_fail(t->ct, CT_ERROR_ARGUMENT, "images cannot have the mean %g and the deviation %g",
                    p->mean[c], p->deviation[c]);
    }
    return !ct_failed(t->ct);
}

static void announce(const task *t, const image_input *in, const image_plan *p,
                     const char *origin) {
    const ct_task_options *o = &t->options;
    const double *m = p->mean, *d = p->deviation;
    char figures[200] = "pixels from 0 to 255";
    if (!in->bytes && in->channels == 1)
        snprintf(figures, sizeof figures, "mean %g and deviation %g", m[0], d[0]);
    else if (!in->bytes)
        snprintf(figures, sizeof figures, "mean %g,%g,%g and deviation %g,%g,%g", m[0], m[1], m[2],
                 d[0], d[1], d[2]);
    bool asked = o->image_height || o->image_width || o->mean || o->deviation;
    task_note(t,
              "Following %s%s, images become %" PRId64 "x%" PRId64 " %s, with %s. Those of another "
              "size are %s %" PRId64 "x%" PRId64 " (%s) and cut to the middle.",
              asked ? "the options and " : "", origin, p->size.height, p->size.width,
              in->channels == 1 ? "grey" : "RGB", figures,
              p->stretch ? "stretched to" : "resized to cover", p->resized.height, p->resized.width,
              filter_name(p->filter));
}

bool plan_images(const task *t, bool deciding, image_input *input, image_plan *out) {
    const ct_task_options *o = &t->options;
    image_size asked = {o->image_height ? o->image_height : o->image_width,
                        o->image_width ? o->image_width : o->image_height};
    if (asked.height && !check_size(t, asked)) return false;

    *out = imagenet;
    const json_t *recorded = json_object_get(t->recipe, "images");
    char path[PATH_MAX] = "";
    if (!(recorded ? read_plan_recipe(t, recorded, out) : read_plan_config(t, out, path)) ||
        !find_image_input(t, recorded && !asked.height ? out->size : asked, input) ||
        !settle_size(t, input, asked, !recorded && !*path, out) || !settle_figures(t, input, out))
        return false;
    if (deciding || !recorded)
        announce(t, input, out,
                 recorded ? "the model's metadata"
                 : *path  ? path
                          : "ImageNet's figures");
    return !deciding || recipe_set(t, "images", plan_recipe(out));
}
