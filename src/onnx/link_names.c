#include "onnx/link.h"

#include <stdlib.h>
#include <string.h>

/* A few functions that call each other can stand for any number of nodes. */
enum { MAX_DEPTH = 48, MAX_ENTRIES = 1 << 23, ENTRY_BYTES = 256, LONGEST_LIST = 256 };

bool link_push(onnx_model *m, pointers *list, void *item) {
    void **items = onnx_arena_grow(m->ct, &m->blocks, list->items, list->count, sizeof *items);
    if (!item || !items) return false;
    list->items = items;
    list->items[list->count++] = item;
    return true;
}

bool link_spend(linker *l, size_t entries) {
    l->entries += entries;
    return (l->entries <= MAX_ENTRIES && l->depth <= MAX_DEPTH) ||
           fail_on_file(l->model->ct, l->model->path, CT_ERROR_LIMIT,
                        l->depth > MAX_DEPTH
                            ? "its functions call themselves, or nest with subgraphs over %d deep"
                            : "it has over %d nodes, edges and attributes, with functions inlined",
                        l->depth > MAX_DEPTH ? MAX_DEPTH : MAX_ENTRIES);
}

bool link_spend_name(linker *l, const char *name) {
    return link_spend(l, strlen(name) / ENTRY_BYTES);
}

bool link_check_list(const linker *l, size_t count, const char *what) {
    return count <= LONGEST_LIST || fail_on_file(l->model->ct, l->model->path, CT_ERROR_LIMIT,
                                                 "it lists over %d %s", LONGEST_LIST, what);
}

static int by_text(const void *a, const void *b) {
    return strcmp(((const onnx_name *)a)->text, ((const onnx_name *)b)->text);
}

const onnx_name *find_name(const onnx_name *names, size_t count, const char *text) {
    return count ? bsearch(&(onnx_name){text, NULL}, names, count, sizeof *names, by_text) : NULL;
}

onnx_value *onnx_find(const onnx_model *m, const char *name) {
    const onnx_name *found = find_name(m->names, m->name_count, name);
    return found ? found->value : NULL;
}

bool resolve_name(linker *l, const name_scope *s, const char *text, onnx_value **out) {
    const onnx_name *found = NULL;
    *out = NULL;
    if (!link_spend_name(l, text)) return false;
    for (; *text && s && !found; s = s->outer) found = find_name(s->names, s->count, text);
    *out = found ? found->value : NULL;
    return found || !*text || malformed(l->model, "nothing defines the value \"%s\"", text);
}

static onnx_value *new_value(linker *l, const char *text) {
    onnx_value *v = link_spend_name(l, text) ? onnx_alloc(l->model, 1, sizeof *v) : NULL;
    if (v) *v = (onnx_value){.name = text, .index = l->values.count, .graph = l->graph};
    return link_push(l->model, &l->values, v) ? v : NULL;
}

onnx_value *declare_value(linker *l, name_scope *s, const char *text) {
    s->names[s->count] = (onnx_name){text, new_value(l, text)};
    return s->names[s->count++].value;
}

bool open_names(linker *l, name_scope *s, Onnx__Node **nodes, size_t count, size_t extra) {
    for (size_t i = 0; i < count; i++) extra += nodes[i]->n_output;
    s->names = link_spend(l, extra) ? onnx_alloc(l->model, extra, sizeof *s->names) : NULL;
    return s->names;
}

bool sort_names(linker *l, name_scope *s) {
    qsort(s->names, s->count, sizeof *s->names, by_text);
    for (size_t i = 1; i < s->count; i++)
        if (!by_text(&s->names[i - 1], &s->names[i]))
            return malformed(l->model, "the value \"%s\" is defined twice", s->names[i].text);
    return !ct_failed(l->model->ct);
}

bool declare_outputs(linker *l, name_scope *s, Onnx__Node **nodes, size_t count, size_t given) {
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < nodes[i]->n_output; k++) {
            const char *text = nodes[i]->output[k];
            if (*text && !find_name(s->names, given, text) && !declare_value(l, s, text))
                return false;
        }
    return sort_names(l, s);
}
