/* All that can fail comes first, and last of that the import into cached variables, which changes
 * all of them or none. The assignments at the end only share the tensors that were read. */
#include "nn/catalog.h"
#include "nn/store.h"
#include "nn/stored.h"

#include <stdio.h>
#include <string.h>

static bool has_slots(const catalog *saved, ct_value store, ct_variable parameter) {
    char *prefix = store_prefix(store, parameter);
    bool found = prefix && catalog_find_prefix(saved, prefix);
    ct_free(saved->ct, prefix);
    return found;
}

/* Has the store make the slots that were saved, and lists those that must become zeros. */
static void match_store(ct_value store, const catalog *variables, const catalog *saved,
                        catalog *zeros) {
    for (size_t i = 0; i < variables->count; i++)
        if (has_slots(saved, store, variables->items[i].value))
            store_slots(store, variables->items[i].value);

    ct_value entries = store_entries(store);
    for (size_t i = 0; i < ct_length(entries); i++) {
        ct_value entry = ct_at(entries, i);
        if (has_slots(saved, store, ct_at(entry, 0))) continue;
        for (size_t j = 0; j < MAX_SLOTS; j++) {
            ct_variable v = ct_at(ct_at(entry, 1), j);
            if (ct_kind_of(v) == CT_KIND_VARIABLE) catalog_add(zeros, ct_variable_name(v), v);
        }
    }
}

static catalog match_stores(ct_value model, const catalog *saved) {
    catalog stores = {.ct = saved->ct}, zeros = {.ct = saved->ct};
    catalog variables = catalog_of_model("restore", model, &stores);
    for (size_t i = 0; i < stores.count; i++)
        if (catalog_find(saved, stores.items[i].name))
            match_store(stores.items[i].value, &variables, saved, &zeros);
    ct_free(saved->ct, stores.items);
    ct_free(saved->ct, variables.items);
    catalog_sort(&zeros);
    return zeros;
}

enum { MISSING, EXTRA, MISSHAPEN, FAULT_KINDS };
enum { SHOWN = 3, LONGEST_NOTE = 160 };

typedef struct faults {
    size_t counts[FAULT_KINDS];
    char notes[FAULT_KINDS][SHOWN][LONGEST_NOTE];
} faults;

static void note_fault(faults *f, int kind, const named *item, const cti_stored *source) {
    size_t index = f->counts[kind]++;
    if (index >= SHOWN) return;
    char *note = f->notes[kind][index];
    if (source)
        snprintf(note, LONGEST_NOTE, "\"%.80s\" (saved as %.28s, not %.28s)", item->name,
                 describe_type(source->dtype, source->shape).text, describe(item->value).text);
    else
        snprintf(note, LONGEST_NOTE, "\"%.156s\"", item->name);
}

static void report(ct_context *ct, const faults *f) {
    static const char *const kinds[] = {"missing", "extra", "of another type or shape"};
    char text[FAULT_KINDS * (SHOWN + 1) * LONGEST_NOTE] = "";
    size_t length = 0;
    for (int kind = 0; kind < FAULT_KINDS; kind++) {
        size_t count = f->counts[kind];
        if (count)
            length += (size_t)snprintf(text + length, sizeof text - length,
                                       "%s%zu %s:", length ? "; " : "", count, kinds[kind]);
        for (size_t i = 0; i < count && i <= SHOWN; i++)
            length += (size_t)snprintf(text + length, sizeof text - length, "%s %s", i ? "," : "",
                                       i < SHOWN ? f->notes[kind][i] : "...");
    }
    if (length)
        ct_fail(ct, CT_ERROR_ARGUMENT, "restore: the tensors do not fit the model: %s", text);
}

typedef struct restorer {
    ct_context *ct;
    const cti_stored *stored;
    bool keeps_shards;
    catalog saved; /* The names of those, in the same order. */
    catalog zeros, variables;
} restorer;

static void list_saved(restorer *r, size_t count) {
    r->saved.ct = r->ct;
    for (size_t i = 0; i < count && !ct_failed(r->ct); i++) {
        const cti_stored *s = r->stored ? &r->stored[i] : &(cti_stored){0};
        if (!stored_is_complete(s))
            ct_fail(r->ct, CT_ERROR_ARGUMENT,
                    "restore: tensor %zu needs a name, a shape and a way to be read", i);
        else if (i && strcmp(s[-1].name, s->name) >= 0)
            ct_fail(r->ct, CT_ERROR_ARGUMENT, "restore: \"%s\" is out of order, or listed twice",
                    s->name);
        catalog_add(&r->saved, s->name, CT_NONE);
    }
}

static const cti_stored *source_of(const restorer *r, const named *variable) {
    const named *found = catalog_find(&r->saved, variable->name);
    return found ? &r->stored[found - r->saved.items] : NULL;
}

static void check_fit(const restorer *r, const ct_restore_options *o) {
    faults f = {0};
    for (size_t i = 0; i < r->variables.count; i++) {
        const named *v = &r->variables.items[i];
        const cti_stored *source = source_of(r, v);
        if (!source && !o->allow_missing && !catalog_find(&r->zeros, v->name))
            note_fault(&f, MISSING, v, NULL);
        if (source && (source->dtype != ct_dtype_of(v->value) ||
                       !same_dims(source->shape, ct_shape(v->value))))
            note_fault(&f, MISSHAPEN, v, source);
    }
    for (size_t i = 0; !o->allow_extra && i < r->saved.count; i++)
        if (!catalog_find(&r->variables, r->saved.items[i].name))
            note_fault(&f, EXTRA, &r->saved.items[i], NULL);
    report(r->ct, &f);
}

