/* Turns the trainable tensors of a file into parameters, and lists them with the rest. */
#include "onnx/weights.h"

#include <stdlib.h>
#include <string.h>

/* A graph is full of small Constant nodes, which nobody would take for weights. */
enum { SMALL_CONSTANT = 64 };

static bool is_listed(const survey *s, const onnx_value *v) {
    const value_facts *f = facts_of(s, v);
    if (!f->fixed_because) return f->trainable;
    if (!is_op(v->producer, "Constant") || f->quantized) return true;
    return v->held.context && ct_count(v->held) > SMALL_CONSTANT;
}

/* Of equal names, the main graph's is first. */
static int by_name(const void *a, const void *b) {
    const onnx_value *x = *(onnx_value *const *)a, *y = *(onnx_value *const *)b;
    int order = strcmp(x->name, y->name);
    if (!order) order = (x->graph->owner != NULL) - (y->graph->owner != NULL);
    return order ? order : (x->index > y->index) - (x->index < y->index);
}

static int find_name(const void *name, const void *value) {
    return strcmp(name, (*(onnx_value *const *)value)->name);
}

/* Sibling subgraphs may use one name, but checkpoints need different ones. */
static void choose_names(const survey *s, onnx_value **sorted, size_t count, const char **names) {
    for (size_t i = 0, repeat = 1; i < count; i++) {
        const char *own = sorted[i]->name, *name = own;
        if (i == 0 || strcmp(own, sorted[i - 1]->name) != 0)
            repeat = 1;
        else
            do name = onnx_text(s->model, "%s#%zu", own, ++repeat);
            while (name && bsearch(name, (void *)sorted, count, sizeof(onnx_value *), find_name));
        names[sorted[i]->index] = name;
    }
}

static void hold(onnx_value *v, ct_value value) {
    ct_value kept = ct_keep(value);
    ct_drop(v->held);
    v->held = kept;
}

static void make_parameters(const survey *s, const char **names) {
    const onnx_model *m = s->model;
    ct_scope scope = ct_scope_open(m->ct);
    for (size_t i = 0; i < m->value_count; i++) {
        onnx_value *v = m->values[i];
        if (s->facts[i].trainable && !s->facts[i].tied_to)
            hold(v, ct_parameter_new(names[i], v->held));
    }
    for (size_t i = 0; i < m->value_count; i++)
        if (s->facts[i].tied_to) hold(m->values[i], s->facts[i].tied_to->held);
    ct_scope_close(scope);
}

static ct_onnx_weight describe(const survey *s, const onnx_value *v, const char **names) {
    const value_facts *f = facts_of(s, v);
    return (ct_onnx_weight){
        .name = names[v->index],
        .value = v->held,
        .fixed_because = f->fixed_because,
        .tied_to = f->tied_to ? names[f->tied_to->index] : NULL,
        .untied_from = f->merged_with && f->trainable ? f->merged_with->name : NULL,
        .quantized = f->quantized,
        .transposed = v->transposed,
    };
}

static void list_weights(const survey *s) {
    onnx_model *m = s->model;
    onnx_value **sorted = (onnx_value **)ct_alloc(m->ct, m->value_count, sizeof(onnx_value *));
    const char **names = (const char **)ct_alloc(m->ct, m->value_count, sizeof *names);
    if (sorted && names) {
        size_t count = 0;
        for (size_t i = 0; i < m->value_count; i++)
            if (is_listed(s, m->values[i])) sorted[count++] = m->values[i];
        qsort((void *)sorted, count, sizeof(onnx_value *), by_name);
        choose_names(s, sorted, count, names);
        make_parameters(s, names);
        m->weights = onnx_alloc(m, count, sizeof *m->weights);
        for (size_t i = 0; m->weights && i < m->value_count; i++)
            if (names[i]) m->weights[m->weight_count++] = describe(s, m->values[i], names);
    }
    ct_free(m->ct, (void *)names);
    ct_free(m->ct, (void *)sorted);
}

bool onnx_find_weights(onnx_model *m) {
    static void (*const steps[])(const survey *) = {untie_merged, find_uses, judge_weights,
                                                    tie_copies, list_weights};
    survey s = {m, ct_alloc(m->ct, m->value_count, sizeof *s.facts)};
    for (size_t i = 0; i < ONNX_COUNT(steps) && !ct_failed(m->ct); i++) steps[i](&s);
    ct_free(m->ct, s.facts);
    return !ct_failed(m->ct);
}
