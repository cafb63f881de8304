/* Marks for ct_parallel. Each is its input, and any other compilation drops it. */
#ifndef COTAN_OPS_MARKS_H
#define COTAN_OPS_MARKS_H

#include "core/mesh.h"
#include "ops/ops.h"

typedef struct shard_attrs {
    const ct_mesh *mesh;
    int64_t over, axis; /* The second may be REPLICATED. */
} shard_attrs;

extern const op_def op_shard, op_next_stage;

static inline bool is_mark(const ir_node *node) {
    return node->op == &op_shard || node->op == &op_next_stage;
}

/* The names of a mesh's axes that have a meaning. */
#define DATA_AXIS "data"
#define STAGE_AXIS "stage"

/* As read_mesh_axis, for an axis that tensors can be split over. */
bool read_splitting_axis(ct_context *ct, const char *who, const ct_mesh *m, const char *name,
                         int *axis);

#endif
