/* Predictions as CSV. The lines of one window are gathered, and written in the rows' order. */
#include "data/atomic_file.h"
#include "tune/setup.h"
#include "tune/text_buffer.h"

#include <string.h>

/* Enough to give an f32 or an f64 back. */
enum { NARROW_DIGITS = 9, WIDE_DIGITS = 17, PROBABILITY_DIGITS = 7 };

typedef struct line {
    size_t start, length;
} line;

typedef struct writer {
    const setup *setup;
    atomic_file file;
    int digits;
    int64_t columns; /* 0 until the header is written. */
    text_buffer pending;
    line *lines; /* By row, from the window's first. */
    int64_t first_row, skipped_written;
} writer;

static bool gives_labels(ct_loss_kind kind, ct_tensor prediction) {
    if (kind == CT_LOSS_BCE) return ct_count(prediction) == ct_dim(prediction, 0);
    return is_entropy(kind);
}

static ct_tensor flat_rows(ct_tensor x, ct_dtype dtype) {
    return ct_reshape(ct_cast(x, dtype), CT_DIMS(ct_dim(x, 0), -1));
}

/* Of a language model's [rows, tokens], each row's last token that is not masked as padding. */
static ct_tensor at_last_token(ct_tensor x, ct_value inputs) {
    for (size_t i = 0; i < ct_length(inputs); i++) {
        ct_tensor mask = ct_at(inputs, i);
        if (!cti_name_matches(MASK_NAMES, ct_dict_key(inputs, i)) || ct_shape(mask).count != 2 ||
            ct_dim(mask, 1) != ct_dim(x, 1))
            continue;
        ct_tensor seen = ct_cumsum(ct_cast(mask, CT_I64), 1, false, false);
        return ct_gather(x, ct_argmax(seen, 1, true), 1);
    }
    return x;
}

/* The pair of f64 values and, if those are probabilities of labels, the i64 labels. */
static ct_value infer(const ct_value *args, void *user) {
    writer *w = user;
    ct_loss_kind kind = w->setup->learner.loss;
    ct_tensor y = setup_forward(w->setup, args[0]), labels = CT_NONE;
    w->digits = ct_dtype_size(ct_dtype_of(y)) == sizeof(double) ? WIDE_DIGITS : NARROW_DIGITS;
    if (kind == CT_LOSS_BCE && gives_labels(kind, y)) {
        labels = flat_rows(ct_greater(y, ct_scalar_like(y, 0)), CT_I64);
        y = ct_sigmoid(ct_abs(y));
    } else if (kind == CT_LOSS_BCE) {
        y = ct_sigmoid(y);
    } else if (gives_labels(kind, y)) {
        labels = flat_rows(ct_argmax(y, -1, false), CT_I64);
        y = ct_max(ct_softmax(y, -1), CT_DIMS(-1), false);
    }
    y = flat_rows(y, CT_F64);
    if (kind != CT_LOSS_CAUSAL_LM) return ct_pair(y, labels);
    return ct_pair(at_last_token(y, args[0]), at_last_token(labels, args[0]));
}

