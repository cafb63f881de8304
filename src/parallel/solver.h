/* Chooses one option for each vertex of a graph, for the least sum of the costs of vertices and
 * edges, within a limit on the sum of their memory. It knows nothing of tensors. */
#ifndef COTAN_PARALLEL_SOLVER_H
#define COTAN_PARALLEL_SOLVER_H

#include "base/arena.h"

enum { MOST_OPTIONS = 12 };

/* No cost is negative. One may be INFINITY, which forbids that option or pair. */
typedef struct vertex {
    int options; /* At least 1. */
    double cost[MOST_OPTIONS], memory[MOST_OPTIONS];
    int choice; /* A first guess, and then the answer, which is no worse. */
} vertex;

/* Two vertices may have several edges, but no edge joins a vertex to itself. */
typedef struct edge {
    int from, to;
    const double *cost; /* By from's option, then by to's. */
} edge;

typedef struct choice_problem {
    vertex *vertices;
    const edge *edges;
    int vertex_count, edge_count;
    double memory_limit; /* May be INFINITY. */
} choice_problem;

typedef struct choice_outcome {
    double cost, memory;
    bool fits;  /* If not, the choices take the least memory that was found. */
    bool exact; /* No choices that fit cost less. */
} choice_outcome;

/* The work is bounded by counts and not by a clock, so every rank gets the same answer. False only
 * if an allocation fails. */
bool solve_choices(env *e, const choice_problem *p, choice_outcome *out);

#endif
