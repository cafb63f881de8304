/* The cache of a table's rows. Compiled code sees each of its columns as a small table, and asks
 * for the slots that stand for its ids.
 *
 * A row is in a slot, in a record, or nowhere, and then has its first values. One that is resident
 * and unchanged keeps its record, so it can leave for nothing. One that changes gives its record
 * up, and is written to a free one when it leaves. So no write goes over the only copy of a row,
 * and a full disk loses nothing. */
#ifndef COTAN_CACHE_CACHE_H
#define COTAN_CACHE_CACHE_H

#include "cache/records.h"
#include "core/function.h"
#include "core/tensor.h"

#include <cotan-private/rows.h>
#include <cotan/cache.h>
#include <sys/types.h>

/* The table, or a variable that travels with it. */
typedef struct cache_column {
    object *mark;         /* The variable has it too, as long as that lives. */
    tensor *rows;         /* By slot. */
    size_t bytes, offset; /* Of a row, and of that in a record. */
} cache_column;

typedef struct occupant {
    int64_t id; /* -1 in a slot that is empty. */
    row_place record;
} occupant;

/* What each lookup needs to know about a slot, in one word. */
enum {
    SLOT_USES = 3, /* Counts its recent uses. It stays while it has any. */
    SLOT_CHANGED = 4,
    SLOT_MOVING = 8,
    SLOT_STAMP_SHIFT = 4 /* The rest is the stamp of the run that has used it last, or wants it. */
};

typedef struct cache_traffic {
    int64_t hits, misses, prefetched, bytes_read, bytes_written;
} cache_traffic;

typedef struct row_cache {
    object object;
    ct_context *ct;
    variable *table; /* Which holds the cache. */
    first_values first;
    const ct_mesh *mesh;
    int64_t ranks, rank;

    cache_column *columns; /* The table's comes first. */
    int column_count;

    int64_t capacity, hand, turns;
    /* One more stands for other ranks' rows, and always looks used and changed. */
    uint32_t *states;
    occupant *occupants;
    places places;
    record_store records;

    uint32_t stamp; /* Of the present run, or the last. It is odd. */
    int64_t pinned; /* The rows that it has used. */

    struct moving *moving; /* What a prefetch has under way, if anything. */
    pid_t process;
    int64_t changed_rows;
    int64_t imported; /* Of this rank's rows, in any column. */
    cache_traffic traffic;
} row_cache;

static inline variable *table_of(variable *v) { return v->leader ? v->leader : v; }
/* NULL if it is not cached. */
static inline row_cache *cache_of(const variable *v) {
    return (row_cache *)(v->leader ? v->leader : v)->cache;
}
/* A split table has one more, for the rows of other ranks. It is zero at the start of a run. */
static inline int64_t slot_count(const row_cache *c) { return c->capacity + (c->ranks > 1); }

static inline char *in_slot(const cache_column *column, int64_t slot) {
    return (char *)column->rows->data + (size_t)slot * column->bytes;
}

/* cache.c */

typedef struct cache_plan {
    variable *table;
    int64_t capacity;
    const char *path;
    const ct_mesh *mesh;
    list columns; /* Of column_plan. The table's comes first. */
} cache_plan;

typedef struct column_plan {
    object *mark;
    ct_dtype dtype;
} column_plan;

/* With no rows, and zeros for first values. The table does not have it yet. */
row_cache *cache_new(ct_context *ct, const cache_plan *plan);
/* NULL if there is none with this mark. */
cache_column *column_with(const row_cache *c, const object *mark);
/* False, with an error, if a running plan has it or it is that of another process. */
bool cache_is_free(const row_cache *c);
/* Records that a split table is used outside ct_parallel, and returns false. */
bool fail_as_split(const row_cache *c);

/* clock.c: which rows stay. */

/* The rows of earlier runs may leave from now on. */
void cache_start_run(row_cache *c);
/* Marks slots as moving whose stamps are not from the present run's to `last_kept`, and lists them.
 * It returns how many, which is `wanted` if there are enough. */
int64_t choose_victims(row_cache *c, uint32_t last_kept, uint32_t *slots, int64_t wanted);

static inline uint32_t stamp_of(uint32_t state) { return state >> SLOT_STAMP_SHIFT; }
static inline uint32_t stamped(uint32_t state, uint32_t stamp) {
    return (state & ((1 << SLOT_STAMP_SHIFT) - 1)) | stamp << SLOT_STAMP_SHIFT;
}

/* locate.c */

/* Both arrays are in the device's memory or the host's, and do not overlap. */
typedef struct id_list {
    ct_dtype dtype;
    int64_t count;
    bool writes;
    const void *ids;
    int64_t *slots;
} id_list;

static inline id_list ids_in(const tensor *t) {
    return (id_list){t->type.dtype, type_count(&t->type), .ids = t->data};
}

/* Brings the rows in for the rest of the run, and finds their slots. `most_ids` bounds those of the
 * whole run, for the message if they do not fit, or is 0. */
bool cache_locate(row_cache *c, const id_list *lists, int count, int64_t most_ids);
/* Starts to bring rows in for the run after the next. */
bool cache_prefetch(row_cache *c, id_list l);

/* moving.c. A plan to give slots to other rows, one move a slot. A move is whole or not begun. */

/* Sets slots aside for up to this many moves, as choose_victims does. Those that are used get the
 * stamp `last_kept`. The plan becomes the cache's, which must have none. */
bool moving_begin(row_cache *c, int64_t most, uint32_t last_kept);
/* Gives the slot of a row that is at `from`, or -1 if none is left. From now on that is its place,
 * unless moving_finish takes it back. */
int64_t moving_add(row_cache *c, int64_t id, row_place from, bool writes);
/* Carries the moves out, on the caller's threads or on a thread of their own. */
bool moving_start(row_cache *c, bool in_background);
/* Waits for them, and takes back those that were not made. A prefetch that has failed is no error,
 * since the run that needs its rows tries again. It does nothing if there are none. */
bool moving_finish(row_cache *c);

/* contents.c */

/* Both arrays are in the host's memory. */
typedef bool row_visitor(void *user, const int64_t *ids, const char *rows, int64_t count);
/* Visits the changed rows. A NULL column is zeros of `bytes` a row. */
bool cache_export(row_cache *c, const cache_column *column, size_t bytes, row_visitor *visit,
                  void *user);
/* Sets rows, from the device's memory or the host's. The list has no slots. */
bool cache_import(row_cache *c, const cache_column *column, id_list l, const char *rows);

/* origin.c */

/* Computes the first values of these rows of the table. */
tensor *first_rows(const row_cache *c, const int64_t *ids, int64_t count);
/* As cti_table_origin. */
ct_tensor origin_of(const row_cache *c);
/* Gives the cache the first values that a saved origin stands for, or else sets `*fits` false. */
bool adopt_origin(row_cache *c, ct_tensor origin, bool *fits);

/* rebuild.c */

/* Moves the table to a new cache. The plan has no columns yet. */
bool cache_table(ct_context *ct, cache_plan plan);
/* These take cached variables. The first gives a column to each that has none yet, and checks that
 * their caches are free. The second is cti_import_rows. */
bool cache_join(ct_context *ct, const list *variables);
bool cache_replace(ct_context *ct, const list *variables, const cti_row_source *sources);

#endif
