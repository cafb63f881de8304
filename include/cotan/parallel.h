/* Running one program on many ranks. docs/parallel.md is the guide.
 *
 * Two names of a mesh's axes have a meaning: "data" splits the batch, and "stage" holds the stages
 * of a pipeline. Along any other, tensors are split as marks, placements or the search say. */
#ifndef COTAN_PARALLEL_H
#define COTAN_PARALLEL_H

#include <cotan/mesh.h>
#include <cotan/value.h>

/* In place of a tensor's axis: every rank along the mesh's axis has all of it. */
#define CT_REPLICATED INT64_MIN

/* The variables whose names match the pattern, as in ct_freeze, are split along `axis` over the
 * mesh's axis `over`. */
typedef struct ct_placement {
    const char *pattern, *over;
    int64_t axis;
} ct_placement;

/* What is split over the "data" axis besides the batch. */
typedef enum ct_sharded {
    CT_SHARD_NOTHING,
    CT_SHARD_STATE,     /* Variables that the result does not depend on, such as an optimizer's. */
    CT_SHARD_PARAMETERS /* The others too. They are gathered when they are needed. */
} ct_sharded;

typedef enum ct_pipeline_schedule { CT_PIPELINE_1F1B, CT_PIPELINE_GPIPE } ct_pipeline_schedule;

/* The constants of the cost model, for one rank. */
typedef struct ct_cluster {
    size_t size;
    double flops;            /* A second, in matrix products. */
    double memory_bandwidth; /* In bytes a second. */
    /* Along each axis of the mesh: seconds for a message, and bytes a second. */
    double latency[CT_MAX_MESH_AXES], bandwidth[CT_MAX_MESH_AXES];
} ct_cluster;

#define CT_CLUSTER_DEFAULTS                                                                        \
    {                                                                                              \
        sizeof(ct_cluster), 1e11, 1e10, {5e-6, 5e-6, 5e-6, 5e-6}, { 3e9, 3e9, 3e9, 3e9 }           \
    }

/* Times products, copies and collectives, for about a second. Every rank must call it, and all get
 * the same figures. Those of an axis of size 1 stay as they are. Start `out` from
 * CT_CLUSTER_DEFAULTS. */
CT_API bool ct_measure_cluster(const ct_mesh *mesh, ct_cluster *out);

/* All that it points to is copied. */
typedef struct ct_parallel_options {
    size_t size;
    /* Each rank passes only its own rows of every argument that has an axis: any number, or none.
     * They follow one another along "data". Otherwise every rank passes the whole batch. */
    bool shares;
    int64_t sharded; /* A ct_sharded. */
    /* Smaller sums travel together, in messages of about this size. */
    int64_t bucket_bytes;

    const ct_placement *placements;
    size_t placement_count;

    /* Chooses whatever is not marked or placed, for the least predicted time. */
    bool search;
    /* For the search: the most bytes on a rank, or 0. It is an error if no strategy fits. */
    int64_t memory_limit;
    const ct_cluster *cluster; /* NULL means the defaults. */
    /* Names the axes of the arguments that vary, as in "batch=0 length=1". Calls that differ only
     * there share one search. */
    const char *dynamic;
    /* What ct_strategy gave, in place of placements or a search. It serves arguments of any size.
     */
    const char *strategy;

    /* The batch runs in this many parts. 0 means four for each stage, or one with no pipeline. */
    int64_t micro_batches;
    int64_t schedule; /* A ct_pipeline_schedule. */
    /* How many stretches of the model each stage holds. More than 1 interleaves them. */
    int64_t chunks;
} ct_parallel_options;

#define CT_PARALLEL_DEFAULTS                                                                       \
    {                                                                                              \
        sizeof(ct_parallel_options), false, CT_SHARD_NOTHING, 1 << 20, NULL, 0, false, 0, NULL,    \
            NULL, NULL, 0, CT_PIPELINE_1F1B, 1                                                     \
    }

/* `f`, compiled as by ct_jit and split over the mesh. It is written for one process and the global
 * batch, and every rank gets its whole results. If `f` is compiled already, as a trainer is, its
 * options hold. Every rank must make the same calls. One that fails on only some ranks, or while it
 * runs, ends the job with a message. ct_compile takes such a function, and places its variables. */
CT_API ct_function ct_parallel(ct_function f, const ct_mesh *mesh,
                               const ct_parallel_options *options);

/* `x`, marked as split along `axis` over the mesh's axis `over`, as is its gradient. The layouts of
 * other values follow from such marks. Outside ct_parallel it changes nothing. */
CT_API ct_tensor ct_shard(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis);
/* `x`, marking that what is traced after it belongs to the next stage, or the next chunk. */
CT_API ct_tensor ct_next_stage(ct_tensor x);

/* For one call, on the rank that needs most. */
typedef struct ct_prediction {
    size_t size;
    double seconds, communication_seconds;
    int64_t bytes, variable_bytes; /* The first holds the second. */
    double bubble;                 /* The part of the time for which a stage is idle. */
} ct_prediction;

#define CT_PREDICTION_DEFAULTS                                                                     \
    { sizeof(ct_prediction), 0, 0, 0, 0, 0 }

/* How a function from ct_parallel splits a call with these global arguments, as text to read or to
 * save. It traces and plans, but neither compiles nor communicates. `prediction` may be NULL. The
 * text lasts until the next such call on the function. It is "" on failure. */
CT_API const char *ct_strategy(ct_function parallel, const ct_value *args, size_t count,
                               ct_prediction *prediction);

/* ---- Sharded variables ----
 *
 * A parallel call leaves each rank with only its part of a variable that is split, or that another
 * stage holds. Such a variable cannot be read elsewhere. Assigning to it makes it whole again. */

/* Makes each variable of a tuple, such as ct_variables gives, whole. Every rank must call it. */
CT_API bool ct_unshard(ct_value variables);

/* Where this rank's part lies in the whole. It may be empty. */
typedef struct ct_part {
    size_t size;
    bool sharded;
    /* Of the ranks that hold the same part of a sharded variable, exactly one has this set. */
    bool first_copy;
    ct_range ranges[CT_MAX_RANK];
} ct_part;

#define CT_PART_DEFAULTS                                                                           \
    {                                                                                              \
        sizeof(ct_part), false, false, {                                                           \
            { 0, 0 }                                                                               \
        }                                                                                          \
    }

/* This rank's part of any variable. `where` may be NULL. A scalar that another stage holds gives
 * CT_NONE, as does any other part with no elements. */
CT_API ct_tensor ct_read_part(ct_variable variable, ct_part *where);
/* Replaces that part by a tensor of its type. */
CT_API void ct_assign_part(ct_variable variable, ct_tensor part);

#endif
