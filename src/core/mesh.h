/* A mesh of ranks, and what a value's layout on one is. */
#ifndef COTAN_CORE_MESH_H
#define COTAN_CORE_MESH_H

#include "ir/type.h"

#include <cotan-private/transport.h>
#include <cotan/mesh.h>

enum { MAX_MESH_AXES = CT_MAX_MESH_AXES, WHOLE_MESH = -1, MAX_RANKS = 1 << 24 };

struct ct_mesh {
    ct_context *ct;
    struct ct_mesh *next; /* In the context's list. */
    int axes;
    char names[MAX_MESH_AXES][32];
    int64_t sizes[MAX_MESH_AXES];
    int64_t place[MAX_MESH_AXES]; /* This rank's. */
    cti_transport transport;      /* Its `start` is NULL if there is none. */
};

/* These two take WHOLE_MESH. */
static inline int64_t group_size(const ct_mesh *m, int axis) {
    return axis == WHOLE_MESH ? m->transport.ranks : m->sizes[axis];
}
static inline int64_t group_place(const ct_mesh *m, int axis) {
    return axis == WHOLE_MESH ? m->transport.rank : m->place[axis];
}

/* The axis with this name, or -1. */
int mesh_find_axis(const ct_mesh *m, const char *name);
/* The same for a public function, where NULL gives WHOLE_MESH. False if an error is pending, the
 * mesh is NULL or of another context, or it has no such axis. */
bool read_mesh_axis(ct_context *ct, const char *who, const ct_mesh *m, const char *name, int *axis);
/* False, with an error, for a mesh that can only be planned for. */
bool mesh_can_run(const ct_mesh *m, const char *who);

/* The transport's own, except that a group of one rank needs none. */
void mesh_start(const ct_mesh *m, const cti_transfer *t);
void mesh_finish(const ct_mesh *m, int axis, int64_t tag);
void mesh_poll(const ct_mesh *m);
/* With the context's pending error as the message. With one rank it just returns. */
void mesh_end_job(const ct_mesh *m);

/* What ranks compare before they go on together. */
typedef struct accord {
    const char *what;  /* For messages: "the training step". It is compared too. */
    uint64_t program;  /* A hash that must be the same everywhere. */
    uint64_t contents; /* Of variables. It is compared among the ranks where it is not 0. */
} accord;

/* As cti_mesh_agree. It takes part even while an error is pending, and needs no allocation. */
bool mesh_agree(const ct_mesh *m, accord a);

/* For ct_context_free. */
void meshes_close(ct_context *ct);

#endif
