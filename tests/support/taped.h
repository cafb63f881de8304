/* Checks of the tape against the compiler, and meters for what a context's device does. */
#ifndef COTAN_TESTS_TAPED_H
#define COTAN_TESTS_TAPED_H

#include "support/support.h"

typedef enum tape_mode {
    BY_OPERATOR = 1, /* A node for each. */
    AS_ONE_PLAN = 2, /* The same, with the backward pass compiled. */
    AS_ONE_NODE = 4, /* Through ct_jit. */
    EVERY_MODE = 7
} tape_mode;

/* Checks that in these modes the tape gives ct_grad's gradient of a scalar function, for all its
 * float arguments, and at a higher `order` the gradient of the sum of that gradient's sines. */
void expect_tape_agrees(ct_function f, const ct_value *args, unsigned modes, int order,
                        double tolerance, const char *what);

/* What the device of `cx` has done since meter_start, which must come before its first tensor. */
typedef struct meter {
    long compiled, launched; /* Kernels. */
    size_t bytes;            /* In tensors and workspaces, now. */
} meter;

extern meter metered;
void meter_start(void);

#endif
