/* Whatever changes a cache's size, columns or contents builds a new one beside it, and swaps the
 * two once nothing can fail. */
#include "base/map.h"
#include "base/util.h"
#include "cache/cache.h"

/* The variables may be of several tables. */
typedef struct change {
    ct_context *ct;
    arena arena;
    list variables;
    const cti_row_source *sources; /* One for each variable, or NULL. */
} change;

/* ---- Filling one column ---- */

typedef struct filling {
    row_cache *cache;
    const cache_column *column;
} filling;

static bool put_rows(void *user, const int64_t *ids, const char *rows, int64_t count) {
    const filling *f = user;
    return cache_import(f->cache, f->column, (id_list){CT_I64, count, .ids = ids}, rows);
}

static bool put_whole(filling *f, const tensor *value) {
    enum { PIECE = 1024 };
    int64_t ids[PIECE];
    for (int64_t first = 0, total = value->type.shape.dims[0]; first < total; first += PIECE) {
        for (int i = 0; i < PIECE; i++) ids[i] = first + i;
        if (!put_rows(f, ids, (char *)value->data + (size_t)first * f->column->bytes,
                      min_i64(PIECE, total - first)))
            return false;
    }
    return true;
}

static bool fits(const variable *v, const tensor *ids, const tensor *rows) {
    ir_type wanted = v->type;
    wanted.shape.dims[0] = type_count(&ids->type);
    return (dtype_is_integer(ids->type.dtype) && ids->type.shape.rank == 1 &&
            type_equal(&wanted, &rows->type)) ||
           fail(&v->object.env->error, CT_ERROR_ARGUMENT,
                "ids %s and rows %s do not fit \"%s\", %s", type_name(&ids->type).text,
                type_name(&rows->type).text, v->name, type_name(&v->type).text);
}

static void put_pair(filling *f, const variable *v, ct_value pair) {
    ct_context *ct = f->cache->ct;
    const tensor *given = handle_get_as(ct, ct_at(pair, 0), &tensor_class, "import_rows"),
                 *rows = handle_get_as(ct, ct_at(pair, 1), &tensor_class, "import_rows");
    if (given && rows && fits(v, given, rows))
        cache_import(f->cache, f->column, ids_in(given), rows->data);
}

static bool put_source(filling *f, const variable *v, const cti_row_source *source) {
    ct_context *ct = f->cache->ct;
    for (bool more = source->next; more && context_ok(ct);) {
        ct_scope scope = scope_open_guarded(ct);
        ct_value pair = source->next(source->user);
        more = pair.context;
        if (more) put_pair(f, v, pair);
        ct_scope_close(scope);
    }
    return context_ok(ct);
}

static int position_of(const change *ch, const object *mark) {
    for (int i = 0; i < ch->variables.count; i++)
        if (((variable *)ch->variables.items[i])->mark == mark) return i;
    return -1;
}

static bool fill_column(const change *ch, filling *f) {
    int at = position_of(ch, f->column->mark);
    const variable *v = at < 0 ? NULL : ch->variables.items[at];
    if (v && ch->sources) return put_source(f, v, &ch->sources[at]);
    row_cache *old = cache_of(f->cache->table);
    const cache_column *before = old ? column_with(old, f->column->mark) : NULL;
    if (before) return cache_export(old, before, before->bytes, put_rows, f);
    return !v || !v->value || put_whole(f, v->value);
}

/* ---- A whole cache ---- */

static bool set_first_values(const change *ch, row_cache *c) {
    int at = position_of(ch, c->columns->mark);
    const row_cache *old = cache_of(c->table);
    if (at < 0 || !ch->sources || !ch->sources[at].origin.context) {
        const first_values *kept = old ? &old->first : &c->table->first;
        c->first = (first_values){retain(kept->compute), retain(kept->key)};
        return true;
    }
    bool agrees, is_complete = c->changed_rows == ceil_div(c->places.rows - c->rank, c->ranks);
    if (!adopt_origin(c, ch->sources[at].origin, &agrees)) return false;
    return agrees || is_complete ||
           fail(context_error(c->ct), CT_ERROR_ARGUMENT,
                "\"%s\" was saved without the rows that still had their first values, and its "
                "initialiser does not give those; make it with the same one as before",
                c->table->name);
}

/* The table's own rows come before it has first values, which they would only replace. */
static bool fill_cache(const change *ch, row_cache *c) {
    if (!fill_column(ch, &(filling){c, c->columns})) return false;
    if (c->imported != c->changed_rows)
        return fail(context_error(c->ct), CT_ERROR_ARGUMENT,
                    "an id is repeated among the rows of \"%s\"", c->table->name);
    if (!set_first_values(ch, c)) return false;
    for (int i = 1; i < c->column_count; i++)
        if (!fill_column(ch, &(filling){c, &c->columns[i]})) return false;
    return true;
}

