#include "support/failing.h"

#include "core/context.h"
#include "parallel/solver.h"

#include <stdlib.h>

/* A problem in the making. */
typedef struct draft {
    arena arena;
    choice_problem p;
    edge *edges;
    uint64_t seed;
} draft;

static draft draft_new(int most_vertices, int most_edges, uint64_t seed) {
    draft d = {.arena = {.env = &cx->env}, .p.memory_limit = INFINITY, .seed = seed};
    d.p.vertices = ARENA_NEW(&d.arena, vertex, most_vertices);
    d.p.edges = d.edges = ARENA_NEW(&d.arena, edge, most_edges);
    return d;
}

static vertex *add_vertex(draft *d, int options) {
    vertex *v = &d->p.vertices[d->p.vertex_count++];
    v->options = options;
    return v;
}

static double *add_edge(draft *d, int from, int to) {
    int count = d->p.vertices[from].options * d->p.vertices[to].options;
    double *cost = ARENA_NEW(&d->arena, double, count);
    d->edges[d->p.edge_count++] = (edge){from, to, cost};
    return cost;
}

static choice_outcome sums_of(const choice_problem *p) {
    choice_outcome sums = {0};
    for (const vertex *v = p->vertices; v < p->vertices + p->vertex_count; v++) {
        sums.cost += v->cost[v->choice];
        sums.memory += v->memory[v->choice];
    }
    for (const edge *e = p->edges; e < p->edges + p->edge_count; e++)
        sums.cost += e->cost[p->vertices[e->from].choice * p->vertices[e->to].options +
                             p->vertices[e->to].choice];
    sums.fits = sums.memory <= p->memory_limit;
    return sums;
}

static choice_outcome solve(const choice_problem *p) {
    choice_outcome out;
    assert_true(solve_choices(&cx->env, p, &out));
    choice_outcome sums = sums_of(p);
    assert_true(out.cost == sums.cost && out.memory == sums.memory && out.fits == sums.fits);
    return out;
}

static void expect_cost(double cost, double least, double excess) {
    if (!(cost >= least * (1 - 1e-10) && cost <= least * (1 + 1e-10 + excess)))
        fail_test("the cost is %.12g, and the least is %.12g", cost, least);
}

/* ---- Small problems ---- */

/* Whole numbers make ties. The others span the range of real costs. */
static double random_cost(draft *d, bool whole, int forbidden_percent) {
    if (random_below(&d->seed, 100) < forbidden_percent) return INFINITY;
    if (whole) return random_below(&d->seed, 4);
    return random_below(&d->seed, 1000) * pow(10, -3 - random_below(&d->seed, 7));
}

static draft random_problem(uint64_t seed, int count, int fewest_options, int most_options) {
    draft d = draft_new(count, count * count, seed);
    bool whole = random_below(&d.seed, 2);
    int forbidden = random_below(&d.seed, 3) * 8;
    for (int i = 0; i < count; i++) {
        vertex *v = add_vertex(&d, fewest_options +
                                       random_below(&d.seed, most_options - fewest_options + 1));
        v->choice = random_below(&d.seed, v->options);
        for (int o = 0; o < v->options; o++) {
            v->cost[o] = random_cost(&d, whole, forbidden / 2);
            v->memory[o] = random_below(&d.seed, 20) * (whole ? 1 : pow(100, i % 6));
        }
    }
    for (int n = count > 1 ? random_below(&d.seed, 3 * count) : 0; n > 0; n--) {
        int from = random_below(&d.seed, count);
        int to = (from + 1 + random_below(&d.seed, count - 1)) % count;
        double *cost = add_edge(&d, from, to);
        for (int i = 0; i < d.p.vertices[from].options * d.p.vertices[to].options; i++)
            cost[i] = random_cost(&d, whole, forbidden);
    }
    return d;
}

/* Counts through all choices, and returns false once they are back at the first. */
static bool next_choices(const choice_problem *p) {
    for (vertex *v = p->vertices; v < p->vertices + p->vertex_count; v++) {
        if (++v->choice < v->options) return true;
        v->choice = 0;
    }
    return false;
}

/* Of all allowed choices: the least cost of those that fit, and the least memory. */
static choice_outcome brute_force(const choice_problem *p) {
    choice_outcome least = {INFINITY, INFINITY, false, true};
    for (int i = 0; i < p->vertex_count; i++) p->vertices[i].choice = 0;
    do {
        choice_outcome sums = sums_of(p);
        if (isinf(sums.cost)) continue;
        least.memory = fmin(least.memory, sums.memory);
        if (sums.fits) least.cost = fmin(least.cost, sums.cost);
    } while (next_choices(p));
    return least;
}

/* Returns whether any allowed choices fit. */
static bool expect_optimum(const choice_problem *p) {
    choice_outcome out = solve(p), least = brute_force(p);
    assert_true(out.exact);
    if (isinf(least.memory)) {
        assert_true(isinf(out.cost));
    } else if (isinf(least.cost)) {
        assert_true(!out.fits && out.memory == least.memory && isfinite(out.cost));
    } else {
        assert_true(out.fits);
        expect_cost(out.cost, least.cost, 0);
    }
    return isfinite(least.cost);
}

