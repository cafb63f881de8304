/* Checks of ct_vmap against a plain loop over the samples. */
#ifndef COTAN_TESTS_MAPPED_H
#define COTAN_TESTS_MAPPED_H

#include "support/support.h"

enum { MOST_MAPPED_ARGUMENTS = 8 };

/* Bit i of `mapped` says that argument i is a tensor with the samples on its first axis. */
ct_function vmap_over(ct_function f, unsigned mapped);
/* Calls `f` on each sample, and stacks the tensors in the results' tuples. */
ct_value loop_over(ct_function f, unsigned mapped, const ct_value *args);

/* Compiles and calls `f`. The caller frees `ir`, the IR after the pass of that name. */
ct_value call_and_dump(ct_function f, const ct_value *args, const char *pass_name, char **ir);
/* How many nodes of this operator the text has. */
int count_nodes(const char *ir, const char *op_name);

#endif