static const object_class mark_class = {"a column", NULL};

static bool plan_column(change *ch, cache_plan *plan, object *mark, ct_dtype dtype) {
    for (int i = 0; i < plan->columns.count; i++)
        if (((column_plan *)plan->columns.items[i])->mark == mark) return true;
    return mark &&
           list_push(&ch->arena, &plan->columns,
                     arena_copy(&ch->arena, &(column_plan){mark, dtype}, 1, sizeof(column_plan)));
}

static bool plan_variable(change *ch, cache_plan *plan, variable *v) {
    if (v->residence.mesh)
        return fail(context_error(ch->ct), CT_ERROR_ARGUMENT,
                    "\"%s\" is sharded, so it cannot be cached; call ct_unshard first", v->name);
    if (!v->mark) v->mark = object_new(&ch->ct->env, &mark_class, sizeof *v->mark);
    return variable_is_free(ch->ct, v) && plan_column(ch, plan, v->mark, v->type.dtype);
}

/* A column whose mark only the cache holds has lost its variable. */
static bool plan_columns(change *ch, cache_plan *plan) {
    const row_cache *old = cache_of(plan->table);
    if (!plan_variable(ch, plan, plan->table)) return false;
    for (int i = 0; old && i < old->column_count; i++)
        if (old->columns[i].mark->refs > 1 &&
            !plan_column(ch, plan, old->columns[i].mark, old->columns[i].rows->type.dtype))
            return false;
    for (int i = 0; i < ch->variables.count; i++)
        if (table_of(ch->variables.items[i]) == plan->table &&
            !plan_variable(ch, plan, ch->variables.items[i]))
            return false;
    return true;
}

/* A source may call anything, but must leave the table alone. */
static row_cache *rebuilt(change *ch, cache_plan plan) {
    row_cache *c = plan_columns(ch, &plan) ? cache_new(ch->ct, &plan) : NULL;
    if (!c) return NULL;
    plan.table->in_use = true;
    bool filled = fill_cache(ch, c);
    plan.table->in_use = false;
    if (filled) return c;
    release(c);
    return NULL;
}

static cache_plan plan_as_before(variable *owner) {
    const row_cache *c = cache_of(owner);
    return (cache_plan){owner, c->capacity, c->records.file ? row_file_path(c->records.file) : NULL,
                        .mesh = c->mesh};
}

/* What building it has moved does not count. */
static void install(const change *ch, row_cache *c) {
    variable *owner = c->table;
    row_cache *old = cache_of(owner);
    c->traffic = old ? old->traffic : (cache_traffic){0};
    if (c->records.file) row_file_take_over(c->records.file);
    owner->cache = &c->object;
    release(old);
    for (int i = 0; i < ch->variables.count; i++)
        if (table_of(ch->variables.items[i]) == owner) variable_set(ch->variables.items[i], NULL);
}

static bool rebuild(change *ch, cache_plan plan) {
    row_cache *c = rebuilt(ch, plan);
    if (c) install(ch, c);
    arena_free(&ch->arena);
    return c;
}

bool cache_join(ct_context *ct, const list *variables) {
    for (int i = 0; i < variables->count; i++) {
        variable *v = variables->items[i];
        if (!cache_is_free(cache_of(v))) return false;
        if (!column_with(cache_of(v), v->mark) &&
            !rebuild(&(change){ct, {.env = &ct->env}, *variables, NULL},
                     plan_as_before(table_of(v))))
            return false;
    }
    return true;
}

bool cache_table(ct_context *ct, cache_plan plan) {
    list only = {(void *[]){plan.table}, 1, 1};
    return rebuild(&(change){ct, {.env = &ct->env}, only, NULL}, plan);
}

bool cache_replace(ct_context *ct, const list *variables, const cti_row_source *sources) {
    change ch = {ct, {.env = &ct->env}, *variables, sources};
    map made = {.arena = &ch.arena};
    for (int i = 0; i < variables->count && context_ok(ct); i++) {
        variable *owner = table_of(variables->items[i]);
        if (map_get(&made, owner)) continue;
        row_cache *c = rebuilt(&ch, plan_as_before(owner));
        if (!map_put(&made, owner, c)) release(c);
    }
    for (int i = 0; i < map_count(&made); i++) {
        if (context_ok(ct))
            install(&ch, map_value(&made, i));
        else
            release(map_value(&made, i));
    }
    arena_free(&ch.arena);
    return context_ok(ct);
}
