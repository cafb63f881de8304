/* Choices that follow from others, with no regard to cost. Each function works along one axis of
 * the seat, and changes only units that are undecided there. */
#ifndef COTAN_PARALLEL_PROPAGATE_H
#define COTAN_PARALLEL_PROPAGATE_H

#include "parallel/units.h"

#include <cotan/parallel.h>

/* Pins the choices that ct_shard and the placements ask for, along all axes. */
bool pin_marks(unit_graph *g, const ct_placement *placements, size_t count);
/* tables.c. Keeps cached tables whole, and makes the lookups in split ones partial. */
bool pin_tables(unit_graph *g);
/* Decides all the rest. Along the data axis and the micro-batches, that splits the batch. */
bool propagate_choices(unit_graph *g, int axis, ct_sharded sharded);

#endif
