/* Orders the sites for elimination. Eliminating one joins all its neighbours to one another, so the
 * next is always that which adds the least weight of new pairs. */
#include "base/heap.h"
#include "base/table.h"
#include "parallel/solver_parts.h"

/* No table with more sites than this is ever made. So such a site waits, and joins nothing. */
enum { MOST_NEIGHBOURS = 20 };

typedef struct remaining_site {
    int options, degree;
    list neighbours; /* Some may be gone. */
    double score;    /* The heap's entries with another are stale. */
    bool gone;
} remaining_site;

typedef struct ordering {
    arena *arena;
    remaining_site *sites;
    table pairs; /* Since a site with many readers has too many neighbours to look through. */
    min_heap queue;
} ordering;

static uint64_t pair_hash(const ordering *o, const remaining_site *a, const remaining_site *b) {
    if (a > b) return pair_hash(o, b, a);
    return hash_word(0, (uint64_t)(a - o->sites) << 32 | (uint64_t)(b - o->sites));
}

/* No two words have the same hash. */
static bool any_pair(const void *item, const void *key) {
    (void)item;
    (void)key;
    return true;
}

static bool are_joined(const ordering *o, const remaining_site *a, const remaining_site *b) {
    return table_find(&o->pairs, pair_hash(o, a, b), any_pair, NULL) != NULL;
}

static bool join_sites(ordering *o, remaining_site *a, remaining_site *b) {
    if (are_joined(o, a, b)) return true;
    a->degree++;
    b->degree++;
    return table_add(o->arena, &o->pairs, pair_hash(o, a, b), a) &&
           list_push(o->arena, &a->neighbours, b) && list_push(o->arena, &b->neighbours, a);
}

static void forget_the_gone(remaining_site *s) {
    int kept = 0;
    for (int i = 0; i < s->neighbours.count; i++)
        if (!((remaining_site *)s->neighbours.items[i])->gone)
            s->neighbours.items[kept++] = s->neighbours.items[i];
    s->neighbours.count = kept;
}

static double score_of(const ordering *o, remaining_site *s) {
    if (s->degree > MOST_NEIGHBOURS) return 1e9 + s->degree;
    forget_the_gone(s);
    double added = 0, entries = s->options;
    for (int i = 0; i < s->degree; i++) {
        const remaining_site *a = s->neighbours.items[i];
        entries *= a->options;
        for (int j = 0; j < i; j++) {
            const remaining_site *b = s->neighbours.items[j];
            if (!are_joined(o, a, b)) added += a->options * b->options;
        }
    }
    /* The smaller table breaks a tie. */
    return added - 1 / entries;
}

static bool queue_site(ordering *o, remaining_site *s) {
    s->score = score_of(o, s);
    return heap_push(&o->queue, (heap_entry){s->score, s});
}

static bool remove_site(ordering *o, remaining_site *s) {
    forget_the_gone(s);
    s->gone = true;
    void **neighbours = s->neighbours.items;
    for (int i = 0; i < s->degree; i++) {
        ((remaining_site *)neighbours[i])->degree--;
        for (int j = 0; j < i && s->degree <= MOST_NEIGHBOURS; j++)
            if (!join_sites(o, neighbours[i], neighbours[j])) return false;
    }
    for (int i = 0; i < s->degree; i++)
        if (!queue_site(o, neighbours[i])) return false;
    return true;
}

static bool fill_order(arena *a, const site_graph *g, int *order) {
    ordering o = {a, ARENA_NEW(a, remaining_site, g->count), {0}, {.arena = a}};
    if (!o.sites) return false;
    for (int i = 0; i < g->count; i++) {
        const site *s = &g->sites[i];
        o.sites[i].options = s->options;
        for (int j = 0; j < s->degree; j++)
            if (!join_sites(&o, &o.sites[i], &o.sites[s->couplings[j].other])) return false;
    }
    for (int i = 0; i < g->count; i++)
        if (!queue_site(&o, &o.sites[i])) return false;
    for (int done = 0; done < g->count;) {
        heap_entry least = heap_pop(&o.queue);
        remaining_site *s = least.item;
        if (s->gone || least.key != s->score) continue;
        order[done++] = (int)(s - o.sites);
        if (!remove_site(&o, s)) return false;
    }
    return true;
}

int *elimination_order(arena *a, const site_graph *g) {
    int *order = ARENA_NEW(a, int, g->count);
    arena scratch = {.env = a->env};
    bool ok = order && fill_order(&scratch, g, order);
    arena_free(&scratch);
    return ok ? order : NULL;
}
