/* The tape: gradients of code that runs at once, with C's own `if` and `for`.
 *
 * While a context records, an operator that takes a parameter, a watched tensor or a result of
 * those leaves a node behind its own result. Nodes live as long as the tensors that came of them.
 * They run the same gradient rules as ct_grad does. */
#ifndef COTAN_TAPE_H
#define COTAN_TAPE_H

#include <cotan/types.h>

/* Turns recording on or off, and returns what it was. A new context does not record. Tracing
 * starts with it on, and so does a function under ct_grad. There too, no gradient flows through
 * what is computed with it off. */
CT_API bool ct_record(ct_context *ct, bool on);

/* The same value, but each tensor of floats in it is on the tape, so it can have a gradient. */
CT_API ct_value ct_watch(ct_value x);

/* The name of the operator or function whose node is behind `x`: "watch" or a parameter's name
 * where the tape begins, and "" if `x` is not on the tape. It lives as long as the handle. */
CT_API const char *ct_recorded_by(ct_tensor x);
/* A tuple of the tensors that the backward function of that node reads: some of its
 * inputs and results, and values in between. So it tells which borrowed memory must not change. A
 * recorded pass may read any input. */
CT_API ct_value ct_saved_by(ct_tensor x);

/* Whether a gradient for `x` could be used. For an argument in a gradient rule of your own, it says
 * whether this backward pass will use it. */
CT_API bool ct_needs_gradient(ct_tensor x);

typedef struct ct_backward_options {
    size_t size;
    /* In the structure of the value, with CT_NONE for any part that is zero. If the whole is
     * CT_NONE, it is all ones. */
    ct_value cotangent;
    /* Keeps what the nodes have saved, for another pass. Otherwise each frees that once it has run.
     */
    bool keep;
    /* Records the pass itself, so that the gradients can be differentiated. It implies `keep`. */
    bool record;
    /* Compiles the whole pass into one plan, which serves again for a tape of the same operators,
     * types and connections. Hooks and rules of your own are then traced. `record` overrides it. */
    bool compile;
} ct_backward_options;

#define CT_BACKWARD_DEFAULTS                                                                       \
    { sizeof(ct_backward_options), {NULL, 0, 0}, false, false, false }

/* Adds the gradient of `y`, a tensor or a nested structure, to the total of each parameter and
 * watched tensor that it came from. A pass that fails changes no total. */
CT_API void ct_backward(ct_value y, const ct_backward_options *options);
/* The total of a parameter or a watched tensor, or CT_NONE if no gradient has reached it. */
CT_API ct_value ct_gradient_of(ct_value x);
/* A tuple of (parameter, total) pairs, as an optimizer takes them. The totals start afresh. */
CT_API ct_value ct_take_gradients(ct_context *ct);

/* The gradient of `y` for the parameters and recorded tensors in `wrt`, in its structure. It runs
 * only the nodes that lead there, and leaves the totals alone. What `y` does not depend on gets
 * zeros, and anything else that cannot have a gradient, such as a frozen parameter, CT_NONE. */
CT_API ct_value ct_gradients(ct_value y, ct_value wrt, const ct_backward_options *options);

/* A hook is a function of a gradient, which returns the one to pass on, or CT_NONE to leave it as
 * it is. Hooks work under ct_grad too, where they are traced. A table's hook may get a row-sparse
 * gradient. */

/* x, with a hook on the gradient that flows back through the result. CT_NONE is no hook. */
CT_API ct_tensor ct_hook(ct_tensor x, ct_function hook);
/* Puts a hook on a variable's whole gradient in each pass. CT_NONE takes it off. */
CT_API void ct_set_hook(ct_variable variable, ct_function hook);

#endif
