/* Moving rows between slots and records.
 *
 * All that allocates or chooses happens on the context's thread, before and after. In between,
 * lanes copy rows and touch only their own slots and records. So they can run beside a plan. */
#include "base/parallel.h"
#include "base/util.h"
#include "cache/cache.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* A batch's slots are still in the processor's cache when their new rows come. */
enum { BATCH_BYTES = 48 << 10, BATCH_ROWS = 256, BATCHES_PER_LANE = 4, AHEAD = 32 };
/* Each batch waits for a device with a queue, so there they are larger by this factor. */
enum { QUEUED_FACTOR = 16, LARGEST_BATCH = QUEUED_FACTOR * BATCH_ROWS };

typedef struct move {
    int64_t id; /* Of the row that comes. Once it is done, of the one that has left, or -1. */
    uint32_t slot;
    row_place from; /* NOWHERE for first values, which are in row `fresh` of those. */
    row_place to;   /* For the row that leaves, if that has changed. */
    uint32_t fresh;
    row_place left_at; /* Once it is done. */
} move;

typedef struct lane {
    move *first, *next, *end; /* Those before `next` are done. */
    row_copy *copies;
    char *staging; /* For a batch of records, if they are in a file. */
    int cause;
    bool was_writing;
    int64_t reads, writes;
} lane;

typedef struct moving {
    row_cache *cache;
    arena arena;
    lane *lanes;
    int lane_count;
    int64_t batch;
    tensor *fresh;
    bool in_background, has_thread;
    pthread_t thread;
    size_t bytes; /* Of this struct. */
    uint32_t stamp, *victims;
    int64_t victim_count, fresh_count, needs_records;
    int64_t count;
    move moves[];
} moving;

bool moving_begin(row_cache *c, int64_t most, uint32_t last_kept) {
    size_t bytes = sizeof(moving) + (size_t)most * (sizeof(move) + sizeof(uint32_t));
    moving *job = places_reserve(&c->places, most) ? pool_alloc(c->object.env, bytes) : NULL;
    if (!job) return false;
    *job = (moving){c,
                    {.env = c->object.env},
                    .bytes = bytes,
                    .stamp = last_kept,
                    .victims = (uint32_t *)(job->moves + most)};
    job->victim_count = choose_victims(c, last_kept, job->victims, most);
    c->moving = job;
    return true;
}

/* In memory, where nothing can fail, a row that is about to change trades places with one that
 * has. That touches a third fewer cache lines. */
int64_t moving_add(row_cache *c, int64_t id, row_place from, bool writes) {
    moving *job = c->moving;
    if (job->count == job->victim_count) return -1;
    uint32_t slot = job->victims[job->count], state = c->states[slot];
    bool swaps = writes && !c->records.file && state & SLOT_CHANGED;
    job->moves[job->count++] = (move){id, slot, from, .to = swaps ? from : NOWHERE};
    job->fresh_count += !from;
    job->needs_records += state & SLOT_CHANGED && !(swaps && from);
    places_set(&c->places, id, RESIDENT + slot);
    c->states[slot] = stamped(state, job->stamp);
    return slot;
}

static bool is_swap(const move *m) { return m->to && m->to == m->from; }

/* ---- Lanes ---- */

static int copy_out(const row_cache *c, lane *l, const move *first, const move *end,
                    char *staging) {
    row_place records[LARGEST_BATCH];
    int64_t count = 0;
    row_copy *copy = l->copies;
    for (const move *m = first; m < end; m++) {
        __builtin_prefetch(&c->occupants[m->slot], 1);
        if (!m->to || is_swap(m)) continue;
        char *record = record_at(&c->records, m->to, staging, count);
        records[count++] = m->to;
        for (const cache_column *each = c->columns; each < c->columns + c->column_count; each++)
            *copy++ = (row_copy){record + each->offset, in_slot(each, m->slot), each->bytes, false};
    }
    c->ct->device->copy_rows(c->ct->device, l->copies, (size_t)(copy - l->copies));
    return records_transfer(&c->records, true, records, count, staging);
}

