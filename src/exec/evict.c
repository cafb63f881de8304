/* Plays a schedule as a cache would that knows the future. When the live temporaries exceed the
 * target, it gives up the one that is cheapest to make again for the bytes and the time that this
 * frees. When a task reads one that is gone, the tasks that made it run again first.
 *
 * Time is a position in the original schedule. Kernels are immutable, so a repeated task shares its
 * original's, and gives the same bits. */
#include "base/heap.h"
#include "base/util.h"
#include "exec/graph.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_REPEATS = 16,   /* For each task of the original, on average. */
    LONGEST_COSTING = 64 /* In tasks. It keeps the time linear. */
};

typedef struct job {
    const task *task;
    double cost;
    int time;
    int deadline; /* The last time at which all its inputs can be had, or -1 if it runs only once.
                   */
    int64_t visit;
} job;

/* One buffer of the original. */
typedef struct content {
    buffer *held; /* The buffer that has it now, or NULL. */
    size_t bytes; /* 0 if it is never given up. */
    job *maker;
    const job *updater;   /* Of some rows, if it is a variable. */
    int *uses, use_count; /* The times of the reads that are still to come. */
    int pins;             /* Reads by the tasks that are about to run. */
    double queued_at;     /* Its key among the candidates. Entries with any other are stale. */
} content;

typedef struct evictor {
    task_graph *g;
    content *contents;
    min_heap candidates;
    list needed; /* Of job. */
    size_t live, target;
    int now;
    int64_t visits;
    eviction *out;
} evictor;

static content *operand(const evictor *e, const job *j, int i) {
    return &e->contents[j->task->operands[i]->id];
}

static int last_use(const content *c) { return c->use_count ? c->uses[c->use_count - 1] : -1; }

static bool is_there_at(const evictor *e, const content *c, int time) {
    return c->held && (time == e->now || !c->bytes || last_use(c) >= time);
}

/* Lists `first`, and the jobs that must run for it to run at that time, until there are `most`. */
static bool gather(evictor *e, job *first, int time, int most) {
    e->needed.count = 0;
    first->visit = ++e->visits;
    if (!list_push(e->g->arena, &e->needed, first)) return false;
    for (int next = 0; next < e->needed.count && e->needed.count < most; next++) {
        const job *j = e->needed.items[next];
        for (int i = 0; i < j->task->input_count; i++) {
            const content *c = operand(e, j, i);
            if (is_there_at(e, c, time) || c->maker->visit == e->visits) continue;
            c->maker->visit = e->visits;
            if (!list_push(e->g->arena, &e->needed, c->maker)) return false;
        }
    }
    return true;
}

static double price_of(evictor *e, const content *c) {
    double cost = 0;
    if (!gather(e, c->maker, *c->uses, LONGEST_COSTING)) return INFINITY;
    for (int i = 0; i < e->needed.count; i++) cost += ((job *)e->needed.items[i])->cost;
    if (e->needed.count >= LONGEST_COSTING) cost *= LONGEST_COSTING;
    return cost / ((double)c->bytes * (*c->uses - e->now));
}

static bool can_evict(const evictor *e, const content *c) {
    return c->held && c->bytes && !c->pins && c->use_count && *c->uses > e->now &&
           *c->uses <= c->maker->deadline;
}

static bool offer(evictor *e, content *c, double price) {
    c->queued_at = price;
    return heap_push(&e->candidates, (heap_entry){price, c});
}

static void give_up(evictor *e, content *c) {
    c->held = NULL;
    e->live -= c->bytes;
}

/* A price mostly rises until the content is used, so a candidate's key is a bound on it, and only
 * the first few need pricing again. */
static bool make_room(evictor *e, size_t bytes) {
    min_heap *queue = &e->candidates;
    while (e->live + bytes > e->target && queue->count) {
        heap_entry first = heap_pop(queue);
        content *c = first.item;
        if (first.key != c->queued_at || !can_evict(e, c)) continue;
        double price = price_of(e, c);
        if (!queue->count || price <= queue->entries[0].key)
            give_up(e, c);
        else if (!offer(e, c, price))
            return false;
    }
    e->out->peak = max_size(e->out->peak, e->live + bytes);
    return !failed(&e->g->arena->env->error);
}

/* A repeated task writes only to new temporaries, and what is still held stays where it is. */
static buffer *output_for(evictor *e, content *c, const buffer *original, bool repeats) {
    if (!repeats && !c->bytes) return c->held;
    buffer *b = graph_add_buffer(e->g, (buffer){.bytes = original->bytes});
    if (!c->held) {
        c->held = b;
        e->live += c->bytes;
    }
    return b;
}

static bool settle(evictor *e, content *c) {
    if (c->held && c->bytes && !c->pins && !c->use_count) give_up(e, c);
    return !can_evict(e, c) || offer(e, c, 0);
}