TEST(small_problems_get_the_optimum_of_brute_force) {
    int solved = 0, refused = 0;
    for (int n = 0; n < 1500; n++) {
        draft d = random_problem((uint64_t)n + 1, n % 11, 1, n % 11 < 4 ? MOST_OPTIONS : 4);
        /* Limits that some choices meet exactly, and that are often too low. */
        double guess = sums_of(&d.p).memory;
        if (n % 4) d.p.memory_limit = n % 4 == 1 ? guess : floor(guess * (n % 4) / 4);
        *(expect_optimum(&d.p) ? &solved : &refused) += 1;
        arena_free(&d.arena);
    }
    assert_true(solved > 700 && refused > 100);
}

TEST(ties_keep_the_first_guess) {
    draft d = draft_new(6, 5, 1);
    for (int i = 0; i < 6; i++) {
        *add_vertex(&d, 3) = (vertex){3, {0.3, 0.1 + 0.2, 0.3}, {3, 1, 2}, i % 3};
        double *cost = i ? add_edge(&d, i - 1, i) : NULL;
        for (int j = 0; cost && j < 9; j++) cost[j] = 0.1;
    }
    d.p.vertices[3].cost[2] = 0.2;
    solve(&d.p);
    for (int i = 0; i < 6; i++) assert_int_equal(d.p.vertices[i].choice, i == 3 ? 2 : i % 3);
    arena_free(&d.arena);
}

/* ---- Ladders ----
 *
 * Rung i has vertices 2 i and 2 i + 1. A hub, which comes last, is joined to every rung. */

enum { SIDE = 3, RUNG = SIDE * SIDE };

typedef struct ladder {
    draft d;
    int rungs;
    double *across, *along[2], *to_hub; /* The same for every rung, as in a model's layers. */
} ladder;

static void share_edge(draft *d, int from, int to, const double *cost) {
    d->edges[d->p.edge_count++] = (edge){from, to, cost};
}

/* Changing the option costs something, and an option with less memory costs more. */
static ladder random_ladder(uint64_t seed, int rungs) {
    ladder l = {.d = draft_new(2 * rungs + 1, 4 * rungs, seed), .rungs = rungs};
    double **tables[] = {&l.across, &l.along[0], &l.along[1], &l.to_hub};
    for (size_t t = 0; t < COUNT_OF(tables); t++) {
        double *cost = *tables[t] = ARENA_NEW(&l.d.arena, double, RUNG);
        for (int i = 0; i < RUNG; i++)
            cost[i] = i % (SIDE + 1) ? (1 + random_below(&l.d.seed, 1000)) * 1e-6 : 0;
    }
    vertex sides[2] = {{.options = SIDE}, {.options = SIDE}};
    for (int i = 0; i < 2 * SIDE; i++) {
        int option = i / 2;
        sides[i % 2].memory[option] = SIDE - 1 - option;
        sides[i % 2].cost[option] = (option * 1000 + random_below(&l.d.seed, 1000)) * 1e-6;
    }
    for (int i = 0; i < 2 * rungs; i++) *add_vertex(&l.d, SIDE) = sides[i % 2];
    add_vertex(&l.d, SIDE);
    for (int i = 0; i < 2 * rungs; i++) {
        if (i >= 2) share_edge(&l.d, i - 2, i, l.along[i % 2]);
        share_edge(&l.d, i, i % 2 ? 2 * rungs : i + 1, i % 2 ? l.to_hub : l.across);
    }
    return l;
}

/* Goes up the ladder, with the least cost for each state of a rung and each sum of memory. */
static double climb(const ladder *l, int hub, int limit) {
    const vertex *v = l->d.p.vertices;
    size_t count = ((size_t)limit + 1) * RUNG;
    double *below = calloc(count, sizeof(double)), *here = calloc(count, sizeof(double));
    for (int rung = 0; rung < l->rungs; rung++) {
        for (size_t i = 0; i < count; i++) {
            int a = (int)(i % RUNG) / SIDE, b = (int)(i % SIDE);
            int left = (int)(i / RUNG) - (int)(v[0].memory[a] + v[1].memory[b]);
            double least = left >= 0 && !rung ? 0 : INFINITY;
            for (int from = 0; left >= 0 && rung && from < RUNG; from++)
                least =
                    fmin(least, below[left * RUNG + from] + l->along[0][from / SIDE * SIDE + a] +
                                    l->along[1][from % SIDE * SIDE + b]);
            here[i] = least + v[0].cost[a] + v[1].cost[b] + l->across[a * SIDE + b] +
                      l->to_hub[b * SIDE + hub];
        }
        double *spare = below;
        below = here;
        here = spare;
    }
    double least = INFINITY;
    for (int i = 0; i < RUNG; i++) least = fmin(least, below[limit * RUNG + i]);
    free(below);
    free(here);
    return least;
}

