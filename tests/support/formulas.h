/* Short ways to write the small functions that tests of control flow are made of. */
#ifndef COTAN_TESTS_FORMULAS_H
#define COTAN_TESTS_FORMULAS_H

#include "support/support.h"

/* Defines a callback, whose arguments are in[0] and up. */
#define BODY(name)                                                                                 \
    static ct_value name(const ct_value *in __attribute__((unused)),                               \
                         void *user __attribute__((unused)))

#define FUNCTION(arity, body) function_of(arity, body, NULL)
#define VALUES(...) (ct_value[]){__VA_ARGS__}, sizeof((ct_value[]){__VA_ARGS__}) / sizeof(ct_value)
#define TUPLE(...) ct_tuple(cx, VALUES(__VA_ARGS__))
#define CALL(f, ...) ct_call(f, VALUES(__VA_ARGS__))
#define BIND(f, ...) ct_bind(f, VALUES(__VA_ARGS__))

static inline ct_tensor number(double value) { return ct_scalar(cx, CT_F64, value); }
static inline ct_tensor integer(int value) { return ct_scalar(cx, CT_I64, value); }

/* The derivative of this order with respect to the first argument. */
static inline ct_function derivative(ct_function f, int order) {
    for (int i = 0; i < order; i++) f = ct_grad(f, NULL);
    return f;
}

/* The loss, and its gradients with respect to all its arguments. */
static inline ct_function with_gradients(ct_function loss) {
    ct_grad_options options = CT_GRAD_DEFAULTS;
    options.wrt = CT_WRT_ARGUMENTS;
    return ct_value_and_grad(loss, &options);
}

/* How often an operator occurs in the compiled program. */
int count_in_program(ct_function f, const ct_value *args, size_t count, const char *op);

#endif
