/* What the files of the pass `vectorize` share.
 *
 * The body of a vmap is written anew for all its samples. A value that may differ between them is
 * *mapped*: its copy has the samples on a new first axis. Any other is *shared*, and keeps its
 * type. A box is always mapped, and so is every tensor in it. A failure leaves its error in the
 * context. */
#ifndef COTAN_PASSES_VECTORIZE_H
#define COTAN_PASSES_VECTORIZE_H

#include "core/trace.h"
#include "passes/pass.h"

typedef struct mapper {
    ct_context *ct;
    int64_t count; /* Of the samples. */
    /* It settles what regions take and give. In between, a copy's type says if it is mapped. */
    flow_set mapped;
    map copies;  /* Of values and functions. A value from outside the vmap is its own. */
    trace trace; /* Has the place for new nodes, and the latest token. */
} mapper;

/* vectorize_regions.c */

/* Puts the body's copy before the scan, and replaces the scan's outputs. The body reaches these
 * functions. Nothing in them has an effect but reads, and their vjp nodes take no variables. */
void map_scan(mapper *m, ir_node *scan, const map *callees);
/* Copies the nodes of `from` to the end of `to`, after that region's token, and makes the last
 * token its first result. The trace stays there. */
bool map_into(mapper *m, ir_region *to, const ir_region *from);

ct_tensor tensor_for(mapper *m, ir_value *value);
ir_value *value_for(mapper *m, ct_tensor x);
ir_value *copy_of(const mapper *m, ir_value *value);
static inline bool is_mapped(const mapper *m, ir_value *value) {
    return copy_of(m, value)->type.shape.rank > value->type.shape.rank;
}
/* The copy of a tensor as a mapped one, which repeats it if it is shared. */
ct_tensor all_samples(mapper *m, ir_value *value);
/* Makes x the copy of the value. */
bool set_copy(mapper *m, const ir_value *value, ct_tensor x);

/* vectorize_choices.c: a switch and a while whose selectors are mapped. */
void map_choices(mapper *m, const ir_node *node);
void map_trip_counts(mapper *m, const ir_node *node);

/* vectorize_operators.c */

/* For a node with a mapped input. False, with nothing done, if no rule suits it. */
bool map_operator(mapper *m, const ir_node *node);
/* A mapped tensor with axes of size 1 after its first, so that each sample has this rank. */
ct_tensor with_sample_rank(ct_tensor x, int rank);

/* vectorize_rule.c: the rule for the copy of a custom node whose outputs are mapped. */
custom_rule *map_rule(const mapper *m, const ir_node *node);

#endif
