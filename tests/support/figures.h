/* What the plan of a compiled function comes to. */
#ifndef COTAN_TESTS_FIGURES_H
#define COTAN_TESTS_FIGURES_H

#include "support/support.h"

typedef struct figures {
    int kernels, updates, copies; /* In main. The first counts the others too. */
    size_t workspace;
} figures;

figures figures_of(ct_function f, const ct_value *args);

#endif
