/* Runs a graph that takes one group of rows on several groups at once.
 *
 * Each value either is the same for all groups, as shapes and constants are, or holds them side by
 * side on one axis. Shape operators see one group, so all sizes in the graph stay those that it was
 * exported with. Each node that reads rows has a way to take several groups, which is found by
 * trying them on a sample. */
#ifndef COTAN_TUNE_LEARNER_SPREAD_H
#define COTAN_TUNE_LEARNER_SPREAD_H

#include "tune/learner_state.h"

/* Where a value holds the groups. */
typedef struct layout {
    bool has_rows;
    bool own_axis; /* One group alone lacks the axis. */
    /* The axis has merged an earlier one with the rows, as in [tokens * rows]. Otherwise each group
     * is one stretch of it. */
    bool interleaved;
    int64_t axis;
} layout;

typedef enum way_kind {
    WAY_PLAIN,
    WAY_RESIZED,  /* One of the sizes that the node is given grows with the groups. */
    WAY_REPEATED, /* Constants that have a group's size, such as a first state, are repeated. */
    WAY_FIRST,    /* It reads only the shape of a group. */
    WAY_EACH,     /* It runs on each group, which is always right. */
} way_kind;

typedef struct way {
    way_kind kind;
    int64_t size; /* Which of them is resized. */
} way;

typedef struct spread {
    layout *layouts; /* By value. */
    way *ways;       /* By node. */
} spread;

/* A node that reads rows, in a run on several groups. */
typedef struct spread_call {
    learner_state *s;
    onnx_run *run;
    int64_t groups;
    const onnx_node *node;
    ct_value inputs; /* A tuple, with the captures. */
    size_t lead;     /* The first that has rows. */
} spread_call;

/* Gives the tuple of a node's outputs. */
typedef ct_value (*spread_step)(const spread_call *c);

/* learner_spread.c */

/* The output for whole groups of rows, with those as its first axis. */
ct_tensor run_spread(learner_state *s, ct_value inputs, spread_step step);
/* The step that follows `ways`. */
ct_value step_as_planned(const spread_call *c);

/* The input that holds a node's sizes, or 0 if it has none. */
size_t sizes_input(const onnx_node *node);
/* The node's outputs by one of the ways that run it once. */
ct_value run_at_once(const spread_call *c, way how);
/* For each of the node's outputs, a tuple with an item for each group. */
ct_value run_on_each(const spread_call *c);
/* `x` as [before, groups, after]. */
ct_tensor groups_view(const learner_state *s, ct_tensor x, layout where, int64_t groups);
/* One tensor of a tuple of them for each group. */
ct_tensor join_groups(const learner_state *s, ct_value parts, layout where);

/* learner_plan.c */

/* Whether they have one shape, and differ by no more than rounding. */
bool are_close(ct_tensor x, ct_tensor expected);
/* Sets `spread` from two groups of rows that differ. It fails if that would gain nothing. */
bool plan_spread(learner_state *s, ct_value inputs);

#endif
