/* Training on ranks that are threads, checked against one process. */
#ifndef COTAN_TESTS_PARALLEL_RUNS_H
#define COTAN_TESTS_PARALLEL_RUNS_H

#include "parallel_models.h"
#include "ranks.h"

enum { MOST_RANKS = 8 };

/* In f64, with the default options. */
training training_of(const small_model *model, int64_t rows);
/* Every rank must get one process's losses and variables. Gives rank 0's traffic.
 */
traffic expect_same_training(int ranks, const char *axes, const training *t);

#endif
