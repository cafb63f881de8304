/* How a tensor lies on a mesh. Along each of the mesh's axes it is split, replicated, or partial.
 *
 * A split axis of the tensor consists of equal blocks, which stay in one piece: [batch * tokens]
 * is split between sequences. Several axes of the mesh may split the same one. Each then shares out
 * the blocks that those before it have left, by part_start. So shares may be uneven, or empty. */
#ifndef COTAN_CORE_SHARDING_H
#define COTAN_CORE_SHARDING_H

#include "core/mesh.h"

/* Micro-batches are one more axis, whose places take turns on the same rank. */
enum { MICRO_AXIS = MAX_MESH_AXES, SEAT_AXES };

/* In place of a tensor's axis. The partial ones have yet to be combined across the group. */
enum { REPLICATED = -1, PARTIAL_SUM = -2, PARTIAL_MAX = -3, PARTIAL_MIN = -4 };

typedef struct sharding {
    int along[SEAT_AXES];
    int64_t blocks[MAX_RANK]; /* Of the axes that are split. */
} sharding;

/* One place in a mesh and its micro-batches. Axes that are not there have size 1. */
typedef struct seat {
    int64_t sizes[SEAT_AXES], place[SEAT_AXES];
} seat;

seat seat_of(const ct_mesh *m, int64_t micro_batches);
sharding replicated(void);
bool is_split(const sharding *s, int axis);
bool sharding_equal(const sharding *a, const sharding *b);

/* The blocks of a split axis that a place holds, and its positions along any axis. */
ct_range held_blocks(const sharding *s, int axis, const seat *at);
ct_range held_range(const shape *whole, const sharding *s, int axis, const seat *at);
ir_type held_type(const ir_type *whole, const sharding *s, const seat *at);

/* Where a variable is kept. */
typedef struct residence {
    const ct_mesh *mesh; /* NULL if every rank has all of it. */
    sharding sharding;
    /* Unless the axis is -1, only the ranks at this place along it hold anything. */
    int stage_axis;
    int64_t stage;
} residence;

bool residence_equal(const residence *a, const residence *b);
static inline bool resides_here(const residence *r) {
    return !r->mesh || r->stage_axis < 0 || r->mesh->place[r->stage_axis] == r->stage;
}
/* Of this rank's part. On another stage that is a vector of no elements. */
ir_type resident_type(const ir_type *whole, const residence *r);

#endif
