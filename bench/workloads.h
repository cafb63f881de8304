/* The benchmark's models, written as a user would write them. peers/torch_models.py defines them.
 */
#ifndef COTAN_BENCH_WORKLOADS_H
#define COTAN_BENCH_WORKLOADS_H

#include <cotan/cotan.h>

enum { BATCH_TENSORS = 2 };

typedef struct model {
    /* A function of the batch. */
    ct_function loss;
    /* Nested tuples, with the parameters among them in the order in which PyTorch lists them. */
    ct_value variables;
    /* Inputs and targets. */
    ct_tensor batch[BATCH_TENSORS];
} model;

typedef struct workload {
    const char *name;
    model (*build)(ct_tensor key);
    /* The same operators on less data, for tests. It may be NULL. */
    model (*build_small)(ct_tensor key);
    /* The same model with another number of steps in its loop. NULL if it has no loop. */
    model (*build_with_steps)(ct_tensor key, int64_t steps);
} workload;

/* Those with files of their own. */
model resnet(ct_tensor key);
model gpt(ct_tensor key);
model gpt82m(ct_tensor key);
model small_resnet(ct_tensor key);
model shallow_gpt(ct_tensor key);
model shallow_gpt82m(ct_tensor key);
/* `gpt` with up to 48 layers, for the probes. */
model deep_gpt(ct_tensor key, int depth);
/* The same, with each block under ct_recompute. */
model marked_gpt(ct_tensor key, int depth);

/* Ends with a NULL name. */
extern const workload workloads[];

#endif
