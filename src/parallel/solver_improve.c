/* Local changes to an answer. They make up for split buckets, and spend the memory that a price
 * leaves unused: like layers all change at one price, though the limit has room for some. */
#include "base/heap.h"
#include "parallel/solver_parts.h"

#include <math.h>

enum { MOST_SWEEPS = 4 };

/* Keeps only the answer's memory up to date. */
static bool improve_site(const site_graph *g, answer *x, int at, double price, double room) {
    const site *s = &g->sites[at];
    int old = x->options[at], best = old;
    double others = x->memory - s->memory[old];
    double least = site_cost(g, x->options, at, old) + price * s->memory[old];
    for (int o = 0; o < s->options; o++) {
        if (o == old || others + s->memory[o] > room) continue;
        double cost = site_cost(g, x->options, at, o) + price * s->memory[o];
        if (!clearly_less(cost, least)) continue;
        least = cost;
        best = o;
    }
    x->options[at] = (uint8_t)best;
    x->memory = others + s->memory[best];
    return best != old;
}

void improve_sites(const site_graph *g, answer *x, double price, double room) {
    bool changed = true;
    for (int sweep = 0; changed && sweep < MOST_SWEEPS; sweep++) {
        changed = false;
        for (int at = 0; at < g->count; at++) changed |= improve_site(g, x, at, price, room);
    }
    answer_add_up(g, x);
}

/* ---- Taking from another answer ----
 *
 * The sites at which two answers differ fall into connected patches, and taking one patch changes
 * nothing for the others. So this is a knapsack, whose items may also be taken in part. */

typedef struct answer_patch {
    int *sites, count; /* By region. */
} answer_patch;

/* What changing some sites adds. Forbidden pairs on the way must not swallow the other costs. */
typedef struct answer_change {
    double cost, memory;
    int forbidden;
} answer_change;

static void add_cost(answer_change *change, double cost, int sign) {
    if (cost < MOST_ALLOWED)
        change->cost += sign * cost;
    else
        change->forbidden += sign;
}

static void count_site(const site_graph *g, const uint8_t *options, int at, int sign,
                       answer_change *change) {
    const site *s = &g->sites[at];
    change->memory += sign * s->memory[options[at]];
    add_cost(change, s->cost[options[at]], sign);
    for (const coupling *c = s->couplings; c < s->couplings + s->degree; c++)
        add_cost(change, c->cost[options[c->other] * s->options + options[at]], sign);
}

/* Two answers that trade options, so that trading again undoes it. */
typedef struct answer_trade {
    const site_graph *graph;
    uint8_t *ours, *theirs;
    double slack;
} answer_trade;

static void swap_site(const answer_trade *t, int at) {
    uint8_t ours = t->ours[at];
    t->ours[at] = t->theirs[at];
    t->theirs[at] = ours;
}

static void swap_run(const answer_trade *t, const int *sites, int count) {
    for (int i = 0; i < count; i++) swap_site(t, sites[i]);
}

/* A run of a patch's sites, from either end. */
typedef struct patch_run {
    const int *sites;
    int count;
    answer_change change;
} patch_run;

/* Returns the change for the whole patch. Replaces `best` by any run that fits and gains more. */
static answer_change try_runs(const answer_trade *t, const answer_patch *p, bool from_end,
                              patch_run *best) {
    answer_change change = {0};
    for (int i = 0; i < p->count; i++) {
        const int *at = from_end ? &p->sites[p->count - 1 - i] : &p->sites[i];
        count_site(t->graph, t->ours, *at, -1, &change);
        swap_site(t, *at);
        count_site(t->graph, t->ours, *at, 1, &change);
        if (!change.forbidden && change.memory <= t->slack && change.cost < best->change.cost)
            *best = (patch_run){from_end ? at : p->sites, i + 1, change};
    }
    swap_run(t, p->sites, p->count);
    return change;
}

static void take_run(answer_trade *t, patch_run run) {
    swap_run(t, run.sites, run.count);
    t->slack -= run.change.memory;
}

/* Each site's patch, or NULL where the answers agree. The patches only get their counts. */
static answer_patch **label_patches(arena *a, const answer_trade *t, list *patches) {
    const site_graph *g = t->graph;
    answer_patch **labels = ARENA_NEW(a, answer_patch *, g->count);
    int *found = ARENA_NEW(a, int, g->count);
    if (!labels || !found) return NULL;
    for (int first = 0; first < g->count; first++) {
        if (labels[first] || t->ours[first] == t->theirs[first]) continue;
        answer_patch *p = labels[first] = ARENA_NEW(a, answer_patch, 1);
        if (!p || !list_push(a, patches, p)) return NULL;
        found[p->count++] = first;
        for (int i = 0; i < p->count; i++) {
            const site *s = &g->sites[found[i]];
            for (const coupling *c = s->couplings; c < s->couplings + s->degree; c++) {
                if (labels[c->other] || t->ours[c->other] == t->theirs[c->other]) continue;
                labels[c->other] = p;
                found[p->count++] = c->other;
            }
        }
    }
    return labels;
}

static bool find_patches(arena *a, const elimination *el, const answer_trade *t, list *patches) {
    answer_patch **labels = label_patches(a, t, patches);
    int *sites = ARENA_NEW(a, int, t->graph->count);
    if (!labels || !sites) return false;
    for (int i = 0; i < t->graph->count; i++) {
        answer_patch *p = labels[el->by_region[i]];
        if (!p) continue;
        if (!p->sites) {
            p->sites = sites;
            sites += p->count;
            p->count = 0;
        }
        p->sites[p->count++] = el->by_region[i];
    }
    return true;
}

/* Takes whole patches, those that gain most for their memory first, and then parts of the rest. */
static bool take_patches(arena *a, answer_trade *t, const list *patches) {
    min_heap queue = {.arena = a};
    for (int i = 0; i < patches->count; i++) {
        answer_change whole = try_runs(t, patches->items[i], false, &(patch_run){0});
        double key = whole.memory > 0 ? whole.cost / whole.memory : -INFINITY;
        if (!heap_push(&queue, (heap_entry){key, patches->items[i]})) return false;
    }
    list rest = {0};
    while (queue.count) {
        answer_patch *p = heap_pop(&queue).item;
        answer_change whole = try_runs(t, p, false, &(patch_run){0});
        if (!whole.forbidden && whole.cost < 0 && whole.memory <= t->slack)
            take_run(t, (patch_run){p->sites, p->count, whole});
        else if (!list_push(a, &rest, p))
            return false;
    }
    for (int i = 0; i < rest.count; i++) {
        patch_run best = {0};
        try_runs(t, rest.items[i], false, &best);
        try_runs(t, rest.items[i], true, &best);
        take_run(t, best);
    }
    return true;
}

bool improve_from(env *e, const elimination *el, answer *x, const answer *cheaper) {
    const site_graph *g = el->graph;
    arena a = {.env = e};
    answer_trade t = {g, x->options, arena_copy(&a, cheaper->options, (size_t)g->count, 1),
                      g->room - x->memory};
    list patches = {0};
    bool ok = t.theirs && find_patches(&a, el, &t, &patches) && take_patches(&a, &t, &patches);
    arena_free(&a);
    answer_add_up(g, x);
    return ok;
}