typedef struct update {
    ct_tensor value; /* CT_NONE if there is nothing to assign. */
    bool is_part;
} update;

static bool is_restored(const restorer *r, const named *v) {
    return source_of(r, v) || catalog_find(&r->zeros, v->name);
}

static update read_update(const restorer *r, const named *v) {
    if (!is_restored(r, v) || is_cached_variable(v->value)) return (update){0};
    ct_part where = CT_PART_DEFAULTS;
    ct_tensor like = v->value;
    whole_ranges(ct_shape(like), where.ranges);
    if (r->keeps_shards) like = ct_read_part(v->value, &where);
    if (!like.context || ct_failed(r->ct)) return (update){0};
    const cti_stored *source = source_of(r, v);
    return (update){source ? stored_read(r->ct, source, where.ranges) : ct_zeros_like(like),
                    where.sharded};
}

static void import_cached(const restorer *r) {
    row_import *imports = ct_alloc(r->ct, r->variables.count, sizeof *imports);
    size_t count = 0;
    for (size_t i = 0; imports && i < r->variables.count; i++) {
        const named *v = &r->variables.items[i];
        if (is_restored(r, v) && is_cached_variable(v->value))
            imports[count++] = (row_import){v->value, .source = source_of(r, v)};
    }
    if (count) stored_import(r->ct, imports, count);
    ct_free(r->ct, imports);
}

static void assign_all(const restorer *r) {
    update *updates = ct_alloc(r->ct, r->variables.count, sizeof *updates);
    if (!updates) return;
    for (size_t i = 0; i < r->variables.count; i++)
        updates[i] = read_update(r, &r->variables.items[i]);
    import_cached(r);
    for (size_t i = 0; i < r->variables.count; i++)
        if (updates[i].value.context)
            (updates[i].is_part ? ct_assign_part : ct_assign)(r->variables.items[i].value,
                                                              updates[i].value);
    ct_free(r->ct, updates);
}

static bool restore(restorer r, ct_value model, size_t count, const ct_restore_options *options) {
    ct_restore_options o = CT_RESTORE_DEFAULTS;
    if (!cti_read_options(r.ct, "restore", options, &o)) return false;
    ct_scope scope = ct_scope_open(r.ct);
    list_saved(&r, count);
    r.zeros = match_stores(model, &r.saved);
    r.variables = catalog_of_model("restore", model, NULL);
    catalog_check_names(&r.variables, "restore");
    check_fit(&r, &o);
    assign_all(&r);
    ct_free(r.ct, r.saved.items);
    ct_free(r.ct, r.zeros.items);
    ct_free(r.ct, r.variables.items);
    ct_scope_close(scope);
    return !ct_failed(r.ct);
}

bool cti_restore_parts(ct_value model, const cti_stored *tensors, size_t count,
                       const ct_restore_options *options) {
    return restore((restorer){model.context, tensors, .keeps_shards = true}, model, count, options);
}

bool cti_restore_stored(ct_value model, const cti_stored *tensors, size_t count,
                        const ct_restore_options *options) {
    return restore((restorer){model.context, .stored = tensors}, model, count, options);
}

/* The start is a tensor, so that one plan serves all the rows of a cached table. */
static ct_tensor read_tensor(const ct_range *ranges, void *user) {
    ct_tensor t = *(const ct_tensor *)user;
    int64_t length = ranges[0].stop - ranges[0].start;
    if (!ct_shape(t).count || length == ct_dim(t, 0)) return t;
    return ct_slice_at(t, 0, ct_scalar(t.context, CT_I64, (double)ranges[0].start), length);
}

bool ct_restore(ct_value model, ct_value snapshot, const ct_restore_options *options) {
    ct_context *ct = model.context ? model.context : snapshot.context;
    if (!model.context) ct_fail(ct, CT_ERROR_ARGUMENT, "restore: the model is CT_NONE");
    if (snapshot.context != ct || ct_kind_of(snapshot) != CT_KIND_DICT)
        ct_fail(ct, CT_ERROR_ARGUMENT, "restore: it takes a dictionary from the model's context");
    if (ct_failed(ct)) return false;

    ct_scope scope = ct_scope_open(ct);
    size_t count = ct_length(snapshot);
    ct_tensor *tensors = ct_alloc(ct, count, sizeof *tensors);
    cti_stored *stored = ct_alloc(ct, count, sizeof *stored);
    for (size_t i = 0; tensors && stored && i < count; i++) {
        const char *name = ct_dict_key(snapshot, i);
        ct_tensor t = tensors[i] = ct_at(snapshot, i);
        if (ct_kind_of(t) != CT_KIND_TENSOR)
            ct_fail(ct, CT_ERROR_ARGUMENT, "restore: \"%s\" is not a tensor", name);
        stored[i] =
            (cti_stored){name, ct_dtype_of(t), ct_shape(t), read_tensor, .user = &tensors[i]};
    }
    cti_restore_stored(model, stored, count, options);
    ct_free(ct, stored);
    ct_free(ct, tensors);
    ct_scope_close(scope);
    return !ct_failed(ct);
}
