/* From ids to slots, and the choice of the rows that leave.
 *
 * That choice is a clock with a small count of uses. A row comes in with none, so the long tail of
 * ids that are seen once passes through without pushing out those that come back. */
#include "base/util.h"
#include "cache/cache.h"

#include <inttypes.h>
#include <stdio.h>

/* How many ids ahead their places are fetched from memory. */
enum { AHEAD = 24 };
/* Stamps go up by 2 a run. The even one before a run's marks the rows that it wants. */
enum { LAST_STAMP = (1 << (32 - SLOT_STAMP_SHIFT)) - 8 };

bool cache_read_ids(const row_cache *c, const ir_type *type, const void *data, int64_t *ids) {
    int64_t count = type_count(type);
    if (count) c->ct->device->copy(c->ct->device, ids, data, type_bytes(type));
    for (int64_t i = count - 1; type->dtype != CT_I64 && i >= 0; i--)
        ids[i] = load_index(type->dtype, ids, i);
    for (int64_t i = 0; i < count; i++)
        if ((uint64_t)ids[i] >= (uint64_t)c->places.rows)
            return fail(context_error(c->ct), CT_ERROR_INDEX,
                        "the id %" PRId64 " at position %" PRId64
                        " is out of range for \"%s\", which has %" PRId64 " rows",
                        ids[i], i, c->table->name, c->places.rows);
    return true;
}

static uint32_t stamp_of(uint32_t state) { return state >> SLOT_STAMP_SHIFT; }

static uint32_t stamped(uint32_t state, uint32_t stamp) {
    return (state & ((1 << SLOT_STAMP_SHIFT) - 1)) | stamp << SLOT_STAMP_SHIFT;
}

void cache_start_run(row_cache *c) {
    if (c->stamp >= LAST_STAMP) {
        for (int64_t i = 0; i < c->capacity; i++) c->states[i] = stamped(c->states[i], 0);
        c->stamp = 1;
    }
    c->stamp += 2;
    c->pinned = 0;
    device *d = c->ct->device;
    for (const cache_column *each = c->columns; c->ranks > 1 && each < c->columns + c->column_count;
         each++)
        d->clear(d, (char *)each->rows->data + (size_t)c->capacity * each->bytes, each->bytes);
}

static bool is_own(const row_cache *c, int64_t id) {
    return c->ranks == 1 || id % c->ranks == c->rank;
}

static void note_change(row_cache *c, int64_t slot) {
    occupant *o = &c->occupants[slot];
    if (o->record)
        records_give_back(&c->records, o->record);
    else
        c->changed_rows++;
    o->record = NOWHERE;
    c->states[slot] |= SLOT_CHANGED;
}

/* The next slot to give up whose stamp is outside this range, or -1. */
static int64_t next_victim(row_cache *c, uint32_t first_kept, uint32_t last_kept) {
    for (int64_t left = (SLOT_USES + 1) * c->capacity; left; left--) {
        int64_t slot = c->hand;
        uint32_t state = c->states[slot];
        c->hand = slot + 1 == c->capacity ? 0 : slot + 1;
        if (stamp_of(state) - first_kept <= last_kept - first_kept) continue;
        if (!(state & SLOT_USES)) return slot;
        c->states[slot] = state - 1;
    }
    return -1;
}

/* A position among the ids whose row was not resident. */
typedef struct miss {
    int64_t *id;
    bool writes;
} miss;

/* Without branches, since whether an id is a repeat cannot be foreseen. */
static void pin(row_cache *c, int64_t slot) {
    uint32_t state = c->states[slot], is_new = stamp_of(state) != c->stamp;
    c->pinned += is_new;
    c->states[slot] = stamped(state + (is_new & ((state & SLOT_USES) != SLOT_USES)), c->stamp);
}

/* Returns the end of the misses. A run whose rows are all at rest does not wait for a prefetch. */
static miss *pin_residents(row_cache *c, id_list l, miss *misses) {
    for (int64_t i = 0; i < l.count; i++) {
        if (i + AHEAD < l.count) __builtin_prefetch(places_address(&c->places, l.ids[i + AHEAD]));
        if (!is_own(c, l.ids[i])) {
            l.ids[i] = c->capacity;
            continue;
        }
        row_place place = places_get(&c->places, l.ids[i]);
        if (place < RESIDENT || c->states[place - RESIDENT] & SLOT_MOVING) {
            *misses++ = (miss){&l.ids[i], l.writes};
            continue;
        }
        int64_t slot = l.ids[i] = place - RESIDENT;
        pin(c, slot);
        if (l.writes && !(c->states[slot] & SLOT_CHANGED)) note_change(c, slot);
    }
    return misses;
}

