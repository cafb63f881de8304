/* A rough model of a kernel's time. It only has to rank the values that could be computed again. */
#include "exec/graph.h"
#include "ops/blocks.h"

/* In the time that moving a byte takes. */
static const double launch_cost = 8192, multiply_add_cost = 0.2, element_cost = 1;

static double arithmetic_cost(const ir_node *node) {
    if (node->regions.count) {
        double total = 0;
        IR_EACH_NODE (inner, ir_region_of(node, 0)) total += arithmetic_cost(inner);
        return node->op == &op_blocks ? total * (double)block_count(blocks_of(node)) : total;
    }
    double products = multiply_adds(node);
    if (products > 0) return multiply_add_cost * products;
    return element_cost * (double)type_count(&node->outputs[0]->type);
}

/* Effects and boxes show in the operands. Control flow and the host may take any time, and other
 * ranks would not repeat a collective. */
double repeat_cost(const task *t) {
    const ir_node *node = t->node;
    if (!node || is_control(node) || ir_callee(node) || node->op == &op_host ||
        node->op->flags & OP_COLLECTIVE)
        return 0;
    double bytes = 0;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const ir_value *operand =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (operand->type.kind != TYPE_TENSOR) return 0;
        bytes += (double)type_bytes(&operand->type);
    }
    return launch_cost + bytes + arithmetic_cost(node);
}
