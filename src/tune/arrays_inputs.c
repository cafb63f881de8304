/* Which array feeds which of the model's inputs, and in what form. */
#include "tune/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* In elements. Looking through more would hold up the start. */
enum { CHEAP_SEARCH = 1 << 25 };

/* Pixels. */

static bool read_channels(const json_t *list, double out[CHANNELS]) {
    return json_unpack((json_t *)list, "[FFF]", &out[0], &out[1], &out[2]) == 0;
}

static json_t *pack_channels(const double values[CHANNELS]) {
    return json_pack("[fff]", values[0], values[1], values[2]);
}

static bool settle_pixels(arrays *s, const json_t *stored) {
    const ct_task_options *o = &s->t->options;
    for (int i = 0; i < CHANNELS; i++) s->deviation[i] = 1;
    read_channels(json_object_get(stored, "mean"), s->mean);
    read_channels(json_object_get(stored, "deviation"), s->deviation);
    if (o->mean) memcpy(s->mean, o->mean, sizeof s->mean);
    if (o->deviation) memcpy(s->deviation, o->deviation, sizeof s->deviation);
    bool is_plain = true;
    for (int i = 0; i < CHANNELS; i++) {
        if (!isfinite(s->mean[i]) || !isfinite(s->deviation[i]) || s->deviation[i] <= 0)
            return fail_on_file(s->t->ct, s->file.path, CT_ERROR_ARGUMENT,
                                "the mean and deviation must be finite, and the deviation above 0");
        is_plain &= s->mean[i] == 0 && s->deviation[i] == 1;
    }
    if (s->deciding || !stored)
        task_note(s->t, "Pixels are scaled to run from 0 to 1%s.",
                  is_plain ? "" : ", less the mean and divided by the deviation");
    return !s->deciding || recipe_set(s->t, "pixels",
                                      json_pack("{s:o, s:o}", "mean", pack_channels(s->mean),
                                                "deviation", pack_channels(s->deviation)));
}

static bool settle_scale(arrays *s, feed_array *x, const ct_onnx_port *port) {
    const task *t = s->t;
    const json_t *stored = json_object_get(t->recipe, "pixels");
    bool are_pixels = x->view.dtype == CT_U8 && ct_dtype_is_float(port->dtype);
    if (are_pixels && s->file.format == IDX_FILE) {
        s->scales_pixels = true;
        x->field.dtype = CT_F32;
        return settle_pixels(s, stored);
    }
    if (t->options.mean || t->options.deviation || (are_pixels && (stored || x->view.rank > 2)))
        task_note(t, "%s goes to the model as it is: only the bytes of IDX files are rescaled.",
                  x->label);
    if (s->deciding) json_object_del(t->recipe, "pixels");
    return true;
}

/* Images with no axis of three channels are grey. */
static void scale_pixels(const arrays *s, const array_view *v, float *pixels) {
    int64_t size = view_row_size(v), plane = size;
    if (v->rank == 4 && v->shape[3] == CHANNELS) plane = 1;
    if (v->rank == 4 && v->shape[1] == CHANNELS) plane = size / CHANNELS;
    for (int64_t start = 0, c = 0; start < size; start += plane, c = (c + 1) % CHANNELS)
        for (int64_t i = start; i < start + plane; i++)
            pixels[i] = (pixels[i] / 255 - (float)s->mean[c]) / (float)s->deviation[c];
}

void read_input(const arrays *s, const feed_array *x, int64_t row, void *out) {
    view_read(&x->view, row, x->field.dtype, out);
    if (s->scales_pixels) scale_pixels(s, &x->view, out);
}

/* One input. */

static void note_nan(const arrays *s, const feed_array *x) {
    const array_view *v = &x->view;
    int64_t size = view_row_size(v);
    if (!ct_dtype_is_float(v->dtype) || size * v->shape[0] > CHEAP_SEARCH) return;
    for (int64_t row = 0; row < v->shape[0]; row++) {
        for (int64_t i = 0; i < size; i++) {
            if (!isnan(view_number(v, view_at(v, row, i)))) continue;
            task_note(s->t, "%s holds NaN, first in row %" PRId64 ".", x->label, row);
            return;
        }
    }
}

