/* The context. The driver makes it, and installs what the core needs from later layers. */
#ifndef COTAN_CORE_CONTEXT_H
#define COTAN_CORE_CONTEXT_H

#include "core/handle.h"
#include "device/device.h"

#include <cotan-private/support.h>
#include <cotan/context.h>

struct tensor;
struct variable;

/* Runs one operator at once, records it if it should, and sets a new reference for each result. */
typedef bool (*op_runner)(ct_context *ct, const op_def *op, struct tensor *const *in,
                          const void *attrs, object **out);

/* The same for an operator of two inputs, the first of which is a cached variable. */
typedef bool (*lookup_runner)(ct_context *ct, const op_def *op, struct variable *v,
                              struct tensor *second, const void *attrs, object **out);

/* See core/tape.h. */
typedef struct tape {
    uint64_t serial; /* Of the latest node or backward pass. */
    struct tape_leaf *first_leaf, *last_leaf;
    struct tape_node *awaited; /* The newest, which leads to the others. */
    uint64_t awaited_after;    /* Those up to this serial belong to a pass that is running. */
    struct tape_node *dying;
    bool burying;
} tape;

struct ct_context {
    env env;
    handle_table handles;
    /* What CT_NONE stands for inside, so that a NULL object always means failure. */
    object *none;

    struct trace *trace; /* The innermost, or NULL while operators run eagerly. */
    uint64_t traces_begun;
    int call_depth, threads;
    int64_t max_iterations, max_recursion;

    tape tape;
    bool recording; /* In a trace: whether gradients flow through what is added now. */
    bool checks_nans;

    object *parsed_rules; /* The rewrite engine's cache. */

    struct ct_mesh *meshes; /* See core/mesh.h. */

    device *device;
    op_runner run_op;
    lookup_runner run_lookup;
    struct driver *driver;
};

static inline error *context_error(ct_context *ct) { return &ct->env.error; }
static inline bool context_ok(const ct_context *ct) { return ct && !failed(&ct->env.error); }

/* Sets up the core's part of a context whose env is ready. */
bool context_init(ct_context *ct);
/* Releases every handle, and all else that context_init made. */
void context_finish(ct_context *ct);

#endif
