/* What the operators with subgraphs share. */
#ifndef COTAN_ONNX_OPS_CONTROL_H
#define COTAN_ONNX_OPS_CONTROL_H

#include "onnx/run.h"

/* The attribute's graph, which must have these numbers of inputs and outputs. NULL on failure. */
const onnx_graph *subgraph(const onnx_call *c, const char *name, size_t inputs, size_t outputs);
/* Runs the graph on the items of two tuples. Gives the pair of two tuples: its first `split`
 * outputs, and the rest. */
ct_value call_graph(const onnx_call *c, const onnx_graph *g, ct_value first, ct_value second,
                    size_t split);
/* Copies a tuple's items to `out`, unless there is an error. */
void unpack(ct_value tuple, ct_value *out);
/* The elements of a condition or a count, or else needs_data for this reason. */
ct_tensor decided(const onnx_call *c, ct_tensor x, const char *why);
/* Clears the error of a way to compile the node that did not work, so that another can be tried.
 * Returns false if there was no error, or one that no other way would mend. After too many tries it
 * returns false too, and leaves the node to run eagerly. */
bool recover(const onnx_call *c);

void run_loop(onnx_call *c);
void run_scan(onnx_call *c);

#endif
