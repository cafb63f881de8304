/* Passes, and the lists that they stand in. A pass changes a module in place, and reports a failure
 * through the context's error. */
#ifndef COTAN_PASSES_PASS_H
#define COTAN_PASSES_PASS_H

#include "ops/control.h"

#include <stdio.h>

typedef struct pass pass;
struct rule_set;

/* How one program is compiled. Zero is the default. */
typedef struct compilation {
    bool plain;           /* It takes the short list of passes, and fuses nothing. */
    const char *disabled; /* Passes and rules, as for is_listed. */
    const char *dumped;   /* Passes, or "all". */
    FILE *dump_stream;
    size_t memory_budget; /* For the workspace. 0 is none. */
    ct_precision precision;
    bool flushes; /* Subnormal numbers, when it runs. */
    /* Unless NULL, the program is for this one, which is no processor, and not for the context's.
     */
    device *portable;
    /* The driver's, if the program is split over ranks. */
    struct distribution *distribution;
    const struct captures *captures; /* Which variables main's parameters are. */

    /* For a report. `fired` is as in `rewriting`, and `which` is NULL for the IR as it was traced.
     */
    map *fired;
    void (*observe)(void *user, const pass *which, const ir_module *m, bool changed,
                    double seconds);
    void *user;
} compilation;

typedef struct pass_state {
    ct_context *ct;
    ir_module *module;
    const compilation *how;
    arena scratch; /* Freed after each pass. */
    bool changed;  /* By the present pass. Only then are its replacements followed. */
    map promoted;  /* What promote_variables has worked out about each function. */
} pass_state;

struct pass {
    const char *name;
    /* One of these: the pass itself, its rules, or a list to repeat until it changes nothing. */
    void (*run)(pass_state *p);
    const struct rule_set *rules;
    const pass *const *repeat;
    /* It takes out something that no back end has. So it can be off only where it finds nothing. */
    bool lowers;
};

/* Replaces the scan of each vmap by operators on all its samples, where that means the same. */
extern const pass pass_vectorize;
/* Replaces each vjp node by its region and that region's backward pass, innermost first. */
extern const pass pass_expand_vjp;
/* Leaves at most one read of each variable, of its first value, and one assignment, at the end. */
extern const pass pass_promote_variables;
/* Makes operators on halves compute in f32. */
extern const pass pass_widen_halves;
extern const pass pass_decompose;
/* Drops stop_gradient, marks and users' rules. It must come after the last expansion of a gradient.
 */
extern const pass pass_strip_markers;
extern const pass pass_drop_tokens;
extern const pass pass_share_forward;
extern const pass pass_inline;
extern const pass pass_specialize;
extern const pass pass_simplify_control;
extern const pass pass_loop_sums;
extern const pass pass_loop_products;
extern const pass pass_cancel_transposes;
extern const pass pass_simplify_windows;
extern const pass pass_narrow_rows;
extern const pass pass_simplify_gradients;
extern const pass pass_transpose_products;
extern const pass pass_fuse_adam;
/* Constant folding and algebra. */
extern const pass pass_simplify;
/* Turns spelled-out norms, activations, softmaxes, losses and attention into fused operators. */
extern const pass pass_recognize;
extern const pass pass_common_subexpressions;
extern const pass pass_dead_code;
/* Under CT_PRECISION_BF16, marks the products that round their operands. */
extern const pass pass_mix_precision;
/* Closure conversion for regions. No pass that comes after it may add a capture. */
extern const pass pass_lift_captures;
extern const pass pass_pack_weights;
extern const pass pass_fuse_joins;
extern const pass pass_merge_updates;
/* Joins a take with the sum over its bags. */
extern const pass pass_fuse_lookups;
/* Makes a row-sparse update work on each distinct row once. */
extern const pass pass_fuse_row_updates;
/* Lets a merge_rows that is no part of an update read its rows from where they are copied. */
extern const pass pass_fuse_merges;
/* Runs chains of layers over their batch block by block. */
extern const pass pass_fuse_blocks;
/* Lets a product give an activation together with its slope. */
extern const pass pass_fuse_slopes;
extern const pass pass_fuse_products;
/* Lets attention read and write through strides, in place of the copies around it. */
extern const pass pass_fuse_attention;
/* Joins elementwise work, reductions and views into loops. */
extern const pass pass_fuse_loops;
/* Rewrites the lookups and updates of cached tables onto their caches. */
extern const pass pass_cache_tables;

/* lists.c. Each ends with NULL. A program takes one of the first two, then one of the next three.
 */
extern const pass *const optimizing_passes[];
extern const pass *const plain_passes[];
extern const pass *const fusing_passes[];
extern const pass *const lowering_passes[];
extern const pass *const portable_passes[];
/* These two leave a module that can still be differentiated. The first is for the tape's backward
 * functions, and the second makes a module fit for `reverse`. */
extern const pass *const light_passes[];
extern const pass *const expanding_passes[];

/* Visits each pass that a program may take, some several times, until `visit` returns false. */
bool each_pass(bool (*visit)(const pass *which, void *user), void *user);
/* Whether a pass or a rule has this name. */
bool is_pass_or_rule(const char *name, size_t length);

/* `how` may be NULL. The validator runs at the end, and without NDEBUG after every pass. */
bool run_passes(ct_context *ct, ir_module *m, const pass *const *passes, const compilation *how);
bool is_switched_off(const pass_state *p, const pass *which);
/* For a pass that does more than apply its rules. */
void apply_rules(pass_state *p, const struct rule_set *rules);

/* pass_vectorize on a region and the functions from number `first` on, unless that pass is off. */
bool vectorize_from(pass_state *p, ir_region *r, int first);
/* pass_expand_vjp on one node whose region holds no other. */
bool expand_vjp(pass_state *p, ir_node *node);

/* pass_promote_variables on one region that holds no vjp. It maps each variable to its read. */
bool promote_variables(pass_state *p, ir_region *r, map *reads);

/* pass_common_subexpressions on one region, unless that pass is off. */
void merge_common_subexpressions(pass_state *p, ir_region *r);

/* Does nothing unless the pass has changed something. The manager calls it after each pass. */
void follow_replacements(const pass_state *p);
/* Ends a pass that has no clean-up after it: pass_dead_code, if it has changed anything. */
void remove_replaced(pass_state *p);

/* Moves the effects from `from` up to `end`, and the nodes that they need, to before `first`. */
bool advance_effects(pass_state *p, ir_region *r, ir_node *first, ir_node *from, ir_node *end);

/* The regions that become procedures of a plan: bodies, branches, loops and blocks. */
list procedures_of(pass_state *p);

/* The size of a value's last axis, or 1 for a scalar. */
static inline int64_t last_size(const ir_value *value) {
    const shape *s = &value->type.shape;
    return s->rank ? s->dims[s->rank - 1] : 1;
}

#endif
