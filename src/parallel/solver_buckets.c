/* Lays out an elimination: which terms go into which table. No cost is looked at, so one layout
 * serves every price of memory. */
#include "parallel/solver_parts.h"

#include <string.h>

/* The options of a part's sites, the bucket's among them, multiply to at most a limit between
 * these. Any two sites stay within the smaller. */
enum { WIDEST = 20, LARGEST_PART = 1 << WIDEST, SMALLEST_PART = MOST_OPTIONS * MOST_OPTIONS };

/* What a part takes besides its entries, counted in additions. */
enum { PART_OVERHEAD = 300 };

typedef struct bucket_layout {
    arena *arena;
    elimination *el;
    const int *place; /* Of each site in the order. */
    int largest_part;
} bucket_layout;

static double entry_count(const site_graph *g, const int *scope, int width) {
    double entries = 1;
    for (int i = 0; i < width; i++) entries *= g->sites[scope[i]].options;
    return entries;
}

/* Wider terms come first, so that the narrow ones join the parts that those begin. */
static void add_waiting(bucket_layout *l, cost_term *term) {
    site_bucket *b = &l->el->buckets[term->scope[term->width - 1]];
    cost_term **at = &b->waiting;
    while (*at && (*at)->width > term->width) at = &(*at)->next;
    term->next = *at;
    *at = term;
}

static bool add_couplings(bucket_layout *l, int at) {
    const site *s = &l->el->graph->sites[at];
    for (const coupling *c = s->couplings; c < s->couplings + s->degree; c++) {
        if (l->place[c->other] < l->place[at]) continue;
        cost_term *term = ARENA_NEW(l->arena, cost_term, 1);
        const int *scope = arena_copy(l->arena, (int[]){c->other, at}, 2, sizeof(int));
        if (!term || !scope) return false;
        *term = (cost_term){scope, 2, c->cost, NULL};
        add_waiting(l, term);
    }
    return true;
}

/* The sites of a part's output and of a term, but for the term's last. Returns their number. */
static int merge_scopes(const bucket_layout *l, const cost_term *output, const cost_term *term,
                        int *out) {
    int width = 0;
    for (int i = 0, j = 0; i < output->width || j < term->width - 1; width++) {
        int first = i < output->width ? l->place[output->scope[i]] : -1;
        int second = j < term->width - 1 ? l->place[term->scope[j]] : -1;
        out[width] = first > second ? output->scope[i] : term->scope[j];
        i += first >= second;
        j += second >= first;
    }
    return width;
}

/* Moves every waiting term that has room into a new part. */
static bool add_part(bucket_layout *l, int at) {
    const site_graph *g = l->el->graph;
    site_bucket *b = &l->el->buckets[at];
    bucket_part *part = ARENA_NEW(l->arena, bucket_part, 1);
    if (!part) return false;
    int scope[WIDEST] = {0}, merged[2 * WIDEST] = {0};
    cost_term output = {.scope = scope};
    for (cost_term **from = &b->waiting, *term; (term = *from);) {
        int width = merge_scopes(l, &output, term, merged);
        if (entry_count(g, merged, width) * g->sites[at].options > l->largest_part) {
            from = &term->next;
            continue;
        }
        memcpy(scope, merged, (size_t)width * sizeof(int));
        output.width = width;
        *from = term->next;
        term->next = part->inputs;
        part->inputs = term;
    }
    output.scope = arena_copy(l->arena, scope, (size_t)output.width, sizeof(int));
    if (!output.scope) return false;
    part->output = output;
    part->next = b->parts;
    b->parts = part;
    if (output.width) add_waiting(l, &part->output);
    return true;
}

/* An input is added once for all options of the part's sites up to its own last but one. */
static double work_of(const site_graph *g, const bucket_part *part, int at) {
    const cost_term *output = &part->output;
    double entries = 2 * entry_count(g, output->scope, output->width);
    for (const cost_term *term = part->inputs; term; term = term->next) {
        int depth = 0;
        while (term->width > 1 && output->scope[depth++] != term->scope[term->width - 2]) continue;
        entries += entry_count(g, output->scope, depth);
    }
    return PART_OVERHEAD + entries * g->sites[at].options;
}

