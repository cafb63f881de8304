#include "json_file.h"
#include "saved_rows.h"

#include <cotan-private/rows.h>
#include <cotan/cache.h>

bool is_cached(ct_variable v) { return ct_kind_of(cti_cached_table(v)) == CT_KIND_VARIABLE; }

static ct_cache_info info_of(ct_variable v) {
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    ct_cache_info_of(cti_cached_table(v), &info);
    return info;
}

const ct_mesh *split_of(ct_variable v) { return is_cached(v) ? info_of(v).mesh : NULL; }

static bool take_ids(ct_tensor ids, ct_tensor rows, void *file) {
    (void)rows;
    write_tensor(file, ids);
    return !ct_failed(ids.context);
}

static bool take_rows(ct_tensor ids, ct_tensor rows, void *file) {
    write_tensor(file, rows);
    return !ct_failed(ids.context);
}

static void write_ids(atomic_file *file, ct_variable v) { cti_export_rows(v, take_ids, file); }
static void write_rows(atomic_file *file, ct_variable v) { cti_export_rows(v, take_rows, file); }

/* Names the tensor that plays `role` for a variable, and notes that in the variable's entry. */
static const char *name_tensor(const safetensors_writer *w, json_t *entry, const char *role,
                               ct_variable owner) {
    safetensors_put(w, entry, role,
                    json_sprintf(CACHED_PREFIX "%s/%s", role, ct_variable_name(owner)));
    return json_string_value(json_object_get(entry, role));
}

/* Of the variables that travel together, the first lends its name to their ids. */
static ct_variable first_companion(ct_value variables, ct_variable table) {
    for (size_t i = 0; i < ct_length(variables); i++)
        if (ct_same(cti_cached_table(ct_at(variables, i)), table)) return ct_at(variables, i);
    return CT_NONE;
}

static void add_variable(safetensors_writer *w, json_t *entries, ct_value variables,
                         ct_variable v) {
    ct_variable table = cti_cached_table(v), first = first_companion(variables, table);
    ct_cache_info info = info_of(v);
    ct_dims whole = ct_shape(v);
    json_t *entry = json_pack("{s:o, s:I}", "whole", json_of_dims(whole), "pieces",
                              (json_int_t)ct_mesh_size(info.mesh, NULL));
    safetensors_put(w, entries, ct_variable_name(v), entry);
    if (ct_failed(w->ct)) return;

    int64_t shape[CT_MAX_RANK] = {info.changed_rows};
    for (int64_t i = 1; i < whole.count; i++) shape[i] = whole.values[i];
    const char *ids = name_tensor(w, entry, "ids", first);
    if (ct_same(v, first)) safetensors_add_stream(w, ids, CT_I64, CT_DIMS(shape[0]), write_ids, v);
    safetensors_add_stream(w, name_tensor(w, entry, "rows", v), ct_dtype_of(v),
                           (ct_dims){shape, whole.count}, write_rows, v);
    if (ct_same(v, table))
        safetensors_add(w, name_tensor(w, entry, "origin", v), cti_table_origin(v));
}

static bool take_nothing(ct_tensor ids, ct_tensor rows, void *user) {
    (void)ids, (void)rows, (void)user;
    return false;
}

/* State that is older than the cache joins it at its first export, which may reorder the rows.
 */
static void settle_order(ct_value variables) {
    for (size_t i = 0; i < ct_length(variables); i++)
        cti_export_rows(ct_at(variables, i), take_nothing, NULL);
}

void add_cached_rows(safetensors_writer *w, ct_value variables) {
    if (!ct_length(variables)) return;
    settle_order(variables);
    json_t *entries = json_object();
    for (size_t i = 0; i < ct_length(variables); i++)
        add_variable(w, entries, variables, ct_at(variables, i));
    safetensors_add_json(w, CACHED_KEY, entries);
}
