/* Exporters compute ahead what a program does to a parameter, such as the transpose that a linear
 * layer takes. So a parameter with several uses may be stored several times. */
#include "onnx/weights.h"

#include <stdlib.h>
#include <string.h>

/* How many different tensors are looked for among those made from one parameter. */
enum { MOST_PARTS = 8 };

typedef struct matrix {
    onnx_value *value;
    uint64_t rows, columns; /* The hashes of its edges. */
} matrix;

/* The same for a matrix and its transpose. */
static uint64_t key_of(const matrix *x) { return x->rows + x->columns; }

/* Within a key, the one with the best claim to be the original is first. */
static int by_key(const void *a, const void *b) {
    const matrix *x = a, *y = b;
    if (key_of(x) != key_of(y)) return key_of(x) < key_of(y) ? -1 : 1;
    int order = is_made_up(x->value->name) - is_made_up(y->value->name);
    return order ? order
                 : (x->value->index > y->value->index) - (x->value->index < y->value->index);
}

/* Zeros, identities and symmetric matrices equal transposes by accident. */
static bool describe_matrix(const survey *s, onnx_value *v, matrix *out) {
    if (!facts_of(s, v)->trainable || !v->stored || ct_shape(v->held).count != 2 ||
        contents_of(v->held).levels < 3)
        return false;
    if (strcmp(v->stored->doc_string, ONNX_UNTIED) == 0) return false;
    *out = (matrix){v, hash_of_edges(v->held, 0), hash_of_edges(v->held, 1)};
    return out->rows != out->columns;
}

static void tie_if_transposed(const survey *s, const matrix *original, const matrix *copy) {
    if (copy->rows != original->columns) return;
    ct_scope scope = ct_scope_open(s->model->ct);
    if (same_elements(ct_swap_axes(original->value->held, 0, 1), copy->value->held)) {
        facts_of(s, copy->value)->tied_to = original->value;
        copy->value->transposed = true;
    }
    ct_scope_close(scope);
}

static void tie_transposes(const survey *s) {
    const onnx_model *m = s->model;
    matrix *matrices = ct_alloc(m->ct, m->value_count, sizeof *matrices);
    if (!matrices) return;
    size_t count = 0;
    for (size_t i = 0; i < m->value_count; i++)
        count += describe_matrix(s, m->values[i], &matrices[count]);
    qsort(matrices, count, sizeof *matrices, by_key);
    for (size_t first = 0, i = 1; i < count; i++) {
        if (key_of(&matrices[i]) == key_of(&matrices[first]))
            tie_if_transposed(s, &matrices[first], &matrices[i]);
        else
            first = i;
    }
    ct_free(m->ct, matrices);
}

static int by_parameter(const void *a, const void *b) {
    const value_facts *x = *(value_facts *const *)a, *y = *(value_facts *const *)b;
    if (x->origin.parameter != y->origin.parameter)
        return x->origin.parameter < y->origin.parameter ? -1 : 1;
    return (x > y) - (x < y);
}

static void tie_if_equal(const survey *s, const value_facts *original, value_facts *copy) {
    const onnx_value *a = s->model->values[original - s->facts];
    const onnx_value *b = s->model->values[copy - s->facts];
    if (!original->tied_to && !copy->tied_to && same_elements(a->held, b->held)) copy->tied_to = a;
}

/* Layers that were cloned are equal too, so only the exporter's notes can tell these. */
static void tie_repeats(const survey *s) {
    const onnx_model *m = s->model;
    value_facts **made = (value_facts **)ct_alloc(m->ct, m->value_count, sizeof(value_facts *));
    if (!made) return;
    size_t count = 0;
    for (size_t i = 0; i < m->value_count; i++)
        if (s->facts[i].trainable && s->facts[i].origin.parameter &&
            contents_of(m->values[i]->held).levels == 3)
            made[count++] = &s->facts[i];
    qsort((void *)made, count, sizeof(value_facts *), by_parameter);
    for (size_t first = 0, i = 1; i < count; i++) {
        if (made[i]->origin.parameter != made[first]->origin.parameter) first = i;
        for (size_t k = first; k < i && k < first + MOST_PARTS; k++)
            tie_if_equal(s, made[k], made[i]);
    }
    ct_free(m->ct, (void *)made);
}

/* The original of a transpose may have turned out to be a repeat. */
static void tie_to_originals(const survey *s) {
    for (size_t i = 0; i < s->model->value_count; i++) {
        value_facts *f = &s->facts[i];
        if (f->tied_to && facts_of(s, f->tied_to)->tied_to)
            f->tied_to = facts_of(s, f->tied_to)->tied_to;
    }
}

void tie_copies(const survey *s) {
    tie_transposes(s);
    tie_repeats(s);
    tie_to_originals(s);
}
