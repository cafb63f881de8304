/* Functions of one tensor, for the tests of their values and gradients. */
#ifndef COTAN_TESTS_UNARY_H
#define COTAN_TESTS_UNARY_H

#include "support/formulas.h"

typedef ct_tensor (*unary)(ct_tensor x);

static inline ct_value sum_of(const ct_value *x, void *user) { return total((*(unary *)user)(*x)); }

/* x -> the sum of the elements of f(x) */
static inline ct_function summed(unary f) {
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.user_size = sizeof f;
    return ct_function_new(cx, 1, sum_of, &f, &options);
}

static inline ct_tensor gradient(unary f, ct_tensor x) {
    return ct_call1(ct_grad(summed(f), NULL), x);
}

#endif
