/* Random programs of tensor operators, with no control flow. */
#ifndef COTAN_TESTS_RECIPES_H
#define COTAN_TESTS_RECIPES_H

#include "support/support.h"

enum { RECIPE_INPUTS = 3, RECIPE_VARIABLES = 2, RECIPE_ARITY = RECIPE_INPUTS + RECIPE_VARIABLES };

typedef struct recipe {
    uint64_t seed;
    bool smooth; /* No kinks and no assignments, for finite differences. */
} recipe;

/* A callback of the inputs and then the variables, with a recipe as its user pointer. */
ct_value run_recipe(const ct_value *args, void *user);
/* Tensors for both. Now and then one axis is long enough for several tiles and threads. */
void make_arguments(ct_context *in, uint64_t seed, ct_dtype dtype, ct_value *args);

#endif
