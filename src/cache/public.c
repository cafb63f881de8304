/* The functions of cotan/cache.h, which check their arguments. */
#include "cache/cache.h"
#include "core/arguments.h"
#include "core/mesh.h"
#include "core/trace.h"

#include <inttypes.h>

static variable *outside_traces(ct_variable handle, const char *who) {
    ct_context *ct = handle.context;
    variable *v = handle_get_as(ct, handle, &variable_class, who);
    if (v && ct->trace)
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it cannot be called while tracing", who);
    return context_ok(ct) ? v : NULL;
}

/* It need not have a column yet. */
static variable *cached_variable(ct_variable handle, const char *who) {
    variable *v = outside_traces(handle, who);
    if (v && !variable_is_cached(v))
        ct_fail(handle.context, CT_ERROR_ARGUMENT, "%s: \"%s\" is not cached; see ct_cache_rows",
                who, v->name);
    return v && context_ok(handle.context) && cache_is_free(cache_of(v)) ? v : NULL;
}

static bool can_cache(ct_context *ct, const variable *v, int64_t rows, const ct_mesh *mesh) {
    error *e = context_error(ct);
    const row_cache *old = cache_of(v);
    int axis;
    if (old && v->leader)
        return fail(e, CT_ERROR_ARGUMENT, "\"%s\" travels with \"%s\", and shares its cache",
                    v->name, v->leader->name);
    if (!v->type.shape.rank || !type_count(&v->type))
        return fail(e, CT_ERROR_ARGUMENT, "\"%s\" is %s, and has no rows to cache", v->name,
                    type_name(&v->type).text);
    if (rows < 1 || (rows >= RESIDENT && v->type.shape.dims[0] >= RESIDENT))
        return fail(e, CT_ERROR_ARGUMENT, "a cache has 1 to %" PRIu32 " rows, not %" PRId64,
                    RESIDENT - 1, rows);
    if (old && old->ranks > 1 && mesh != old->mesh)
        return fail(e, CT_ERROR_ARGUMENT,
                    "\"%s\" is split over a mesh, and must stay so; to move it to another, use "
                    "ct_save_shards and ct_load_shards",
                    v->name);
    return (!old || cache_is_free(old)) &&
           (!mesh || (read_mesh_axis(ct, "cache_rows", mesh, NULL, &axis) &&
                      mesh_can_run(mesh, "cache_rows")));
}

bool ct_cache_rows(ct_variable handle, int64_t rows, const ct_cache_options *options) {
    ct_context *ct = handle.context;
    ct_cache_options o = CT_CACHE_DEFAULTS;
    variable *v = outside_traces(handle, "cache_rows");
    if (!v || !cti_read_options(ct, "cache_rows", options, &o)) return false;
    if (can_cache(ct, v, rows, o.mesh)) {
        variable_detach(v);
        v->revision += cache_table(ct, (cache_plan){v, rows, o.file, .mesh = o.mesh});
    }
    error_blame(context_error(ct), "cache_rows");
    return context_ok(ct);
}

ct_variable cti_cached_table(ct_variable handle) {
    ct_context *ct = handle.context;
    variable *v = handle_get_as(ct, handle, &variable_class, "cached_table");
    if (!v) return poison(ct);
    /* What is traced may depend on the answer, so a change must be noticed. */
    if (ct->trace) trace_lift(ct, &v->object, "cached_table");
    return variable_is_cached(v) ? handle_new(ct, retain(table_of(v))) : CT_NONE;
}

void ct_prefetch_rows(ct_variable handle, ct_tensor given) {
    ct_context *ct = handle.context;
    const variable *v = outside_traces(handle, "prefetch_rows");
    tensor *ids = v ? (tensor *)operand_get(ct, given, "prefetch_rows") : NULL;
    if (!ids) return;
    if (!dtype_is_integer(ids->type.dtype))
        ct_fail(ct, CT_ERROR_ARGUMENT, "the ids are %s, not integers", type_name(&ids->type).text);
    row_cache *c = context_ok(ct) ? cache_of(v) : NULL;
    if (c && cache_is_free(c)) cache_prefetch(c, ids_in(ids));
    release(ids);
    error_blame(context_error(ct), "prefetch_rows");
}

bool ct_cache_info_of(ct_variable handle, ct_cache_info *info) {
    const variable *v = cached_variable(handle, "cache_info_of");
    if (!v) return false;
    row_cache *c = cache_of(v);
    moving_finish(c);
    const cache_traffic *t = &c->traffic;
    ct_cache_info all = {sizeof all,      c->capacity,   (int64_t)c->records.bytes * slot_count(c),
                         c->changed_rows, t->hits,       t->misses,
                         t->prefetched,   t->bytes_read, t->bytes_written,
                         c->mesh};
    return write_sized(c->ct, "cache_info_of", info, &all);
}

typedef struct giving {
    ct_context *ct;
    const variable *variable;
    bool (*take)(ct_tensor ids, ct_tensor rows, void *user);
    void *user;
} giving;

static bool give_rows(void *user, const int64_t *ids, const char *rows, int64_t count) {
    const giving *g = user;
    ir_type type = g->variable->type;
    type.shape.dims[0] = count;
    ct_scope scope = scope_open_guarded(g->ct);
    ct_tensor some = ct_tensor_new(g->ct, CT_I64, CT_DIMS(count), ids);
    ct_tensor values = handle_new(g->ct, tensor_from(g->ct, &type, rows));
    bool more = context_ok(g->ct) && g->take(some, values, g->user);
    ct_scope_close(scope);
    return more && context_ok(g->ct);
}

/* One that has no column yet is zeros, unless it had a value when its table was cached. */
bool cti_export_rows(ct_variable handle, bool (*take)(ct_tensor ids, ct_tensor rows, void *user),
                     void *user) {
    ct_context *ct = handle.context;
    if (!take) ct_fail(ct, CT_ERROR_ARGUMENT, "export_rows: the function is NULL");
    variable *v = take ? cached_variable(handle, "export_rows") : NULL;
    if (!v || (v->value && !cache_join(ct, &(list){(void *[]){v}, 1, 1}))) return false;
    row_cache *c = cache_of(retain(v));
    c->table->in_use = true;
    bool ok =
        cache_export(c, column_with(c, v->mark), type_bytes(&v->type) / (size_t)c->places.rows,
                     give_rows, &(giving){ct, v, take, user});
    c->table->in_use = false;
    release(v);
    return ok;
}

ct_tensor cti_table_origin(ct_variable handle) {
    const variable *v = cached_variable(handle, "table_origin");
    return v ? origin_of(cache_of(v)) : poison(handle.context);
}

bool cti_import_rows(const cti_row_source *sources, size_t count) {
    ct_context *ct = sources && count ? sources->variable.context : NULL;
    if (!ct) return !count;
    arena a = {.env = &ct->env};
    map variables = {.arena = &a};
    list in_order = {0};
    for (size_t i = 0; i < count && context_ok(ct); i++) {
        handle_get(ct, sources[i].variable, "import_rows");
        variable *v = context_ok(ct) && sources[i].variable.context
                          ? cached_variable(sources[i].variable, "import_rows")
                          : NULL;
        if (!v || map_get(&variables, v))
            ct_fail(ct, CT_ERROR_ARGUMENT, "import_rows: source %zu needs a variable of its own",
                    i);
        else if (map_add(&variables, v) && list_push(&a, &in_order, v))
            retain(v);
    }
    if (context_ok(ct)) cache_replace(ct, &in_order, sources);
    for (int i = 0; i < in_order.count; i++) release(in_order.items[i]);
    arena_free(&a);
    return context_ok(ct);
}
