/* The memory plan walks the schedule and plays allocator for one workspace.
 *
 * A variable's new value is written straight into the variable if nothing needs the old one and
 * nothing can fail any more. Otherwise it waits in the workspace and is copied at the end. Either
 * way, a run that fails has changed no variable. */
#include "base/util.h"
#include "exec/graph.h"

#include <string.h>

typedef struct hole {
    size_t start, end;
} hole;

typedef struct planner {
    task_graph *g;
    hole *holes; /* In order, and not touching. The last one has no end. */
    int hole_count;
    int fallible_left;
    size_t live_bytes;
} planner;

#define LARGEST_WORKSPACE (SIZE_MAX / 4)

static void remove_hole(planner *p, int index) {
    p->hole_count--;
    memmove(&p->holes[index], &p->holes[index + 1], (size_t)(p->hole_count - index) * sizeof(hole));
}

/* From the smallest hole that fits. */
static size_t take(planner *p, size_t bytes) {
    bytes = align_up(bytes, CACHE_LINE);
    if (!bytes || p->g->workspace_bytes > LARGEST_WORKSPACE) return 0;
    int best = p->hole_count - 1;
    for (int i = 0; i < p->hole_count; i++) {
        size_t size = p->holes[i].end - p->holes[i].start;
        if (size >= bytes && size < p->holes[best].end - p->holes[best].start) best = i;
        if (size == bytes) break;
    }
    size_t offset = p->holes[best].start;
    p->live_bytes += bytes;
    p->holes[best].start += bytes;
    if (p->holes[best].start == p->holes[best].end) remove_hole(p, best);
    p->g->workspace_bytes = max_size(p->g->workspace_bytes, offset + bytes);
    return offset;
}

/* The first hole that ends at `offset` or later. */
static int hole_near(const planner *p, size_t offset) {
    int low = 0, high = p->hole_count - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (p->holes[middle].end < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void give_back(planner *p, size_t offset, size_t bytes) {
    if (!bytes || p->g->workspace_bytes > LARGEST_WORKSPACE) return;
    hole freed = {offset, offset + align_up(bytes, CACHE_LINE)};
    p->live_bytes -= freed.end - freed.start;
    int at = hole_near(p, freed.start);
    if (p->holes[at].end == freed.start) {
        freed.start = p->holes[at].start;
        remove_hole(p, at);
    }
    if (p->holes[at].start == freed.end) {
        p->holes[at].start = freed.start;
        return;
    }
    memmove(&p->holes[at + 1], &p->holes[at], (size_t)(p->hole_count++ - at) * sizeof(hole));
    p->holes[at] = freed;
}

/* Whether the task's output may take the place of `old`, which no later task reads. */
static bool may_replace(const task *t, int output, const buffer *old) {
    if (old->readers_left || old->bytes != task_output(t, output)->bytes) return false;
    for (int i = 0; i < t->input_count; i++)
        if (t->operands[i] == old &&
            !(t->kernel.may_overwrite && t->kernel.may_overwrite(t->kernel.params, i, output)))
            return false;
    return true;
}

/* A temporary that nothing needs after the present task. */
static bool is_spent(const buffer *b) {
    return b->holds_space && !b->readers_left && !b->destination;
}

/* On a device with a queue, an earlier task may have failed and the host not know yet. */
static bool can_write_variables(const planner *p, const task *t) {
    return is_past_failing(t, p->fallible_left) &&
           !(t->kernel.flags & KERNEL_UNGUARDED && p->g->fallible_count);
}

static void place_output(planner *p, const task *t, int output) {
    buffer *b = task_output(t, output);
    if (b->kind != BUFFER_TEMPORARY) return;
    if (b->destination && can_write_variables(p, t) && may_replace(t, output, b->destination)) {
        b->kind = BUFFER_EXTERNAL;
        b->external = b->destination->external;
        return;
    }
    b->holds_space = true;
    /* A scan or blocks may have thousands of operands, and overwrite none. */
    for (int i = 0; t->kernel.may_overwrite && i < t->input_count; i++) {
        buffer *old = t->operands[i];
        if (!is_spent(old) || !may_replace(t, output, old)) continue;
        old->holds_space = false;
        b->offset = old->offset;
        return;
    }
    b->offset = take(p, b->bytes);
}

static void place_task(planner *p, task *t) {
    for (int i = 0; i < t->input_count; i++) t->operands[i]->readers_left -= is_first_use(t, i);
    for (int i = 0; i < t->output_count; i++) place_output(p, t, i);
    t->scratch_offset = take(p, t->kernel.scratch_bytes);
    t->live_bytes = p->live_bytes;
    give_back(p, t->scratch_offset, t->kernel.scratch_bytes);

    for (int i = 0; i < t->input_count + t->output_count; i++) {
        buffer *b = t->operands[i];
        if (!is_spent(b)) continue;
        b->holds_space = false;
        b->last_task = t;
        give_back(p, b->offset, b->bytes);
    }
    p->fallible_left -= t->fallible;
}

bool graph_plan_memory(task_graph *g) {
    planner p = {g, ARENA_NEW(g->arena, hole, g->buffers.count + 2), 1,
                 .fallible_left = g->fallible_count};
    if (!p.holes) return false;
    p.holes[0] = (hole){0, SIZE_MAX};
    graph_reset_readers(g);
    for (int i = 0; i < g->tasks.count; i++) place_task(&p, g->tasks.items[i]);
    if (g->workspace_bytes > LARGEST_WORKSPACE)
        return fail(&g->arena->env->error, CT_ERROR_LIMIT, "the size of the workspace overflows");

    int first_copy = g->tasks.count;
    for (int i = 0; i < g->buffers.count; i++) {
        buffer *b = g->buffers.items[i];
        if (b->destination && b->kind == BUFFER_TEMPORARY && !graph_add_copy(g, b, b->destination))
            return false;
    }
    for (int i = first_copy; i < g->tasks.count; i++)
        ((task *)g->tasks.items[i])->live_bytes = p.live_bytes;
    return true;
}
