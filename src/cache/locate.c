/* From ids to slots. Threads look the places up, which changes nothing. One thread then pins the
 * rows that are resident, and finds slots for the others. */
#include "base/parallel.h"
#include "base/util.h"
#include "cache/cache.h"

#include <inttypes.h>
#include <stdio.h>

/* How many ids ahead memory is asked for what they need. */
enum { AHEAD = 32 };
enum { IDS_PER_TASK = 8192 };

/* ---- Ids on the host ---- */

static bool is_ready(const row_cache *c, const id_list *l) {
    return l->dtype == CT_I64 && c->ct->device->shares_memory;
}

/* The list as i64 in the host's memory. Unless it is so already, `room` has two for each id. */
static id_list on_host(const row_cache *c, id_list l, int64_t *room) {
    if (is_ready(c, &l)) return l;
    if (l.count)
        c->ct->device->copy(c->ct->device, room + l.count, l.ids,
                            (size_t)l.count * ct_dtype_size(l.dtype));
    for (int64_t i = 0; i < l.count; i++) room[i] = load_index(l.dtype, room + l.count, i);
    return (id_list){CT_I64, l.count, l.writes, room, room + l.count};
}

static size_t room_for(const row_cache *c, const id_list *l) {
    return is_ready(c, l) ? 0 : 2 * (size_t)l->count;
}

static bool check_ids(const row_cache *c, const id_list *l) {
    const int64_t *ids = l->ids;
    for (int64_t i = 0; i < l->count; i++)
        if ((uint64_t)ids[i] >= (uint64_t)c->places.rows)
            return fail(context_error(c->ct), CT_ERROR_INDEX,
                        "the id %" PRId64 " at position %" PRId64
                        " is out of range for \"%s\", which has %" PRId64 " rows",
                        ids[i], i, c->table->name, c->places.rows);
    return true;
}

static bool is_own(const row_cache *c, int64_t id) {
    return c->ranks == 1 || id % c->ranks == c->rank;
}

/* ---- The rows that are resident ---- */

/* In place of a slot. */
enum { MISSING = -1, OUT_OF_RANGE = -2 };

typedef struct search {
    const row_cache *cache;
    id_list list;
    int tasks;
} search;

/* A run whose rows are all at rest need not wait for a prefetch. */
static void find_places(void *arg, int task) {
    const search *s = arg;
    const row_cache c = *s->cache;
    const int64_t *ids = s->list.ids;
    int64_t *slots = s->list.slots, end = part_start(s->list.count, s->tasks, task + 1);
    for (int64_t i = part_start(s->list.count, s->tasks, task); i < end; i++) {
        if (i + AHEAD < end && (uint64_t)ids[i + AHEAD] < (uint64_t)c.places.rows)
            __builtin_prefetch(places_address(&c.places, ids[i + AHEAD]));
        if ((uint64_t)ids[i] >= (uint64_t)c.places.rows) {
            slots[i] = OUT_OF_RANGE;
            continue;
        }
        int64_t slot = max_i64(MISSING, (int64_t)places_get(&c.places, ids[i]) - RESIDENT);
        if (c.moving && slot >= 0 && c.states[slot] & SLOT_MOVING) slot = MISSING;
        slots[i] = is_own(&c, ids[i]) ? slot : c.capacity;
    }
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

/* Returns 1 if the run had not used it yet. No branch could foresee that. */
static int64_t pin(uint32_t *state, uint32_t stamp) {
    uint32_t is_new = stamp_of(*state) != stamp;
    *state = stamped(*state + (is_new & ((*state & SLOT_USES) != SLOT_USES)), stamp);
    return is_new;
}

/* Lists the positions of the others, and returns the end of those, or NULL for a bad id. */
static int64_t *pin_residents(row_cache *c, const id_list *l, int64_t *misses) {
    const int64_t *slots = l->slots, count = l->count;
    uint64_t none = (uint64_t)c->capacity;
    uint32_t *states = c->states, stamp = c->stamp, needed = l->writes ? SLOT_CHANGED : 0;
    int64_t pinned = 0, lowest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i + AHEAD < count) __builtin_prefetch(&states[max_i64(slots[i + AHEAD], 0)], 1);
        uint64_t slot = (uint64_t)slots[i] < none ? (uint64_t)slots[i] : none;
        lowest = min_i64(lowest, slots[i]);
        *misses = i;
        misses += slots[i] < 0;
        pinned += pin(&states[slot], stamp);
        if (~states[slot] & needed) note_change(c, (int64_t)slot);
    }
    c->pinned += pinned;
    return lowest == OUT_OF_RANGE && !check_ids(c, l) ? NULL : misses;
}

/* ---- The others ---- */

/* A list on the host, and the positions in it whose rows were not resident. */
typedef struct request {
    id_list list;
    const int64_t *misses, *end;
} request;

static int64_t id_at(const request *r, const int64_t *miss) {
    return ((const int64_t *)r->list.ids)[*miss];
}

