/* Derivatives. Each of these takes a function and gives a function, so they nest in any order.
 *
 * The result is compiled and cached like a function from ct_jit, and the same rules apply to what
 * the body takes from C. */
#ifndef COTAN_GRAD_H
#define COTAN_GRAD_H

#include <cotan/types.h>

typedef enum ct_wrt {
    /* A tuple with an item for each argument. */
    CT_WRT_ARGUMENTS = -1,
    /* A tuple of (parameter, gradient) pairs, one for each parameter that the function reads, in
     * the order of their first reads. */
    CT_WRT_PARAMETERS = -2,
    /* A tuple with an item for each argument that ct_bind fixed to make the function. */
    CT_WRT_BOUND = -3
} ct_wrt;

/* What an effect in a gradient rule of your own waits for. It runs as soon as that allows. */
typedef enum ct_effects {
    CT_EFFECTS_WHOLE,  /* Every earlier effect, the forward pass's too. */
    CT_EFFECTS_INPUTS, /* The effects from before the differentiated call, and its own data. */
    CT_EFFECTS_NONE    /* Only its own data, and the backward pass's earlier effects. */
} ct_effects;

typedef struct ct_grad_options {
    size_t size;
    /* The index of an argument, or one of the CT_WRT constants. A gradient or a tangent has the
     * structure of that, with zeros for integers. For a variable, it is with respect to the value
     * at the call. For a closure, it is a closure that holds the gradients as its bound arguments.
     */
    int64_t wrt;
    /* A ct_effects. */
    int64_t effects;
    /* The function returns a pair (value, aux), and aux is not differentiated. Where a transform
     * gives the value, it then gives that pair. The others give (their result, aux). */
    bool aux;
} ct_grad_options;

#define CT_GRAD_DEFAULTS                                                                           \
    { sizeof(ct_grad_options), 0, CT_EFFECTS_WHOLE, false }

/* arguments -> gradient. `f` must return one float. */
CT_API ct_function ct_grad(ct_function f, const ct_grad_options *options);
/* arguments -> (value, gradient) */
CT_API ct_function ct_value_and_grad(ct_function f, const ct_grad_options *options);
/* arguments, cotangent -> (value, gradient). The cotangent has the structure of the value, with
 * CT_NONE for any part that is zero. */
CT_API ct_function ct_vjp(ct_function f, const ct_grad_options *options);
/* arguments, tangent -> (value, its tangent) */
CT_API ct_function ct_jvp(ct_function f, const ct_grad_options *options);
/* arguments -> Jacobian. `f` must return one tensor, whose axes come first in the result's. The
 * forward pass runs once, and the backward pass once for each element of that tensor. */
CT_API ct_function ct_jacobian(ct_function f, const ct_grad_options *options);
/* arguments -> Hessian, with respect to an argument that is one tensor. */
CT_API ct_function ct_hessian(ct_function f, const ct_grad_options *options);
/* arguments, vector -> Hessian times vector, without forming the Hessian. */
CT_API ct_function ct_hvp(ct_function f, const ct_grad_options *options);

/* `f` with a gradient rule of your own: rule(arguments, result, cotangent) gets the arguments as
 * one tuple, and returns their gradients as one, with CT_NONE for any part that is zero or that
 * ct_needs_gradient says is not needed. A gradient is converted to its argument's float type, and
 * one in the shape of the result is summed down to an argument that broadcasts to it.
 *
 * The tape calls the rule in its backward pass. Otherwise it is traced when the program is
 * compiled, after the function that called `f` has returned. Variables among the arguments are
 * read. Whatever needs a gradient must be an argument: it is an error if one would flow to a value
 * that `f` captures. */
CT_API ct_function ct_custom_gradient(ct_function f, ct_function rule);

/* `f`, but a gradient stores only what goes into a call, and computes the values inside it again
 * when the backward pass gets there. Without a gradient it is `f`. Random draws come out the same,
 * and assignments, prints and host calls happen once. So it is an error if the backward pass needs
 * the result of a host call inside `f` that is not pure. The tape compiles `f`, as ct_jit does. */
CT_API ct_function ct_recompute(ct_function f);

/* (guess, parameters) -> solver(guess, parameters), a tensor x for which residual(x, parameters) is
 * zero. The gradient for the parameters comes from the implicit function theorem, so the solver is
 * never differentiated and may start from the answer. It solves a dense system of the size of x. */
CT_API ct_function ct_implicit_root(ct_function residual, ct_function solver);
/* The same for an x that equals map(x, parameters). */
CT_API ct_function ct_implicit_fixed_point(ct_function map, ct_function solver);

#endif
