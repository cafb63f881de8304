/* Branch and bound. The sites get their options in the reverse of the order of elimination, so the
 * tables always tell the least that the rest can add to the cost, with memory at its price. */
#include "parallel/solver_parts.h"

#include <math.h>

/* Enough for a few dozen sites, in a small part of a second. A search of very many only ends if the
 * bound is met at once. */
enum { MOST_BRANCHES = 400000, MANY_SITES = 2000 };

typedef struct search_level {
    double bound, memory; /* With the options of the levels above. */
    double most_below;    /* The most memory that the levels below can take. */
    double regrets[MOST_OPTIONS];
} search_level;

typedef struct answer_search {
    const elimination *el;
    double price;
    search_level *levels; /* By place in the order, so the search starts at the last. */
    answer trial, *best;
} answer_search;

static void enter_level(answer_search *s, int place, double bound, double memory) {
    search_level *level = &s->levels[place];
    level->bound = bound;
    level->memory = memory;
    elimination_regrets(s->el, s->el->order[place], s->trial.options, level->regrets);
}

/* The option of least regret that may lead to a better answer, or -1. */
static int next_option(const answer_search *s, int place) {
    const site_graph *g = s->el->graph;
    const site *at = &g->sites[s->el->order[place]];
    const search_level *level = &s->levels[place];
    double to_beat = answer_fits(g, s->best) ? s->best->cost : MOST_ALLOWED;
    int next = -1;
    for (int o = 0; o < at->options; o++) {
        double memory = level->memory + at->memory[o];
        /* The bound charges for memory, but no answer can use more than this. */
        double refund = s->price * fmin(g->room, memory + level->most_below);
        if (memory > g->room || !clearly_less(level->bound + level->regrets[o] - refund, to_beat))
            continue;
        if (next < 0 || level->regrets[o] < level->regrets[next]) next = o;
    }
    return next;
}

/* Returns whether it came to the end. */
static bool run_search(answer_search *s, double bound) {
    const site_graph *g = s->el->graph;
    int place = g->count - 1;
    enter_level(s, place, bound, 0);
    for (int64_t branches = 0; branches < (g->count < MANY_SITES ? MOST_BRANCHES : g->count);) {
        int option = next_option(s, place), at = s->el->order[place];
        if (option < 0) {
            if (++place == g->count) return true;
            continue;
        }
        search_level *level = &s->levels[place];
        double regret = level->regrets[option];
        level->regrets[option] = INFINITY; /* So it is not tried again. */
        s->trial.options[at] = (uint8_t)option;
        if (place) {
            enter_level(s, --place, level->bound + regret,
                        level->memory + g->sites[at].memory[option]);
            branches++;
        } else {
            answer_add_up(g, &s->trial);
            answer_offer(g, s->best, &s->trial);
            branches += 1 + g->count / 8;
        }
    }
    return false;
}

bool search_answers(arena *a, elimination *el, double price, answer *best, bool *finished) {
    const site_graph *g = el->graph;
    answer_search s = {el, price, ARENA_NEW(a, search_level, g->count), {0}, best};
    if (!s.levels || !answer_new(a, g, &s.trial)) return false;
    for (int place = 1; place < g->count; place++) {
        const site *below = &g->sites[el->order[place - 1]];
        double most = 0;
        for (int o = 0; o < below->options; o++) most = fmax(most, below->memory[o]);
        s.levels[place].most_below = s.levels[place - 1].most_below + most;
    }
    elimination_price(el, price, NULL);
    *finished = run_search(&s, eliminate_freely(el, &s.trial));
    return true;
}
