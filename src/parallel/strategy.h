/* From a prepared module to a strategy: every unit's choices, its stage, and the order of work. */
#ifndef COTAN_PARALLEL_STRATEGY_H
#define COTAN_PARALLEL_STRATEGY_H

#include "parallel/cost.h"

typedef struct strategy {
    unit_graph graph;
    /* Checked, with `cluster` and `micro_batches` filled in. Its `strategy` takes the place of its
     * placements and its search. */
    const ct_parallel_options *options;
    cost_model costs;
    timetable timetable;
    rehearsal jobs;
    ct_prediction prediction;
    bool searched, optimal; /* The second, among all choices under the cost model. */
} strategy;

/* strategy.c. All that it makes lives in the arena. The result is the same on every rank. */
bool strategy_find(strategy *s, arena *a, const ct_mesh *mesh, const ct_parallel_options *o,
                   ir_module *m, const captures *variables);
/* Of the global program with its constants, and of all that decides its messages. */
uint64_t strategy_fingerprint(const strategy *s);

/* stages.c. Gives each step of main its stretch. */
bool assign_stretches(unit_graph *g, const cost_model *costs);

/* search.c. Improves on the present choices, but for the pinned ones and the micro-batches'. */
bool search_choices(strategy *s);

/* strategy_text.c. The text lives in the graph's arena. */
const char *strategy_print(strategy *s);
/* Sets the choices that the text has for this program's units. */
bool strategy_apply(unit_graph *g, const char *source);

/* order.c. One run of a step of main. */
typedef struct turn {
    unit *step;
    int micro;
} turn;

/* Lists every turn of every stage, each after those that it needs. Each rank takes its own in this
 * order, and sending never waits, so no pipeline can deadlock. */
bool order_turns(const strategy *s, list *out);

#endif
