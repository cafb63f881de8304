#include "nn/stored.h"

#include <string.h>

/* Of a dense tensor, a cached variable takes about so much at a time. */
enum { CHUNK_BYTES = 1 << 20 };

bool stored_is_complete(const cti_stored *s) {
    bool can_read = s->rows ? s->rows->next && s->shape.count : s->read != NULL;
    return s->name && can_read && s->shape.count >= 0 && s->shape.count <= CT_MAX_RANK &&
           (!s->shape.count || s->shape.values);
}

static size_t row_bytes(const cti_stored *s) {
    size_t bytes = ct_dtype_size(s->dtype);
    for (int64_t i = 1; i < s->shape.count; i++) bytes *= (size_t)s->shape.values[i];
    return bytes;
}

static bool has_every_row(const cti_stored *s) {
    return !s->rows || s->rows->count == s->shape.values[0];
}

static bool check_read(ct_context *ct, const cti_stored *s, ct_tensor x, ct_dtype dtype,
                       ct_dims shape) {
    if (check_tensor(ct, "restore", "what is read", x) &&
        (ct_dtype_of(x) != dtype || !same_dims(ct_shape(x), shape)))
        ct_fail(ct, CT_ERROR_ARGUMENT, "restore: reading \"%s\" gave %s, not %s", s->name,
                describe(x).text, describe_type(dtype, shape).text);
    return !ct_failed(ct);
}

/* ---- Into a variable that is not cached ---- */

/* A dense tensor in the making. */
typedef struct gathering {
    ct_context *ct;
    const cti_stored *source;
    ct_range wanted; /* The rows that `elements` has room for. */
    char *elements;
    bool *seen; /* For every row. */
} gathering;

static void place_row(const gathering *g, int64_t id, const char *row) {
    const cti_stored *s = g->source;
    bool in_range = id >= 0 && id < s->shape.values[0];
    if (!in_range || g->seen[id]) {
        ct_fail(g->ct, in_range ? CT_ERROR_ARGUMENT : CT_ERROR_INDEX,
                "restore: the id %" PRId64 " is %s among the %" PRId64 " rows of \"%s\"", id,
                in_range ? "repeated" : "out of range", s->shape.values[0], s->name);
        return;
    }
    g->seen[id] = true;
    if (id >= g->wanted.start && id < g->wanted.stop)
        memcpy(g->elements + (size_t)(id - g->wanted.start) * row_bytes(s), row, row_bytes(s));
}

static void place_rows(const gathering *g, ct_value pair) {
    ct_tensor given = ct_at(pair, 0);
    size_t count = (size_t)ct_count(given), size = row_bytes(g->source);
    int64_t *ids = ct_alloc(g->ct, count, sizeof *ids);
    char *rows = ct_alloc(g->ct, count, size);
    bool ok = check_read(g->ct, g->source, given, CT_I64, CT_DIMS((int64_t)count)) &&
              ct_copy_to(given, ids, count * sizeof *ids) &&
              ct_copy_to(ct_at(pair, 1), rows, count * size);
    for (size_t i = 0; ok && i < count; i++) place_row(g, ids[i], rows + i * size);
    ct_free(g->ct, rows);
    ct_free(g->ct, ids);
}

static ct_tensor gather_rows(ct_context *ct, const cti_stored *s, ct_range wanted) {
    if (!has_every_row(s))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "restore: \"%s\" was cached, and only the %" PRId64 " of its %" PRId64
                       " rows that changed were saved; call ct_cache_rows on its table first",
                       s->name, s->rows->count, s->shape.values[0]);
    int64_t shape[CT_MAX_RANK];
    memcpy(shape, s->shape.values, (size_t)s->shape.count * sizeof *shape);
    shape[0] = wanted.stop - wanted.start;
    gathering g = {ct, s, wanted, ct_alloc(ct, (size_t)shape[0], row_bytes(s)),
                   ct_alloc(ct, (size_t)s->shape.values[0], sizeof(bool))};
    for (bool more = g.elements && g.seen; more && !ct_failed(ct);) {
        ct_scope scope = ct_scope_open(ct);
        ct_value pair = s->rows->next(NULL, s->rows->user);
        more = ct_kind_of(pair) != CT_KIND_NONE;
        if (more) place_rows(&g, pair);
        ct_scope_close(scope);
    }
    ct_tensor rows = ct_tensor_new(ct, s->dtype, (ct_dims){shape, s->shape.count}, g.elements);
    ct_free(ct, g.seen);
    ct_free(ct, g.elements);
    return rows;
}

ct_tensor stored_read(ct_context *ct, const cti_stored *s, const ct_range *ranges) {
    ct_tensor x = s->rows ? gather_rows(ct, s, ranges[0]) : s->read(ranges, s->user);
    int64_t shape[CT_MAX_RANK];
    for (int64_t i = 0; i < s->shape.count; i++) {
        shape[i] = ranges[i].stop - ranges[i].start;
        if (s->rows && i && shape[i] < s->shape.values[i])
            x = ct_slice(x, i, ranges[i].start, ranges[i].stop);
    }
    check_read(ct, s, x, s->dtype, (ct_dims){shape, s->shape.count});
    return ct_stop_gradient(x);
}

/* ---- Into one that is ---- */

static ct_value next_dense_rows(row_import *import) {
    ct_context *ct = import->variable.context;
    const cti_stored *s = import->source;
    int64_t start = import->done, count = s->shape.values[0] - start;
    int64_t most = (int64_t)(CHUNK_BYTES / (row_bytes(s) + sizeof start)) + 1;
    if (!count) return CT_NONE;
    if (count > most) count = most;
    import->done += count;
    ct_range ranges[CT_MAX_RANK] = {{0}};
    whole_ranges(s->shape, ranges);
    ranges[0] = (ct_range){start, start + count};
    ct_tensor ids = ct_add(ct_iota(ct, CT_DIMS(count)), ct_scalar(ct, CT_I64, (double)start));
    return ct_pair(ids, stored_read(ct, s, ranges));
}

static ct_value next_rows(void *user) {
    row_import *import = user;
    const cti_stored_rows *rows = import->source->rows;
    return rows ? rows->next(import->split, rows->user) : next_dense_rows(import);
}

/* With every row given, the first values do not matter, so any initialiser will do. */
static ct_tensor origin_for(const row_import *import) {
    const cti_stored *s = import->source;
    if (!s || has_every_row(s)) return CT_NONE;
    bool is_table = ct_same(cti_cached_table(import->variable), import->variable);
    if (is_table != (s->rows->origin.context != NULL))
        ct_fail(import->variable.context, CT_ERROR_ARGUMENT,
                "restore: \"%s\" %s a table's state, whose other rows are zeros, but %s a table",
                s->name, is_table ? "was saved as" : "is", is_table ? "is" : "was saved as");
    return s->rows->origin;
}

void stored_import(ct_context *ct, row_import *imports, size_t count) {
    cti_row_source *sources = ct_alloc(ct, count, sizeof *sources);
    for (size_t i = 0; sources && i < count; i++) {
        row_import *import = &imports[i];
        ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
        ct_cache_info_of(cti_cached_table(import->variable), &info);
        import->split = info.mesh;
        sources[i] = (cti_row_source){import->variable, origin_for(import),
                                      import->source ? next_rows : NULL, import};
    }
    if (!ct_failed(ct)) cti_import_rows(sources, count);
    ct_free(ct, sources);
}