static int read_records(const row_cache *c, const move *first, const move *end, char *staging) {
    row_place records[LARGEST_BATCH];
    int64_t count = 0;
    for (const move *m = first; m < end; m++)
        if (m->from) records[count++] = m->from;
    return records_transfer(&c->records, false, records, count, staging);
}

static void copy_in(const moving *job, lane *l, const move *first, const move *end) {
    const row_cache *c = job->cache;
    int64_t count = 0;
    row_copy *copy = l->copies;
    for (const move *m = first; m < end; m++) {
        const char *record = m->from ? record_at(&c->records, m->from, l->staging, count++) : NULL;
        for (const cache_column *each = c->columns; each < c->columns + c->column_count; each++) {
            const char *from = record ? record + each->offset : NULL;
            if (!record && each == c->columns && job->fresh)
                from = (const char *)job->fresh->data + m->fresh * each->bytes;
            *copy++ = (row_copy){in_slot(each, m->slot), from, each->bytes, is_swap(m)};
        }
    }
    c->ct->device->copy_rows(c->ct->device, l->copies, (size_t)(copy - l->copies));
}

static void complete(row_cache *c, const move *m) {
    if (m->id >= 0) places_set(&c->places, m->id, m->left_at);
    c->states[m->slot] &= ~(uint32_t)(is_swap(m) ? SLOT_MOVING : SLOT_MOVING | SLOT_CHANGED);
}

/* While the context's thread waits, lanes may set their own entries of an array of places. */
static bool lanes_complete(const moving *job) {
    return !job->in_background && job->cache->places.by_id;
}

static void change_occupants(const moving *job, lane *l, move *end) {
    row_cache *c = job->cache;
    for (move *m = l->next; m < end; m++) {
        occupant old = c->occupants[m->slot];
        c->occupants[m->slot] = (occupant){m->id, is_swap(m) ? NOWHERE : m->from};
        m->id = old.id;
        m->left_at = m->to ? m->to : old.record;
        l->reads += m->from != NOWHERE;
        l->writes += m->to != NOWHERE;
        if (lanes_complete(job) && old.id >= 0)
            __builtin_prefetch(places_address(&c->places, old.id), 1, 2);
    }
}

static void run_lane(void *arg, int index) {
    const moving *job = arg;
    lane *l = &job->lanes[index];
    while (l->next < l->end) {
        move *end = l->next + min_i64(job->batch, l->end - l->next);
        l->cause = copy_out(job->cache, l, l->next, end, l->staging);
        l->was_writing = l->cause;
        if (!l->cause) l->cause = read_records(job->cache, l->next, end, l->staging);
        if (l->cause) return;
        change_occupants(job, l, end);
        copy_in(job, l, l->next, end);
        for (; l->next < end; l->next++)
            if (lanes_complete(job)) complete(job->cache, l->next);
    }
}

static void *run_in_background(void *job) {
    run_lane(job, 0);
    return NULL;
}

/* ---- Before ---- */

static bool add_lanes(moving *job, int64_t most) {
    const row_cache *c = job->cache;
    int64_t factor = c->ct->device->queue ? QUEUED_FACTOR : 1;
    job->batch = min_i64(factor * BATCH_ROWS, factor * BATCH_BYTES / (int64_t)c->records.bytes + 1);
    int64_t count = min_i64(most, job->count / (job->batch * BATCHES_PER_LANE) + 1);
    job->batch = min_i64(job->batch, job->count);
    job->lanes = ARENA_NEW(&job->arena, lane, count);
    size_t staged = c->records.file ? (size_t)job->batch : 0;
    for (int i = 0; job->lanes && i < count; i++) {
        move *first = job->moves + part_start(job->count, count, i);
        job->lanes[job->lane_count++] =
            (lane){first, first, job->moves + part_start(job->count, count, i + 1),
                   ARENA_NEW(&job->arena, row_copy, job->batch * c->column_count),
                   .staging = arena_alloc(&job->arena, staged, c->records.bytes)};
    }
    return context_ok(c->ct);
}

