/* What the library's tests share: a context that counts its memory, tensors from numbers, and
 * assertions about them. */
#ifndef COTAN_TESTS_SUPPORT_H
#define COTAN_TESTS_SUPPORT_H

#include "base/util.h"

#include <cotan/cotan.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* cmocka's macro would clash with the library's function. */
#undef fail

/* Fails the test. Unlike cmocka's, it is known not to return. */
_Noreturn void fail_test(const char *format, ...) CT_PRINTF(1, 2);

typedef struct counter {
    long calls, live;
    size_t largest;
    long fail_at; /* The call that returns NULL, counted from 1. */
    size_t bytes; /* Of the live blocks. */
} counter;

ct_allocator counted_allocator(counter *c);
ct_context *counted_context(counter *c, const char *cpu, int threads);

/* A test declared with TEST gets `cx`. Afterwards no error may be pending, and nothing may leak. */
extern _Thread_local ct_context *cx;
extern counter memory;
int open_context(void **state);
int close_context(void **state);
#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, open_context, close_context)

typedef struct numbers {
    const double *values;
    size_t count;
} numbers;

#define NUMBERS(...)                                                                               \
    ((numbers){(const double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)})

ct_tensor tensor_of(ct_dtype dtype, ct_dims dims, numbers n);
#define VECTOR(dtype, ...)                                                                         \
    tensor_of(dtype, CT_DIMS((int64_t)NUMBERS(__VA_ARGS__).count), NUMBERS(__VA_ARGS__))

/* The elements as doubles. The caller frees them. */
double *elements_of(ct_tensor x);
/* The same tensor in another context. */
ct_tensor copy_into(ct_context *other, ct_tensor x);
/* The tuple of a tree's tensors, in order. */
ct_value tensors_in(ct_value tree);

ct_function function_of(size_t arity, ct_callback body, void *user);
ct_value call2(ct_function f, ct_value a, ct_value b);
ct_function grad_wrt(ct_function f, int64_t wrt);
ct_tensor total(ct_tensor x);

/* A seeded generator that owes nothing to the library's. */
uint64_t next_random(uint64_t *seed);
int random_below(uint64_t *seed, int limit);
ct_tensor random_tensor(ct_context *in, uint64_t *seed, ct_dtype dtype, ct_dims dims, double low,
                        double high);

/* How many random programs to run, and from which seed: $COTAN_PROGRAMS and $COTAN_FIRST_PROGRAM.
 */
int program_count(void);
int first_program(void);

void expect_ok(const ct_context *in);
/* Checks that this error is pending with a message that holds `part`, and clears it. */
void expect_error(ct_status code, const char *part);
void expect_type(ct_tensor x, const char *type);
/* Within `tolerance` times the larger of 1 and the expected size. NaN and infinities must match. */
void expect_numbers(ct_tensor x, numbers expected, double tolerance);
#define EXPECT(x, ...) expect_numbers(x, NUMBERS(__VA_ARGS__), 0)
#define EXPECT_NEAR(x, tolerance, ...) expect_numbers(x, NUMBERS(__VA_ARGS__), tolerance)
/* The same for two trees of tensors, which may be from different contexts. */
void expect_close(ct_value actual, ct_value expected, double tolerance, const char *what);

/* Checks the derivatives of `f` up to `order`, with respect to all its float arguments, against
 * central differences along random directions. The arguments must be f64, and f must be smooth. */
void expect_derivatives(ct_function f, const ct_value *args, int order, const char *what);

#endif
