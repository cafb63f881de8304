/* The host call that turns ids into the slots of a table's cache. Each input is a tensor of ids,
 * and the output at its position has their slots, as i64. */
#ifndef COTAN_PASSES_LOCATOR_H
#define COTAN_PASSES_LOCATOR_H

#include "ops/control.h"

/* With no ids yet. All of a table's locators add up in `most_ids` how many ids a run can have. */
ir_node *emit_locator(ir_builder b, variable *owner, int64_t *most_ids);
/* Of these ids among its inputs, or -1. */
int locator_position(const ir_node *node, const ir_value *ids);
/* Adds the ids, which must be defined before it, unless it has them. */
ir_value *locator_slots(ir_node *node, ir_value *ids, bool writes);

#endif
