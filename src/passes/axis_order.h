/* Computing with a tensor's axes in another order. A value is stored in an `order` if axis i of
 * what is stored is axis order[i] of the value. */
#ifndef COTAN_PASSES_AXIS_ORDER_H
#define COTAN_PASSES_AXIS_ORDER_H

#include "ops/ops.h"

shape natural_order(int rank);
bool is_natural(const shape *order);
/* The order that transposes a stack of matrices, of rank 2 or more, and whether one is that. */
shape last_axes_swapped(int rank);
bool swaps_last_axes(const shape *order);
shape inverse_order(const shape *order);
/* The shape of what is stored in this order. */
shape permuted(const shape *s, const shape *order);
/* Whether the axes are the last ones of this rank, and at least one. */
bool are_last_axes(axis_set axes, int rank);
/* The transpose that turns what is stored in one order into the other. `to` may have more axes, as
 * the result of a broadcast has, and those are left out. */
shape transpose_between(const shape *from, const shape *to);
/* Whether two orders of a shape differ in more than the places of its axes of size 1. */
bool moves_elements(const shape *s, const shape *from, const shape *to);
/* `stored` in the order `to`, by a transpose or a reshape if it needs one. */
ir_value *emit_reordered(ir_builder b, ir_value *stored, const shape *from, const shape *to);
/* x with the axis `from` at `to`, and the others in their order. Takes poison. */
ct_tensor with_axis_at(ct_tensor x, int from, int to);

/* The axes in a node's attribute `axis` or `axes`, if it has one. */
axis_set axes_of(const ir_node *node);
/* The node's attributes with other axes in that one, in the module's arena. NULL on failure. */
const void *attrs_with_axes(const ir_node *node, axis_set axes);
/* How many of a node's first inputs can come in another order. The rest stay as they are. */
int reorderable_inputs(const ir_node *node);
/* The order of its results if those inputs come in the order `in`. False if that needs a copy. */
bool order_after(const ir_node *node, const shape *in, shape *out);
/* Whether it works on whole rows, which that order would take apart. */
bool breaks_rows(const ir_node *node, const shape *in);
/* The node again, for such inputs. Not for a transpose, which only changes the order. */
ir_node *emit_in_order(ir_node *node, ir_value *const *inputs, const shape *in, const shape *out);

#endif
