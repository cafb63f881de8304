/* The groups of nodes that fuse_loops makes into loops. Each runs where its last member stands, so
 * all of its members come before any other node that uses one of them. */
#ifndef COTAN_PASSES_LOOP_GROUPS_H
#define COTAN_PASSES_LOOP_GROUPS_H

#include "passes/pass.h"

typedef struct loop_group {
    shape domain;
    axis_set reduced; /* The axes of all its reductions. */
    int size;
    int barriers; /* How many come before it. */
    bool closed;  /* While groups grow: a node outside it has used one of its values. */
    bool used;    /* The same, while they are merged with their siblings. */
    struct loop_group *merged_into;
    list members; /* Those that a walk has passed. */
} loop_group;

/* `groups` maps a node to the group that it joined. NULL if there is no node, or it is in none. */
static inline loop_group *group_of(const map *groups, const ir_node *node) {
    loop_group *g = node ? map_get(groups, node) : NULL;
    while (g && g->merged_into) g = g->merged_into;
    return g;
}

/* Gives groups their own copies of the cheap values that other groups would store only for them. */
bool repeat_cheap_values(map *groups, const ir_region *r);

#endif
