/* A snapshot is a function as it was traced for one signature.
 *
 * Its main region takes a token, the arguments' tensors and then what it captures, and gives a
 * token and the result's traced tensors. The trees that tracing saw are kept as patterns: a traced
 * leaf stands for any tensor of its type, and any other leaf for itself. */
#ifndef COTAN_DRIVER_SNAPSHOT_H
#define COTAN_DRIVER_SNAPSHOT_H

#include "core/tree.h"
#include "passes/pass.h"

typedef struct snapshot {
    object object;
    object *args, *result;
    captures captures;
    ir_module *module;
} snapshot;

typedef enum recorded_tensors { RECORDED_AS_CONSTANTS, RECORDED_AS_PARAMS } recorded_tensors;

/* Traces `f`. Unless it returns NULL, the trace stays open until snapshot_end. */
snapshot *snapshot_begin(ct_context *ct, trace *t, function *f, tuple *args, recorded_tensors mode);
/* Runs the passes, if there are any, while users' gradient rules can still be traced. On failure it
 * releases the snapshot, and returns NULL. Takes NULL. */
snapshot *snapshot_end(ct_context *ct, trace *t, snapshot *s, const pass *const *passes,
                       const compilation *how);
/* Both of those, compiled in the default way. */
snapshot *snapshot_take(ct_context *ct, function *f, tuple *args, const pass *const *passes);

/* Whether a call with these arguments would be traced in the same way. */
bool snapshot_accepts(const snapshot *s, const tuple *args);
/* Drops what only further passes would need. It cannot be replayed afterwards. */
void snapshot_settle(snapshot *s);

/* A function that can only be traced, and then copies a region of the snapshot. It takes a tensor,
 * or no value for zeros, for each of the region's parameters but tokens and variables. Its result
 * follows the pattern, or is a tuple of the region's results if that is NULL. */
function *replay_new(ct_context *ct, snapshot *s, ir_region *r, object *pattern, const char *name);
/* A placeholder for each argument of such a function. */
tuple *replay_example(ct_context *ct, const ir_region *r);

#endif