static bool fail_to_fit(row_cache *c, const miss *rest, const miss *end, int64_t most_ids) {
    places seen = {c->object.env, .rows = c->places.rows};
    int64_t needed = c->pinned;
    for (; rest < end && places_reserve(&seen, 1); rest++) {
        row_place place = places_get(&c->places, *rest->id);
        needed += place < RESIDENT && !places_get(&seen, *rest->id);
        places_set(&seen, *rest->id, RESIDENT);
    }
    places_free(&seen);
    char bound[96] = "";
    if (most_ids > needed)
        snprintf(bound, sizeof bound, ", and %" PRId64 " would do for any call of this shape",
                 min_i64(most_ids, ceil_div(c->places.rows, c->ranks)));
    return fail(context_error(c->ct), CT_ERROR_LIMIT,
                "this call uses at least %" PRId64 " distinct rows of \"%s\", but the cache holds "
                "%" PRId64 "; give ct_cache_rows %" PRId64 " or more%s",
                needed, c->table->name, c->capacity, needed, bound);
}

static bool plan_moves(row_cache *c, const miss *misses, const miss *end, int64_t most_ids) {
    for (const miss *m = misses; m < end; m++) {
        if (m + AHEAD < end) __builtin_prefetch(places_address(&c->places, *m[AHEAD].id));
        row_place place = places_get(&c->places, *m->id);
        if (place >= RESIDENT) {
            pin(c, *m->id = place - RESIDENT);
            continue;
        }
        if (c->pinned == c->capacity) return fail_to_fit(c, m, end, most_ids);
        int64_t slot = next_victim(c, c->stamp, c->stamp);
        moving_add(c, *m->id, slot);
        c->states[ *m->id = slot] = stamped(c->states[slot], c->stamp);
        c->pinned++;
        c->traffic.misses++;
    }
    return true;
}

/* What the prefetch has brought must not be the first to leave. */
static void await_prefetch(row_cache *c, const miss *misses, const miss *end) {
    if (!c->moving) return;
    moving_finish(c);
    for (const miss *m = misses; m < end; m++) {
        row_place place = places_get(&c->places, *m->id);
        if (place >= RESIDENT) pin(c, place - RESIDENT);
    }
}

static bool bring_in(row_cache *c, const miss *misses, const miss *end, int64_t most_ids) {
    await_prefetch(c, misses, end);
    if (!moving_begin(c, min_i64(end - misses, c->capacity))) return false;
    bool started = plan_moves(c, misses, end, most_ids) && moving_start(c, false);
    if (!moving_finish(c) || !started) return false;
    for (const miss *m = misses; m < end; m++)
        if (m->writes && !(c->states[*m->id] & SLOT_CHANGED)) note_change(c, *m->id);
    return true;
}

bool cache_locate(row_cache *c, const id_list *lists, int count, int64_t most_ids) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += (size_t)lists[i].count * sizeof(miss);
    miss *misses = pool_alloc(c->object.env, bytes), *end = misses;
    if (!misses) return false;
    int64_t earlier = c->pinned - c->traffic.misses;
    for (int i = 0; i < count; i++) end = pin_residents(c, lists[i], end);
    bool ok = end == misses || bring_in(c, misses, end, most_ids);
    c->traffic.hits += c->pinned - c->traffic.misses - earlier;
    pool_free(c->object.env, misses, bytes);
    return ok;
}

/* The rows of the last run stay too, since that may have stamped over the wishes of the next. */
bool cache_prefetch(row_cache *c, const int64_t *ids, int64_t count) {
    uint32_t wanted = c->stamp + 3;
    moving_finish(c);
    if (!moving_begin(c, min_i64(count, c->capacity))) return false;
    for (int64_t i = 0; i < count; i++) {
        if (i + AHEAD < count) __builtin_prefetch(places_address(&c->places, ids[i + AHEAD]));
        row_place place = places_get(&c->places, ids[i]);
        if (place >= RESIDENT)
            c->states[place - RESIDENT] = stamped(c->states[place - RESIDENT], wanted);
    }
    for (int64_t i = 0; i < count; i++) {
        if (!is_own(c, ids[i]) || places_get(&c->places, ids[i]) >= RESIDENT) continue;
        int64_t slot = next_victim(c, c->stamp, wanted);
        if (slot < 0) break;
        moving_add(c, ids[i], slot);
        c->states[slot] = stamped(c->states[slot], wanted);
    }
    if (moving_start(c, true)) return true;
    moving_finish(c);
    return false;
}
