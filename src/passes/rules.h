/* The rules of pass_simplify. A rule may change rounding, but never a NaN, an infinity or a
 * cancellation. So x * 0 stays, and so does x + 0, which turns -0 into 0 and with it the sign of
 * 1 / x. */
#ifndef COTAN_PASSES_RULES_H
#define COTAN_PASSES_RULES_H

#include "passes/pass.h"

typedef struct rule {
    const char *name;
    const op_def *op; /* NULL means any operator with one result. */
    /* A value to stand for the node's result, made with `b`, or NULL. It may have a shape that
     * broadcasts to the result's. */
    ir_value *(*rewrite)(ir_builder b, const ir_node *node);
} rule;

/* Tried in order. It ends with a NULL name. */
extern const rule simplifying_rules[];

#endif
