/* All of a column's rows, out and in, a batch at a time. */
#include "base/util.h"
#include "cache/cache.h"

enum { BATCH_BYTES = 1 << 20, LARGEST_BATCH = 8192 };
/* Records do not hold their ids, so each window of them takes a walk over all the places. */
enum { MOST_WINDOWS = 16, SMALLEST_WINDOW = 1 << 20 };

typedef struct exporter {
    const row_cache *cache;
    const cache_column *column; /* Or NULL, and then `rows` stays zero. */
    row_visitor *visit;
    void *user;
    int64_t capacity, count; /* Of a batch. */
    int64_t *ids;
    row_place *places;
    row_copy *copies;
    char *rows, *staging;
} exporter;

/* A batch is all of slots, or all of records. */
static bool flush(exporter *e) {
    const record_store *records = &e->cache->records;
    const cache_column *column = e->column;
    int64_t count = e->count;
    if (!count) return true;
    e->count = 0;
    if (!column) return e->visit(e->user, e->ids, e->rows, count);
    bool resident = e->places[0] >= RESIDENT;
    int cause = resident ? 0 : records_transfer(records, false, e->places, count, e->staging);
    if (cause) return row_file_fail(records->file, "read rows", cause);
    for (int64_t i = 0; i < count; i++) {
        const char *from = resident
                               ? in_slot(column, e->places[i] - RESIDENT)
                               : record_at(records, e->places[i], e->staging, i) + column->offset;
        e->copies[i] = (row_copy){e->rows + (size_t)i * column->bytes, from, column->bytes, false};
    }
    device *d = e->cache->ct->device;
    d->copy_rows(d, e->copies, (size_t)count);
    return e->visit(e->user, e->ids, e->rows, count);
}

static bool add_row(exporter *e, int64_t id, row_place place) {
    e->ids[e->count] = id;
    e->places[e->count++] = place;
    return e->count < e->capacity || flush(e);
}

static bool export_slots(exporter *e) {
    const row_cache *c = e->cache;
    for (int64_t slot = 0; slot < c->capacity; slot++)
        if ((c->states[slot] & SLOT_CHANGED || c->occupants[slot].record) &&
            !add_row(e, c->occupants[slot].id, RESIDENT + (row_place)slot))
            return false;
    return flush(e);
}

static bool export_records(exporter *e, arena *a) {
    int64_t total = e->cache->records.count;
    int64_t window = min_i64(total, max_i64(SMALLEST_WINDOW, ceil_div(total, MOST_WINDOWS)));
    int64_t *ids = ARENA_NEW(a, int64_t, window);
    for (int64_t first = 1; ids && first <= total; first += window) {
        int64_t count = min_i64(window, total + 1 - first);
        places_invert(&e->cache->places, (row_place)first, count, ids);
        for (int64_t i = 0; i < count; i++)
            if (ids[i] >= 0 && !add_row(e, ids[i], (row_place)(first + i))) return false;
    }
    return ids && flush(e);
}

bool cache_export(row_cache *c, const cache_column *column, size_t bytes, row_visitor *visit,
                  void *user) {
    moving_finish(c);
    arena a = {.env = c->object.env};
    int64_t most = min_i64(LARGEST_BATCH, BATCH_BYTES / (int64_t)c->records.bytes + 1);
    most = min_i64(most, c->changed_rows);
    exporter e = {c,
                  column,
                  visit,
                  user,
                  most,
                  .ids = ARENA_NEW(&a, int64_t, most),
                  .places = ARENA_NEW(&a, row_place, most),
                  .copies = ARENA_NEW(&a, row_copy, most),
                  .rows = arena_alloc(&a, (size_t)most, bytes),
                  .staging = arena_alloc(&a, c->records.file ? (size_t)most : 0, c->records.bytes)};
    bool ok = context_ok(c->ct) && export_slots(&e) && export_records(&e, &a);
    arena_free(&a);
    return ok;
}

bool cache_import(row_cache *c, const cache_column *column, id_list l, const char *rows) {
    int64_t most = min_i64(min_i64(l.count, c->capacity), LARGEST_BATCH);
    size_t bytes = (size_t)most * (sizeof(row_copy) + sizeof(int64_t));
    row_copy *copies = pool_alloc(c->object.env, bytes);
    for (int64_t first = 0; copies && first < l.count; first += most) {
        id_list some = {l.dtype, min_i64(most, l.count - first), true,
                        (const char *)l.ids + (size_t)first * ct_dtype_size(l.dtype),
                        (int64_t *)(copies + most)};
        cache_start_run(c);
        if (!cache_locate(c, &some, 1, 0)) break;
        for (int64_t i = 0; i < some.count; i++) {
            c->imported += some.slots[i] < c->capacity;
            copies[i] =
                (row_copy){in_slot(column, some.slots[i]),
                           rows + (size_t)(first + i) * column->bytes, column->bytes, false};
        }
        c->ct->device->copy_rows(c->ct->device, copies, (size_t)some.count);
    }
    pool_free(c->object.env, copies, bytes);
    return context_ok(c->ct);
}
