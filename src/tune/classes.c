/* Jansson's objects serve as the hash tables. A label is parsed only when its spelling is new. */
#include "data/json_file.h"
#include "onnx/inputs.h"
#include "tune/label.h"
#include "tune/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CLASSES = 1 << 20, ENOUGH_ROWS = 20 };

typedef json_t *spelling(const json_t *label);

struct classes {
    const task *t;
    bool deciding;
    json_t *labels;      /* By provisional number. */
    json_t *provisional; /* From each spelling that was met, and its key. */
    int64_t added;
    json_t *names; /* The classes that the model has already, or NULL. */
    json_t *known; /* Their numbers, by key. */
    bool foreign;  /* There is no recipe, so labels match loosely, and numbers are classes. */
    int64_t *numbers;
};

static bool have_memory(const classes *c, bool enough) {
    if (!enough) ct_fail(c->t->ct, CT_ERROR_MEMORY, "out of memory for the labels");
    return enough;
}

/* -1 if it is absent. */
static int64_t find(const classes *c, const json_t *table, spelling *spell, const json_t *label) {
    json_t *key = spell(label);
    const json_t *found =
        have_memory(c, key) ? json_object_get(table, json_string_value(key)) : NULL;
    json_decref(key);
    return found ? json_integer_value(found) : -1;
}

static bool put(const classes *c, json_t *table, spelling *spell, const json_t *label, size_t n) {
    json_t *key = spell(label);
    int status = json_object_set_new(table, json_string_value(key), json_integer((json_int_t)n));
    json_decref(key);
    return have_memory(c, status == 0);
}

static bool is_number(const json_t *label, int64_t *number) {
    return label_number(json_string_value(label), json_string_length(label), number);
}

static const char *listed(const json_t *names, onnx_listing *list) {
    for (size_t i = 0; i < json_array_size(names); i++)
        onnx_list(list, "\"%s\"", json_string_value(json_array_get(names, i)));
    return onnx_listing_text(list);
}

static bool index_names(const classes *c) {
    for (size_t i = 0; i < json_array_size(c->names); i++) {
        const json_t *name = json_array_get(c->names, i);
        if (!json_is_string(name))
            return fail_on_file(c->t->ct, c->t->model_path, CT_ERROR_FILE,
                                "its metadata is damaged: class %zu has no name", i);
        if (c->foreign) put(c, c->known, label_folded, name, i);
        if (!put(c, c->known, label_key, name, i)) return false;
    }
    return true;
}

classes *classes_new(const task *t, bool deciding) {
    classes *c = ct_alloc(t->ct, 1, sizeof *c);
    if (!c) return NULL;
    json_t *names = json_object_get(t->recipe, "classes");
    *c = (classes){t, deciding, json_array(), json_object(), .known = json_object()};
    c->foreign = !json_array_size(names);
    c->names = c->foreign ? configured_classes(t) : json_incref(names);
    if (have_memory(c, c->labels && c->provisional && c->known) && index_names(c)) return c;
    classes_free(c);
    return NULL;
}

void classes_free(classes *c) {
    if (!c) return;
    json_decref(c->labels);
    json_decref(c->provisional);
    json_decref(c->names);
    json_decref(c->known);
    ct_free(c->t->ct, c->numbers);
    ct_free(c->t->ct, c);
}

/* The class that the model has for a label, or -1. */
static int64_t known_class(const classes *c, const json_t *label) {
    int64_t number = find(c, c->known, label_key, label);
    if (number < 0 && c->foreign) number = find(c, c->known, label_folded, label);
    if (number >= 0 || !c->foreign || c->deciding) return number;
    int64_t count = model_class_count(c->t);
    /* A single output is the chance of class 1. */
    int64_t limit = count > 1 ? count : count ? 2 : MOST_CLASSES;
    return is_number(label, &number) && number >= 0 && number < limit ? number : -1;
}

static bool check_known(const classes *c, const json_t *label) {
    if (c->deciding || known_class(c, label) >= 0) return true;
    if (c->names)
        ct_fail(c->t->ct, CT_ERROR_FILE, "the label \"%s\" is not among the model's classes: %s",
                json_string_value(label), listed(c->names, &(onnx_listing){0}));
    else if (is_number(label, &(int64_t){0}))
        ct_fail(c->t->ct, CT_ERROR_FILE,
                "the label %s is no class of the model, which numbers its outputs from 0",
                json_string_value(label));
    return !ct_failed(c->t->ct);
}

/* Digits alone stay as they are, since the zeros before a postcode belong to its name. */
static int64_t add_new(const classes *c, json_t *label) {
    int64_t number = find(c, c->provisional, label_key, label);
    if (number < 0) {
        if (!check_known(c, label)) return -1;
        const char *text = json_string_value(label);
        json_t *name = text[strspn(text, "0123456789")] ? label_key(label) : json_incref(label);
        number = (int64_t)json_array_size(c->labels);
        have_memory(c, json_array_append_new(c->labels, name) == 0);
        put(c, c->provisional, label_key, label, (size_t)number);
    }
    put(c, c->provisional, json_deep_copy, label, (size_t)number);
    return ct_failed(c->t->ct) ? -1 : number;
}

int64_t classes_find(const classes *c, const char *label, size_t length) {
    const json_t *found = json_object_getn(c->provisional, label, length);
    return found ? json_integer_value(found) : -1;
}

