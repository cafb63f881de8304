/* Running a model's nodes, at once or under the tracer. */
#ifndef COTAN_ONNX_RUN_H
#define COTAN_ONNX_RUN_H

#include "onnx/ops/operator.h"

typedef struct onnx_run {
    const onnx_model *model;
    /* Both by index. A value is kept until its last reader has run, or to the end if it stays. */
    ct_value *values;
    const bool *stays;
    struct onnx_block *scratch; /* Of the innermost running node. */
    /* With the pending error: why the node would run eagerly, though it cannot be traced. */
    const char *needs_data;
    size_t retries; /* Of branches and loops that did not compile in one way. */
} onnx_run;

/* Call run_end afterwards, even on failure. */
bool run_begin(onnx_run *r, const onnx_model *m, const bool *stays);
void run_end(onnx_run *r);

void run_set(onnx_run *r, const onnx_value *v, ct_value value);
/* What it has been set to, or else what it holds. */
ct_value run_get(const onnx_run *r, const onnx_value *v);

/* An error names the node. */
bool run_node(onnx_run *r, const onnx_node *node);
/* A subgraph, on one argument for each of its inputs. */
bool run_graph(onnx_run *r, const onnx_graph *g, const ct_value *args, ct_value *results);

/* Whether its result is in the file, so that it never runs. */
static inline bool is_held(const onnx_value *v) { return v->held.context || v->refusal; }

/* The most elements of an input whose values may join the key of a model's plans. */
enum { ONNX_LARGEST_KEY = 32 };
/* Fails the call, so that the node runs eagerly. `why` is static. */
ct_value needs_data(const onnx_call *c, const char *why);

#endif
