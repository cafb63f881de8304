/* The global program, as the things that have a layout to choose.
 *
 * A *unit* has a *port* for each value that it takes or gives. Along each axis of the mesh it makes
 * one choice, which gives all its ports their layouts. Where the two ends of a value disagree, the
 * value is converted on the way. So any choices at all make a correct program, and a strategy is
 * only ever a matter of speed and memory. */
#ifndef COTAN_PARALLEL_UNITS_H
#define COTAN_PARALLEL_UNITS_H

#include "core/split.h"
#include "core/trace.h"
#include "ops/control.h"

typedef enum unit_kind {
    UNIT_ARGUMENT,
    UNIT_VARIABLE, /* It gives the old value, and takes the new one if there is one. */
    UNIT_RESULT,
    UNIT_OPERATOR,
    /* Stands between a value and its several readers, so that they can share a conversion. */
    UNIT_RELAY,
    /* A branch or a loop. It has no ports of its own, but a joint for each thing that it passes in,
     * carries or passes out. The units of its regions are part of the same graph. */
    UNIT_CONTROL,
    UNIT_JOINT
} unit_kind;

/* A choice is a factor to split, REPLICATED, PARTIAL_SUM for a linear unit, or this. */
enum { UNDECIDED = -8 };

/* In place of a stretch of the pipeline. */
enum { UNPLACED = -1, EVERY_STAGE = -2 };

typedef struct unit unit;

typedef struct port {
    unit *unit;
    unit *step; /* The one that runs: its own unit, or a joint's branch or loop. */
    ir_value *value;
    factoring factors;
    bool is_input;
    struct port *source; /* Of an input. */
    list readers;        /* Of an output: ports. */
    double repeats;      /* How often its region runs, as far as that is known. */
    int id;
    const variable *cached; /* That the value is the contents of, if any. Set by pin_tables. */
    sharding sharding;      /* Set by settle_shardings. */
} port;

struct unit {
    unit_kind kind;
    int id;
    ir_node *node;
    variable *variable;
    list inputs, outputs; /* Of port. Tokens have none. */
    split_rule rule;      /* Its `operands` are not kept. */
    int partial;          /* What a result is along a factor that it lacks. */
    /* For each factor, the most equal blocks that all its axes divide into. 0 if it has none. */
    int64_t blocks[MAX_FACTORS];

    int choice[SEAT_AXES];
    bool pinned[SEAT_AXES]; /* By the user. */

    bool forward;        /* The program's first result depends on it. */
    bool from_arguments; /* It depends on an argument. */
    bool in_main;
    int stretch;      /* EVERY_STAGE inside a region, which runs where its owner does. */
    const char *name; /* Set by name_units. */

    /* Of a branch or a loop: the steps of each region, and the ports of its results. */
    struct region_units {
        list steps, results;
    } * regions;
};

typedef struct unit_graph {
    arena *arena;
    ir_module *module;
    const ct_mesh *mesh;
    seat origin; /* The first rank's first micro-batch. No share is larger than its. */
    int data_axis, stage_axis; /* -1 if there is none of more than one rank. */
    int stretches;
    bool shares; /* The arguments come split over the data axis. */

    /* All, with each value's giver before its readers, but for carries and variables. */
    list units;
    list steps; /* What runs in main, in the program's order. */
    list arguments, variables, results;
    port **giver; /* By value id. */
    int port_count;
} unit_graph;

/* units.c. Fills in a graph of which all before `units` is set. The module has been through
 * prepare_module. */
bool build_units(unit_graph *g, const captures *variables);

static inline unit *unit_at(const list *units, int i) { return units->items[i]; }
static inline port *port_at(const list *ports, int i) { return ports->items[i]; }
/* Of a unit's inputs, and then its outputs. */
static inline int port_total(const unit *u) { return u->inputs.count + u->outputs.count; }
static inline port *any_port(const unit *u, int i) {
    return i < u->inputs.count ? port_at(&u->inputs, i) : port_at(&u->outputs, i - u->inputs.count);
}

static inline bool has_factor(const unit *u, int factor) {
    return factor >= 0 && factor < MAX_FACTORS && u->blocks[factor];
}
/* Its first factor, or NO_FACTOR. */
static inline int first_factor(const unit *u) {
    for (int i = 0; i < MAX_FACTORS; i++)
        if (u->blocks[i]) return i;
    return NO_FACTOR;
}

/* How many of a branch's or a loop's input ports come before those of its captures. */
static inline int passed_inputs(const ir_node *node) {
    return is_loop(node) ? carries_of(node) + (int)loop_of(node)->sliced - ir_has_token(node) : 1;
}

/* Whether tensors can be split along this axis of the seat. */
static inline bool splits_along(const unit_graph *g, int axis) {
    return g->origin.sizes[axis] > 1 && axis != g->stage_axis;
}
static inline int stage_count(const unit_graph *g) {
    return g->stage_axis < 0 ? 1 : (int)g->origin.sizes[g->stage_axis];
}
static inline int micro_count(const unit_graph *g) { return (int)g->origin.sizes[MICRO_AXIS]; }
/* Whether it runs once for each micro-batch. */
static inline bool runs_in_parts(const unit *u) { return u->choice[MICRO_AXIS] >= 0; }
static inline bool runs_on(const unit_graph *g, const unit *step, int64_t stage) {
    return step->stretch == EVERY_STAGE || step->stretch % stage_count(g) == stage;
}

/* layouts.c */

/* What its unit's choice makes of a port along one axis: as in `sharding`, or UNDECIDED. */
int layout_along(const port *p, int axis);
/* The same along all, with blocks of one position. An argument is as the caller gives it. */
sharding rough_sharding(const unit_graph *g, const port *p);
/* Sets every port's sharding, with blocks that spare a conversion wherever the layouts agree. */
bool settle_shardings(unit_graph *g);
residence residence_of(const unit_graph *g, const unit *stored);

/* names.c. Gives a name to each unit that has a choice, which does not depend on sizes. */
bool name_units(unit_graph *g, table *by_name);
unit *find_unit(const table *by_name, const char *name);

#endif