/* Its inputs are held and pinned. */
static bool run_job(evictor *e, const job *j) {
    const task *old = j->task;
    int count = old->input_count + old->output_count;
    bool repeats = j->time < e->now;
    size_t bytes = old->kernel.scratch_bytes;
    for (int i = old->input_count; i < count; i++) bytes += operand(e, j, i)->bytes;
    task *t = arena_copy(e->g->arena, old, 1, sizeof *old);
    if (!t || !(t->operands = ARENA_NEW(e->g->arena, buffer *, count)) || !make_room(e, bytes))
        return false;
    if (repeats) {
        t->fallible = false; /* It has passed with these inputs. */
        e->out->cost += j->cost;
    }

    for (int i = 0; i < count; i++) {
        content *c = operand(e, j, i);
        bool is_input = i < old->input_count;
        t->operands[i] = is_input ? c->held : output_for(e, c, old->operands[i], repeats);
        if (!t->operands[i]) return false;
        c->pins -= is_input;
        if (is_input && !repeats && is_first_use(old, i)) {
            c->uses++;
            c->use_count--;
        }
    }
    for (int i = 0; i < count; i++)
        if (!settle(e, operand(e, j, i))) return false;
    return graph_add_task(e->g, t);
}

static int earliest_first(const void *a, const void *b) {
    return (*(job *const *)a)->time - (*(job *const *)b)->time;
}

/* `batch` has room for every job. Pricing overwrites the list of needed ones. */
static bool run_with_needed(evictor *e, job *last, job **batch) {
    e->now = last->time;
    if (!gather(e, last, e->now, INT_MAX)) return false;
    int count = e->needed.count;
    for (int i = 0; i < count; i++) {
        batch[i] = e->needed.items[i];
        for (int j = 0; j < batch[i]->task->input_count; j++) operand(e, batch[i], j)->pins++;
    }
    qsort(batch, (size_t)count, sizeof(job *), earliest_first);
    for (int i = 0; i < count; i++)
        if (!run_job(e, batch[i])) return false;
    return true;
}

/* Whatever is no plain temporary keeps one buffer throughout. */
static bool add_contents(evictor *e, const task_graph *from) {
    for (int i = 0; i < from->buffers.count; i++) {
        buffer b = *(const buffer *)from->buffers.items[i];
        content *c = &e->contents[i];
        if (b.kind == BUFFER_TEMPORARY && b.has_writer && !b.destination && !b.is_box)
            c->bytes = align_up(b.bytes, CACHE_LINE);
        b.readers = (list){0};
        if (!c->bytes && !(c->held = graph_add_buffer(e->g, b))) return false;
    }
    for (int i = 0; i < from->buffers.count; i++) {
        buffer *b = e->contents[i].held;
        if (b && b->destination) b->destination = e->contents[b->destination->id].held;
    }
    return true;
}

static bool find_uses(evictor *e, const task_graph *from, job *jobs) {
    for (int i = 0; i < from->buffers.count; i++) {
        const buffer *b = from->buffers.items[i];
        if (!(e->contents[i].uses = ARENA_NEW(e->g->arena, int, b->readers.count))) return false;
    }
    for (int time = 0; time < from->tasks.count; time++) {
        const task *t = from->tasks.items[time];
        job *j = &jobs[time];
        *j = (job){t, repeat_cost(t), .time = time};
        for (int i = 0; i < t->output_count; i++) operand(e, j, t->input_count + i)->maker = j;
        for (int i = 0; i < t->input_count; i++) {
            content *c = operand(e, j, i);
            if (is_first_use(t, i)) c->uses[c->use_count++] = time;
            if (updates_rows(t, i)) c->updater = j;
        }
    }
    return true;
}

/* An input can be had until its last use, and for as long as it can be made again. Reading
 * a variable after its rows are updated would make that update a copy. */
static void find_deadline(const evictor *e, job *j) {
    j->deadline = j->cost > 0 ? INT_MAX : -1;
    for (int i = 0; i < j->task->input_count; i++) {
        const content *c = operand(e, j, i);
        if (c->bytes)
            j->deadline = (int)min_i64(j->deadline, max_i64(last_use(c), c->maker->deadline));
        if (c->updater) j->deadline = (int)min_i64(j->deadline, c->updater->time);
    }
}

bool graph_evict(task_graph *to, const task_graph *from, size_t target, eviction *out) {
    int count = from->tasks.count;
    evictor e = {to,
                 ARENA_NEW(to->arena, content, from->buffers.count),
                 {.arena = to->arena},
                 .target = target,
                 .out = out};
    job *jobs = ARENA_NEW(to->arena, job, count), **batch = ARENA_NEW(to->arena, job *, count);
    *out = (eviction){0};
    if (!e.contents || !jobs || !batch || !add_contents(&e, from) || !find_uses(&e, from, jobs))
        return false;
    for (int i = 0; i < count; i++) find_deadline(&e, &jobs[i]);
    for (int i = 0; i < count && !out->gave_up; i++) {
        if (!run_with_needed(&e, &jobs[i], batch)) return false;
        out->gave_up = to->tasks.count - i > (int64_t)MOST_REPEATS * count;
    }
    return true;
}
