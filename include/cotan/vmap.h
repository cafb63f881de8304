/* Running a function that was written for one sample, or one cell of a grid, over many. */
#ifndef COTAN_VMAP_H
#define COTAN_VMAP_H

#include <cotan/types.h>

/* In place of an axis: every sample gets the whole argument. */
#define CT_UNMAPPED INT64_MIN

typedef struct ct_vmap_options {
    size_t size;
    /* For each argument, the axis along which its tensors hold the samples, or CT_UNMAPPED. With no
     * list, it is axis 0 of every argument. Copied. */
    ct_dims axes;
    /* The axis that holds the samples in the result's tensors, numbered as in those. */
    int64_t result_axis;
} ct_vmap_options;

#define CT_VMAP_DEFAULTS                                                                           \
    { sizeof(ct_vmap_options), {NULL, 0}, 0 }

/* What a loop would give that calls `f` on each sample and stacks the results, but computed for all
 * samples at once. A negative axis counts from the end. Variables in a mapped argument are read.
 * Those in the result stay as they are, so a gradient keeps its (parameter, gradient) pairs. It is
 * an error if `f` assigns a variable.
 *
 * The result is compiled and cached like a function from ct_jit, and the same rules apply to what
 * the body takes from C. */
CT_API ct_function ct_vmap(ct_function f, const ct_vmap_options *options);

#endif
