/* Checks of the IR's invariants. A failure names the operator and the fault. */
#ifndef COTAN_IR_VALIDATE_H
#define COTAN_IR_VALIDATE_H

#include "ir/ir.h"

/* The node's inputs, attributes and result types fit its operator. */
bool ir_validate_node(const ir_node *node);
/* So do all nodes. Also, every value is used only where it is in scope, and every token is used
 * exactly once, so that no effect is dropped or left unordered. */
bool ir_validate(const ir_module *m);

/* For `verify`: a region's parameter or result has the type that its node implies. */
bool ir_expect_type(const ir_node *node, const char *what, int index, const ir_value *value,
                    const ir_type *type);
/* For `verify`: records "OPERATOR: fault" and returns false. */
bool ir_malformed(const ir_node *node, const char *fault);

#endif
