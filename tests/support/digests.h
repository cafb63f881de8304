/* Comparing with PyTorch in a few figures: the inputs come from a formula, and each result is
 * boiled down to one number in which every element has a weight of its own. */
#ifndef COTAN_TESTS_DIGESTS_H
#define COTAN_TESTS_DIGESTS_H

#include "support/formulas.h"

/* f64, with sin(phase + 1.7 i + 0.1 i^2) as element i. */
ct_tensor wave(double phase, ct_dims dims);

/* The digest of a tensor is its dot product with wave(0.5), and that of a tuple is the sum of k + 1
 * times that of item k. `shapes` is like "[2,3][3]", and argument k is wave(k + 1) of that shape.
 * Expects the digests of the result and then of its gradients, on the tape and compiled. */
void expect_digests(ct_callback body, void *user, const char *shapes, numbers expected);
#define DIGESTS(body, user, shapes, ...) expect_digests(body, user, shapes, NUMBERS(__VA_ARGS__))

#endif
