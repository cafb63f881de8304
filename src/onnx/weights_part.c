/* PyTorch's newer exporter stores small equal tensors once, and points all their readers at that
 * one. So the norms of a fresh model share a scale. Where its notes tell the readers apart, this
 * gives each its own tensor again behind an Identity, as the older exporter would have. */
#include "onnx/torch_notes.h"

#include <stdlib.h>
#include <string.h>

/* The exporter merges no tensor of more elements, so one that is larger is really shared. */
enum { LARGEST_MERGED = 1024 };

typedef struct definition {
    const char *name;
    const Onnx__Tensor *stored;
} definition;

/* One input of one node. */
typedef struct reading {
    const definition *source;
    const torch_tensor *meant;
    char **input;
} reading;

typedef struct parting {
    onnx_model *model;
    torch_notes notes;
    definition *defined;
    reading *readings;
    size_t defined_count, reading_count;
    bool *restored; /* For each of the notes' tensors: whether its name has been given out. */
} parting;

static int by_name(const void *a, const void *b) {
    return strcmp(((const definition *)a)->name, ((const definition *)b)->name);
}

static const definition *find_definition(const parting *p, const char *name) {
    return bsearch(&(definition){name, NULL}, p->defined, p->defined_count, sizeof *p->defined,
                   by_name);
}

static bool list_definitions(parting *p, const Onnx__Graph *g) {
    size_t count = g->n_initializer + g->n_input;
    for (size_t i = 0; i < g->n_node; i++) count += g->node[i]->n_output;
    definition *d = p->defined = ct_alloc(p->model->ct, count, sizeof *d);
    if (!d) return false;
    for (size_t i = 0; i < g->n_initializer; i++)
        *d++ = (definition){g->initializer[i]->name, g->initializer[i]};
    for (size_t i = 0; i < g->n_input; i++) d++->name = g->input[i]->name;
    for (size_t i = 0; i < g->n_node; i++)
        for (size_t k = 0; k < g->node[i]->n_output; k++) d++->name = g->node[i]->output[k];
    p->defined_count = count;
    qsort(p->defined, count, sizeof *d, by_name);
    return true;
}

static bool may_be_merged(const onnx_model *m, const Onnx__Tensor *t) {
    if (!t || !t->n_dims || !ct_dtype_is_float(onnx_dtype(m, t->data_type))) return false;
    int64_t count = 1;
    for (size_t i = 0; i < t->n_dims; i++) {
        if (t->dims[i] < 1 || t->dims[i] > LARGEST_MERGED / count) return false;
        count *= t->dims[i];
    }
    return true;
}

static int by_source(const void *a, const void *b) {
    const reading *x = a, *y = b;
    if (x->source != y->source) return x->source < y->source ? -1 : 1;
    return strcmp(x->meant ? x->meant->placeholder : "?", y->meant ? y->meant->placeholder : "?");
}

/* A Split, such as cross-attention makes of its bias, has lost its notes. Its readers have not. */
static const torch_tensor *meant_by(const parting *p, const Onnx__Graph *g, size_t at,
                                    size_t input) {
    enum { FURTHEST_READER = 256 };
    const Onnx__Node *node = g->node[at];
    const torch_tensor *meant = torch_operand(&p->notes, node, input);
    if (meant || strcmp(node->op_type, "Split") != 0 || !node->n_output || node->n_input > 2)
        return meant;
    for (size_t i = at + 1; i < g->n_node && i <= at + FURTHEST_READER; i++)
        for (size_t k = 0; k < g->node[i]->n_input; k++)
            if (strcmp(g->node[i]->input[k], node->output[0]) == 0)
                return torch_namesake(&p->notes, g->node[i], node->input[input]);
    return NULL;
}

static bool list_readings(parting *p, const Onnx__Graph *g) {
    size_t count = 0;
    for (size_t i = 0; i < g->n_node; i++) count += g->node[i]->n_input;
    p->readings = ct_alloc(p->model->ct, count, sizeof *p->readings);
    if (!p->readings) return false;
    for (size_t i = 0; i < g->n_node; i++)
        for (size_t k = 0; k < g->node[i]->n_input; k++) {
            const definition *source = find_definition(p, g->node[i]->input[k]);
            if (source && may_be_merged(p->model, source->stored))
                p->readings[p->reading_count++] =
                    (reading){source, meant_by(p, g, i, k), &g->node[i]->input[k]};
        }
    qsort(p->readings, p->reading_count, sizeof *p->readings, by_source);
    return true;
}

