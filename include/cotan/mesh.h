/* A mesh of ranks, and the collective operators on it. docs/parallel.md is the guide.
 *
 * A mesh arranges ranks in a grid with named axes. The last axis varies fastest. A rank's *group*
 * along an axis is the ranks that differ from it only there. */
#ifndef COTAN_MESH_H
#define COTAN_MESH_H

#include <cotan/types.h>

enum { CT_MAX_MESH_AXES = 4 };

/* It belongs to its context, and lasts until ct_context_free. Functions take NULL as poison. */
typedef struct ct_mesh ct_mesh;

/* `axes` lists names and sizes, as in "data=4 model=2". One size may be left out, and takes the
 * remaining ranks. NULL means "data". This makes rank 0 of a mesh that can only be planned for,
 * unless it has just one rank. cotan/mpi.h makes those that run on more. */
CT_API ct_mesh *ct_mesh_new(ct_context *ct, const char *axes);
CT_API ct_context *ct_mesh_context(const ct_mesh *mesh);
/* The size of an axis, and this rank's place along it. NULL stands for the whole mesh. They answer
 * even while an error is pending. With no such axis or no mesh, this is rank 0 of 1. */
CT_API int64_t ct_mesh_size(const ct_mesh *mesh, const char *axis);
CT_API int64_t ct_mesh_rank(const ct_mesh *mesh, const char *axis);

typedef struct ct_range {
    int64_t start, stop;
} ct_range;

/* This rank's share of `count` rows. The first ranks get one more, if they do not come out even. */
CT_API ct_range ct_share(const ct_mesh *mesh, const char *axis, int64_t count);

/* ---- Collective operators ----
 *
 * Every rank of the group along `over` must make the same calls in the same order, on tensors of
 * one type. NULL stands for the whole mesh. They run eagerly or compiled, and have derivatives of
 * any order: those of the sum of all the ranks' objectives. A rank takes part in each, forward and
 * backward, even if it has no use for the result. docs/subdomains.md is the guide to calling them,
 * and ct_parallel inserts them by itself. */

/* The sum of the ranks' tensors. */
CT_API ct_tensor ct_all_reduce(ct_tensor x, const ct_mesh *mesh, const char *over);
/* The ranks' tensors joined along `axis`. Unless `size` is 0, each is its ct_share of that many
 * positions, so they may differ in length. */
CT_API ct_tensor ct_all_gather(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis,
                               int64_t size);
/* This rank's ct_share of the sum, along `axis`. */
CT_API ct_tensor ct_reduce_scatter(ct_tensor x, const ct_mesh *mesh, const char *over,
                                   int64_t axis);
/* ct_all_gather along `joined`, then ct_take_share along `split`, without the whole in between. */
CT_API ct_tensor ct_all_to_all(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t split,
                               int64_t joined, int64_t size);
/* This rank's ct_share of its own tensor. Nothing is sent. */
CT_API ct_tensor ct_take_share(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis);

typedef struct ct_halo_options {
    size_t size;
    /* How many ghost cells the axis has at its lower and its upper end, on every rank. */
    int64_t widths[2];
    /* The first and the last rank of the group are neighbours. */
    bool periodic;
    /* Unless NULL, the places in the group of the lower and the upper neighbour, whatever
     * `periodic` says. A negative one is none. Your lower neighbour must name you as its upper. */
    const int64_t *neighbors;
} ct_halo_options;

#define CT_HALO_DEFAULTS                                                                           \
    { sizeof(ct_halo_options), {1, 1}, false, NULL }

/* x, with the ghost cells at the ends of `axis` filled from the neighbours' nearest other cells. At
 * an end with no neighbour they stay as they are. Neighbours may differ in their size along `axis`,
 * but not along the others. Exchanging several axes in turn fills the corners too. */
CT_API ct_tensor ct_halo_exchange(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis,
                                  const ct_halo_options *options);

#endif