static bool lay_out(bucket_layout *l, const int *order) {
    elimination *el = l->el;
    const site_graph *g = el->graph;
    el->buckets = ARENA_NEW(l->arena, site_bucket, g->count);
    if (!el->buckets) return false;
    el->exact = true;
    el->work = 0;
    for (int i = 0; i < g->count; i++) {
        const site_bucket *b = &el->buckets[order[i]];
        if (!add_couplings(l, order[i])) return false;
        do {
            if (!add_part(l, order[i])) return false;
            el->work += work_of(g, b->parts, order[i]);
        } while (b->waiting);
        if (b->parts->next) el->exact = false;
    }
    return true;
}

/* Lowers the limit on a part until a pass is cheap enough. The trials leave nothing behind. */
static bool choose_limit(bucket_layout *l, const int *order, double most_work) {
    for (l->largest_part = LARGEST_PART; l->largest_part / 4 >= SMALLEST_PART;
         l->largest_part /= 4) {
        arena scratch = {.env = l->arena->env};
        bool ok = lay_out(&(bucket_layout){&scratch, l->el, l->place, l->largest_part}, order);
        arena_free(&scratch);
        if (!ok) return false;
        if (l->el->work * (l->el->exact ? 1 : SPLIT_SWEEPS) <= most_work) break;
    }
    return true;
}

static bool make_tables(arena *a, const elimination *el) {
    for (int i = 0; i < el->graph->count; i++)
        for (bucket_part *part = el->buckets[i].parts; part; part = part->next) {
            cost_term *t = &part->output;
            t->values = ARENA_NEW(a, double, entry_count(el->graph, t->scope, t->width));
            if (!t->values) return false;
        }
    return true;
}

/* The first site that a bucket feeds, or `none`. */
static int parent_of(const bucket_layout *l, int at, int none) {
    int parent = none;
    for (const bucket_part *part = l->el->buckets[at].parts; part; part = part->next) {
        const cost_term *t = &part->output;
        int fed = t->width ? t->scope[t->width - 1] : none;
        if (fed != none && (parent == none || l->place[fed] < l->place[parent])) parent = fed;
    }
    return parent;
}

/* The buckets form a forest, whose subtrees are regions of the graph. Each gets a run of the list:
 * its largest subtree, then its root, and then its other subtrees backwards. So a chain that was
 * eliminated from both ends is listed from one to the other. */
typedef struct subtree {
    int parent, size;
    int largest;           /* The size of its largest subtree, until that is placed. */
    int start, step, next; /* Its run goes up or down, and is used up to `next`. */
} subtree;

static void place_subtree(subtree *t, subtree *parent) {
    if (t->size == parent->largest) {
        parent->largest = 0;
        t->start = parent->start;
        t->step = parent->step;
    } else {
        parent->next += parent->step * t->size;
        t->start = parent->next;
        t->step = -parent->step;
    }
    t->next = t->start + t->step * t->largest;
}

static int *list_by_region(const bucket_layout *l, const int *order) {
    int count = l->el->graph->count, *out = ARENA_NEW(l->arena, int, count);
    subtree *trees = ARENA_NEW(l->arena, subtree, count + 1);
    if (!out || !trees) return NULL;
    for (int i = 0; i < count; i++) {
        subtree *t = &trees[order[i]];
        t->parent = parent_of(l, order[i], count);
        trees[t->parent].size += ++t->size;
        if (t->size > trees[t->parent].largest) trees[t->parent].largest = t->size;
    }
    trees[count] = (subtree){.step = 1, .next = -1};
    for (int i = count - 1; i >= 0; i--) {
        subtree *t = &trees[order[i]];
        place_subtree(t, &trees[t->parent]);
        out[t->next] = order[i];
    }
    return out;
}

bool elimination_new(arena *a, const site_graph *g, double most_work, elimination *out) {
    *out = (elimination){g, elimination_order(a, g), .scratch = ARENA_NEW(a, uint8_t, g->count)};
    int *place = ARENA_NEW(a, int, g->count);
    if (!out->order || !out->scratch || !place) return false;
    for (int i = 0; i < g->count; i++) place[out->order[i]] = i;
    bucket_layout l = {a, out, place, 0};
    if (!choose_limit(&l, out->order, most_work) || !lay_out(&l, out->order)) return false;
    out->by_region = list_by_region(&l, out->order);
    return out->by_region && make_tables(a, out);
}
