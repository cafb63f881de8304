/* All that can fail comes first. The assignments at the end only share the snapshot's tensors. */
#include "nn/catalog.h"
#include "nn/store.h"

#include <stdio.h>
#include <string.h>

static catalog read_snapshot(ct_context *ct, ct_value snapshot) {
    catalog saved = {.ct = ct};
    if (snapshot.context != ct || ct_kind_of(snapshot) != CT_KIND_DICT)
        ct_fail(ct, CT_ERROR_ARGUMENT, "restore: it takes a dictionary from the model's context");
    for (size_t i = 0; !ct_failed(ct) && i < ct_length(snapshot); i++) {
        const char *name = ct_key_at(snapshot, i);
        ct_value tensor = ct_at(snapshot, i);
        if (ct_kind_of(tensor) != CT_KIND_TENSOR)
            ct_fail(ct, CT_ERROR_ARGUMENT, "restore: \"%s\" is not a tensor", name);
        catalog_add(&saved, name, ct_stop_gradient(tensor));
    }
    return saved;
}

static bool has_slots(const catalog *saved, ct_value store, ct_variable parameter) {
    char *prefix = store_prefix(store, parameter);
    bool found = prefix && catalog_find_prefix(saved, prefix);
    ct_free(saved->ct, prefix);
    return found;
}

/* Has the store make the slots that were saved, and lists zeros for those that it had not made. */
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
            if (ct_kind_of(v) == CT_KIND_VARIABLE)
                catalog_add(zeros, ct_variable_name(v), ct_zeros_like(v));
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

static void note_fault(faults *f, int kind, const named *item, const named *source) {
    size_t index = f->counts[kind]++;
    if (index >= SHOWN) return;
    char *note = f->notes[kind][index];
    if (source)
        snprintf(note, LONGEST_NOTE, "\"%.80s\" (saved as %.28s, not %.28s)", item->name,
                 describe(source->value).text, describe(item->value).text);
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

static const named *source_of(const named *variable, const catalog *saved, const catalog *zeros) {
    const named *source = catalog_find(saved, variable->name);
    return source ? source : catalog_find(zeros, variable->name);
}

static void check_fit(const catalog *variables, const catalog *saved, const catalog *zeros,
                      const ct_restore_options *o) {
    faults f = {0};
    for (size_t i = 0; i < variables->count; i++) {
        const named *v = &variables->items[i], *source = source_of(v, saved, zeros);
        if (!source && !o->allow_missing) note_fault(&f, MISSING, v, NULL);
        if (source && !same_type(v->value, source->value)) note_fault(&f, MISSHAPEN, v, source);
    }
    for (size_t i = 0; !o->allow_extra && i < saved->count; i++)
        if (!catalog_find(variables, saved->items[i].name))
            note_fault(&f, EXTRA, &saved->items[i], NULL);
    report(variables->ct, &f);
}

bool ct_restore(ct_value model, ct_value snapshot, const ct_restore_options *options) {
    ct_context *ct = model.context ? model.context : snapshot.context;
    ct_restore_options o = CT_RESTORE_DEFAULTS;
    ct_read_options(ct, "restore", options, &o);
    if (!model.context) ct_fail(ct, CT_ERROR_ARGUMENT, "restore: the model is CT_NONE");
    if (ct_failed(ct)) return false;

    ct_scope scope = ct_scope_open(ct);
    catalog saved = read_snapshot(ct, snapshot), zeros = match_stores(model, &saved);
    catalog variables = catalog_of_model("restore", model, NULL);
    catalog_check_names(&variables, "restore");
    check_fit(&variables, &saved, &zeros, &o);
    for (size_t i = 0; i < variables.count; i++) {
        const named *source = source_of(&variables.items[i], &saved, &zeros);
        if (source) ct_assign(variables.items[i].value, source->value);
    }
    ct_free(ct, saved.items);
    ct_free(ct, zeros.items);
    ct_free(ct, variables.items);
    ct_scope_close(scope);
    return !ct_failed(ct);
}