static bool fail_to_fit(row_cache *c, const request *r, const request *end, int64_t most_ids) {
    places seen = {c->object.env, .rows = c->places.rows};
    int64_t needed = c->pinned;
    for (; r < end; r++) {
        for (const int64_t *m = r->misses; m < r->end && places_reserve(&seen, 1); m++) {
            needed +=
                places_get(&c->places, id_at(r, m)) < RESIDENT && !places_get(&seen, id_at(r, m));
            places_set(&seen, id_at(r, m), RESIDENT);
        }
    }
    places_free(&seen);
    char bound[96] = "";
    most_ids = min_i64(most_ids, ceil_div(c->places.rows, c->ranks));
    if (most_ids > needed)
        snprintf(bound, sizeof bound, ", and %" PRId64 " would do for any call of this shape",
                 most_ids);
    return fail(context_error(c->ct), CT_ERROR_LIMIT,
                "this call uses at least %" PRId64 " distinct rows of \"%s\", but the cache holds "
                "%" PRId64 "; give ct_cache_rows %" PRId64 " or more%s",
                needed, c->table->name, c->capacity, needed, bound);
}

/* False if the cache is too small. */
static bool plan_moves(row_cache *c, const request *r) {
    for (const int64_t *m = r->misses; m < r->end; m++) {
        if (r->end - m > AHEAD)
            __builtin_prefetch(places_address(&c->places, id_at(r, m + AHEAD)), 1);
        int64_t slot = (int64_t)places_get(&c->places, id_at(r, m)) - RESIDENT;
        if (slot < 0) {
            if (c->pinned == c->capacity) return false;
            slot = next_victim(c, c->stamp);
            moving_add(c, id_at(r, m), slot, r->list.writes);
            c->states[slot] = stamped(c->states[slot], c->stamp);
            c->pinned++;
            c->traffic.misses++;
        }
        r->list.slots[*m] = slot;
    }
    return true;
}

/* What the prefetch has brought must not be the first to leave. */
static void await_prefetch(row_cache *c, const request *r, const request *end) {
    moving_finish(c);
    for (; r < end; r++) {
        for (const int64_t *m = r->misses; m < r->end; m++) {
            row_place place = places_get(&c->places, id_at(r, m));
            if (place >= RESIDENT) c->pinned += pin(&c->states[place - RESIDENT], c->stamp);
        }
    }
}

static bool bring_in(row_cache *c, const request *first, const request *end, int64_t most_ids) {
    if (c->moving) await_prefetch(c, first, end);
    if (!moving_begin(c, min_i64(end[-1].end - first->misses, c->capacity))) return false;
    const request *r = first;
    while (r < end && plan_moves(c, r)) r++;
    bool started = r == end ? moving_start(c, false) : fail_to_fit(c, r, end, most_ids);
    if (!moving_finish(c) || !started) return false;
    for (r = first; r < end; r++)
        for (const int64_t *m = r->misses; r->list.writes && m < r->end; m++)
            if (!(c->states[r->list.slots[*m]] & SLOT_CHANGED)) note_change(c, r->list.slots[*m]);
    return true;
}

/* `misses` has room for every id. */
static bool locate_on_host(row_cache *c, request *first, request *end, int64_t *misses,
                           int64_t most_ids) {
    for (request *r = first; r < end; r++) {
        search s = {c, r->list, (int)min_i64(c->ct->threads, r->list.count / IDS_PER_TASK + 1)};
        parallel_run(s.tasks, find_places, &s);
        r->misses = misses;
        r->end = misses = pin_residents(c, &r->list, misses);
        if (!misses) return false;
    }
    return misses == first->misses || bring_in(c, first, end, most_ids);
}

bool cache_locate(row_cache *c, const id_list *lists, int count, int64_t most_ids) {
    size_t bytes = (size_t)count * sizeof(request);
    for (int i = 0; i < count; i++)
        bytes += ((size_t)lists[i].count + room_for(c, &lists[i])) * sizeof(int64_t);
    request *requests = pool_alloc(c->object.env, bytes);
    if (!requests) return false;
    int64_t *room = (int64_t *)(requests + count), earlier = c->pinned - c->traffic.misses;
    for (int i = 0; i < count; room += room_for(c, &lists[i++]))
        requests[i].list = on_host(c, lists[i], room);

    int hosts_threads = parallel_set_threads(c->ct->threads);
    bool ok = locate_on_host(c, requests, requests + count, room, most_ids);
    parallel_set_threads(hosts_threads);
    c->traffic.hits += c->pinned - c->traffic.misses - earlier;
    for (int i = 0; ok && i < count; i++)
        if (room_for(c, &lists[i]))
            c->ct->device->copy(c->ct->device, lists[i].slots, requests[i].list.slots,
                                (size_t)lists[i].count * sizeof(int64_t));
    pool_free(c->object.env, requests, bytes);
    return ok;
}

/* ---- Prefetching ---- */

/* The rows of the last run stay too, since that may have stamped over the wishes of the next. */
static bool prefetch_on_host(row_cache *c, const int64_t *ids, int64_t count) {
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
        int64_t slot = next_victim(c, wanted);
        if (slot < 0) break;
        moving_add(c, ids[i], slot, false);
        c->states[slot] = stamped(c->states[slot], wanted);
    }
    if (moving_start(c, true)) return true;
    moving_finish(c);
    return false;
}

bool cache_prefetch(row_cache *c, id_list l) {
    size_t bytes = room_for(c, &l) * sizeof(int64_t);
    int64_t *room = pool_alloc(c->object.env, bytes);
    if (!room) return false;
    l = on_host(c, l, room);
    bool ok = check_ids(c, &l) && prefetch_on_host(c, l.ids, l.count);
    pool_free(c->object.env, room, bytes);
    return ok;
}
