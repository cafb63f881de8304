/* What the solver's files share. They work on a reduced problem, in which every vertex has a real
 * choice. Its costs are finite, so that sums and differences of them can still be compared. */
#ifndef COTAN_PARALLEL_SOLVER_PARTS_H
#define COTAN_PARALLEL_SOLVER_PARTS_H

#include "parallel/solver.h"

/* Stands for INFINITY. A sum above MOST_ALLOWED holds some part of one. */
#define FORBIDDEN 1e100
#define MOST_ALLOWED 1e90

/* Sums of the same costs in another order must count as equal. */
static inline bool clearly_less(double a, double b) { return a < b * (1 - 1e-12); }

/* ---- solver_graph.c: the reduced problem ---- */

/* One end of all the edges between two sites. */
typedef struct coupling {
    int other;
    double *cost; /* By the other's option, then by this one's. */
} coupling;

/* A vertex with at least two options that are allowed, and only those. */
typedef struct site {
    int options;
    double cost[MOST_OPTIONS];   /* With that of the edges to vertices that have no choice. */
    double memory[MOST_OPTIONS]; /* Above that of its leanest option. */
    coupling *couplings;
    int degree;
    /* Its vertex, that vertex's number for each option, and the first guess. */
    int source;
    uint8_t original[MOST_OPTIONS], guess;
} site;

typedef struct site_graph {
    site *sites;
    int count;
    double room; /* The limit, less the least that every vertex needs. */
} site_graph;

/* An option for each site, and their sums. */
typedef struct answer {
    uint8_t *options;
    double cost, memory;
} answer;

/* Also settles the choice of each vertex that does not become a site. */
bool reduce_problem(arena *a, const choice_problem *p, site_graph *out);

/* Starts as the first guess. */
bool answer_new(arena *a, const site_graph *g, answer *out);
void answer_copy(const site_graph *g, answer *to, const answer *from);
/* Sets the sums from the options. */
void answer_add_up(const site_graph *g, answer *x);
static inline bool answer_fits(const site_graph *g, const answer *x) {
    return x->cost < MOST_ALLOWED && x->memory <= g->room;
}
/* Replaces `best` if `x` is better: allowed first, then fitting or else lean, then cheap. */
bool answer_offer(const site_graph *g, answer *best, const answer *x);
/* The cost of a site's option and of its couplings, while the other sites keep their options. */
double site_cost(const site_graph *g, const uint8_t *options, int at, int option);

/* ---- solver_order.c ---- */

/* The sites, in an order of elimination that keeps the tables small. */
int *elimination_order(arena *a, const site_graph *g);

/* ---- solver_buckets.c and solver_tables.c: dynamic programming ----
 *
 * Eliminating a site turns the terms that involve it, its *bucket*, into a table of their least sum
 * for all options of the other sites in them. That is a term in the bucket of the first of those to
 * go. If a table would be too large, the bucket is *split*: each part makes its own. */

typedef struct cost_term {
    const int *scope; /* Sites, from the last to be eliminated to the first. */
    int width;
    double *values; /* The last site varies fastest. */
    struct cost_term *next;
} cost_term;

typedef struct bucket_part {
    cost_term *inputs; /* Each has the bucket's site last. */
    cost_term output;
    double least[MOST_OPTIONS]; /* If it is one of several: its least sum for each option. */
    struct bucket_part *next;
} bucket_part;

typedef struct site_bucket {
    cost_term *waiting; /* Only while the parts are made. */
    bucket_part *parts; /* At least one. */
    double own[MOST_OPTIONS];
} site_bucket;

typedef struct elimination {
    const site_graph *graph;
    const int *order;
    const int *by_region; /* The sites again, such that any run of them lies close together. */
    site_bucket *buckets; /* By site. */
    bool exact;           /* No bucket is split. */
    double work;          /* About the number of additions in one pass. */
    uint8_t *scratch;
} elimination;

/* Where buckets are split, one answer takes about this many passes. */
enum { SPLIT_SWEEPS = 2 };

/* Lays out the tables, so that an answer takes about `most_work` at most. */
bool elimination_new(arena *a, const site_graph *g, double most_work, elimination *out);

/* Sets what the passes minimise: cost, plus `price` for each unit of memory. With a `ceiling`, no
 * site may take more memory than it does there. */
void elimination_price(elimination *el, double price, const answer *ceiling);
/* Fills the tables and reads an answer from them. Returns a lower bound on what is minimised, which
 * the answer meets if no bucket is split. */
double eliminate_freely(elimination *el, answer *out);
/* The best answer in which the sites of split buckets keep their options in `x`. */
void eliminate_around(elimination *el, answer *x);
/* How much each option of a site adds to the bound, given those of the sites that go after it. */
void elimination_regrets(const elimination *el, int at, const uint8_t *options, double *out);

/* ---- solver_improve.c: local changes ---- */

/* Changes one site at a time, while that lowers the cost with memory at `price`, and the memory
 * stays within `room`. */
void improve_sites(const site_graph *g, answer *x, double price, double room);
/* Takes into `x`, which fits, what it has room for of a cheaper answer. */
bool improve_from(env *e, const elimination *el, answer *x, const answer *cheaper);

/* ---- solver_search.c ---- */

/* Branch and bound, on the tables for `price`. `finished` tells that it ruled out all answers that
 * fit and cost less than `best`. */
bool search_answers(arena *a, elimination *el, double price, answer *best, bool *finished);

#endif
