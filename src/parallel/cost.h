/* The cost model. It takes the largest share of everything, and no overlap. */
#ifndef COTAN_PARALLEL_COST_H
#define COTAN_PARALLEL_COST_H

#include "parallel/timetable.h"
#include "parallel/units.h"

typedef struct cost_model {
    const unit_graph *g;
    const ct_cluster *cluster;
    int64_t bucket_bytes;
    bool settled; /* Ports have their shardings. Until then they follow their units' choices. */
    /* By port id: it is held from the forward pass to the backward one. */
    bool *kept;
    /* By unit id: the result or a product waits for it. Sums for any other can share a bucket. */
    bool *urgent;
} cost_model;

bool cost_model_init(cost_model *c, const unit_graph *g, const ct_parallel_options *o);

/* Packing costs two copies, which only a tensor well below a bucket's size repays. */
static inline bool shares_bucket(size_t bytes, int64_t bucket_bytes) {
    return bytes < (size_t)bucket_bytes / 4;
}

/* Each of these three is for a whole call, with all its micro-batches and its loops' steps. */
/* A unit's own work. An undecided one counts as replicated. */
double work_seconds(const cost_model *c, const unit *u);
/* Bringing an input from its source's layout. */
double route_seconds(const cost_model *c, const port *input);
/* A variable, what the backward pass will read, and sums over micro-batches. Other values come and
 * go, and do not count. */
double held_bytes(const cost_model *c, const unit *u);

/* For a graph that has its choices and its stages. It also gives the order of the jobs. */
bool predict(const cost_model *c, const timetable *t, ct_prediction *out, rehearsal *jobs);

#endif
