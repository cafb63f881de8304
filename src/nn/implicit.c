/* Derivatives of a root by the implicit function theorem. Where F(x, p) = 0, a cotangent g of x
 * gives p the gradient -u dF/dp, with u the solution of u dF/dx = g. The rule is made of
 * differentiable parts, so it gives higher derivatives too. */
#include <cotan/cotan.h>

/* The function with the rule takes these. The first two are arguments so that what they hold is
 * differentiated too. */
enum { RESIDUAL, SOLVER, GUESS, PARAMETERS, ARITY };

static ct_value solve(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = ct_call(args[SOLVER], args + GUESS, 2);
    /* Tracing the residual here finds any value that it captures, which must not lose its gradient
     * unnoticed. The result is not used, and so is not computed. */
    ct_tensor residual = ct_call(args[RESIDUAL], (ct_value[]){x, args[PARAMETERS]}, 2);
    if (ct_count(residual) != ct_count(x))
        return ct_fail(args[SOLVER].context, CT_ERROR_ARGUMENT,
                       "implicit_root: the residual must have as many elements as the root");
    /* The tape sees only what the result came from. */
    return *ct_recorded_by(residual) ? ct_depend(x, residual) : x;
}

/* ((residual, parameters), x) */
static ct_value residual_at(const ct_value *args, void *user) {
    (void)user;
    return ct_reshape(ct_call(ct_at(args[0], 0), (ct_value[]){args[1], ct_at(args[0], 1)}, 2),
                      CT_DIMS(-1));
}

static ct_value rule(const ct_value *args, void *user) {
    (void)user;
    ct_context *ct = args[0].context;
    ct_tensor x = args[1], cotangent = ct_reshape(args[2], CT_DIMS(-1));
    ct_value problem = ct_pair(ct_at(args[0], RESIDUAL), ct_at(args[0], PARAMETERS));
    ct_function f = ct_function_new(ct, 2, residual_at, NULL, NULL);

    ct_tensor jacobian = ct_call1(ct_jacobian(ct_bind(f, &problem, 1), NULL), x);
    jacobian = ct_reshape(jacobian, CT_DIMS(ct_count(x), ct_count(x)));
    ct_tensor u = ct_solve(ct_transpose(jacobian, CT_DIMS(1, 0)), ct_neg(cotangent), NULL);
    ct_value gradient = ct_at(ct_call(ct_vjp(f, NULL), (ct_value[]){problem, x, u}, 3), 1);
    ct_value gradients[ARITY] = {
        [RESIDUAL] = ct_at(gradient, 0), [PARAMETERS] = ct_at(gradient, 1)};
    return ct_tuple(ct, gradients, ARITY);
}

ct_function ct_implicit_root(ct_function residual, ct_function solver) {
    ct_context *ct = residual.context ? residual.context : solver.context;
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.name = "the root";
    ct_scope scope = ct_scope_open(ct);
    ct_function f = ct_custom_gradient(ct_function_new(ct, ARITY, solve, NULL, &options),
                                       ct_function_new(ct, 3, rule, NULL, NULL));
    f = ct_bind(f, (ct_value[]){residual, solver}, 2);
    if (!ct_failed(ct) && (ct_arity(residual) != 2 || ct_arity(solver) != 2))
        ct_fail(ct, CT_ERROR_ARGUMENT, "implicit_root: both functions must take (x, parameters)");
    return ct_scope_return(scope, f);
}

/* (map, x, parameters) */
static ct_value movement(const ct_value *args, void *user) {
    (void)user;
    return ct_sub(ct_call(args[0], args + 1, 2), args[1]);
}

ct_function ct_implicit_fixed_point(ct_function map, ct_function solver) {
    ct_context *ct = map.context ? map.context : solver.context;
    ct_scope scope = ct_scope_open(ct);
    return ct_scope_return(
        scope,
        ct_implicit_root(ct_bind(ct_function_new(ct, 3, movement, NULL, NULL), &map, 1), solver));
}
