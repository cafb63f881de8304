/* What the tests of bindings share. */
#ifndef COTAN_TESTS_BINDINGS_H
#define COTAN_TESTS_BINDINGS_H

#include "support/support.h"

#include <string.h>

/* A vector of doubles. `gradient` may be NULL. */
static inline ct_array doubles(double *data, double *gradient, int64_t count) {
    ct_array a = ct_row_major(data, CT_F64, CT_DIMS(count));
    a.gradient = gradient;
    return a;
}

/* For one argument and one result. */
static inline ct_binding *bind_unary(ct_function f, ct_array x, ct_array y, ct_value parameters) {
    ct_binding_options o = CT_BINDING_DEFAULTS;
    o.parameters = parameters;
    return ct_binding_new(f, &x, 1, &y, 1, &o);
}

static inline void expect_run(const ct_binding *b, ct_status status) {
    if (status != CT_OK) fail_test("%s", ct_binding_error(b));
}

static inline void expect_refusal(const ct_binding *b, ct_status status, ct_status expected,
                                  const char *part) {
    if (status != expected || !strstr(ct_binding_error(b), part))
        fail_test("expected \"%s\", but got status %d: %s", part, status, ct_binding_error(b));
}

static inline void expect_doubles(const double *actual, numbers expected, double tolerance) {
    for (size_t i = 0; i < expected.count; i++)
        if (!(fabs(actual[i] - expected.values[i]) <=
              tolerance * fmax(1, fabs(expected.values[i]))))
            fail_test("element %zu is %.17g, not %.17g", i, actual[i], expected.values[i]);
}
#define EXPECT_DOUBLES(actual, ...) expect_doubles(actual, NUMBERS(__VA_ARGS__), 0)

static inline double random_real(uint64_t *seed) { return random_below(seed, 2001) / 1000.0 - 1; }

#endif
