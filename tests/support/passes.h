/* Tests of passes: IR text in, and IR text out. */
#ifndef COTAN_TESTS_PASSES_H
#define COTAN_TESTS_PASSES_H

#include "support/support.h"

#include "passes/pass.h"

#define PASSES(...) ((const pass *const[]){__VA_ARGS__, NULL})

void expect_passes(const pass *const *passes, const char *before, const char *after);
void expect_pass(const pass *one, const char *before, const char *after);
void expect_optimized(const char *before, const char *after);
/* The validator must refuse this text, with an error that holds `message`. */
void expect_invalid_ir(const char *source, const char *message);

/* `f` compiled with only the short list of passes. */
ct_function unoptimized(ct_function f);
/* `f` compiled without one of the passes that can always be off. Each number picks one in turn. */
ct_function without_a_pass(ct_function f, int number);

/* How often the rules whose names start with `prefix` fire while `f` is compiled for these. */
int count_firings(ct_function f, const ct_value *args, size_t count, const char *prefix);

#endif
