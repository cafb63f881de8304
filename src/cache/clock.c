/* The choice of the rows that leave: a clock with a small count of uses. A row comes in with none,
 * so the long tail of ids that are seen once passes through without pushing out those that come
 * back. */
#include "base/util.h"
#include "cache/cache.h"

/* Stamps go up by 2 a run. The even one before a run's marks the rows that it wants. */
enum { LAST_STAMP = (1 << (32 - SLOT_STAMP_SHIFT)) - 8 };
/* The hand sweeps this many slots at once, with no branch to mispredict. */
enum { WINDOW = 64 };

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

static bool may_leave(uint32_t state, uint32_t first_kept, uint32_t last_kept) {
    return stamp_of(state) - first_kept > last_kept - first_kept;
}

static void sweep(row_cache *c, uint32_t last_kept) {
    c->hand = c->hand + WINDOW < c->capacity ? c->hand + WINDOW : 0;
    uint32_t *states = c->states + c->hand, first_kept = c->stamp;
    uint64_t unused = 0;
    for (int64_t i = 0, count = min_i64(WINDOW, c->capacity - c->hand); i < count; i++) {
        uint32_t leaves = may_leave(states[i], first_kept, last_kept),
                 used = !!(states[i] & SLOT_USES);
        unused |= (uint64_t)(leaves & !used) << i;
        states[i] -= leaves & used;
    }
    c->unused = unused;
}

/* A slot may have been used since the sweep. */
int64_t next_victim(row_cache *c, uint32_t last_kept) {
    for (int64_t sweeps = 0;
         c->unused || sweeps < (SLOT_USES + 1) * ceil_div(c->capacity, WINDOW);) {
        if (!c->unused) {
            sweep(c, last_kept);
            sweeps++;
            continue;
        }
        int64_t slot = c->hand + __builtin_ctzll(c->unused);
        c->unused &= c->unused - 1;
        if (!(c->states[slot] & SLOT_USES) && may_leave(c->states[slot], c->stamp, last_kept))
            return slot;
    }
    return -1;
}
