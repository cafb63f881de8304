/* Turns the table of samples into instances: a sample with actual inputs. */
#ifndef COTAN_TESTS_INSTANCES_H
#define COTAN_TESTS_INSTANCES_H

#include "support/samples.h"
#include "support/support.h"

enum { MAX_INPUTS = 8 };

typedef struct instance {
    const sample *sample;
    ct_dtype dtype;
    ct_tensor in[MAX_INPUTS];
    size_t count;
    int64_t largest; /* The most elements in an input. */
    char name[200];
} instance;

/* Calls `check` in a scope of its own on each instance that can have this type, with inputs in the
 * context `in`. $COTAN_SAMPLE narrows a run to the samples whose names hold it. */
void each_instance(ct_context *in, ct_dtype dtype, void (*check)(const instance *x));

/* The same instance in another context. */
instance instance_in(ct_context *other, const instance *x);
/* The same instance with some of its floats replaced by these, at random places. */
instance instance_with(const instance *x, numbers specials, const char *called);

/* These callbacks take the instance as their user pointer. */
ct_value run_sample(const ct_value *in, void *user);
/* One f64 that depends on every element of every result differently. It is not linear, so that its
 * higher derivatives go back through the gradient rule's own operators. */
ct_value objective(const ct_value *in, void *user);
/* The same but linear, so that its gradient means something when results are huge or infinite. */
ct_value linear_objective(const ct_value *in, void *user);

/* A function in the instance's context. The instance must outlive it. */
ct_function function_for(const instance *x, ct_callback body);

#endif
