/* What a target's array means under each loss. Labels are looked up as each batch is made, so they
 * take no memory, however many a row has. */
#include "tune/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LONGEST_LABEL = 1024 };

/* Enough for probabilities that were rounded, or saved as halves. */
#define SUM_TOLERANCE 0.02

/* The first row of each kind, or -1. */
typedef struct survey {
    int64_t not_finite, fractional, beyond_one, not_shares;
} survey;

static void mark(int64_t *first, int64_t row, bool found) {
    if (found && *first < 0) *first = row;
}

static survey survey_of(const array_view *v) {
    survey first = {-1, -1, -1, -1};
    int64_t size = view_row_size(v);
    for (int64_t row = 0; row < v->shape[0] && first.not_finite < 0; row++) {
        double sum = 0;
        for (int64_t i = 0; i < size; i++) {
            double x = view_number(v, view_at(v, row, i));
            mark(&first.not_finite, row, !isfinite(x));
            mark(&first.fractional, row, x != floor(x));
            mark(&first.beyond_one, row, x < 0 || x > 1);
            sum += x;
        }
        mark(&first.not_shares, row, first.beyond_one >= 0 || fabs(sum - 1) > SUM_TOLERANCE);
    }
    return first;
}

/* Passes if `row` is -1. */
static bool check_row(const arrays *s, int64_t row, const char *fault) {
    return row < 0 ||
           fail_on_file(s->t->ct, s->target.label, CT_ERROR_FILE, "row %" PRId64 " %s", row, fault);
}

static bool same_shape(const array_view *a, const array_view *b) {
    return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape);
}

static const feed_array *input_named(const arrays *s, const char *pattern) {
    for (int i = 0; i < s->input_count; i++)
        if (cti_name_matches(pattern, s->inputs[i].field.name)) return &s->inputs[i];
    return NULL;
}

static const feed_array *token_ids(const arrays *s) {
    const feed_array *ids = input_named(s, "input_ids");
    return ids ? ids : s->inputs;
}

/* Labels. */

static bool is_ignored(const arrays *s, const char *element) {
    const array_view *v = &s->target.view;
    return s->t->options.loss == CT_LOSS_CROSS_ENTROPY && !v->characters &&
           view_number(v, element) == IGNORED_LABEL;
}

/* Labels for tokens and pixels come in long runs. */
static bool repeats(const array_view *v, const char *element, const char *before) {
    return before && !v->characters && memcmp(element, before, ct_dtype_size(v->dtype)) == 0;
}

static bool add_labels(const arrays *s, int64_t row) {
    const array_view *v = &s->target.view;
    const char *before = NULL;
    for (int64_t i = 0, size = view_row_size(v); i < size; i++) {
        const char *element = view_at(v, row, i);
        if (is_ignored(s, element) || repeats(v, element, before)) continue;
        before = element;
        char text[LONGEST_LABEL];
        size_t length = view_text(v, element, text, sizeof text);
        if (!length) return check_row(s, row, "has an empty label");
        if (classes_add(s->classes, text, length) >= 0) continue;
        snprintf(text, sizeof text, "%s: row %" PRId64, s->target.label, row);
        return blame_file(s->t->ct, text);
    }
    return true;
}

static bool gather_classes(arrays *s) {
    s->classes = classes_new(s->t, s->deciding);
    for (int64_t row = 0; s->classes && row < s->source.rows; row++)
        if (!add_labels(s, row)) return false;
    return s->classes && classes_settle(s->classes);
}

static int64_t class_of(const arrays *s, const char *element) {
    if (is_ignored(s, element)) return IGNORED_LABEL;
    char text[LONGEST_LABEL];
    size_t length = view_text(&s->target.view, element, text, sizeof text);
    int64_t provisional = classes_find(s->classes, text, length);
    /* It can be missing only if the file has changed since. */
    return provisional < 0 ? IGNORED_LABEL : classes_number(s->classes, provisional);
}

/* The losses. */

static bool as_floats(arrays *s) {
    s->target.field.dtype = float_target_dtype(s->t);
    return true;
}

static bool as_shares(arrays *s) {
    const task *t = s->t;
    int64_t count = s->target.view.shape[1], known = (int64_t)class_count(t);
    if (known && known != count && !s->deciding)
        return fail_on_file(t->ct, s->target.label, CT_ERROR_FILE,
                            "its rows cover %" PRId64 " classes, but the model has %" PRId64, count,
                            known);
    return as_floats(s) && (known == count || record_numbered_classes(t, count));
}

