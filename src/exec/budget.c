/* Meeting a memory budget. Eviction aims at a total of live bytes, but a workspace also has gaps,
 * and outputs that take an input's place. So each target is judged by its finished memory plan.
 *
 * The targets step down in a way that the budget has no part in. So the least workspace that a
 * failure reports is a budget that can be met. */
#include "exec/graph.h"

enum {
    STEP = 8,       /* Each target is less than the one before by this part of it. */
    REFINEMENTS = 4 /* How often the step that meets the budget is halved. */
};

typedef struct attempt {
    size_t target, workspace_bytes;
    eviction eviction;
} attempt;

static bool plan_for(task_graph *to, const task_graph *from, attempt *a) {
    if (!graph_evict(to, from, a->target, &a->eviction)) return false;
    if (!a->eviction.gave_up && !graph_plan_memory(to)) return false;
    a->workspace_bytes = a->eviction.gave_up ? SIZE_MAX : to->workspace_bytes;
    return true;
}

static bool try_target(const task_graph *g, size_t target, attempt *out) {
    arena scratch = {.env = g->arena->env};
    *out = (attempt){.target = target};
    bool ok = plan_for(&(task_graph){&scratch, &scratch, .device = g->device}, g, out);
    arena_free(&scratch);
    return ok;
}

/* `best` meets the budget, and the target `high` does not. */
static bool refine(const task_graph *g, size_t budget, size_t high, attempt *best) {
    size_t low = best->target;
    for (int i = 0; i < REFINEMENTS; i++) {
        attempt a;
        if (!try_target(g, low + (high - low) / 2, &a)) return false;
        bool fits = a.workspace_bytes <= budget;
        *(fits ? &low : &high) = a.target;
        if (fits && a.eviction.cost < best->eviction.cost) *best = a;
    }
    return true;
}

static bool search(const task_graph *g, size_t budget, attempt *best) {
    if (!try_target(g, SIZE_MAX, best)) return false;
    for (size_t high = best->eviction.peak; best->workspace_bytes > budget && high >= STEP;) {
        attempt a;
        if (!try_target(g, high - high / STEP, &a)) return false;
        if (a.workspace_bytes < best->workspace_bytes) *best = a;
        if (a.workspace_bytes <= budget) return refine(g, budget, high, best);
        if (a.eviction.gave_up || a.eviction.peak / 2 > a.target) break;
        high = a.target;
    }
    return true;
}

bool graph_plan_within(task_graph *g, size_t budget) {
    attempt best;
    if (!search(g, budget, &best)) return false;
    task_graph whole = *g;
    *g = (task_graph){g->arena, g->kernel_arena, g->device, .builder = g->builder};
    return plan_for(g, &whole, &best);
}
