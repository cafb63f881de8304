#include "nn/catalog.h"

#include "nn/array.h"
#include "nn/store.h"

#include <stdlib.h>

void catalog_add(catalog *c, const char *name, ct_value value) {
    c->items = with_room(c->ct, c->items, c->count, &c->capacity, sizeof(named));
    if (!ct_failed(c->ct)) c->items[c->count++] = (named){name, value};
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const named *)a)->name, ((const named *)b)->name);
}

void catalog_sort(catalog *c) {
    if (c->count) qsort(c->items, c->count, sizeof(named), by_name);
}

const named *catalog_find_prefix(const catalog *c, const char *prefix) {
    size_t low = 0, high = c->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(c->items[middle].name, prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < c->count && strncmp(c->items[low].name, prefix, strlen(prefix)) == 0;
    return found ? &c->items[low] : NULL;
}

const named *catalog_find(const catalog *c, const char *name) {
    const named *first = catalog_find_prefix(c, name);
    return first && strcmp(first->name, name) == 0 ? first : NULL;
}

/* Of a sorted catalog. */
static void drop_repeats(catalog *c) {
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++) {
        bool seen = false;
        for (size_t j = kept; !seen && j-- && !by_name(&c->items[j], &c->items[i]);)
            seen = ct_same(c->items[j].value, c->items[i].value);
        if (!seen) c->items[kept++] = c->items[i];
    }
    c->count = kept;
}

typedef struct walker {
    const char *who;
    catalog variables, *stores;
} walker;

static void walk(walker *w, ct_value value);

static void walk_store(walker *w, ct_value store) {
    ct_value steps = store_steps(store), entries = store_entries(store);
    bool has_slots = ct_kind_of(steps) == CT_KIND_VARIABLE;
    if (!has_slots && !ct_length(entries))
        ct_fail(store.context, CT_ERROR_ARGUMENT,
                "%s: the training step does not know its variables yet; first pass it to "
                "ct_compile, with a batch",
                w->who);
    if (has_slots && w->stores) catalog_add(w->stores, ct_variable_name(steps), store);
    walk(w, steps);
    walk(w, entries);
}

static void walk(walker *w, ct_value value) {
    ct_kind kind = ct_kind_of(value);
    if (kind == CT_KIND_VARIABLE) {
        catalog_add(&w->variables, ct_variable_name(value), value);
    } else if (kind == CT_KIND_FUNCTION) {
        walk(w, ct_bound(value));
        walk(w, cti_wrapped(value));
    } else if (is_store(value)) {
        walk_store(w, value);
    } else if (kind != CT_KIND_NONE && kind != CT_KIND_TENSOR) {
        for (size_t i = 0; i < ct_length(value); i++) walk(w, ct_at(value, i));
    }
}

catalog catalog_of_model(const char *who, ct_value model, catalog *stores) {
    ct_context *ct = model.context;
    if (ct_kind_of(model) == CT_KIND_NONE)
        ct_fail(ct, CT_ERROR_HANDLE, "%s: the model's handle is stale or holds nothing", who);
    walker w = {who, {.ct = ct}, stores};
    walk(&w, model);
    if (ct_failed(ct)) w.variables.count = 0;
    catalog_sort(&w.variables);
    drop_repeats(&w.variables);
    return w.variables;
}

void catalog_check_names(const catalog *c, const char *who) {
    for (size_t i = 1; i < c->count; i++)
        if (!by_name(&c->items[i - 1], &c->items[i]))
            ct_fail(c->ct, CT_ERROR_ARGUMENT,
                    "%s: two variables are named \"%s\"; give each layer, optimizer and trainer a "
                    "name of its own",
                    who, c->items[i].name);
}