static void append_cell(text_buffer *b, const char *text) {
    bool quoted = text[strcspn(text, ",\"\r\n")];
    append_text(b, quoted ? "\"" : "");
    for (; *text; text++) append_bytes(b, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    append_text(b, quoted ? "\"" : "");
}

static void write_header(writer *w, bool labelled, int64_t width) {
    text_buffer *b = &w->pending;
    bool named = w->setup->source->kind->name;
    append_text(b, named ? "file," : "");
    append_text(b, labelled ? "label,probability" : "");
    for (int64_t i = 0; !labelled && i < width; i++) {
        append_text(b, i ? "," : "");
        append_text(b, w->setup->learner.loss == CT_LOSS_BCE ? "probability" : "prediction");
        if (width == 1) break;
        append_text(b, "_");
        append_number(b, (double)i, WIDE_DIGITS);
    }
    append_text(b, "\n");
    atomic_write(&w->file, b->bytes.data, b->bytes.size);
    b->bytes.size = 0;
    w->columns = named + (labelled ? 2 : width);
}

static void append_numbers(text_buffer *b, const double *values, int64_t count, int digits,
                           const char *between) {
    for (int64_t i = 0; i < count; i++) {
        append_text(b, i ? between : "");
        append_number(b, values[i], digits);
    }
}

/* A label for each position goes into one cell. A language model gives only the next token. */
static void append_labels(writer *w, int64_t row, const int64_t *labels,
                          const double *probabilities, int64_t count) {
    const setup *s = w->setup;
    int64_t length = s->source->kind->length ? s->source->kind->length(s->source, row) : count;
    if (length > 0 && length < count) count = length;
    int64_t first = s->learner.loss == CT_LOSS_CAUSAL_LM ? count - 1 : 0;
    text_buffer cell = {.ct = s->ct};
    for (int64_t i = first; i < count; i++) {
        append_text(&cell, i > first ? " " : "");
        append_text(&cell, class_name(&s->task, labels[i], &(number_text){0}));
    }
    append_bytes(&cell, "", 1);
    if (!ct_failed(s->ct)) append_cell(&w->pending, cell.bytes.data);
    ct_free(s->ct, cell.bytes.data);
    append_text(&w->pending, ",");
    append_numbers(&w->pending, probabilities + first, count - first, PROBABILITY_DIGITS, " ");
}

static void *elements_of(ct_tensor x) {
    size_t bytes = (size_t)ct_count(x) * sizeof(double);
    void *elements = ct_alloc(x.context, bytes, 1);
    ct_copy_to(x, elements, bytes);
    return elements;
}

static void gather_lines(row_list rows, ct_value result, void *user) {
    writer *w = user;
    const source *from = w->setup->source;
    text_buffer *b = &w->pending;
    int64_t width = ct_dim(ct_at(result, 0), 1);
    double *values = elements_of(ct_at(result, 0));
    int64_t *labels = ct_at(result, 1).context ? elements_of(ct_at(result, 1)) : NULL;
    if (!w->columns) write_header(w, labels, width);
    if (!labels && width + (from->kind->name != NULL) != w->columns)
        fail_on_file(b->ct, w->setup->task.model_path, CT_ERROR_ARGUMENT,
                     "the size of its output varies from row to row; choose another with --output");
    for (int64_t i = 0; i < rows.count && !ct_failed(b->ct); i++) {
        size_t start = b->bytes.size;
        if (from->kind->name) {
            append_cell(b, from->kind->name(from, rows.rows[i]));
            append_text(b, ",");
        }
        if (labels)
            append_labels(w, rows.rows[i], labels + i * width, values + i * width, width);
        else
            append_numbers(b, values + i * width, width, w->digits, ",");
        append_text(b, "\n");
        w->lines[rows.rows[i] - w->first_row] = (line){start, b->bytes.size - start};
    }
    ct_free(b->ct, values);
    ct_free(b->ct, labels);
}

/* An empty line would be dropped by most readers, so even one empty cell is quoted. */
static void append_skipped(writer *w, text_buffer *out, int64_t before_row) {
    const source *from = w->setup->source;
    for (; w->skipped_written < from->skipped_count &&
           from->skipped[w->skipped_written] == before_row + w->skipped_written;
         w->skipped_written++) {
        append_text(out, "\"\"");
        for (int64_t i = 1; i < w->columns; i++) append_text(out, ",");
        append_text(out, "\n");
    }
}

static void write_window(row_list rows, void *user) {
    writer *w = user;
    text_buffer out = {.ct = w->setup->ct};
    for (int64_t i = 0; i < rows.count; i++) {
        append_skipped(w, &out, w->first_row + i);
        append_bytes(&out, (char *)w->pending.bytes.data + w->lines[i].start, w->lines[i].length);
    }
    w->first_row += rows.count;
    append_skipped(w, &out, w->first_row);
    atomic_write(&w->file, out.bytes.data, out.bytes.size);
    ct_free(out.ct, out.bytes.data);
    w->pending.bytes.size = 0;
}

static void write_predictions(const setup *s, const char *path) {
    writer w = {s, atomic_open(s->ct, path), .pending = {.ct = s->ct}};
    w.lines = ct_alloc(s->ct, (size_t)s->batch, WINDOW_BATCHES * sizeof(line));
    row_list rows = all_rows(s->ct, s->source->rows);
    ct_function f = setup_function(s, "the prediction", 2, infer, &w, NULL);
    if (!s->learner.loss)
        task_note(&s->task, "The model does not say that it classifies, so these are its raw "
                            "outputs; --loss cross-entropy gives labels.");
    run_sweep(s, &(sweep){s->source, rows, f, gather_lines, write_window, &w});
    atomic_finish(&w.file);
    ct_free(s->ct, rows.rows);
    ct_free(s->ct, w.lines);
    ct_free(s->ct, w.pending.bytes.data);
}

bool ct_predict(ct_function model, const ct_task_options *task_options, const char *path) {
    if (!path) ct_fail(model.context, CT_ERROR_ARGUMENT, "predict: the path is NULL");
    setup s;
    if (setup_open(&s, model, task_options, TO_PREDICT) && path && setup_load(&s, NULL))
        write_predictions(&s, path);
    setup_close(&s, CT_NONE);
    return !ct_failed(model.context);
}
