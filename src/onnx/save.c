/* Drafts the file that a model came from, with its present weights. */
#include "onnx/write.h"

#include <string.h>

/* What takes the place of an untied weight's Identity node. */
typedef struct untied {
    const onnx_value *value;
    Onnx__Tensor initializer;
    Onnx__ValueInfo input;
} untied;

static bool is_untied(const onnx_value *v) {
    return v->held.context && !v->stored && v->producer &&
           strcmp(v->producer->proto->op_type, "Identity") == 0;
}

static untied untie(const onnx_value *v) {
    const onnx_value *source = v->producer->inputs[0];
    untied u = {v, *source->stored, ONNX__VALUE_INFO__INIT};
    u.initializer.base.n_unknown_fields = 0; /* Those describe the source. */
    u.initializer.doc_string = ONNX_UNTIED;
    u.initializer.name = u.input.name = v->producer->proto->output[0];
    u.input.type = (Onnx__Type *)source->declared;
    return u;
}

/* A copy of a message's list of messages, with room for more. */
static void *copy_list(ct_context *ct, const void *list, size_t count, size_t more) {
    void *copy = ct_alloc(ct, count + more, sizeof(void *));
    return copy && count ? memcpy(copy, list, count * sizeof(void *)) : copy;
}

static void remove_untying_nodes(onnx_draft *d) {
    Onnx__Graph *g = &d->graph;
    size_t kept = 0;
    for (size_t i = 0; i < g->n_node; i++) {
        Onnx__Node *node = g->node[i];
        const onnx_value *v = node->n_output ? onnx_find(d->model, node->output[0]) : NULL;
        if (!v || !is_untied(v)) g->node[kept++] = node;
    }
    g->n_node = kept;
}

static void add_initializer(onnx_draft *d, untied *u) {
    Onnx__Graph *g = &d->graph;
    g->initializer[g->n_initializer++] = &u->initializer;
    if (d->proto.ir_version < IR_WITH_FREE_INITIALIZERS && u->input.type)
        g->input[g->n_input++] = &u->input;
}

static bool has_elements(const Onnx__Tensor *t) {
    return t->raw_data.len || t->n_float_data || t->n_int32_data || t->n_int64_data ||
           t->n_double_data || t->n_uint64_data;
}

/* Then the message is the better source: it may have bits that the model's floats lack. */
static bool is_unchanged(const onnx_model *m, const Onnx__Tensor *t, const onnx_value *v) {
    ct_scope scope = ct_scope_open(m->ct);
    ct_dtype dtype = ct_dtype_of(v->held);
    onnx_bytes loaded = onnx_encode(onnx_decode(m, t), dtype);
    onnx_bytes present = onnx_encode(onnx_present(v), dtype);
    ct_scope_close(scope);
    bool same = present.data && memcmp(loaded.data, present.data, present.len) == 0;
    ct_free(m->ct, loaded.data);
    ct_free(m->ct, present.data);
    return same;
}

static void add_swap(onnx_draft *d, const Onnx__Tensor *t, const onnx_value *v) {
    onnx_swap swap = {t, .length = t->raw_data.len};
    if (v->held.context && !(has_elements(t) && is_unchanged(d->model, t, v))) {
        swap.value = v;
        onnx_measure(d->model, t, &swap.length);
    }
    if (swap.value ? swap.length > 0 : swap.length >= LARGE_TENSOR)
        d->swaps[d->swap_count++] = swap;
}

static void draft_values(onnx_draft *d, untied *next) {
    const onnx_model *m = d->model;
    for (size_t i = 0; i < m->value_count && !ct_failed(m->ct); i++) {
        const onnx_value *v = m->values[i];
        if (v->stored && !v->repeats) add_swap(d, v->stored, v);
        if (!is_untied(v)) continue;
        *next = untie(v);
        add_initializer(d, next);
        add_swap(d, &next++->initializer, v);
    }
}

bool onnx_save(onnx_model *m, const char *path) {
    size_t count = 0;
    for (size_t i = 0; i < m->value_count; i++) count += is_untied(m->values[i]);
    untied *additions = ct_alloc(m->ct, count, sizeof *additions);
    onnx_draft d = {m, *m->proto, *m->proto->graph,
                    .swaps = ct_alloc(m->ct, m->value_count, sizeof *d.swaps)};
    Onnx__Graph *g = d.proto.graph = &d.graph;
    g->node = (Onnx__Node **)copy_list(m->ct, (void *)g->node, g->n_node, 0);
    g->input = (Onnx__ValueInfo **)copy_list(m->ct, (void *)g->input, g->n_input, count);
    g->initializer =
        (Onnx__Tensor **)copy_list(m->ct, (void *)g->initializer, g->n_initializer, count);
    draft_values(&d, additions);
    if (!ct_failed(m->ct)) {
        remove_untying_nodes(&d);
        onnx_write(&d, path);
    }

    void *const blocks[] = {additions, d.swaps, (void *)g->node, (void *)g->input,
                            (void *)g->initializer};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) ct_free(m->ct, blocks[i]);
    return !ct_failed(m->ct);
}