/* `scratch` has room for an id of each move. */
static bool compute_fresh_rows(moving *job, int64_t *scratch) {
    if (!job->fresh_count || !job->cache->first.compute) return true;
    uint32_t count = 0;
    for (move *m = job->moves; m < job->moves + job->count; m++)
        if (!m->from) scratch[m->fresh = count++] = m->id;
    return (job->fresh = first_rows(job->cache, scratch, count));
}

static bool find_records(row_cache *c, moving *job, row_place *scratch) {
    if (!records_take(&c->records, scratch, job->needs_records)) return false;
    for (move *m = job->moves; job->needs_records && m < job->moves + job->count; m++)
        if (!m->to && c->states[m->slot] & SLOT_CHANGED) m->to = *scratch++;
    return true;
}

/* The host's signals are not for this thread. */
static bool start_thread(moving *job) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    job->has_thread = pthread_create(&job->thread, NULL, run_in_background, job) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return job->has_thread;
}

/* Repeated ids leave slots over. The hand goes back to those that are empty, or rows would leave
 * a cache that still has room. */
static void spare_the_rest(row_cache *c, moving *job) {
    if (job->count < job->victim_count && c->occupants[job->victims[job->count]].id < 0)
        c->hand = job->victims[job->count];
    while (job->victim_count > job->count)
        c->states[job->victims[--job->victim_count]] &= ~(uint32_t)SLOT_MOVING;
}

bool moving_start(row_cache *c, bool in_background) {
    moving *job = c->moving;
    spare_the_rest(c, job);
    job->in_background = in_background;
    if (!job->count) return moving_finish(c);
    size_t bytes = (size_t)job->count * sizeof(int64_t);
    void *scratch = pool_alloc(c->object.env, bytes);
    bool ready = scratch && add_lanes(job, in_background ? 1 : c->ct->threads) &&
                 compute_fresh_rows(job, scratch) && find_records(c, job, scratch);
    pool_free(c->object.env, scratch, bytes);
    if (!ready) return false;
    if (!c->records.file) c->process = getpid();
    if (in_background && start_thread(job)) return true;
    parallel_run(job->lane_count, run_lane, job);
    return true;
}

/* ---- After ---- */

static void take_back(row_cache *c, const move *m) {
    places_set(&c->places, m->id, m->from);
    if (m->to && !is_swap(m)) records_give_back(&c->records, m->to);
    c->states[m->slot] &= SLOT_CHANGED;
}

static bool settle_lane(row_cache *c, const lane *l) {
    for (const move *m = l->first; !lanes_complete(c->moving) && m < l->next; m++) {
        int64_t later = l->next - m > AHEAD ? m[AHEAD].id : -1;
        if (later >= 0) __builtin_prefetch(places_address(&c->places, later), 1);
        complete(c, m);
    }
    for (const move *m = l->next; m < l->end; m++) take_back(c, m);
    c->traffic.bytes_read += l->reads * (int64_t)c->records.bytes;
    c->traffic.bytes_written += l->writes * (int64_t)c->records.bytes;
    if (c->moving->in_background) c->traffic.prefetched += l->next - l->first;
    return !l->cause || c->moving->in_background ||
           row_file_fail(c->records.file, l->was_writing ? "write rows back" : "read rows",
                         l->cause);
}

bool moving_finish(row_cache *c) {
    moving *job = c->moving;
    if (!job) return true;
    if (job->has_thread && c->process == getpid()) pthread_join(job->thread, NULL);
    bool ok = true;
    for (int i = 0; i < job->lane_count; i++) ok &= settle_lane(c, &job->lanes[i]);
    for (int64_t i = 0; !job->lane_count && i < job->count; i++) take_back(c, &job->moves[i]);
    release(job->fresh);
    arena_free(&job->arena);
    pool_free(c->object.env, job, job->bytes);
    c->moving = NULL;
    return ok;
}
