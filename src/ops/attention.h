/* Scaled dot-product attention. device/attention.h lists the operands. */
#ifndef COTAN_OPS_ATTENTION_H
#define COTAN_OPS_ATTENTION_H

#include "device/attention.h"
#include "ops/neural.h"

/* attention.c. Any tensor may stand for a mask or a key that is not used. The notes mean something
 * only to kernels, so a device keeps both operators for given q, k and v, or neither. */
extern const op_def op_attention, op_attention_grad;

/* Counting back from the last axis, which is 1. An axis that is not there has size 1. */
static inline int64_t from_end(const shape *s, int back) {
    return back <= s->rank ? s->dims[s->rank - back] : 1;
}

/* attention_rules.c */
void attention_decompose(const decompose_args *d, ct_tensor *out);
void attention_grad(const grad_args *g, ct_tensor *dx);
void attention_grad_decompose(const decompose_args *d, ct_tensor *out);
void attention_grad_grad(const grad_args *g, ct_tensor *dx);

/* attention_problem.c */
static inline bool is_attention_pass(const ir_node *node) {
    return node->op == &op_attention || node->op == &op_attention_grad;
}
/* For such a node or a fused_attention. False for any other. */
bool attention_problem_of(const ir_node *node, attention_problem *out);

#endif
