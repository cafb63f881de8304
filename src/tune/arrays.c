/* Arrays as a source. Rows are read straight from the mapped file, through views. */
#include "tune/arrays.h"

#include "data/folder.h"
#include "onnx/inputs.h"
#include "tune/label.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

stored_array *array_named(const array_file *f, const char *name) {
    for (size_t i = 0; name && i < f->count; i++)
        if (f->arrays[i].name && strcmp(f->arrays[i].name, name) == 0) return &f->arrays[i];
    return NULL;
}

static void set_view(feed_array *x, array_view view) {
    x->view = view;
    x->field = (field){.dtype = view.dtype, .rank = view.rank};
    memcpy(x->field.shape, view.shape, sizeof view.shape);
}

bool take_array(const array_file *f, stored_array *a, feed_array *out) {
    array_label(f->path, a->name, out->label);
    if (!array_locate(f, a)) return false;
    if (!a->header.rank || !a->header.bytes)
        return fail_on_file(f->ct, out->label, CT_ERROR_FILE, "%s",
                            !a->header.rank      ? "it is a single value, and has no rows"
                            : a->header.shape[0] ? "its rows are empty"
                                                 : "it has no rows");
    set_view(out, view_of(a));
    return true;
}

bool fail_with_arrays(const array_file *f, const char *format, ...) {
    char cause[FAULT_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    onnx_listing names = {0};
    for (size_t i = 0; i < f->count; i++) onnx_list(&names, "\"%s\"", f->arrays[i].name);
    return fail_on_file(f->ct, f->path, CT_ERROR_FILE, "%s; its arrays are %s", cause,
                        onnx_listing_text(&names));
}

/* Finding the target. */

static bool is_bare(const array_file *f) { return f->format == NPY_FILE || f->format == IDX_FILE; }

/* A negative number counts from the end. */
static bool names_column(const arrays *s, int64_t *column) {
    const char *target = s->t->options.target;
    return target && s->file.format == NPY_FILE && s->file.arrays->header.rank == 2 &&
           label_number(target, strlen(target), column);
}

static bool take_column(arrays *s, int64_t column) {
    int64_t columns = s->file.arrays->header.shape[1];
    if (column < -columns || column >= columns || columns < 2)
        return fail_on_file(s->t->ct, s->file.path, CT_ERROR_FILE,
                            "column %" PRId64 " cannot be the target: there are %" PRId64
                            ", counted from 0, and the others are the inputs",
                            column, columns);
    s->target_column = column < 0 ? column + columns : column;
    if (!take_array(&s->file, s->file.arrays, &s->target)) return false;
    set_view(&s->target, view_column(s->target.view, s->target_column));
    return true;
}

/* As train-labels-idx1-ubyte.gz lies beside train-images-idx3-ubyte.gz. */
static bool find_labels_beside(arrays *s) {
    snprintf(s->labels_path, sizeof s->labels_path, "%s", s->file.path);
    char *slash = strrchr(s->labels_path, '/');
    char *word = strstr(slash ? slash : s->labels_path, "images");
    if (!word) return false;
    for (const char *c = "labels"; *c; c++) *word++ = *c;
    char *rank = strstr(word, "idx3");
    if (rank) rank[strlen("idx")] = '1';
    return path_exists(s->t->ct, s->labels_path, &(struct stat){0});
}

static bool take_labels_file(arrays *s) {
    const task *t = s->t;
    const char *path = t->options.target;
    bool is_validation = t->purpose == TO_TRAIN && !s->deciding;
    if (is_validation || !path ||
        (!strpbrk(path, "./") && !path_exists(t->ct, path, &(struct stat){0}))) {
        if (!find_labels_beside(s))
            return fail_on_file(t->ct, s->file.path, CT_ERROR_FILE, "it holds one bare array, %s",
                                is_validation
                                    ? "and validation needs labels too: save both in an .npz file"
                                    : "so --target must be the path of the labels' file, or a "
                                      "column's number in a matrix");
        path = s->labels_path;
        task_note(t, "The labels are read from %s.", path);
    }
    /* Other data has other labels, so the path is no default for later. */
    if (s->deciding) json_object_del(t->recipe, "target");
    if (!array_file_open(&s->labels_file, t->ct, path)) return false;
    if (s->labels_file.count != 1)
        return fail_with_arrays(&s->labels_file, "a file of labels must hold just one array");
    return take_array(&s->labels_file, s->labels_file.arrays, &s->target);
}

static bool find_target(arrays *s) {
    const char *name = s->t->options.target;
    int64_t column;
    if (!name && s->t->options.loss == CT_LOSS_CAUSAL_LM) return true;
    if (is_bare(&s->file))
        return names_column(s, &column) ? take_column(s, column) : take_labels_file(s);
    if (!name) return fail_with_arrays(&s->file, "say with --target which array is to be learnt");
    stored_array *a = array_named(&s->file, name);
    if (!a) return fail_with_arrays(&s->file, "it has no array \"%s\" for --target", name);
    return take_array(&s->file, a, &s->target);
}

/* To predict, a matrix may still have the column that the model was tuned on. */
static void find_unused_column(arrays *s) {
    const ct_onnx_port *port = ct_onnx_input_at(s->t->model, 0);
    int64_t column, wanted = 1;
    if (!port || !names_column(s, &column)) return;
    for (int64_t i = 1; i < port->shape.count; i++)
        if (__builtin_mul_overflow(wanted, port->shape.values[i], &wanted)) return;
    int64_t columns = s->file.arrays->header.shape[1];
    if (columns - 1 == wanted && column >= -columns && column < columns)
        s->target_column = column < 0 ? column + columns : column;
}

/* The source. */

static int part_count(const arrays *s) { return s->input_count + (s->target.field.dtype != 0); }

static const feed_array *part_at(const arrays *s, int i) {
    return i < s->input_count ? &s->inputs[i] : &s->target;
}

static void describe(const source *base, batch *b) {
    const arrays *s = (const arrays *)base;
    b->field_count = part_count(s);
    for (int i = 0; i < b->field_count; i++) {
        b->fields[i] = part_at(s, i)->field;
        b->fields[i].shape[0] = b->count;
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): other kinds write a fault. */
static ct_status fill(const source *base, const batch *b, char *fault) {
    (void)fault;
    const arrays *s = (const arrays *)base;
    for (int i = 0; i < b->field_count; i++) {
        const feed_array *x = part_at(s, i);
        size_t size = (size_t)view_row_size(&x->view) * ct_dtype_size(x->field.dtype);
        char *out = b->fields[i].data;
        for (int64_t k = 0; k < b->count; k++) view_prefetch(&x->view, b->rows[k]);
        for (int64_t k = 0; k < b->count; k++, out += size)
            if (x == &s->target)
                read_target(s, b->rows[k], out);
            else
                read_input(s, x, b->rows[k], out);
    }
    return CT_OK;
}

static void close_arrays(source *base) {
    arrays *s = (arrays *)base;
    classes_free(s->classes);
    array_file_close(&s->file);
    array_file_close(&s->labels_file);
    ct_free(s->t->ct, s);
}

static bool count_rows(arrays *s) {
    s->source.rows = s->inputs->view.shape[0];
    for (int i = 1; i < part_count(s); i++)
        if (part_at(s, i)->view.shape[0] != s->source.rows)
            return fail_on_file(s->t->ct, part_at(s, i)->label, CT_ERROR_FILE,
                                "it has %" PRId64 " rows, but %s has %" PRId64,
                                part_at(s, i)->view.shape[0], s->inputs->label, s->source.rows);
    return true;
}

/* Of the sizes and of an even sample of the elements, since the file may be huge. */
static uint64_t fingerprint(const arrays *s) {
    enum { SAMPLES = 256 };
    uint64_t hash = (uint64_t)s->source.rows;
    for (int i = 0; i < part_count(s); i++) {
        const array_view *v = &part_at(s, i)->view;
        int64_t size = view_row_size(v);
        for (int64_t row = 0; row < v->shape[0]; row += 1 + v->shape[0] / SAMPLES) {
            for (int64_t k = 0; k < size; k += 1 + size / SAMPLES) {
                uint64_t bits;
                memcpy(&bits, &(double){view_number(v, view_at(v, row, k))}, sizeof bits);
                hash = (hash ^ hash >> 29 ^ bits) * 0x9e3779b97f4a7c15u + (uint64_t)size;
            }
        }
    }
    return hash;
}

static bool read_arrays(arrays *s, const char *path) {
    if (!array_file_open(&s->file, s->t->ct, path)) return false;
    bool has_target = s->t->purpose != TO_PREDICT;
    if (!has_target) find_unused_column(s);
    return (!has_target || find_target(s)) &&
           choose_inputs(s, array_named(&s->file, s->t->options.target)) && count_rows(s) &&
           (!has_target || settle_target(s));
}

source *open_arrays(const task *t, const char *path, bool deciding) {
    static const source_kind kind = {describe, fill, .close = close_arrays};
    arrays *s = ct_alloc(t->ct, 1, sizeof *s);
    if (!s) return NULL;
    s->source.kind = &kind, s->t = t, s->deciding = deciding, s->target_column = -1;
    if (!read_arrays(s, path)) {
        close_arrays(&s->source);
        return NULL;
    }
    s->source.fingerprint = fingerprint(s);
    return &s->source;
}
