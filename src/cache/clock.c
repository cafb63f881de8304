/* The choice of the rows that leave: a clock with a small count of uses. A row comes in with none,
 * so the long tail of ids that are seen once passes through without pushing out those that come
 * back. */
#include "cache/cache.h"

/* Stamps go up by 2 a run. The even one before a run's marks the rows that it wants. */
enum { LAST_STAMP = (1 << (32 - SLOT_STAMP_SHIFT)) - 8 };

/* The hand takes a use away only on some turns, so rows that come back outlast many of the others.
 * On Zipf's law, that saves an eighth of the misses. */
enum { TURNS_PER_USE = 8 };

void cache_start_run(row_cache *c) {
    if (c->stamp >= LAST_STAMP) {
        for (int64_t i = 0; i < c->capacity; i++) c->states[i] = stamped(c->states[i], 0);
        c->stamp = 1;
    }
    c->stamp += 2;
    c->pinned = 0;
    c->states[c->capacity] = stamped(SLOT_CHANGED, c->stamp);
    device *d = c->ct->device;
    for (int i = 0; c->ranks > 1 && i < c->column_count; i++)
        d->clear(d, in_slot(&c->columns[i], c->capacity), c->columns[i].bytes);
}

/* Up to the last slot at most. No branch depends on a slot. */
static int64_t sweep(row_cache *c, uint32_t last_kept, bool ages, uint32_t *slots, int64_t wanted) {
    uint32_t *states = c->states, first_kept = c->stamp;
    int64_t found = 0, hand = c->hand;
    for (int64_t end = c->capacity; hand < end && found < wanted; hand++) {
        uint32_t state = states[hand], used = (state & SLOT_USES) != 0;
        uint32_t may_leave =
            (stamp_of(state) - first_kept > last_kept - first_kept) & !(state & SLOT_MOVING);
        states[hand] = state + may_leave * (used ? -(uint32_t)ages : SLOT_MOVING);
        slots[found] = (uint32_t)hand;
        found += may_leave & !used;
    }
    c->hand = hand < c->capacity ? hand : 0;
    c->turns += hand == c->capacity;
    return found;
}

/* Once it has been all the way round in vain, every turn counts. */
int64_t choose_victims(row_cache *c, uint32_t last_kept, uint32_t *slots, int64_t wanted) {
    int64_t found = 0;
    for (int turn = 0; turn < SLOT_USES + 3 && found < wanted; turn++)
        found += sweep(c, last_kept, turn > 1 || c->turns % TURNS_PER_USE == 0, slots + found,
                       wanted - found);
    return found;
}
