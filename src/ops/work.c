/* How much arithmetic a node is, for the cost models. */
#include "ops/ops.h"

static double conv_multiply_adds(const conv_problem *c) {
    double count = (double)c->window.batch * (double)c->in_channels * (double)c->out_channels /
                   (double)c->groups;
    for (int i = 0; i < SPATIAL_AXES; i++)
        count *= (double)c->window.out[i] * (double)c->window.size[i];
    return count;
}

double multiply_adds(const ir_node *node) {
    if (node->op == &op_matmul || node->op == &op_packed_matmul) {
        matmul_problem p =
            node->op == &op_packed_matmul
                ? packed_problem_of(node)
                : matmul_problem_of(&node->inputs[0]->type, &node->inputs[1]->type, node->attrs);
        return (double)p.batch * (double)p.m * (double)p.n * (double)p.k;
    }
    conv_problem conv;
    return conv_problem_of(node, &conv) ? conv_multiply_adds(&conv) : 0;
}
