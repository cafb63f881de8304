/* Changing, copying and questioning regions and functions. */
#ifndef COTAN_IR_EDIT_H
#define COTAN_IR_EDIT_H

#include "base/map.h"
#include "ir/ir.h"

/* These take a NULL value as an earlier failure. The caller keeps the node and its regions in step.
 */
bool ir_insert_input(ir_node *node, int at, ir_value *value);
ir_value *ir_insert_output(ir_node *node, int at, const ir_type *type);
ir_value *ir_insert_param(ir_region *r, int at, const ir_type *type);
bool ir_insert_result(ir_region *r, int at, ir_value *value);
void ir_remove_input(ir_node *node, int at);
void ir_remove_output(ir_node *node, int at);

static inline bool ir_add_input(ir_node *node, ir_value *value) {
    return ir_insert_input(node, node->input_count, value);
}
static inline ir_value *ir_add_output(ir_node *node, const ir_type *type) {
    return ir_insert_output(node, node->output_count, type);
}
/* Takes a NULL region as an earlier failure. */
bool ir_add_region(ir_node *node, ir_region *r);

/* A node with these inputs, and outputs with the types of `like`. Both lists are of ir_value. */
ir_node *ir_emit_declared(ir_builder b, const op_def *op, const void *attrs, const list *inputs,
                          const list *like);

/* Calls `visit` on every node, in nested regions too, until it returns false. A node comes after
 * those in its regions, and `visit` may remove it. */
bool ir_walk(ir_region *r, bool (*visit)(ir_node *node, void *user), void *user);
/* The same over main and every function. */
bool ir_walk_module(ir_module *m, bool (*visit)(ir_node *node, void *user), void *user);

/* Whether the function calls nothing, and has at most this many nodes. */
bool ir_is_small_leaf(const ir_function *f, int most_nodes);
/* Whether the value is defined in the region, or in one nested in it. */
bool ir_is_inside(const ir_value *value, const ir_region *r);
/* Calls `visit` for each use in the region of a value from outside it, but not of a variable. */
bool ir_each_capture(ir_region *r, bool (*visit)(ir_value *value, void *user), void *user);
/* Adds those values to a set. */
bool ir_captures(ir_region *r, map *out);
/* Adds a node's inputs and captures to a set. */
bool ir_add_uses(const ir_node *node, map *values);
/* Whether one of its outputs, other than a token, is in the set. */
bool ir_gives_any(const ir_node *node, const map *values);
/* Adds the functions that the region calls, directly or not, to a set. */
bool ir_callees(ir_region *r, map *out);
/* Does that, and walks the region and those functions. */
bool ir_walk_reached(ir_region *r, map *callees, bool (*visit)(ir_node *node, void *user),
                     void *user);

/* Changes the region's uses of each key in `values` to its value. */
void ir_substitute(ir_region *r, const map *values);

/* These add each value that they copy to `copies`, and use what they find there. */
ir_node *ir_clone_node(const ir_node *node, ir_builder to, map *copies);
ir_region *ir_clone_region(const ir_region *r, map *copies);
/* Copies the nodes of a region of another module, and the functions that they call. The region's
 * parameters must be in `copies`, and its module must outlive the copy, for its literals. */
bool ir_import(ir_region *r, ir_builder to, map *copies);

/* Replaces the node by the nodes of `r`, whose parameters and results are the node's first inputs
 * and outputs. The region is used up. */
void ir_splice(ir_node *node, ir_region *r);

/* Closure conversion for the functions from number `first` on: what each captures becomes further
 * parameters, and further inputs at the calls that `sites` lists. */
bool ir_close_functions(ir_module *m, int first);

#endif
