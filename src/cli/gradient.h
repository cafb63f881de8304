/* The gradient that --of and --wrt ask for, for grad, explain and export. */
#ifndef COTAN_CLI_GRADIENT_H
#define COTAN_CLI_GRADIENT_H

#include "arrays.h"

#define WRT_OPTION                                                                                 \
    {                                                                                              \
        .name = "wrt", .kind = OPTION_TEXT, .placeholder = "NAME,...", .needs = "of",              \
        .help = "The inputs or weights; by default all trainable weights"                          \
    }

/* The arguments of the objective. Each is a dictionary. */
enum { SOURCES, OTHER_INPUTS, COTANGENTS, OBJECTIVE_ARITY };

typedef struct gradient {
    job *job;
    ct_function model; /* Its outputs are the values to sum. */
    ct_value inputs;   /* All of them, prepared. */
    /* The sum, or with --jacobian the value itself, as a function of `args`. The sources are what
     * --wrt names: a parameter for a trainable weight, and otherwise a value to pass to the model.
     */
    ct_function objective;
    ct_value args[OBJECTIVE_ARITY];
} gradient;

/* It lives as long as the job. */
gradient *set_up_gradient(job *j);
/* Whether shapes depend on data, so that only the tape can give the gradient. */
bool needs_tape(const gradient *g);

#endif
