/* Small f64 integers that are as easy to make in Python, for figures from PyTorch and NumPy. */
#ifndef COTAN_TESTS_RAMP_H
#define COTAN_TESTS_RAMP_H

#include "support/support.h"

/* Element i is (3 i² + 7 i) % 11 - 5. */
static inline ct_tensor ramp(ct_dims dims) {
    double values[256];
    for (int i = 0; i < (int)COUNT_OF(values); i++) values[i] = (3 * i * i + 7 * i) % 11 - 5;
    size_t count = 1;
    for (int i = 0; i < dims.count; i++) count *= (size_t)dims.values[i];
    assert_true(count <= COUNT_OF(values));
    return ct_tensor_new(cx, CT_F64, dims, values);
}

#define RAMP(...) ramp(CT_DIMS(__VA_ARGS__))

static inline void expect_figures(ct_tensor x, const char *type, numbers expected) {
    expect_type(x, type);
    expect_numbers(x, expected, 1e-11);
}

/* The figures have 12 digits. */
#define EXPECT_FIGURES(x, dims, ...) expect_figures(x, "f64" dims, NUMBERS(__VA_ARGS__))

#endif
