#include "cache/cache.h"

#include "base/util.h"
#include "core/mesh.h"

#include <unistd.h>

static void destroy_cache(object *o) {
    row_cache *c = (row_cache *)o;
    moving_finish(c);
    for (int i = 0; i < c->column_count; i++) {
        release(c->columns[i].mark);
        release(c->columns[i].rows);
    }
    mem_free(o->env, c->columns);
    mem_free(o->env, c->states);
    mem_free(o->env, c->occupants);
    places_free(&c->places);
    records_free(&c->records);
    first_values_clear(&c->first);
}

static const object_class cache_class = {"a cache", destroy_cache};

/* Returns the bytes of a record, or 0. */
static size_t add_columns(row_cache *c, const list *plans) {
    size_t offset = 0;
    c->columns = mem_zalloc(c->object.env, (size_t)plans->count, sizeof *c->columns);
    for (int i = 0; c->columns && i < plans->count; i++) {
        const column_plan *plan = plans->items[i];
        ir_type type = tensor_type(plan->dtype, c->table->type.shape);
        type.shape.dims[0] = slot_count(c);
        cache_column *column = &c->columns[c->column_count++];
        *column = (cache_column){retain(plan->mark), tensor_new(c->ct, &type),
                                 type_bytes(&type) / (size_t)slot_count(c), offset};
        if (!column->rows) return 0;
        offset += column->bytes;
    }
    return offset;
}

static bool add_slots(row_cache *c) {
    c->states = mem_zalloc(c->object.env, (size_t)c->capacity + 1, sizeof *c->states);
    c->occupants = mem_alloc(c->object.env, (size_t)c->capacity, sizeof *c->occupants);
    for (int64_t i = 0; c->occupants && i < c->capacity; i++)
        c->occupants[i] = (occupant){-1, NOWHERE};
    return c->states && c->occupants;
}

static bool add_store(row_cache *c, size_t record_bytes, const char *path) {
    env *e = c->object.env;
    const row_cache *old = cache_of(c->table);
    if (!records_init(&c->records, e, record_bytes, c->places.rows, c->capacity)) return false;
    if (!path) return true;
    c->records.file =
        row_file_open(e, path, &c->table->type, record_bytes, old ? old->records.file : NULL);
    return c->records.file;
}

row_cache *cache_new(ct_context *ct, const cache_plan *plan) {
    row_cache *c = object_new(&ct->env, &cache_class, sizeof *c);
    if (!c) return NULL;
    c->ct = ct;
    c->table = plan->table;
    c->mesh = plan->mesh;
    c->ranks = c->mesh ? group_size(c->mesh, WHOLE_MESH) : 1;
    c->rank = c->mesh ? group_place(c->mesh, WHOLE_MESH) : 0;
    c->places = (places){&ct->env, .rows = c->table->type.shape.dims[0]};
    c->capacity = min_i64(plan->capacity, ceil_div(c->places.rows, c->ranks));
    c->stamp = 1;
    c->process = getpid();
    size_t record_bytes = add_columns(c, &plan->columns);
    if (record_bytes && add_slots(c) && places_reserve(&c->places, 0) &&
        add_store(c, record_bytes, plan->path))
        return c;
    release(c);
    return NULL;
}

cache_column *column_with(const row_cache *c, const object *mark) {
    for (int i = 0; i < c->column_count; i++)
        if (c->columns[i].mark == mark) return &c->columns[i];
    return NULL;
}

/* A forked child shares the file, and does not have the thread of a prefetch. */
bool cache_is_free(const row_cache *c) {
    if ((c->records.file || c->moving) && c->process != getpid())
        return fail(context_error(c->ct), CT_ERROR_FILE,
                    "\"%s\" belongs to the process that cached it, which %s", c->table->name,
                    c->records.file ? "is writing its file" : "was prefetching at the fork");
    return variable_is_free(c->ct, c->table);
}

bool fail_as_split(const row_cache *c) {
    return fail(context_error(c->ct), CT_ERROR_ARGUMENT,
                "\"%s\" is split over ranks, so this one has only some of its rows; use it in a "
                "function from ct_parallel on the same mesh",
                c->table->name);
}
