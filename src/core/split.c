#include "core/split.h"

void split_axis(split_rule *r, int operand, int axis, int factor) {
    if (axis >= 0 && operand_shape(r->node, operand)->dims[axis] > 1)
        r->operands[operand].of_axis[axis] = factor;
}

void split_aligned(split_rule *r, axis_set kept) {
    const ir_node *node = r->node;
    int rank = node->outputs[0]->type.shape.rank;
    for (int i = 0; i < node->input_count + node->output_count; i++)
        for (int axis = 0; axis < rank; axis++)
            if (!has_axis(kept, axis))
                split_axis(r, i, axis - rank + operand_shape(node, i)->rank, axis);
}

void split_everywhere(const ir_node *node, split_rule *r) {
    (void)node;
    split_aligned(r, 0);
}