/* The messages own their texts. */
static bool set_text(ct_context *ct, char **field, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = ct_alloc(ct, size, 1);
    if (!copy) return false;
    ct_free(ct, *field);
    *field = memcpy(copy, text, size);
    return true;
}

/* The graph has room for it. */
static bool add_identity(ct_context *ct, Onnx__Graph *g, const char *from, const char *to) {
    Onnx__Node *node = ct_alloc(ct, 1, sizeof *node);
    if (!node) return false;
    onnx__node__init(node);
    g->node[g->n_node++] = node;
    node->op_type = NULL;
    node->input = (char **)ct_alloc(ct, 1, sizeof *node->input);
    node->output = (char **)ct_alloc(ct, 1, sizeof *node->output);
    node->n_input = node->input != NULL;
    node->n_output = node->output != NULL;
    return node->input && node->output && set_text(ct, &node->op_type, "Identity") &&
           set_text(ct, node->input, from) && set_text(ct, node->output, to);
}

/* A parameter gets its name back, unless the file holds it in another form, such as transposed. */
static const char *name_for(const parting *p, const reading *r) {
    if (r->meant != &torch_no_scale && torch_tensor_named(&p->notes, r->source->name)) {
        bool *restored = &p->restored[r->meant - p->notes.by_placeholder], was = *restored;
        *restored = true;
        return was ? NULL : r->meant->name;
    }
    return onnx_text(p->model, "%s@%s", r->source->name, r->meant->name);
}

/* Whose readers stay with the stored tensor. So do all of which nothing is known. */
static const torch_tensor *owner_of(const parting *p, const reading *r, size_t count) {
    const torch_tensor *named = torch_tensor_named(&p->notes, r->source->name), *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (named && (!r[i].meant || r[i].meant == named)) return named;
        if (!first) first = r[i].meant;
    }
    return first;
}

static void part_source(const parting *p, const reading *r, size_t count) {
    ct_context *ct = p->model->ct;
    const torch_tensor *owner = owner_of(p, r, count);
    const char *name = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!r[i].meant || r[i].meant == owner) continue;
        if (i == 0 || r[i].meant != r[i - 1].meant) {
            name = name_for(p, &r[i]);
            if (name && (find_definition(p, name) ||
                         !add_identity(ct, p->model->proto->graph, r->source->name, name)))
                name = NULL;
        }
        if (name) set_text(ct, r[i].input, name);
    }
}

static void part_readers(const parting *p, Onnx__Graph *g) {
    size_t old = g->n_node;
    Onnx__Node **nodes =
        (Onnx__Node **)ct_alloc(p->model->ct, old + p->reading_count, sizeof(Onnx__Node *));
    if (!nodes) return;
    Onnx__Node **old_nodes = g->node;
    /* The Identity nodes go first, since a file's nodes must be in order. */
    g->node = nodes;
    g->n_node = 0;
    for (size_t first = 0, i = 1; i <= p->reading_count; i++)
        if (i == p->reading_count || p->readings[i].source != p->readings[first].source) {
            part_source(p, &p->readings[first], i - first);
            first = i;
        }
    for (size_t i = 0; i < old; i++) g->node[g->n_node++] = old_nodes[i];
    ct_free(p->model->ct, (void *)old_nodes);
}

bool onnx_part_merged(onnx_model *m) {
    parting p = {.model = m, .notes = read_torch_notes(m)};
    if (!p.notes.count) return !ct_failed(m->ct);
    Onnx__Graph *g = m->proto->graph;
    p.restored = ct_alloc(m->ct, p.notes.count, sizeof *p.restored);
    if (p.restored && list_definitions(&p, g) && list_readings(&p, g)) part_readers(&p, g);
    ct_free(m->ct, p.readings);
    ct_free(m->ct, p.defined);
    ct_free(m->ct, p.restored);
    return !ct_failed(m->ct);
}