int64_t classes_add(classes *c, const char *label, size_t length) {
    c->added++;
    int64_t number = classes_find(c, label, length);
    if (number >= 0) return number;
    json_t *text = memchr(label, 0, length) ? NULL : json_of_text(c->t->ct, label, length);
    if (text)
        number = add_new(c, text);
    else
        ct_fail(c->t->ct, CT_ERROR_FILE, "the label is not text in UTF-8");
    json_decref(text);
    return number;
}

int64_t classes_number(const classes *c, int64_t provisional) { return c->numbers[provisional]; }

/* Settling. */

typedef struct entry {
    json_t *label;
    size_t provisional;
    bool is_number;
    int64_t number;
} entry;

/* Numbers come first, by their values. */
static int in_order(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->is_number != b->is_number) return a->is_number ? -1 : 1;
    if (a->is_number) return (a->number > b->number) - (a->number < b->number);
    return strcmp(json_string_value(a->label), json_string_value(b->label));
}

static void note_oddities(const classes *c, size_t count) {
    if (c->added >= ENOUGH_ROWS && (int64_t)count > c->added / 5 * 4)
        task_note(c->t,
                  "There are %zu different labels in %" PRId64 " rows: check --target, or use "
                  "--loss mse if they are amounts.",
                  count, c->added);
    json_t *folded = json_object();
    for (size_t i = 0; i < count; i++) {
        const json_t *label = json_array_get(c->labels, i);
        int64_t twin = find(c, folded, label_folded, label);
        if (twin >= 0)
            task_note(c->t,
                      "The labels \"%s\" and \"%s\" differ only in case or spaces, and count as "
                      "two classes.",
                      json_string_value(json_array_get(c->labels, (size_t)twin)),
                      json_string_value(label));
        if (twin >= 0 || !put(c, folded, label_folded, label, i)) break;
    }
    json_decref(folded);
}

/* A pretrained model's thousand names are not kept for the sake of a few that match. */
static bool keeps_names(const classes *c, size_t count) {
    if (!c->names || (c->deciding && c->foreign && count != json_array_size(c->names)))
        return false;
    for (size_t i = 0; i < count; i++)
        if ((c->numbers[i] = known_class(c, json_array_get(c->labels, i))) < 0) return false;
    return true;
}

/* How many classes there are if the labels are their own numbers, and otherwise 0. Numbers with
 * wide gaps are names, unless the model has such classes. */
static int64_t numbered_count(const classes *c, const entry *sorted, size_t count) {
    const entry *last = &sorted[count - 1];
    if (!last->is_number || sorted->number < 0) return 0;
    int64_t width = model_class_count(c->t);
    if (!c->deciding) return last->number < width ? width : last->number + 1;
    if (c->t->options.loss == CT_LOSS_BCE) return last->number == 1 ? 2 : 0;
    if (last->number < 2 * (int64_t)count + 8) return last->number + 1;
    return last->number < width ? width : 0;
}

static bool record_sorted(const classes *c, const entry *sorted, size_t count) {
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++) have_memory(c, !json_array_append(names, sorted[i].label));
    int64_t width = model_class_count(c->t), own = width == 1 ? 2 : width;
    if (!c->deciding && own && own != (int64_t)count)
        fail_on_file(c->t->ct, c->t->model_path, CT_ERROR_ARGUMENT,
                     "it has %" PRId64 " classes with no names, and the data has %zu (%s); give "
                     "class numbers as labels, or train it first",
                     own, count, listed(names, &(onnx_listing){0}));
    else if (!c->deciding)
        task_note(c->t,
                  "The model does not name its classes, so they are taken to be in sorted order: "
                  "%s. If that is wrong, give class numbers as labels.",
                  listed(names, &(onnx_listing){0}));
    else if (sorted[count - 1].is_number)
        task_note(c->t,
                  "The labels are not numbers from 0 up, so they are the names of %zu classes.",
                  count);
    return recipe_set(c->t, "classes", names);
}

static bool choose_numbers(const classes *c, size_t count) {
    entry *sorted = ct_alloc(c->t->ct, count, sizeof *sorted);
    if (!sorted) return false;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = (entry){json_array_get(c->labels, i), .provisional = i};
        sorted[i].is_number = is_number(sorted[i].label, &sorted[i].number);
    }
    qsort(sorted, count, sizeof *sorted, in_order);
    int64_t numbered = numbered_count(c, sorted, count);
    for (size_t i = 0; i < count; i++)
        c->numbers[sorted[i].provisional] = numbered ? sorted[i].number : (int64_t)i;
    bool ok = numbered ? record_numbered_classes(c->t, numbered) : record_sorted(c, sorted, count);
    ct_free(c->t->ct, sorted);
    return ok;
}

bool classes_settle(classes *c) {
    const task *t = c->t;
    size_t count = json_array_size(c->labels);
    if (!count) return fail_on_file(t->ct, t->options.data, CT_ERROR_FILE, "it has no labels");
    if (c->deciding && count == 1)
        return fail_on_file(t->ct, t->options.data, CT_ERROR_FILE,
                            "every label is \"%s\", and it takes two classes to learn from",
                            json_string_value(json_array_get(c->labels, 0)));
    c->numbers = ct_alloc(t->ct, count, sizeof *c->numbers);
    if (!c->numbers) return false;
    if (!keeps_names(c, count)) {
        note_oddities(c, count);
        return choose_numbers(c, count);
    }
    if (c->foreign) task_note(t, "The classes and their order are those of config.json.");
    return recipe_set(t, "classes", json_incref(c->names));
}
