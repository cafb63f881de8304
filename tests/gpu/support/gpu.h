/* What the GPU's tests share. A program has one context on the GPU for all its tests, so that they
 * share compiled kernels. `cx` is on the CPU, and gives what is expected. */
#ifndef COTAN_TESTS_GPU_SUPPORT_GPU_H
#define COTAN_TESTS_GPU_SUPPORT_GPU_H

#include "support/support.h"

extern ct_context *gx;

/* A tuple of these values, in the context of the first. */
#define ALL_OF(...) tuple_of_all((ct_value[]){__VA_ARGS__}, COUNT_OF(((ct_value[]){__VA_ARGS__})))
static inline ct_value tuple_of_all(const ct_value *items, size_t count) {
    return ct_tuple(items->context, items, count);
}

/* $COTAN_TEST_DEVICE, or "opencl". */
const char *tested_device(void);
/* A further context. `c` may be NULL. */
ct_context *context_on(const char *name, counter *c);

/* For cmocka_run_group_tests, whose tests are then GPU_CASE. */
int open_gpu(void **state);
int close_gpu(void **state);
int begin_gpu_case(void **state);
int end_gpu_case(void **state);
#define GPU_CASE(name) cmocka_unit_test_setup_teardown(name, begin_gpu_case, end_gpu_case)

/* Makes `cx` the GPU's context until the end of the test, for the helpers that use only that. */
void work_on_gpu(void);

/* The operators that have been lowered to the CPU's kernels since the last call, each followed by a
 * space. Those with an empty operand do not count. */
const char *take_hosted_operators(void);

/* Has even small kernels written as large ones are, with their numbers in their text, until the end
 * of the test. */
void specialise_all_kernels(void);

/* Compiles `body` for the GPU and for the CPU, and compares the two on these arguments from `cx`.
 * No operator may fall back to the CPU. Compiling is slow, so put many cases in one body. */
void expect_as_on_cpu(ct_callback body, void *user, const ct_tensor *args, size_t count,
                      double tolerance, const char *what);

#endif
