/* How a tensor gets from one sharding to another: in legs, each along one axis. The cost model, the
 * compiler and ct_unshard all follow the same route. */
#ifndef COTAN_PARALLEL_ROUTE_H
#define COTAN_PARALLEL_ROUTE_H

#include "core/sharding.h"
#include "ops/collective.h"

typedef enum leg_kind {
    LEG_SLICE,   /* From replicated to split. */
    LEG_SCATTER, /* From a partial sum to split. */
    LEG_REDUCE,  /* From partial to replicated. */
    LEG_SWAP,    /* From one split axis to another. */
    LEG_GATHER,  /* From split to replicated. */
    LEG_UNSUM    /* From replicated to a partial sum: all ranks but the first hold zeros. */
} leg_kind;

typedef struct leg {
    leg_kind kind;
    int axis;
    sharding from, to;
} leg;

typedef struct route {
    int count;
    leg legs[2 * SEAT_AXES];
} route;

void find_route(const sharding *from, const sharding *to, route *out);

static inline bool communicates(const leg *l) {
    return l->axis != MICRO_AXIS && l->kind != LEG_SLICE && l->kind != LEG_UNSUM;
}
/* For a leg that communicates, other than a maximum or a minimum. */
exchange_attrs exchange_for(const leg *l, const shape *whole, const ct_mesh *mesh, const seat *at);
/* For a slice. */
slice_attrs slice_for(const leg *l, const shape *whole, const seat *at);

#endif
