/* What the tests of products and of windows share. */
#ifndef COTAN_TESTS_GPU_SUPPORT_PRODUCTS_H
#define COTAN_TESTS_GPU_SUPPORT_PRODUCTS_H

#include "backends/gpu/gpu.h"
#include "core/context.h"
#include "gpu/support/gpu.h"

#include <stdlib.h>

static inline runtime *tested_runtime(void) { return ((gpu *)gx->device)->runtime; }

/* Kernels are chosen as for a device with so many processors, and no libraries. */
static inline void generate_for(int processors) {
    runtime *r = tested_runtime();
    ct_clear_caches(gx);
    r->processors = processors;
    r->product = NULL;
    r->convolution = NULL;
}

/* Sums of their products are exact in any order. */
static inline ct_tensor whole_numbers(uint64_t *seed, ct_dtype dtype, ct_dims dims) {
    return ct_round(random_tensor(cx, seed, dtype, dims, -3.5, 3.5));
}

/* A copy with a NaN and both infinities somewhere. */
static inline ct_tensor spoilt(uint64_t *seed, ct_tensor x) {
    const double specials[] = {NAN, INFINITY, -INFINITY};
    double *values = elements_of(x);
    for (size_t i = 0; i < COUNT_OF(specials); i++)
        values[random_below(seed, (int)ct_count(x))] = specials[i];
    ct_tensor result =
        tensor_of(ct_dtype_of(x), ct_shape(x), (numbers){values, (size_t)ct_count(x)});
    free(values);
    return result;
}

#endif