static bool settle_cross_entropy(arrays *s, survey first) {
    const array_view *v = &s->target.view, *ids = &token_ids(s)->view;
    bool may_be_shares = v->rank == 2 && v->shape[1] > 1 && !v->characters;
    bool is_for_tokens =
        same_shape(v, ids) && !ct_dtype_is_float(ids->dtype) && !ct_dtype_is_float(v->dtype);
    if (may_be_shares && !is_for_tokens && first.not_shares < 0) return as_shares(s);
    if (may_be_shares && first.fractional >= 0)
        return check_row(s, first.not_shares, "is no list of probabilities that add up to 1");
    field *f = &s->target.field;
    f->dtype = CT_I64;
    if (f->rank > 1 && f->shape[f->rank - 1] == 1) f->rank--;
    return check_row(s, first.fractional,
                     "is no whole number, and so no class; for amounts, use --loss mse") &&
           gather_classes(s);
}

static bool settle_bce(arrays *s, survey first) {
    const array_view *v = &s->target.view;
    /* A model that was tuned on 1 and 2 takes 1 for its first class. */
    const char *name =
        json_string_value(json_array_get(json_object_get(s->t->recipe, "classes"), 0));
    bool has_names =
        v->characters || first.beyond_one >= 0 || (!s->deciding && name && strcmp(name, "1") == 0);
    if (!has_names || first.fractional >= 0 || view_row_size(v) > 1)
        return check_row(s, v->characters ? 0 : first.beyond_one,
                         "is not from 0 to 1, as --loss bce needs") &&
               as_floats(s);
    if (!gather_classes(s)) return false;
    s->target.field.dtype = CT_F32;
    return class_count(s->t) <= 2 ||
           fail_on_file(s->t->ct, s->target.label, CT_ERROR_FILE,
                        "it has %zu classes, and --loss bce takes two; use --loss cross-entropy",
                        class_count(s->t));
}

static bool settle_tokens(arrays *s) {
    const feed_array *ids = token_ids(s), *mask = input_named(s, MASK_NAMES);
    if (!s->target.field.dtype) s->target = *ids;
    const array_view *v = &s->target.view;
    char text[SHAPE_TEXT_SIZE];
    if (v->rank != 2 || v->characters || !same_shape(v, &ids->view))
        return fail_on_file(s->t->ct, s->target.label, CT_ERROR_FILE,
                            "its rows are %s, but --loss causal-lm needs a token's number for each "
                            "position of the input \"%s\"",
                            row_shape_text((ct_dims){v->shape, v->rank}, text), ids->field.name);
    s->target.field = (field){NULL, CT_I64, 2, .shape = {0, v->shape[1]}};
    if (mask && same_shape(v, &mask->view)) s->mask = &mask->view;
    if (!ct_dtype_is_float(v->dtype)) return true;
    survey first = survey_of(v);
    return check_row(s, first.not_finite, "holds NaN or an infinity") &&
           check_row(s, first.fractional, "holds a fraction, which is no token");
}

static bool settle_for_loss(arrays *s) {
    const array_view *v = &s->target.view;
    int64_t loss = s->t->options.loss;
    if (loss == CT_LOSS_CAUSAL_LM) return settle_tokens(s);
    survey first = v->characters ? (survey){-1, -1, -1, -1} : survey_of(v);
    if (!check_row(s, first.not_finite, "holds NaN or an infinity")) return false;
    if (loss == CT_LOSS_CROSS_ENTROPY) return settle_cross_entropy(s, first);
    if (loss == CT_LOSS_BCE) return settle_bce(s, first);
    return v->characters ? fail_on_file(s->t->ct, s->target.label, CT_ERROR_FILE,
                                        "it holds strings, and --loss mse needs numbers")
                         : as_floats(s);
}

bool settle_target(arrays *s) {
    if (!settle_for_loss(s)) return false;
    /* Those of an earlier training no longer apply. */
    if (s->deciding && !s->classes && s->t->options.loss != CT_LOSS_CROSS_ENTROPY)
        json_object_del(s->t->recipe, "classes");
    return true;
}

static void read_tokens(const arrays *s, int64_t row, int64_t *out) {
    const array_view *v = &s->target.view;
    for (int64_t i = 0; i < v->shape[1]; i++) {
        bool is_hidden = s->mask && view_number(s->mask, view_at(s->mask, row, i)) == 0;
        double id = view_number(v, view_at(v, row, i));
        out[i] = is_hidden ? IGNORED_LABEL : (int64_t)fmax(fmin(id, 0x1p62), -0x1p62);
    }
}

static void read_labels(const arrays *s, int64_t row, int64_t *out) {
    const array_view *v = &s->target.view;
    const char *before = NULL;
    for (int64_t i = 0, size = view_row_size(v); i < size; i++) {
        const char *element = view_at(v, row, i);
        out[i] = repeats(v, element, before) ? out[i - 1] : class_of(s, element);
        before = element;
    }
}

void read_target(const arrays *s, int64_t row, void *out) {
    const feed_array *y = &s->target;
    if (y->field.dtype == CT_I64)
        (s->classes ? read_labels : read_tokens)(s, row, out);
    else if (s->classes)
        *(float *)out = (float)class_of(s, view_at(&y->view, row, 0));
    else
        view_read(&y->view, row, y->field.dtype, out);
}
