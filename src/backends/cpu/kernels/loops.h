/* What the inner loops of elementwise operators share.
 *
 * They run on tiles that are already in the cache, so what counts is the instructions issued. Each
 * is compiled once for every choice of uniform inputs, which then stay in registers. */
#ifndef COTAN_BACKENDS_CPU_LOOPS_H
#define COTAN_BACKENDS_CPU_LOOPS_H

#include "backends/cpu/kernels/variant.h"

/* Defines the vector_loop `name`_loop, which calls `name`_body with `uniform` as a constant. */
#define SPECIALISE(name, inputs)                                                                   \
    static void name##_loop(void *out, const void *const *in, unsigned uniform, size_t count) {    \
        switch (uniform & ((1U << (inputs)) - 1)) { CASES_##inputs(name##_body) }                  \
    }
#define CASE(body, uniform)                                                                        \
    case uniform:                                                                                  \
        body(out, in, uniform, count);                                                             \
        break;
#define CASES_1(body) CASE(body, 0) CASE(body, 1)
#define CASES_2(body) CASES_1(body) CASE(body, 2) CASE(body, 3)
#define CASES_3(body) CASES_2(body) CASE(body, 4) CASE(body, 5) CASE(body, 6) CASE(body, 7)

#endif
