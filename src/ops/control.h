/* The operators of control flow, effects and boxes.
 *
 * Each has a token while it is traced, and loses it once it is known to have no effect. A region's
 * parameters stand for its node's inputs, one for one. */
#ifndef COTAN_OPS_CONTROL_H
#define COTAN_OPS_CONTROL_H

#include "ir/edit.h"
#include "ops/ops.h"

/* control.c */

extern const op_def op_call;
/* Runs the region that its first input after the token picks. */
extern const op_def op_switch;

typedef struct loop_attrs {
    /* The first inputs are carried: each step's first results take their place, and the last ones
     * are the node's first outputs. The token counts among them. */
    int64_t carries;
    /* scan: the next inputs are sliced along their first axis, and the other results stacked. Any
     * inputs after those are the same at every step. */
    int64_t sliced, length;
    bool reverse;
    /* while: the backward pass runs the loop again, in place of storing its steps. */
    bool recompute;
    /* scan: its steps are the samples of a vmap, which the pass `vectorize` may run all at once. */
    bool mapped;
} loop_attrs;

extern const op_def op_scan;
/* Runs as long as its first carry after the token is true. */
extern const op_def op_while;

/* Computes its region, which takes a token and captures the rest. Its backward pass computes that
 * again, in place of storing its values. */
extern const op_def op_recompute;
/* Its input, as a value that no pass takes for any other, and whose readers keep their place in
 * the schedule. It costs no kernel. */
extern const op_def op_barrier;

static inline bool is_loop(const ir_node *node) {
    return node->op == &op_while || node->op == &op_scan;
}
static inline bool is_control(const ir_node *node) {
    return is_loop(node) || node->op == &op_switch || node->op == &op_recompute;
}
static inline loop_attrs *loop_of(const ir_node *node) { return node->attrs; }
static inline int carries_of(const ir_node *node) {
    return is_loop(node) ? (int)loop_of(node)->carries : 0;
}
/* The position of a switch's index or a while's condition. */
static inline int selector_of(const ir_node *node) { return ir_has_token(node); }

/* The checks that running a switch and a while takes, compiled or not. */
bool check_branch(error *e, int64_t index, size_t count);
bool check_iterations(error *e, int64_t count, int64_t limit);

/* A loop whose only carry is a token. */
ir_node *emit_loop(ir_builder b, const op_def *op, loop_attrs attrs, ir_value *token);
/* A new last carry, which each step passes on as it is. Returns its position, or -1. */
int add_carry(ir_node *loop, ir_value *initial);
/* A new last sliced input. Returns the parameter for one step's part of it. */
ir_value *add_sliced(ir_node *scan, ir_value *stacked);
/* Stacks a value of each step as a new last output. */
ir_value *add_stacked(ir_node *scan, ir_value *value);
/* The same, but it finds the input or the output that holds the stack already, if there is one. */
ir_value *stack_of(ir_node *scan, ir_value *value);
/* Removes an input with its parameters, and if it is a carry, its result and output too. */
void remove_operand(ir_node *node, int at);

/* Something of the host's that a node runs. Both arrays leave out tokens. */
typedef struct host_routine {
    object object;
    const char *name;
    bool (*run)(struct host_routine *h, void *const *in, void *const *out);
    int64_t result_bound; /* If not 0, all its results are indices below this. */
} host_routine;

typedef struct host_attrs {
    host_routine *routine;
} host_attrs;

extern const op_def op_host;
/* Stands for the results of a host call that must not run again. It is an error unless dead. */
extern const op_def op_spent_host;

/* A user's gradient rule. `trace` adds it to the open trace, and sets dx[i], or leaves it NULL for
 * zero. The arrays leave out tokens, and have `outputs` outputs. */
typedef struct custom_rule {
    object object;
    const char *name;
    int outputs;
    bool (*trace)(struct custom_rule *r, ir_value *const *in, ir_value *const *out,
                  ir_value *const *dout, const bool *needs, ir_value **dx);
} custom_rule;

typedef struct custom_attrs {
    custom_rule *rule;
} custom_attrs;

/* Computes its region, but is differentiated by its rule. */
extern const op_def op_custom;

/* box.c. A box holds what a backward pass needs from a region that runs any number of times. Its
 * cotangent is a box of the same form, in which the empty box stands for zeros at any place. */

/* Of no inputs, this is the empty box. */
extern const op_def op_pack;
extern const op_def op_unpack, op_add_boxes, op_has_items;
ir_value *emit_pack(ir_builder b, const list *values);
ir_value *emit_has_items(ir_builder b, ir_value *box);
/* For a tensor or a box. */
ir_value *emit_zero_cotangent(ir_builder b, const ir_type *type);
ir_value *emit_cotangent_sum(ir_builder b, ir_value *x, ir_value *y);

/* flow.c */

typedef enum flow_kind {
    FLOW_ACTIVE, /* Forward: what depends differentiably on the marked values. */
    FLOW_MAPPED, /* Forward: what may differ between samples, if the marked values do. */
    FLOW_USEFUL, /* Backward: what the marked values depend on differentiably. */
    FLOW_LIVE    /* Backward: what they depend on at all. */
} flow_kind;

/* A set of values. It lasts until the next one is started, except that a forward one and a
 * backward one can be used side by side. */
typedef struct flow_set {
    flow_kind kind;
    int stamp;
} flow_set;

static inline flow_set flow_start(ir_module *m, flow_kind kind) {
    return (flow_set){kind, ++m->stamp_count};
}
static inline bool flows_forward(flow_set s) { return s.kind <= FLOW_MAPPED; }
static inline bool flow_has(flow_set s, const ir_value *v) {
    return v->stamps[flows_forward(s)] == s.stamp;
}
static inline void flow_add(flow_set s, ir_value *v) { v->stamps[flows_forward(s)] = s.stamp; }

/* Spreads the set through a region and the functions in `callees`. It is exact through branches and
 * loops, and joins all the calls of one function. What an exchange gives is always live, active
 * and useful. */
void propagate(flow_set s, ir_region *root, const map *callees);

/* effects.c */

/* Whether running the node could read or assign a variable, or call the host with a token. */
bool has_effects(ir_node *node, arena *scratch);

/* Whether it is or holds an exchange of floats, whose backward pass other ranks will wait for. */
bool exchanges_floats(ir_node *node);
bool region_exchanges_floats(ir_region *r);

/* hoist.c */

/* Moves out of a loop the plain operators that compute the same at every step and cannot fail. */
bool hoist_invariants(ir_node *loop);
/* The same for every loop in the region, so that a backward pass stores such values once. */
void hoist_all_invariants(ir_region *r);

#endif
