/* Reduces a problem to the vertices that have a choice, and weighs answers to what is left. */
#include "parallel/solver_parts.h"

#include <math.h>
#include <string.h>

/* Keeps a vertex's allowed options. If it has none, any will do. */
static site site_of(const vertex *v, int source) {
    site s = {.source = source};
    for (int o = 0; o < v->options; o++) {
        if (isinf(v->cost[o])) continue;
        if (o == v->choice) s.guess = (uint8_t)s.options;
        s.cost[s.options] = v->cost[o];
        s.memory[s.options] = v->memory[o];
        s.original[s.options++] = (uint8_t)o;
    }
    if (!s.options) {
        s.memory[0] = v->memory[v->choice];
        s.original[s.options++] = (uint8_t)v->choice;
    }
    return s;
}

/* Returns what it took off. */
static double lower_memory(site *s) {
    double least = s->memory[0];
    for (int o = 1; o < s->options; o++) least = fmin(least, s->memory[o]);
    for (int o = 0; o < s->options; o++) s->memory[o] -= least;
    return least;
}

/* Each vertex's site, or -1. */
static int *make_sites(arena *a, const choice_problem *p, site_graph *g) {
    int *sites = ARENA_NEW(a, int, p->vertex_count);
    *g = (site_graph){ARENA_NEW(a, site, p->vertex_count), 0, p->memory_limit};
    if (!sites || !g->sites) return NULL;
    for (int i = 0; i < p->vertex_count; i++) {
        site s = site_of(&p->vertices[i], i);
        g->room -= lower_memory(&s);
        p->vertices[i].choice = s.original[s.guess];
        sites[i] = s.options > 1 ? g->count : -1;
        if (s.options > 1) g->sites[g->count++] = s;
    }
    return sites;
}

/* An edge, seen from one of its vertices. */
typedef struct edge_end {
    int other, own_stride, other_stride;
    const double *cost;
    struct edge_end *next;
} edge_end;

static bool costs_nothing(const choice_problem *p, const edge *e) {
    int count = p->vertices[e->from].options * p->vertices[e->to].options;
    for (int i = 0; i < count; i++)
        if (e->cost[i] != 0) return false;
    return true;
}

/* A list for each vertex. */
static edge_end **list_ends(arena *a, const choice_problem *p) {
    edge_end **lists = ARENA_NEW(a, edge_end *, p->vertex_count);
    edge_end *ends = ARENA_NEW(a, edge_end, 2 * (size_t)p->edge_count);
    if (!lists || !ends) return NULL;
    for (const edge *e = p->edges; e != p->edges + p->edge_count; e++) {
        if (costs_nothing(p, e)) continue;
        int columns = p->vertices[e->to].options;
        *ends = (edge_end){e->to, columns, 1, e->cost, lists[e->from]};
        lists[e->from] = ends++;
        *ends = (edge_end){e->from, 1, columns, e->cost, lists[e->to]};
        lists[e->to] = ends++;
    }
    return lists;
}

/* Adds the edge's cost for each of a site's options, with the other vertex at `option`. */
static void add_row(double *row, const site *s, const edge_end *end, int option) {
    for (int o = 0; o < s->options; o++) {
        int at = s->original[o] * end->own_stride + option * end->other_stride;
        row[o] += fmin(end->cost[at], FORBIDDEN);
    }
}

/* `merged` has a NULL for each site, before and after. */
static bool couple(arena *a, const choice_problem *p, const site_graph *g, const int *sites,
                   site *s, const edge_end *ends, double **merged) {
    int most = 0;
    for (const edge_end *end = ends; end; end = end->next) most += sites[end->other] >= 0;
    s->couplings = ARENA_NEW(a, coupling, most);
    if (!s->couplings) return false;
    for (const edge_end *end = ends; end; end = end->next) {
        int other = sites[end->other];
        if (other < 0) {
            add_row(s->cost, s, end, p->vertices[end->other].choice);
            continue;
        }
        const site *t = &g->sites[other];
        if (!merged[other]) {
            merged[other] = ARENA_NEW(a, double, t->options * s->options);
            if (!merged[other]) return false;
            s->couplings[s->degree++] = (coupling){other, merged[other]};
        }
        double *row = merged[other];
        for (int o = 0; o < t->options; o++, row += s->options)
            add_row(row, s, end, t->original[o]);
    }
    for (int i = 0; i < s->degree; i++) merged[s->couplings[i].other] = NULL;
    return true;
}

bool reduce_problem(arena *a, const choice_problem *p, site_graph *out) {
    const int *sites = make_sites(a, p, out);
    edge_end **ends = list_ends(a, p);
    double **merged = ARENA_NEW(a, double *, out->count);
    if (!sites || !ends || !merged) return false;
    for (site *s = out->sites; s < out->sites + out->count; s++)
        if (!couple(a, p, out, sites, s, ends[s->source], merged)) return false;
    return true;
}

bool answer_new(arena *a, const site_graph *g, answer *out) {
    out->options = ARENA_NEW(a, uint8_t, g->count);
    if (!out->options) return false;
    for (int i = 0; i < g->count; i++) out->options[i] = g->sites[i].guess;
    answer_add_up(g, out);
    return true;
}

void answer_copy(const site_graph *g, answer *to, const answer *from) {
    memcpy(to->options, from->options, (size_t)g->count);
    to->cost = from->cost;
    to->memory = from->memory;
}

void answer_add_up(const site_graph *g, answer *x) {
    double cost = 0, memory = 0;
    for (int i = 0; i < g->count; i++) {
        const site *s = &g->sites[i];
        int option = x->options[i];
        cost += s->cost[option];
        memory += s->memory[option];
        for (const coupling *c = s->couplings; c < s->couplings + s->degree; c++)
            if (c->other < i) cost += c->cost[x->options[c->other] * s->options + option];
    }
    x->cost = cost;
    x->memory = memory;
}

static bool is_better(const site_graph *g, const answer *x, const answer *y) {
    bool allowed = x->cost < MOST_ALLOWED && y->cost < MOST_ALLOWED;
    if (allowed && x->memory != y->memory && fmax(x->memory, y->memory) > g->room)
        return x->memory < y->memory;
    return clearly_less(x->cost, y->cost);
}

bool answer_offer(const site_graph *g, answer *best, const answer *x) {
    if (!is_better(g, x, best)) return false;
    answer_copy(g, best, x);
    return true;
}

double site_cost(const site_graph *g, const uint8_t *options, int at, int option) {
    const site *s = &g->sites[at];
    double cost = s->cost[option];
    for (const coupling *c = s->couplings; c < s->couplings + s->degree; c++)
        cost += c->cost[options[c->other] * s->options + option];
    return cost;
}
