/* Without a limit, dynamic programming gives the answer. A limit is met by giving memory a price,
 * and finding that at which the best answer just fits. Only some answers are best at any price, so
 * those on either side of the limit are then mixed, and a search proves or betters the result. */
#include "parallel/solver_parts.h"

#include <math.h>

/* The additions that one price, and all of them together, may take. */
#define MOST_WORK 3e7
#define MOST_WORK_IN_ALL 1e8
enum { FEWEST_PRICES = 10, MOST_PRICES = 24, MOST_POLISHES = 2 };

/* At this price memory outweighs every cost, but for a forbidden one. */
#define HIGHEST_PRICE 1e40

typedef struct choice_solver {
    arena *arena;
    site_graph graph;
    elimination el;
    answer best, trial;
    answer priced[MOST_PRICES]; /* The answer at each price that was tried. */
    int prices;
    double price; /* The last. */
} choice_solver;

static const answer *solve_at(choice_solver *s, double price) {
    answer *x = &s->priced[s->prices++];
    if (!answer_new(s->arena, &s->graph, x)) return NULL;
    elimination_price(&s->el, price, NULL);
    eliminate_freely(&s->el, x);
    if (!s->el.exact) {
        eliminate_around(&s->el, x);
        improve_sites(&s->graph, x, price, INFINITY);
    }
    answer_offer(&s->graph, &s->best, x);
    return x;
}

/* Each price is that at which the nearest answers on the two sides of the limit tie. It is the last
 * if no answer between them does better there. */
static bool find_price(choice_solver *s, const answer *over, const answer *under) {
    double most = fmin(fmax(MOST_WORK_IN_ALL / s->el.work, FEWEST_PRICES), MOST_PRICES);
    while (s->prices + 1 <= most && over->cost < under->cost) {
        s->price = (under->cost - over->cost) / (over->memory - under->memory);
        const answer *x = solve_at(s, s->price);
        if (!x) return false;
        if (!clearly_less(x->cost + s->price * x->memory, under->cost + s->price * under->memory))
            break;
        *(answer_fits(&s->graph, x) ? &under : &over) = x;
    }
    return true;
}

static bool mix(choice_solver *s, const answer *fitting, const answer *cheaper) {
    answer_copy(&s->graph, &s->trial, fitting);
    if (!improve_from(s->arena->env, &s->el, &s->trial, cheaper)) return false;
    answer_offer(&s->graph, &s->best, &s->trial);
    return true;
}

/* Answers far from the limit count too, since the step across it may be one large vertex. */
static bool mix_answers(choice_solver *s) {
    const answer *nearest = NULL;
    for (int i = s->prices - 1; i >= 0 && !nearest; i--)
        if (s->priced[i].memory > s->graph.room) nearest = &s->priced[i];
    for (int i = s->prices - 1; i >= 0 && nearest; i--)
        if (answer_fits(&s->graph, &s->priced[i]) && !mix(s, &s->priced[i], nearest)) return false;
    for (int i = s->prices - 1; i >= 0; i--)
        if (s->priced[i].cost < s->best.cost && !mix(s, &s->best, &s->priced[i])) return false;
    return true;
}

/* Mends the seams that mixing left, and spends what memory is still free, on the best buys first.
 */
static bool polish(choice_solver *s, bool limited) {
    const site_graph *g = &s->graph;
    answer_copy(g, &s->trial, &s->best);
    elimination_price(&s->el, 0, limited ? &s->best : NULL);
    eliminate_around(&s->el, &s->trial);
    bool mended = answer_offer(g, &s->best, &s->trial);
    for (int halvings = 0; limited && halvings < 4; halvings++)
        improve_sites(g, &s->trial, ldexp(s->price, -halvings), g->room);
    improve_sites(g, &s->trial, 0, g->room);
    return answer_offer(g, &s->best, &s->trial) || mended;
}

static bool solve_reduced(choice_solver *s, bool *exact) {
    const site_graph *g = &s->graph;
    if (!elimination_new(s->arena, g, MOST_WORK, &s->el)) return false;
    const answer *cheapest = solve_at(s, 0);
    if (!cheapest) return false;
    bool limited = cheapest->memory > g->room;
    if (limited) {
        const answer *leanest = solve_at(s, HIGHEST_PRICE);
        if (!leanest) return false;
        if (s->el.exact && !answer_fits(g, leanest)) return true;
        if (answer_fits(g, leanest) && !(find_price(s, cheapest, leanest) && mix_answers(s)))
            return false;
    } else if (s->el.exact) {
        return true;
    }
    for (int i = 0; i < MOST_POLISHES && polish(s, limited); i++) continue;
    return search_answers(s->arena, &s->el, s->price, &s->best, exact);
}

static void add_up(const choice_problem *p, choice_outcome *out) {
    for (int i = 0; i < p->vertex_count; i++) {
        const vertex *v = &p->vertices[i];
        out->cost += v->cost[v->choice];
        out->memory += v->memory[v->choice];
    }
    for (int i = 0; i < p->edge_count; i++) {
        const vertex *from = &p->vertices[p->edges[i].from], *to = &p->vertices[p->edges[i].to];
        out->cost += p->edges[i].cost[from->choice * to->options + to->choice];
    }
}

bool solve_choices(env *e, const choice_problem *p, choice_outcome *out) {
    arena a = {.env = e};
    choice_solver s = {.arena = &a};
    *out = (choice_outcome){.exact = true};
    bool ok = reduce_problem(&a, p, &s.graph) && answer_new(&a, &s.graph, &s.best) &&
              answer_new(&a, &s.graph, &s.trial) &&
              (!s.graph.count || solve_reduced(&s, &out->exact));
    if (ok) {
        for (int i = 0; i < s.graph.count; i++) {
            const site *at = &s.graph.sites[i];
            p->vertices[at->source].choice = at->original[s.best.options[i]];
        }
        add_up(p, out);
        out->fits = s.best.memory <= s.graph.room;
    }
    arena_free(&a);
    return ok;
}