static double ladder_optimum(const ladder *l, int limit) {
    return fmin(fmin(climb(l, 0, limit), climb(l, 1, limit)), climb(l, 2, limit));
}

TEST(a_ladder_with_no_limit_is_solved_exactly) {
    for (uint64_t seed = 1; seed <= 4; seed++) {
        ladder l = random_ladder(seed, 48);
        choice_outcome out = solve(&l.d.p);
        assert_true(out.exact);
        expect_cost(out.cost, ladder_optimum(&l, 4 * l.rungs), 0);
        arena_free(&l.d.arena);
    }
}

/* All the rungs change at one price of memory, so a price alone would be far off. A mixture of the
 * priced answers comes close, though the optimum may need a hub that none of them has. */
TEST(a_ladder_uses_the_memory_that_it_may) {
    double excess = 0;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        ladder l = random_ladder(seed, 48);
        int limit = 13 * (int)seed;
        l.d.p.memory_limit = limit;
        choice_outcome out = solve(&l.d.p);
        assert_true(out.fits);
        double optimum = ladder_optimum(&l, limit);
        expect_cost(out.cost, optimum, out.exact ? 0 : 0.05);
        excess += (out.cost / optimum - 1) / 12;
        arena_free(&l.d.arena);
    }
    assert_true(excess < 0.01);
}

/* ---- Graphs too dense for whole tables ---- */

/* Each edge is cheapest at the hidden choices, but for shares of the cost that move between it and
 * its vertices, and so mislead whatever looks at one term alone. */
static draft planted_problem(uint64_t seed, int count, int edges, double *optimum) {
    draft d = draft_new(count, edges, seed);
    for (int i = 0; i < count; i++) {
        vertex *v = add_vertex(&d, 4);
        v->choice = random_below(&d.seed, 4);
        for (int o = 0; o < 4; o++) v->memory[o] = o;
    }
    for (int n = 0; n < edges; n++) {
        int from = n % count, to = (from + 1 + random_below(&d.seed, count - 1)) % count;
        vertex *a = &d.p.vertices[from], *b = &d.p.vertices[to];
        double *cost = add_edge(&d, from, to);
        for (int i = 0; i < 4; i++) {
            int moved = random_below(&d.seed, 10);
            a->cost[i] += moved;
            for (int j = 0; j < 4; j++) {
                bool hidden = i == a->choice && j == b->choice;
                cost[i * 4 + j] = 10 - moved + (hidden ? 0 : random_below(&d.seed, 10));
            }
        }
    }
    *optimum = sums_of(&d.p).cost;
    return d;
}

TEST(dense_graphs_give_up_their_planted_optimum) {
    for (uint64_t seed = 1; seed <= 3; seed++) {
        double optimum;
        draft d = planted_problem(seed, 60, 400, &optimum);
        if (seed > 1) d.p.memory_limit = sums_of(&d.p).memory;
        for (int i = 0; i < d.p.vertex_count; i++) d.p.vertices[i].choice = 0;
        choice_outcome out = solve(&d.p);
        assert_true(out.fits);
        expect_cost(out.cost, optimum, 0);
        arena_free(&d.arena);
    }
}

/* Six vertices with this many options, all joined, are just too many for one table. */
TEST(split_buckets_still_bound_the_search) {
    for (uint64_t seed = 1; seed <= 3; seed++) {
        draft d = draft_new(6, 15, seed);
        for (int i = 0; i < 6; i++) {
            vertex *v = add_vertex(&d, i ? 10 : MOST_OPTIONS);
            for (int o = 0; o < v->options; o++) v->memory[o] = random_below(&d.seed, 100);
            for (int from = 0; from < i; from++) {
                double *cost = add_edge(&d, from, i);
                for (int j = 0; j < d.p.vertices[from].options * v->options; j++)
                    cost[j] = random_below(&d.seed, 8) ? random_below(&d.seed, 1000) : HUGE_VAL;
            }
        }
        if (seed > 1) d.p.memory_limit = 80 * (double)seed;
        assert_true(expect_optimum(&d.p));
        arena_free(&d.arena);
    }
}

static const choice_problem *to_solve;

static double solve_again(void) {
    choice_outcome out;
    return ct_error_code(cx) == CT_OK && solve_choices(&cx->env, to_solve, &out) ? out.cost : NAN;
}

TEST(failed_allocations_are_reported) {
    ladder l = random_ladder(1, 6);
    l.d.p.memory_limit = 9;
    to_solve = &l.d.p;
    fail_each_allocation(solve_again);
    arena_free(&l.d.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(small_problems_get_the_optimum_of_brute_force),
        CASE(ties_keep_the_first_guess),
        CASE(a_ladder_with_no_limit_is_solved_exactly),
        CASE(a_ladder_uses_the_memory_that_it_may),
        CASE(dense_graphs_give_up_their_planted_optimum),
        CASE(split_buckets_still_bound_the_search),
        CASE(failed_allocations_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
