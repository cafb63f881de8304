/* What a compiled function's plan takes. */
#ifndef COTAN_TESTS_WORKSPACE_H
#define COTAN_TESTS_WORKSPACE_H

#include "support/support.h"

typedef struct plan_size {
    size_t bytes; /* Of the workspace. */
    int steps;    /* In main. */
} plan_size;

/* A budget of 0 is none. The result is zeros if that is an error, which stays pending. */
plan_size plan_size_of(ct_function f, const ct_value *args, size_t count, size_t budget);
/* The one that the error for too small a budget names. */
size_t least_budget(ct_function f, const ct_value *args, size_t count);
ct_function with_budget(ct_function f, size_t budget);

#endif
