/* From ids to slots. Threads look the places up, which changes nothing. One thread then pins the
 * rows that are resident, and finds slots for the others. */
#include "base/parallel.h"
#include "base/util.h"
#include "cache/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* How many ids ahead memory is asked for what they need. */
enum { AHEAD = 32 };
enum { IDS_PER_TASK = 8192 };

/* ---- Ids on the host ---- */

static bool is_ready(const row_cache *c, const id_list *l) {
    return l->dtype == CT_I64 && !c->ct->device->queue;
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
        if (!places_has_row(&c->places, ids[i]))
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

typedef struct miss {
    int64_t id, *slot;
} miss;

/* One task's part of a list on the host, and what it has found. Each array has room for every id.
 */
typedef struct share {
    const row_cache *cache;
    id_list list;
    uint32_t *hits, *hits_end; /* Slots, with few repeats. */
    miss *misses, *misses_end; /* The end is NULL after a bad id. */
} share;

/* Leaves the places where the slots will be. False for a bad id. */
static bool look_up_places(const row_cache *c, const id_list *l) {
    const places p = c->places;
    const int64_t *ids = l->ids;
    for (int64_t i = 0, count = l->count, *found = l->slots; i < count; i++) {
        if (i + AHEAD < count && places_has_row(&p, ids[i + AHEAD]))
            __builtin_prefetch(places_address(&p, ids[i + AHEAD]));
        if (!places_has_row(&p, ids[i])) return false;
        found[i] = places_get(&p, ids[i]);
    }
    for (int64_t i = 0; c->ranks > 1 && i < l->count; i++)
        if (!is_own(c, ids[i])) l->slots[i] = RESIDENT + c->capacity;
    /* A run whose rows are all at rest need not wait for a prefetch. */
    for (int64_t i = 0; c->moving && i < l->count; i++)
        if (l->slots[i] >= RESIDENT && c->states[l->slots[i] - RESIDENT] & SLOT_MOVING)
            l->slots[i] = NOWHERE;
    return true;
}

/* No branch depends on where a row is. */
static void sort_places(void *shares, int task) {
    enum { RECENT = 2048 };
    share *s = (share *)shares + task;
    if (!look_up_places(s->cache, &s->list)) return;
    const int64_t *ids = s->list.ids, count = s->list.count;
    uint32_t recent[RECENT], mask = RECENT - 1, *hit = s->hits;
    while (mask > count) mask /= 2;
    memset(recent, 0, (mask + 1) * sizeof *recent);
    miss *missed = s->misses;
    for (int64_t i = 0, *slots = s->list.slots; i < count; i++) {
        row_place place = (row_place)slots[i];
        *missed = (miss){ids[i], &slots[i]};
        slots[i] = *hit = place - RESIDENT;
        missed += place < RESIDENT;
        hit += (place >= RESIDENT) & (recent[place & mask] != place);
        recent[place & mask] = place;
    }
    s->hits_end = hit;
    s->misses_end = missed;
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

static void pin_hits(row_cache *c, const share *s) {
    uint32_t *states = c->states, stamp = c->stamp, needed = s->list.writes ? SLOT_CHANGED : 0;
    int64_t pinned = 0;
    for (const uint32_t *hit = s->hits, *end = s->hits_end; hit < end; hit++) {
        if (end - hit > AHEAD) __builtin_prefetch(&states[hit[AHEAD]], 1);
        pinned += pin(&states[*hit], stamp);
        if (~states[*hit] & needed) note_change(c, *hit);
    }
    c->pinned += pinned;
}

/* ---- The others ---- */

typedef struct request {
    share *shares, *end;
    int64_t misses, most_ids;
} request;

static bool fail_to_fit(row_cache *c, const request *r) {
    places seen = {c->object.env, .rows = c->places.rows};
    int64_t needed = c->pinned;
    for (const share *s = r->shares; s < r->end; s++) {
        for (const miss *m = s->misses; m < s->misses_end && places_reserve(&seen, 1); m++) {
            needed += places_get(&c->places, m->id) < RESIDENT && !places_get(&seen, m->id);
            places_set(&seen, m->id, RESIDENT);
        }
    }
    places_free(&seen);
    char bound[96] = "";
    int64_t most = min_i64(r->most_ids, ceil_div(c->places.rows, c->ranks));
    if (most > needed)
        snprintf(bound, sizeof bound, ", and %" PRId64 " would do for any call of this shape",
                 most);
    return fail(context_error(c->ct), CT_ERROR_LIMIT,
                "this call uses at least %" PRId64 " distinct rows of \"%s\", but the cache holds "
                "%" PRId64 "; give ct_cache_rows %" PRId64 " or more%s",
                needed, c->table->name, c->capacity, needed, bound);
}

/* The slots that it finds take the place of the share's hits. False if the cache is too small. */
static bool plan_moves(row_cache *c, share *s) {
    uint32_t *found = s->hits;
    for (const miss *m = s->misses, *end = s->misses_end; m < end; m++) {
        if (end - m > AHEAD) __builtin_prefetch(places_address(&c->places, m[AHEAD].id), 1);
        row_place place = places_get(&c->places, m->id);
        int64_t slot =
            place >= RESIDENT ? place - RESIDENT : moving_add(c, m->id, place, s->list.writes);
        if (slot < 0) return false;
        c->pinned += place < RESIDENT;
        *m->slot = *found++ = (uint32_t)slot;
    }
    s->hits_end = found;
    return true;
}

/* What the prefetch has brought must not be the first to leave. */
static void await_prefetch(row_cache *c, const request *r) {
    moving_finish(c);
    for (const share *s = r->shares; s < r->end; s++) {
        for (const miss *m = s->misses; m < s->misses_end; m++) {
            row_place place = places_get(&c->places, m->id);
            if (place >= RESIDENT) c->pinned += pin(&c->states[place - RESIDENT], c->stamp);
        }
    }
}

static bool bring_in(row_cache *c, const request *r) {
    if (c->moving) await_prefetch(c, r);
    int64_t resident = c->pinned;
    if (!moving_begin(c, min_i64(r->misses, c->capacity - resident), c->stamp)) return false;
    bool fits = true;
    for (share *s = r->shares; fits && s < r->end; s++) fits = plan_moves(c, s);
    c->traffic.misses += c->pinned - resident;
    bool started = fits ? moving_start(c, false) : fail_to_fit(c, r);
    if (!moving_finish(c) || !started) return false;
    for (const share *s = r->shares; s < r->end; s++)
        for (const uint32_t *slot = s->hits; s->list.writes && slot < s->hits_end; slot++)
            if (!(c->states[*slot] & SLOT_CHANGED)) note_change(c, *slot);
    return true;
}

/* ---- A call ---- */

static int share_count(const row_cache *c, const id_list *l) {
    return (int)min_i64(c->ct->threads, l->count / IDS_PER_TASK + 1);
}

/* In words of 8 bytes: the list on the host, its misses, and its hits. */
static size_t words_for(const row_cache *c, const id_list *l) {
    return room_for(c, l) + 2 * (size_t)l->count + ((size_t)l->count + 1) / 2;
}

static bool pin_residents(row_cache *c, request *r, const id_list *given, int64_t *room) {
    id_list l = on_host(c, *given, room);
    miss *misses = (miss *)(room + room_for(c, given));
    int count = share_count(c, &l);
    for (int i = 0; i < count; i++) {
        int64_t first = part_start(l.count, count, i), end = part_start(l.count, count, i + 1);
        id_list part = {CT_I64, end - first, l.writes, (const int64_t *)l.ids + first,
                        l.slots + first};
        r->end[i] = (share){c, part, .hits = (uint32_t *)(misses + l.count) + first,
                            .misses = misses + first};
    }
    parallel_run(count, sort_places, r->end);
    for (; count; count--, r->end++) {
        if (!r->end->misses_end) return check_ids(c, &l);
        pin_hits(c, r->end);
        r->misses += r->end->misses_end - r->end->misses;
    }
    return true;
}

static void copy_slots_out(const row_cache *c, const id_list *lists, int count, const share *s) {
    for (const id_list *l = lists; l < lists + count; s += share_count(c, l++))
        if (room_for(c, l))
            c->ct->device->copy(c->ct->device, l->slots, s->list.slots,
                                (size_t)l->count * sizeof *l->slots);
}

bool cache_locate(row_cache *c, const id_list *lists, int count, int64_t most_ids) {
    size_t shares = 0, words = 0;
    for (int i = 0; i < count; i++) {
        shares += (size_t)share_count(c, &lists[i]);
        words += words_for(c, &lists[i]);
    }
    size_t bytes = shares * sizeof(share) + words * sizeof(int64_t);
    share *all = pool_alloc(c->object.env, bytes);
    if (!all) return false;
    request r = {all, all, .most_ids = most_ids};
    int64_t *room = (int64_t *)(all + shares), earlier = c->pinned - c->traffic.misses;
    int hosts_threads = parallel_set_threads(c->ct->threads);
    bool ok = true;
    for (int i = 0; ok && i < count; room += words_for(c, &lists[i++]))
        ok = pin_residents(c, &r, &lists[i], room);
    ok = ok && (!r.misses || bring_in(c, &r));
    parallel_set_threads(hosts_threads);
    c->traffic.hits += c->pinned - c->traffic.misses - earlier;
    if (ok) copy_slots_out(c, lists, count, all);
    pool_free(c->object.env, all, bytes);
    return ok;
}

/* ---- Prefetching ---- */

/* An id out of range may be a bag's padding. If it is not, its lookup will say so. */
static bool can_fetch(const row_cache *c, int64_t id) {
    return places_has_row(&c->places, id) && is_own(c, id);
}

/* The rows of the last run stay too, since that may have stamped over the wishes of the next. */
static bool prefetch_on_host(row_cache *c, const int64_t *ids, int64_t count) {
    uint32_t wanted = c->stamp + 3;
    int64_t missing = 0;
    moving_finish(c);
    for (int64_t i = 0; i < count; i++) {
        if (i + AHEAD < count && places_has_row(&c->places, ids[i + AHEAD]))
            __builtin_prefetch(places_address(&c->places, ids[i + AHEAD]));
        if (!can_fetch(c, ids[i])) continue;
        row_place place = places_get(&c->places, ids[i]);
        if (place >= RESIDENT)
            c->states[place - RESIDENT] = stamped(c->states[place - RESIDENT], wanted);
        else
            missing++;
    }
    if (!moving_begin(c, min_i64(missing, c->capacity), wanted)) return false;
    for (int64_t i = 0; i < count; i++) {
        if (!can_fetch(c, ids[i])) continue;
        row_place place = places_get(&c->places, ids[i]);
        if (place < RESIDENT && moving_add(c, ids[i], place, false) < 0) break;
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
    bool ok = prefetch_on_host(c, l.ids, l.count);
    pool_free(c->object.env, room, bytes);
    return ok;
}
