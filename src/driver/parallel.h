/* Parallel functions. Each rank traces the whole program, finds the same strategy, and compiles its
 * own part. */
#ifndef COTAN_DRIVER_PARALLEL_H
#define COTAN_DRIVER_PARALLEL_H

#include "driver/driver.h"
#include "driver/snapshot.h"

#include <cotan/parallel.h>

/* How a function is to be split. */
typedef struct distribution {
    arena arena; /* For all that the options point to. */
    const ct_mesh *mesh;
    ct_parallel_options options;
    ct_cluster cluster;
    axis_set dynamic_axes;
    recent searches; /* The strategies that they found, by signature. */
} distribution;

/* parallel_options.c. `d` starts with its arena. */
bool distribution_init(distribution *d, ct_context *ct, const ct_mesh *mesh,
                       const ct_parallel_options *options);

/* distribute.c */

/* What one rank's program takes for granted. It lives in the program's module. */
typedef struct rank_part {
    uint64_t fingerprint;
    residence *homes; /* For each variable that it captures. */
} rank_part;

/* Traces `f` for the global arguments, and leaves this rank's optimised program. */
snapshot *distribute(ct_context *ct, function *f, tuple *args, const compilation *how,
                     const rank_part **out);
/* Only plans. The text lives in `a`. */
const char *describe_strategy(ct_context *ct, function *f, tuple *args, const compilation *how,
                              arena *a, ct_prediction *prediction);

/* program.c. The first is snapshot_begin, for a report to see. */
snapshot *trace_program(ct_context *ct, trace *t, function *f, tuple *args, const compilation *how);
const rank_part *program_part(const program *p);

/* parallel.c */
/* The compiled function inside a parallel one, or NULL for any other. */
function *parallel_inside(const function *f);
/* ct_compile for a parallel function. */
tuple *parallel_compile(ct_context *ct, function *f, tuple *args);

/* residence.c. Moves a variable's elements. Unless it is whole, all its ranks must take part. */
bool move_variable(ct_context *ct, variable *v, const residence *to);

/* shares.c. Finds the global types of arguments that come as shares, and evens the shares out. */
typedef struct shared_arguments {
    tuple *global; /* With placeholders. */
    tuple *local;
} shared_arguments;

/* Every rank must take part. It sets both, or neither. */
bool gather_shares(ct_context *ct, const ct_mesh *mesh, const char *who, tuple *args,
                   shared_arguments *out);

#endif