static bool shape_input(const arrays *s, feed_array *x, const ct_onnx_port *port) {
    const array_view before = x->view;
    char from[SHAPE_TEXT_SIZE], to[SHAPE_TEXT_SIZE];
    row_shape_text((ct_dims){before.shape, before.rank}, from);
    if (!fit_shape(x, port))
        return fail_on_file(
            s->t->ct, x->label, CT_ERROR_FILE,
            "its rows are %s, but the model's input \"%s\" is %s; reshape the array", from,
            port->name, port->type);
    row_shape_text((ct_dims){x->field.shape, x->field.rank}, to);
    if (memcmp(before.strides, x->view.strides, sizeof before.strides) != 0)
        task_note(s->t, "%s has its channels moved for the model, from %s to %s.", x->label, from,
                  to);
    else if (strcmp(from, to) != 0)
        task_note(s->t, "%s has its rows reshaped for the model, from %s to %s.", x->label, from,
                  to);
    return true;
}

static bool add_input(arrays *s, stored_array *a, const ct_onnx_port *port) {
    if (s->input_count == MAX_FIELDS - 1)
        return fail_on_file(s->t->ct, s->t->model_path, CT_ERROR_LIMIT,
                            "it has more than %d inputs", MAX_FIELDS - 1);
    feed_array *x = &s->inputs[s->input_count++];
    if (!take_array(&s->file, a, x)) return false;
    if (x->view.characters)
        return fail_on_file(s->t->ct, x->label, CT_ERROR_FILE,
                            "it holds strings, and a model takes numbers; put texts in a CSV file, "
                            "and name their column with --text");
    if (s->target_column >= 0) x->view = view_without_column(x->view, s->target_column);
    x->field.name = port->name;
    if (port->dtype == CT_F32) x->field.dtype = CT_F32;
    note_nan(s, x);
    return shape_input(s, x, port) && settle_scale(s, x, port);
}

/* Choosing. */

static bool holds_rows(const stored_array *a) {
    return a->header.dtype && !a->header.characters && a->header.rank > 0;
}

static bool would_fit(const stored_array *a, const stored_array *target, const ct_onnx_port *port) {
    if (!a->header.bytes || a->header.bytes > PTRDIFF_MAX) return false;
    if (target && a->header.shape[0] != target->header.shape[0]) return false;
    return fit_shape(&(feed_array){.view = view_of(a)}, port);
}

/* The only array of numbers apart from the target, or else the only one that fits, or NULL. With
 * none, the target may be its own input, as an autoencoder's is. */
static stored_array *only_array(const arrays *s, const stored_array *target,
                                const ct_onnx_port *port) {
    stored_array *other = NULL, *fitting = NULL;
    size_t others = 0, fits = 0;
    if (s->file.count == 1 && s->t->options.loss != CT_LOSS_CROSS_ENTROPY) return s->file.arrays;
    for (stored_array *a = s->file.arrays; a < s->file.arrays + s->file.count; a++) {
        if (a == target || (a->name && !holds_rows(a))) continue;
        other = a, others++;
        if (a->name && would_fit(a, target, port)) fitting = a, fits++;
    }
    return others == 1 ? other : fits == 1 ? fitting : NULL;
}

bool choose_inputs(arrays *s, const stored_array *target) {
    const task *t = s->t;
    const ct_onnx_port *port, *required[2];
    bool needs_one = required_inputs(t, required, 2) == 1;
    if (!needs_one && s->file.count && !s->file.arrays->name)
        return fail_on_file(t->ct, s->file.path, CT_ERROR_FILE,
                            "it holds one bare array, but the model has several inputs; save an "
                            ".npz file with an array for each, under its name");
    for (size_t i = 0; (port = ct_onnx_input_at(t->model, i)); i++) {
        stored_array *a = array_named(&s->file, port->name);
        if (!a && port->optional) continue;
        if (!a && needs_one && (a = only_array(s, target, port)) && a->name)
            task_note(t, "The array \"%s\" feeds the model's input \"%s\".", a->name, port->name);
        if (!a)
            return fail_with_arrays(&s->file,
                                    "it has no array named \"%s\" for the model's input %s",
                                    port->name, port->type);
        if (!add_input(s, a, port)) return false;
    }
    return s->input_count ||
           fail_on_file(t->ct, t->model_path, CT_ERROR_ARGUMENT, "it takes no inputs");
}
