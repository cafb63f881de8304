/* Running gradient rules and hooks, which the tape and the graph transform do in the same way. */
#ifndef COTAN_AUTODIFF_RULE_H
#define COTAN_AUTODIFF_RULE_H

#include "core/tree.h"
#include "ops/ops.h"

/* One use of an operator. Objects that its rule may not read, and zero cotangents, may be NULL. */
typedef struct rule_call {
    const op_def *op;
    const void *attrs;
    const ir_type *const *types; /* Of the inputs. */
    object *const *in, *const *out, *const *dout;
    const bool *needs;
} rule_call;

/* Sets a new reference of the input's type for each needed input, or leaves NULL for zero. */
bool run_rule(ct_context *ct, const rule_call *call, object **gradients);

/* The errors for a gradient that reaches something with no rule, and for one that would have to go
 * round a rule of the user's. Both return false. */
bool fail_without_rule(error *e, const char *name);
bool fail_past_rule(error *e, const char *name);

/* A new reference to what the hook makes of the gradient. The hook may be NULL. */
object *run_hook(ct_context *ct, function *hook, object *gradient);

#endif
